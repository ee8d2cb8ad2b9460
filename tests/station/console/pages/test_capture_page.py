import threading

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from sessions.model import Status
from sessions.storage.catalogue import Catalogue
from station import Study
from station.console.pages.capture import prompter, queue
from station.console.sound import Sound
from tests.support.console_driver import (
    TYPING_INTERVAL_MS,
    ConsoleDriver,
    process_events,
    update_yaml,
    wait_until,
)


def list_statuses(console, subject):
    shots = console.study.record.shots.list_shots(subject=subject, week=2, status=None)
    return [shot.status for shot in shots]


def test_visit_with_refusal_and_retake_keeps_every_take(capture_console):
    console, page = capture_console, capture_console.capture
    assert console.window.simulated_badge.isVisible()
    console.open_visit("001")
    assert page.card.photo.image is not None
    console.scene.act("glasses")
    console.capture_shot()
    assert "glasses" in page.grid.tiles[0].verdict_label.text()
    console.scene.stop("glasses")
    console.run_command("Space", "Alt+R")
    console.finish_visit()
    assert list_statuses(console, "001")[:3] == [Status.REFUSED, Status.SUPERSEDED, Status.ACCEPTED]
    assert "✓ Confirmed" in page.card.check_labels["time-lapse"].text()
    assert console.sounds == [Sound.SHUTTER] * 6
    console.run_command("Alt+N")
    assert page.card.name_label.text() == "Nobody chosen"


def test_identity_alarm_holds_next_shot_until_id_is_corrected(capture_console):
    console, page = capture_console, capture_console.capture
    console.open_visit("002")
    console.scene.seat("006", 2)
    console.run_command("F6", "Space", "Space", "PgDown")
    assert page.alarm_panel.isVisible() and not page.prompt_panel.isVisible()
    assert "Looks like subject 006" in page.alarm_panel.message_label.text()
    assert "✕ Looks like subject 006" in page.card.check_labels["time-lapse"].text()
    assert page.grid.tiles[0].verdict_label.text() == "✕ Saved. The id is disputed."
    assert [tile.caption_label.text() for tile in page.alarm_panel.tiles] == [
        "In the chair",
        "Filed as\n002  Volunteer 2",
        "Looks like\n006  Volunteer 6",
    ]
    assert console.sounds.count(Sound.ALARM) == 1
    assert list_statuses(console, "002") == [Status.ACCEPTED]
    assert page.prompt_panel.auto_fire_button.text() == "Auto-fire: paused (F6)"

    console.run_command("F6", "Alt+W")
    dialog = console.dialog
    assert dialog.candidate_tiles[0].caption_label.text().startswith("006  Volunteer 6")
    console.scan_barcode("003")  # The Enter of a mistyped id only shows who that is.
    console.press_keys("Return")  # So does the second one of a scanner that sends CR and LF.
    console.wait_until_idle()
    assert (dialog.picker.name_label.text(), console.state.subject) == ("003  Volunteer 3", "002")
    assert dialog.picker.photo.image is not None
    console.run_command("Alt+1")
    console.submit_dialog()
    assert page.card.name_label.text() == "006  Volunteer 6"
    assert (list_statuses(console, "002"), list_statuses(console, "006")) == ([], [Status.ACCEPTED])
    assert page.prompt_panel.isVisible()


@pytest.mark.parametrize("is_confirmed", [False, True])
def test_identity_alarm_once_answered_releases_next_shot(capture_console, is_confirmed):
    console = capture_console
    console.open_visit("002")
    console.scene.seat("006", 2)
    console.run_command("Space", "Return")
    assert console.state.is_held
    console.run_command("Alt+V" if is_confirmed else "Alt+L")
    if is_confirmed:
        console.submit_dialog(["Down"])
    assert console.capture.main_button.text() == "Take FB-LM (Space)"
    assert console.state.disputed is not is_confirmed


