from datetime import UTC, datetime, timedelta

from station import StationError, Study, VirtualClock
from station.console.pages.welcome import StudyChoice, open_study
from tests.support.console_driver import ConsoleDriver, list_item_texts, wait_until


def test_session_start_proposes_week_and_checks_each_lamp(console):
    console.start_session(run_checks=True)
    assert any(
        "Centre lamp" in text for text in list_item_texts(console.window.start.findings_list)
    )
    assert console.controller.week == 2


def test_invalid_rig_is_reported_and_can_be_fixed_without_restart(week_one_study):
    rig_path = week_one_study / "rig.yaml"
    valid_text = rig_path.read_text()
    rig_path.write_text(valid_text.replace("settle_s", "setle_s"))
    with ConsoleDriver(StudyChoice(open_study(week_one_study), scenario_seed=0)) as console:
        console.wait_until_idle()
        console.run_command("Return")
        assert console.controller.capture_run is None
        console.scan_barcode("Tester")
        findings_list = console.window.start.findings_list
        wait_until(lambda: "Did you mean 'settle_s'" in "".join(list_item_texts(findings_list)))
        rig_path.write_text(valid_text)
        console.open_capture_page()
        wait_until(lambda: "waiting" in console.capture.queue.counts_label.text())


def test_session_start_after_late_failure_can_be_retried(console, monkeypatch):
    def raise_error():
        raise StationError("no overlay")

    with monkeypatch.context() as patch:
        patch.setattr(console.controller, "align_overlay", raise_error)
        console.scan_barcode("Tester")
        wait_until(console.window.start.findings_list.count)
    console.press_keys("Return")
    wait_until(lambda: console.controller.capture_run, timeout_s=15)


def test_operator_and_week_change_only_when_confirmed_between_visits(console):
    start = console.window.start
    console.start_session()
    console.press_keys("Ctrl+E")
    console.type_text("Nobody")
    console.press_keys("F2", "F1")
    assert start.operator_edit.text() == "Tester"
    console.press_keys("Ctrl+E")
    console.type_text("Relief")
    console.run_command("Tab", "Up", "Return")
    console.open_capture_page()
    console.open_visit("001")
    console.capture_shot()
    (shot,) = console.study.record.shots.list_shots(week=3, status=None)
    assert shot.capture.operator == "Relief"
    console.press_keys("F1", "Ctrl+E")
    assert not start.week_box.isEnabled()


def test_date_before_latest_visit_needs_explicit_confirmed_week(week_one_study):
    future_clock = VirtualClock(datetime.now(UTC) + timedelta(days=400))
    with (
        Study.open(week_one_study) as study,
        study.sitting(week=2, clock=future_clock) as run,
        run.visit("001") as visit,
    ):
        visit.trigger()
    with ConsoleDriver(week_one_study) as console:
        start = console.window.start
        console.wait_until_idle()
        console.type_text("Tester")
        console.run_command("Return")
        assert "clock" in start.message_label.text()
        assert (start.week_box.text(), console.controller.capture_run) == ("not chosen", None)
        console.type_text("3")
        console.run_command("Return")
        assert console.dialog.title_label.text() == "Check the date"
        console.press_keys("Return")
        assert wait_until(lambda: console.controller.capture_run).week == 3
