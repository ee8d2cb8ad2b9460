import pytest

from station.console import jobs
from tests.support.console_driver import list_item_texts, wait_until


def run_task(console, shortcut, *steps):
    page = console.window.finish
    console.press_keys(shortcut)
    console.submit_dialog(*steps)
    wait_until(lambda: not page.task.is_running)
    console.wait_until_idle()
    return page.task.outcome_label.text()


def test_finish_backs_up_exports_and_verifies(console, tmp_path):
    page = console.window.finish
    console.run_command("F5")
    assert list_item_texts(page.summary_list)[-1].startswith("Still expected (8)")
    assert page.backup_label.text() == "✕ 32 shots are not backed up."
    assert "32 shots are backed up" in run_task(console, "Alt+B", str(tmp_path / "copy"))
    assert "own disk" in page.backup_label.text()
    assert "32 shots are in" in run_task(console, "Alt+E", str(tmp_path / "out"))
    assert (tmp_path / "out" / "manifest.csv").is_file()
    assert "All 64 files are intact" in run_task(console, "Alt+V")


@pytest.mark.slow
def test_jobs_in_their_own_process_report_results_and_errors(console, tmp_path, monkeypatch):
    console.run_command("F5")
    monkeypatch.setattr(jobs, "MIN_PROCESS_SHOT_COUNT", 0)
    assert "32 shots are in" in run_task(console, "Alt+E", str(tmp_path / "out"))
    assert "out exists already" in run_task(console, "Alt+E", str(tmp_path / "out"))
    assert len(console.study.record.exports.list_exports()) == 1


def test_report_and_reprocess_dialogs_run_their_jobs(console, tmp_path, monkeypatch):
    monkeypatch.setattr("station.evaluation.report.writing.SHIPPED_EXPERIMENTS", ["same-session"])
    console.run_command("F5")
    path = tmp_path / "report.html"
    assert f"1 experiments, is {path}" in run_task(console, "Alt+R", ["Ctrl+A"], str(path))
    assert "Same session" in path.read_text(encoding="utf-8")
    console.click_button("Reprocess")
    console.submit_dialog()
    wait_until(
        lambda: "0 shots were reprocessed" in console.window.finish.task.outcome_label.text()
    )


def test_chart_without_second_week_is_hidden(console):
    panel = console.window.finish.rates_panel
    console.run_command("F5")
    wait_until(lambda: not panel.task.is_running)
    assert "second week" in panel.task.outcome_label.text()
    assert not panel.plot.isVisible()


def test_finish_and_close_with_backup_in_reach_back_up_automatically(
    console, tmp_path, monkeypatch
):
    monkeypatch.setattr("sessions.storage.backups._identify_disk", lambda path: path)
    page, shots = console.window.finish, console.study.record.shots
    console.study.backup(tmp_path / "copy")
    console.open_capture_page()
    console.open_visit("001")
    console.run_command("Space", "F5")
    wait_until(lambda: "33 shots are backed up" in page.task.outcome_label.text())
    assert shots.count_unbacked_shots() == 0

    console.run_command("F2")
    console.press_keys("Space")  # The window is closed while this shot is being taken.
    console.window.close()
    wait_until(console.window.isHidden)
    assert (len(shots.list_shots()), shots.count_unbacked_shots()) == (34, 0)


def test_close_without_backup_states_count_and_waits(console):
    console.window.close()
    dialog = wait_until(lambda: console.dialog)
    wait_until(lambda: not dialog.task.is_running)
    assert dialog.title_label.text() == "32 shots are not backed up"
    assert console.window.isVisible()
    console.click_button("Close anyway")
    assert console.window.isHidden()