def test_typed_or_scanned_id_during_visit_runs_no_command(capture_console, monkeypatch):
    console, ids = capture_console, ["004", "S27-005", "W-1S", "R 2", "N"]
    for subject in ids[1:]:
        console.study.add_subject(subject, scopes="all")
    wait_until(lambda: "12 expected" in console.capture.queue.counts_label.text())
    console.open_visit("001")
    console.capture_shot()
    state = console.state
    monkeypatch.setattr(queue, "TYPING_TIMEOUT_S", 0)  # However slowly it is typed.
    for subject in ids:
        console.scan_barcode(subject)
        console.type_text(subject, TYPING_INTERVAL_MS // 4)
        console.run_command("Return")
    assert (console.dialog, console.state) == (None, state)
    waiting = console.study.session_summary(2).waiting
    assert [visit.subject for visit in waiting] == ids


def test_queued_retake_and_skip_can_be_undone(capture_console):
    console, main_button = capture_console, capture_console.capture.main_button
    console.open_visit("001")
    console.run_command("Space", "Alt+1")
    assert main_button.text() == "Retake FA-LM (Space)"
    console.run_command("Esc", "Alt+S")
    assert main_button.text() == "Take FA-LF (Space)"
    console.run_command("Alt+U")
    assert main_button.text() == "Take FB-LM (Space)"


def test_visit_interrupted_by_disconnect_and_restart_resumes(week_one_study):
    with ConsoleDriver(week_one_study) as console:
        console.open_capture_page()
        console.open_visit("006")
        console.capture_shot(2)
        console.scene.unplug("thermal")
        wait_until(lambda: "Thermal camera" in console.window.banner.label.text())
        console.press_keys("Space")
        hint_label = console.capture.prompt_panel.hint_label
        wait_until(lambda: "Waiting for the thermal camera" in hint_label.text())
        console.scene.plug("thermal")
        console.wait_until_idle()
        wait_until(console.window.banner.isHidden)
        assert console.state.missing == ["FB-LF"]
        lights = console.controller.capture_run.rig.lights
    assert not any(lights.levels.values())

    with ConsoleDriver(week_one_study) as console:
        console.open_capture_page()
        assert console.capture.queue.table.get_text(0, 1) == "▲ 3 of 4"
        console.open_visit("006")
        assert console.capture.main_button.text() == "Take FB-LF (Space)"
        console.press_keys("Space")  # The window is closed while this shot is being taken.
    with Study.open(week_one_study) as study:
        assert len(study.session_summary(2, study.protocol.shots).done) == 1
        assert study.verify().ok


def test_walk_in_visit_with_override_and_auto_fire_does_no_io_on_gui_thread(console, monkeypatch):
    threads, get_connection = set(), Catalogue.borrow_connection

    def record_thread(*arguments, **keywords):
        threads.add(threading.current_thread())
        return get_connection(*arguments, **keywords)

    monkeypatch.setattr(Catalogue, "borrow_connection", record_thread)
    monkeypatch.setattr(prompter, "READING_TIME_S", 0.3)
    page = console.capture
    console.open_capture_page()
    console.press_keys("Ctrl+N")
    console.submit_dialog("<b>Zoe", ["Tab"], "W-1S")
    assert "consent to capture" in console.dialog.error_label.text()
    console.submit_dialog(["Tab", "Space"])
    wait_until(lambda: page.card.name_label.text() == "W-1S  <b>Zoe")
    console.run_command("Space")

    console.scene.act("cold-face")
    console.run_command("F6")
    wait_until(lambda: page.prompt_panel.auto_fire_button.text() == "Auto-fire: on (F6)")
    console.run_command("F6", "Space", "Alt+A")
    console.submit_dialog()
    assert "Give a reason" in console.dialog.error_label.text()
    console.submit_dialog(["Down"])
    assert "Accepted anyway" in page.grid.tiles[0].verdict_label.text()
    console.scene.stop("cold-face")
    console.press_keys("Alt+N")
    wait_until(lambda: console.dialog)
    console.press_keys("Space")  # The pedal does not confirm a warning.
    wait_until(lambda: console.dialog is None)

    console.press_keys("F6")
    wait_until(lambda: console.state.step is None)
    assert "Not checked" in page.card.check_labels["time-lapse"].text()
    console.run_command("F4", "F5", "F9")
    assert threads and threading.main_thread() not in threads


def test_subject_screen_shows_mirror_hint_and_countdown_only_during_visit(
    capture_console, monkeypatch
):
    monkeypatch.setattr(prompter, "COUNTDOWN_STEP_MS", 150)
    console, screen = capture_console, capture_console.capture.prompt_panel.subject_screen
    console.press_keys("F7")
    wait_until(lambda: console.capture.prompt_panel.view_row.views["visible"].frame_count)
    assert screen.isVisible() and screen.canvas.image is None
    console.open_visit("001")
    console.scene.act("glasses")
    wait_until(lambda: "take off your glasses" in screen.hint_label.text())
    assert screen.canvas.image is not None and screen.canvas.is_mirrored
    console.scene.stop("glasses")
    console.press_keys("Space")
    assert screen.countdown_label.text() == "3"
    console.press_keys("Esc")
    assert screen.countdown_label.isHidden()
    console.sounds.clear()
    console.press_keys("Space")
    wait_until(lambda: screen.prompt_label.text().startswith("Smile"))
    assert console.sounds == [Sound.TICK] * 3 + [Sound.SHUTTER]
    assert list_statuses(console, "001") == [Status.ACCEPTED]
    console.press_keys("Alt+N")
    console.submit_dialog()
    assert (screen.canvas.image, screen.prompt_label.text()) == (None, "")


def test_stills_rig_never_shows_previous_subject(week_one_study):
    visible = {"driver": "simulated", "width": 640, "height": 480, "stills": True}
    update_yaml(week_one_study / "rig.yaml", visible=visible, thermal=None)
    with ConsoleDriver(week_one_study) as console:
        console.open_capture_page()
        panel = console.capture.prompt_panel
        views = panel.view_row.views
        assert [name for name, view in views.items() if view.isVisible()] == ["visible"]
        assert console.capture.grid.tiles[0].photos["thermal"].isHidden()
        assert not panel.auto_fire_button.isEnabled()
        console.open_visit("001")
        console.capture_shot()
        wait_until(lambda: views["visible"].canvas.image)
        console.press_keys("Alt+N")
        console.submit_dialog()
        console.open_visit("002")
        process_events(200)
        assert views["visible"].canvas.image is None
        assert "Ready" not in panel.hint_label.text()


def test_manual_lamps_are_confirmed_only_by_operators_enter(week_one_study):
    update_yaml(
        week_one_study / "rig.yaml", lights={"driver": "manual", "settle_s": 0}, visible=None
    )
    with ConsoleDriver(week_one_study) as console:
        console.open_capture_page()
        console.choose_subject("001")
        console.press_keys("Space")
        question = wait_until(lambda: console.dialog)
        console.scan_barcode("002")
        console.type_text("002", TYPING_INTERVAL_MS)
        console.press_keys("Return")
        assert console.dialog is question
        console.press_keys("Space")
        wait_until(lambda: "lamps were not set" in console.window.banner.label.text())
        console.press_keys("Space")
        assert "centre ON" in wait_until(lambda: console.dialog).text_label.text()
        assert list_statuses(console, "001") == []
        console.submit_dialog()
        assert len(list_statuses(console, "001")) == 1


def test_stray_keys_never_disable_pedal(capture_console, monkeypatch):
    console, controller = capture_console, capture_console.controller
    monkeypatch.setattr(queue, "TYPING_TIMEOUT_S", 0.1)
    console.choose_subject("001")
    controller.device_worker.submit_task(lambda: controller.closing_event.wait(0.3))
    console.press_keys("Space", "Q")
    console.wait_until_idle()
    assert console.capture.card.name_label.text() == "001  Volunteer 1"
    console.capture_shot()

    console.scan_barcode("001")
    console.type_text("004")
    console.run_command("Ctrl+I", "Space")
    shots = console.study.record.shots.list_shots(week=2)
    assert [shot.capture.indoors_s for shot in shots] == [None, None]


def test_escape_cancels_only_current_reconnect(capture_console):
    console = capture_console
    console.scene.unplug("lights")
    console.choose_subject("001")
    console.press_keys("Space")
    wait_until(lambda: console.controller.capture_run.rig.faults)
    process_events(100)
    console.press_keys("Esc")
    wait_until(lambda: not console.controller.device_worker.pending_count, timeout_s=10)
    console.press_keys("Space")
    process_events(600)
    console.scene.plug("lights")
    console.wait_until_idle()
    assert console.state.step.condition == "FB-LM"


def test_withdrawal_by_another_process_ends_visit_and_clears_page(capture_console):
    console = capture_console
    console.open_visit("001")
    console.capture_shot()
    with Study.open(console.study.path) as other_study:
        other_study.withdraw("001")
    wait_until(lambda: console.state is None, timeout_s=10)
    console.wait_until_idle()
    assert console.capture.card.name_label.text() == "Nobody chosen"
    assert console.capture.card.photo.image is None
    assert not any(console.controller.capture_run.rig.lights.levels.values())


def test_long_protocol_with_questions_fits_screen_and_stores_answers(week_one_study):
    lightings = {name: {"left": 1} for name in ("LM", "LF", "LA", "LB", "LC", "LD", "LE", "LG")}
    shots = [f"{expression}-{name}" for name in lightings for expression in ("FA", "FB")]
    questions = {"fever": {"prompt": "Any fever this week?"}}
    update_yaml(
        week_one_study / "protocol.yaml", lightings=lightings, shots=shots, questions=questions
    )
    with ConsoleDriver(week_one_study) as console:
        console.open_capture_page()
        console.open_visit("001")
        console.submit_dialog(["Down", "Tab"], "new haircut")
        (visit,) = console.study.visits(week=2)
        assert (visit.covariates, visit.note) == ({"fever": "yes"}, "new haircut")
        assert console.window.minimumSizeHint().height() <= 700
        assert console.window.minimumSizeHint().width() <= 1366
        last_tile = console.capture.grid.tiles[-1]
        QTest.mouseDClick(last_tile, Qt.MouseButton.LeftButton)
        console.wait_until_idle()
        assert console.state.step.condition == "FB-LG"
        wait_until(lambda: not last_tile.visibleRegion().isEmpty())


def test_scanned_repeated_digit_flagged_as_auto_repeat_is_kept(console):
    search_edit, no_modifier = console.capture.queue.search_edit, Qt.KeyboardModifier.NoModifier
    for text, is_repeat in (("1", False), ("0", False), ("0", True)):
        event = QKeyEvent(QEvent.Type.KeyPress, ord(text), no_modifier, text, is_repeat)
        QApplication.sendEvent(search_edit, event)
    assert search_edit.text() == "100"
