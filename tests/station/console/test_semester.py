"""A semester from the welcome dialog to a withdrawal, by mouse and keyboard only."""

import csv
from datetime import datetime, timedelta

import pytest

from station import Study
from station.capture.calibration_guide import CalibrationGuide
from station.capture.setup import rig_draft, session
from station.console import application
from station.console.pages import calibrate
from station.console.pages.welcome import WelcomeDialog
from tests.support.console_driver import (
    ConsoleDriver,
    InputDriver,
    list_item_texts,
    reduce_rig_load,
    wait_until,
)
from tests.support.records import find_files_containing

ROSTER = """Student ID,Firstname,Lastname,E-mail,Consent (Y/N)
S1,Ana,Silva,ana@example.org,Y
S2,José,Müller,jose@example.org,Y
S3,Chen,Wei,chen@example.org,Y
S4,Dara,Okafor,dara@example.org,Y
S5,Emil,Novak,emil@example.org,Y
"""


def create_simulated_study(path):
    """Create a study in the welcome dialog, and return its choice and the count of inputs."""
    application.create_application()
    welcome = InputDriver(WelcomeDialog())
    welcome.window.show()
    welcome.click_button("New study")
    welcome.type_text(str(path))
    welcome.click_button("The simulator")
    welcome.click_button("Create")
    return wait_until(lambda: welcome.window.choice), welcome.input_count


def load_light_preset(name):
    rig = rig_draft.load_preset(name)
    return reduce_rig_load(rig) if name == "simulated-small" else rig


def capture_visit(console, subject):
    console.open_visit(subject)
    console.finish_visit()
    console.run_command("Alt+N")


def run_finish_task(console, button_text, path):
    console.click_button(button_text)
    console.submit_dialog(["Ctrl+A"], str(path))
    wait_until(lambda: not console.window.finish.task.is_running)
    return console.window.finish.task.outcome_label.text()


@pytest.mark.slow
def test_semester_by_mouse_and_keyboard_yields_correct_record(tmp_path, monkeypatch):
    monkeypatch.setattr(calibrate, "REPOSITION_TIME_MS", 0)
    monkeypatch.setitem(CalibrationGuide.__init__.__kwdefaults__, "view_count", 6)
    monkeypatch.setattr(session, "load_preset", load_light_preset)
    study_path, today = tmp_path / "study", datetime.now().astimezone().date()
    (tmp_path / "roster.csv").write_text(ROSTER, encoding="utf-8")
    choice, input_count = create_simulated_study(study_path)
    with ConsoleDriver(choice) as console:
        window, setup = console.window, console.window.setup

        # Setup and calibration
        console.click_button("Next")
        wait_until(lambda: setup.meters["visible"].histogram.fractions)
        console.click_button("Next")
        console.click_button("Next")
        wait_until(lambda: "large enough" in setup.optics_step.result_label.text())
        console.click_button("Next")
        console.click_button("Calibrate")
        calibration = wait_until(lambda: console.dialog)
        wait_until(lambda: calibration.view_row.views["thermal"].canvas.points is not None)
        wait_until(lambda: calibration.submit_button.text().startswith("Use it"), 180)
        assert "calibration is good" in calibration.outcome_label.text()
        console.press_keys("Return")
        wait_until(lambda: window.page is window.start)

        # Week 1 starts with a walk-in, who is the newcomer's first visit.
        console.start_session(run_checks=True)
        assert any(
            "Calibration: 0 days" in text for text in list_item_texts(window.start.findings_list)
        )
        console.open_capture_page()
        console.click_button("Walk-in")
        console.type_text("Fay Walker")
        console.click_button("Capture:")
        console.submit_dialog()
        walk_in_id = wait_until(lambda: console.capture.profile).subject.id
        console.run_command("Space")
        console.finish_visit()
        assert input_count + console.input_count < 20
        console.run_command("Alt+N")

        # Roster and schedule
        console.run_command("F9")
        console.click_button("Import roster")
        roster_dialog = wait_until(lambda: console.dialog)
        console.type_text(str(tmp_path / "roster.csv"))
        for box in roster_dialog.scope_boxes.values():
            console.click_widget(box)
        wait_until(lambda: "5 new" in "".join(list_item_texts(roster_dialog.message_list)))
        console.submit_dialog()
        console.submit_dialog()
        console.click_button("Plan semester")
        console.submit_dialog(["Tab"] * 4, str(today + timedelta(weeks=2)))
        console.run_command("F2")
        for subject in ("S1", "S2", "S3", "S4"):
            capture_visit(console, subject)

        # Week 2: an excused absence, and S3 under the id of S2
        console.run_command("F1", "Ctrl+E", "Tab", "Up", "Return")
        if console.dialog:
            console.submit_dialog()
        console.open_capture_page()
        console.type_text("dara")
        console.run_command("Alt+X")
        console.submit_dialog("ill")
        capture_visit(console, "S1")
        console.open_visit("S2")
        console.scene.seat("S3", 2)
        console.capture_shot()
        console.click_button("Wrong id…")
        console.wait_until_idle()
        assert console.dialog.picker.name_label.text() == "S3  Chen Wei"
        console.submit_dialog()
        console.finish_visit()
        console.run_command("Alt+N")

        # Backup, export and withdrawal
        console.run_command("F5")
        assert "Excused (1): S4" in list_item_texts(window.finish.summary_list)
        assert "28 shots are backed up" in run_finish_task(console, "Back up", tmp_path / "backup")
        assert "24 shots are in" in run_finish_task(console, "Export", tmp_path / "export")
        console.run_command("F9")
        console.type_text("jose")
        console.click_button("Withdraw")
        console.submit_dialog("S2")
        assert "RECALL the folder export" in wait_until(lambda: console.dialog).text_label.text()
        console.submit_dialog()
        window.close()
        wait_until(window.isHidden)

    with Study.open(study_path) as study:
        visits = [
            (visit.subject, visit.week, visit.accepted) for visit in study.visits() if visit.shots
        ]
        assert visits == [
            *(("S1", 1, 4), ("S1", 2, 4), ("S3", 1, 4), ("S3", 2, 4)),
            *(("S4", 1, 4), (walk_in_id, 1, 4)),
        ]
        assert not study.flags().disputed and study.verify().ok
        assert study.sessions()[2].days == (today + timedelta(weeks=3),)
    with (tmp_path / "export" / "manifest.csv").open(encoding="utf-8-sig") as manifest:
        assert {row["subject"] for row in csv.DictReader(manifest)} == {"S1", "S2", "S3", "S4"}
    assert not find_files_containing(tmp_path / "export", "example.org", "Silva")
    for directory in (study_path, tmp_path / "backup"):
        assert not find_files_containing(directory, "Müller", "jose@example.org")
