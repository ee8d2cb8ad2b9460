import cv2
import pytest

from drivers.clock import SystemClock
from drivers.discovery import DeviceInventory, DiscoveredDevice
from station import Study
from station.console.pages.welcome import StudyChoice
from tests.support.console_driver import ConsoleDriver, wait_until
from tests.support.fakes.cameras import FakeVideoCapture, write_video
from tests.support.fakes.serial_devices import FakeNumato


@pytest.fixture
def discovery_requests(monkeypatch, tmp_path):
    """Replace device discovery by one serial port, and return each call's `network` argument."""
    requests = []

    def discover_devices(producers, network):
        requests.append(network)
        port = DiscoveredDevice("serial port", "Numato Lab 4 Channel", None, str(tmp_path / "port"))
        return DeviceInventory((port,), ())

    monkeypatch.setattr("station.capture.setup.session.discover_devices", discover_devices)
    return requests


def test_setup_with_webcam_and_relays_writes_adjusted_rig(
    tmp_path, monkeypatch, discovery_requests
):
    webcam = FakeVideoCapture(write_video(tmp_path / "video.avi"), SystemClock(), monkeypatch)
    choice = StudyChoice(Study.create(tmp_path / "study"), is_new=True)
    with FakeNumato(tmp_path / "port") as relays, ConsoleDriver(choice) as console:
        page = console.window.setup
        selectors = page.devices_step.selectors
        console.wait_until_idle()
        assert not page.next_button.isEnabled()
        console.press_keys("F1")
        assert console.window.page is page

        console.select_option(selectors["visible"].model_box, "Webcam")
        console.wait_until_idle()
        console.select_option(selectors["lights"].model_box, "Numato")
        wait_until(selectors["lights"].status_label.isVisible)
        console.select_option(selectors["lights"].attached_box, "Numato Lab")
        wait_until(selectors["lights"].status_label.isHidden)
        assert discovery_requests == [False]
        console.click_button("Search the network")
        wait_until(lambda: discovery_requests == [False, True])
        wait_until(lambda: page.view_row.views["visible"].frame_count)
        assert page.view_row.views["thermal"].isHidden()

        console.click_button("Next")
        editor = page.image_step.forms["visible"].editors["white_balance_k"]
        console.select_option(editor.combo_box, "manual")
        console.click_widget(editor.spin_box)
        editor.spin_box.setFocus()
        console.press_keys("Ctrl+A")
        console.type_text("5200")
        console.run_command("Tab")
        assert webcam.properties[cv2.CAP_PROP_WB_TEMPERATURE] == 5200

        console.click_button("Next")
        console.select_option(page.lamps_step.channel_box, "3")
        wait_until(lambda: relays.on_channels == {3})
        console.click_button("It is left")
        console.click_button("Save and close")
        wait_until(lambda: console.window.page is console.window.start)
        console.wait_until_idle()
        assert relays.on_channels == set()
    with Study.open(tmp_path / "study") as study:
        rig = study.rig
    assert (rig.thermal, rig.visible.driver, rig.visible.white_balance_k) == (None, "uvc", 5200)
    assert (rig.lights.port, rig.lights.channels.left) == (str(tmp_path / "port"), 3)


@pytest.mark.usefixtures("discovery_requests")
def test_setup_reopened_during_session_changes_one_device_only_if_saved(console):
    page, rig_path = console.window.setup, console.study.path / "rig.yaml"
    original_text, original_rig = rig_path.read_text(), console.study.rig
    console.start_session()
    for button_text in ("Cancel", "Save and close"):
        assert rig_path.read_text() == original_text
        console.click_button("Set up the devices")
        console.wait_until_idle()
        console.select_option(page.devices_step.selectors["thermal"].model_box, "None")
        console.wait_until_idle()
        console.click_button(button_text)
        wait_until(lambda: console.window.page is console.window.start)
    rig = console.study.rig
    assert (rig.thermal, rig.visible, rig.lights) == (
        None,
        original_rig.visible,
        original_rig.lights,
    )
    console.start_session()
    assert list(console.controller.capture_run.rig.cameras) == ["visible"]
