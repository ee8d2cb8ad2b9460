"""Every test in this directory needs Qt."""

import pytest
import yaml

QtCore = pytest.importorskip("PySide6.QtCore", exc_type=ImportError)
pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.gui)


@pytest.fixture(autouse=True)
def _isolated_application(qtbot, tmp_path):
    """Fail the test if a slot raises, and keep the list of recent studies out of the user's."""
    settings = QtCore.QSettings
    settings.setPath(settings.Format.IniFormat, settings.Scope.UserScope, str(tmp_path / "config"))


@pytest.fixture(autouse=True)
def _quiet_console(monkeypatch):
    """Play no sound, and poll less often, to save CPU time."""
    monkeypatch.setattr("station.console.sound._play_blocking", lambda sound: None)
    monkeypatch.setattr("station.console.preview._HINT_INTERVAL_S", 0.4)
    monkeypatch.setattr("station.console.preview._RENDER_INTERVAL_S", 0.2)
    monkeypatch.setattr("station.console.widgets.live_view._REFRESH_INTERVAL_MS", 100)


@pytest.fixture
def week_one_study(first_week):
    """Return a study that 001 to 008 attended last week, on a rig that needs little CPU time."""
    from tests.support.console_driver import reduce_rig_load, update_yaml

    rig_path = first_week / "rig.yaml"
    update_yaml(rig_path, **reduce_rig_load(yaml.safe_load(rig_path.read_text())))
    update_yaml(first_week / "protocol.yaml", burst=1)
    return first_week


@pytest.fixture
def console(week_one_study):
    """Return a console on its Start page, with no device open."""
    from tests.support.console_driver import ConsoleDriver

    with ConsoleDriver(week_one_study) as driver:
        driver.wait_until_idle()
        yield driver


@pytest.fixture
def capture_console(console):
    """Return a console on its Capture page, in week 2."""
    console.open_capture_page()
    return console
