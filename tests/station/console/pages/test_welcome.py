from station import Study
from station.console import application
from station.console.pages import welcome
from tests.support.console_driver import ConsoleDriver, InputDriver, list_item_texts, wait_until


def open_welcome_dialog():
    application.create_application()
    driver = InputDriver(welcome.WelcomeDialog())
    driver.window.show()
    return driver


def test_open_of_missing_study_shows_error_and_stays(tmp_path):
    driver = open_welcome_dialog()
    driver.press_keys("Alt+O")
    driver.submit_dialog(str(tmp_path / "missing"))
    assert "missing" in driver.dialog.error_label.text()
    driver.press_keys("Esc", "Esc")
    assert driver.window.isHidden() and driver.window.choice is None


def test_recent_studies_list_latest_first_and_enter_opens_it(tmp_path):
    for name in ("first", "second, too", "first"):
        if not (tmp_path / name).exists():
            Study.create(tmp_path / name).close()
        with ConsoleDriver(tmp_path / name):
            pass
    driver = open_welcome_dialog()
    assert list_item_texts(driver.window.recent_list) == [
        str(tmp_path / name) for name in ("first", "second, too")
    ]
    driver.press_keys("Return")
    with wait_until(lambda: driver.window.choice).study as study:
        assert study.path == tmp_path / "first"


def test_demo_button_creates_simulated_study_with_scenario(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(welcome, "DEMO_SUBJECT_COUNT", 1)
    monkeypatch.setattr(welcome, "DEMO_WEEK_COUNT", 1)
    driver = open_welcome_dialog()
    driver.click_button("Try the demo")
    choice = wait_until(lambda: driver.window.choice, 60)
    with choice.study as study:
        assert (study.rig.simulated, len(study.shots()), choice.scenario_seed) == (True, 4, 0)
