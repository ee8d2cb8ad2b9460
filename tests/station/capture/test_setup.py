from dataclasses import replace

import cv2
import pytest

from drivers.discovery import DiscoveredDevice
from drivers.simulated import truth
from station import DeviceError, StationError, Study, VirtualClock
from station.capture.setup.choices import CHOICES
from station.capture.setup.preview import measure_preview
from tests.support.fakes.serial_devices import FakeNumato


@pytest.fixture
def empty_study(tmp_path):
    with Study.create(tmp_path / "study") as study:
        yield study


@pytest.fixture
def setup(empty_study):
    with empty_study.open_setup(clock=VirtualClock()) as session:
        yield session


def test_every_choice_saves_valid_rig(empty_study, setup):
    setup.select_preset("simulated-small")
    for role, choices in CHOICES.items():
        for choice in choices:
            setup.select_device(role, choice.name)
            setup.save()
            assert setup.get_choice(role) == choice
    assert (empty_study.rig.visible.driver, empty_study.rig.lights.driver) == ("dslr", "relays")


def test_discovered_devices_are_written_with_their_optics(empty_study, setup):
    camera = DiscoveredDevice("genicam", "A35", "007", "/opt/flir.cti")
    setup.select_device("thermal", "flir-a35", camera)
    setup.select_device("visible", "webcam", DiscoveredDevice("uvc", "C920", None, "/dev/video2"))
    setup.select_device("lights", "enttec", DiscoveredDevice("serial port", "DMX", None, "COM3"))
    setup.assign_lamp("left", 3)
    setup.set_control("optics", "offset_x_m", -0.08)
    setup.save()
    rig = empty_study.rig
    assert (rig.thermal.driver, rig.thermal.serial, rig.thermal.mask) == ("genicam", "007", 0x3FFF)
    assert rig.thermal.features["TemperatureLinearMode"] == "On"
    assert (rig.visible.device, rig.lights.port, rig.lights.serial) == ("/dev/video2", "COM3", None)
    assert dict(rig.lights.channels) == {"left": 3, "centre": 2, "right": 1}
    assert (rig.optics.thermal_fov_deg, rig.optics.visible_offset_m[0]) == (25, -0.08)
    with pytest.raises(StationError, match="cannot drive"):
        setup.select_device("thermal", "flir-a35", replace(camera, kind="uvc"))


def test_changing_one_device_keeps_the_others(empty_study):
    empty_study.set_rig("boson")
    previous = empty_study.rig
    with empty_study.open_setup() as setup:
        setup.save()
        assert not empty_study.audit(action="rig")
        setup.select_device("lights", "manual")
        setup.save()
    assert empty_study.rig.lights.driver == "manual"
    assert empty_study.rig.model_copy(update={"lights": previous.lights}) == previous


@pytest.mark.parametrize(
    ("role", "key", "value"),
    [("optics", "subject_distance_m", 0), ("optics", "offset_x_m", "far"), ("lights", "baud", 1)],
)
def test_invalid_control_changes_nothing(setup, role, key, value):
    setup.select_preset("boson")
    controls = setup.list_controls(role)
    with pytest.raises(StationError, match=key):
        setup.set_control(role, key, value)
    assert setup.list_controls(role) == controls


def test_save_without_camera_is_refused(empty_study, setup):
    with pytest.raises(StationError, match="Choose a thermal camera"):
        setup.save()
    assert empty_study.rig is None


def test_preview_follows_lamps(setup):
    setup.select_preset("simulated-small")
    assert setup.open_devices() == []
    bright = setup.read_preview("visible")
    setup.switch_lamp("left")
    dim = setup.read_preview("visible")
    assert bright.histogram.sum() == pytest.approx(1)
    assert dim.histogram.argmax() < 0.8 * bright.histogram.argmax()


def test_optics_check_fails_for_distant_chair(setup):
    setup.select_preset("simulated-small")
    setup.open_devices()
    check = setup.check_optics()
    assert check.ok
    assert check.eye_distance_px["visible"] == pytest.approx(54, abs=5)
    setup.set_control("optics", "subject_distance_m", 4)
    assert not setup.check_optics().ok


def test_rig_without_lamps_captures_under_one_lighting(empty_study, setup):
    setup.select_preset("simulated-small")
    setup.select_device("thermal", None)
    setup.select_device("lights", None)
    setup.save()
    empty_study.add_subject("001", scopes="all")
    with empty_study.sitting(clock=VirtualClock()) as run, run.visit("001") as visit:
        shots = [visit.trigger(), visit.trigger()]
        assert visit.state.missing == []
    assert [(shot.condition, *shot.images) for shot in shots] == [
        ("FA-LA", "visible"),
        ("FB-LA", "visible"),
    ]


@pytest.mark.parametrize("modality", ["visible", "thermal"])
def test_focus_falls_with_blur(modality):
    pixels = getattr(truth.pair("A"), modality)
    images = [pixels, *(cv2.blur(cv2.medianBlur(pixels, 3), (size, size)) for size in (5, 11))]
    readings = [measure_preview(modality, image, 12, 0.0).focus for image in images]
    assert readings[0] > 1.2 * readings[1] > 1.5 * readings[2]


def test_switch_channel_lights_one_relay_for_assignment(empty_study, setup, tmp_path):
    setup.select_preset("simulated-small")
    with FakeNumato(tmp_path / "port") as board:
        port = DiscoveredDevice("serial port", "Numato", None, str(board.path))
        setup.select_device("lights", "numato", port)
        assert setup.open_devices() == []
        assert setup.list_channels() == list(range(8))
        setup.switch_channel(5)
        assert board.on_channels == {5}
        setup.assign_lamp("centre", 5)
        setup.switch_lamp(None)
        assert board.on_channels == {0, 5, 2}
        setup.save()
        assert board.on_channels == set()
    assert empty_study.rig.lights.channels.centre == 5


def test_live_controls_change_preview_and_are_saved(empty_study, setup):
    setup.select_preset("simulated-small")
    setup.open_devices()
    nominal = setup.read_preview("visible")
    setup.set_control("visible", "focus", 90)
    blurred = setup.read_preview("visible")
    assert blurred.focus < 0.7 * blurred.best_focus == 0.7 * nominal.focus
    setup.set_control("visible", "exposure_ms", 100)
    assert setup.read_preview("visible").clipped_fraction > 0.3 > nominal.clipped_fraction
    with pytest.raises(DeviceError, match="from 1 to 100"):
        setup.set_control("visible", "exposure_ms", 0)
    setup.save()
    assert (empty_study.rig.visible.focus, empty_study.rig.visible.exposure_ms) == (90, 100)


def test_setup_replaces_invalid_rig_file(empty_study):
    (empty_study.path / "rig.yaml").write_text("visible: {drivr: uvc}")
    with empty_study.open_setup() as setup:
        setup.select_preset("webcam")
        setup.save()
    assert empty_study.rig.visible.driver == "uvc"
