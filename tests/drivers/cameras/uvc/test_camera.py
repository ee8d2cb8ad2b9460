from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from drivers.cameras.settings import UvcThermalSettings, UvcVisibleSettings
from drivers.cameras.uvc.backend import select_backend
from drivers.cameras.uvc.camera import UvcCamera
from drivers.clock import VirtualClock
from drivers.errors import DeviceError, DeviceLost
from drivers.rig import Rig, RigSettings
from station.settings.shipped import find_shipped_file
from tests.support.fakes.cameras import WEBCAM, Y16_CORE, FakeDirectShowCapture


def open_camera(capture, settings):
    camera = UvcCamera("camera", settings, capture.clock)
    camera.open()
    return camera


def open_stream(capture, modality, section):
    rig = Rig(RigSettings(**{modality: section}, lights={"driver": "none"}), capture.clock, Path())
    rig.open()
    return rig.cameras[modality]


def read_preset(name, modality):
    """Return a camera section of a preset, for device 0 and without a command channel."""
    section = yaml.safe_load(find_shipped_file("rigs", name).read_bytes())[modality]
    return section | {"serial": None, "device": 0} | ({"core": None} if "core" in section else {})


def substitute_fourcc(capture, fourcc):
    capture.properties[cv2.CAP_PROP_FOURCC] = cv2.VideoWriter.fourcc(*fourcc)
    capture.ignored_properties = {cv2.CAP_PROP_FOURCC}


def test_open_locks_and_records_controls(video_capture):
    camera = open_camera(video_capture, UvcVisibleSettings(**WEBCAM))
    modes = (cv2.CAP_PROP_AUTO_EXPOSURE, cv2.CAP_PROP_AUTO_WB, cv2.CAP_PROP_AUTOFOCUS)
    assert [video_capture.properties[mode] for mode in modes] == [1, 0, 0]
    assert camera.describe().settings == {
        "exposure": 100,
        "exposure_ms": 10,
        "white_balance_k": 5000,
        "focus": 20,
    }
    assert camera.read(1).pixels[24, 8] == pytest.approx((255, 0, 0), abs=4)


@pytest.mark.parametrize(
    ("control", "message"),
    [
        (cv2.CAP_PROP_FOCUS, "focus reads back as 3, not 20"),
        (cv2.CAP_PROP_AUTO_EXPOSURE, "exposure stays automatic"),
    ],
)
def test_open_ignored_control_raises(video_capture, control, message):
    video_capture.properties[control], video_capture.ignored_properties = 3, {control}
    with pytest.raises(DeviceError, match=message):
        open_camera(video_capture, UvcVisibleSettings(**WEBCAM))


def test_open_different_size_raises(video_capture):
    with pytest.raises(DeviceError, match="sends 64×48, not 1600×48"):
        open_camera(video_capture, UvcVisibleSettings(**WEBCAM | {"width": 1600}))


def test_webcam_preset_accepts_any_size_and_records_negotiated_format(video_capture):
    substitute_fourcc(video_capture, "YUYV")
    info = open_stream(video_capture, "visible", read_preset("webcam", "visible")).info
    assert (info.width, info.height, info.settings["fourcc"]) == (64, 48, "YUYV")
    assert info.warnings[0][0] == "sends the pixel format YUYV, not MJPG"


def test_set_control_applies_live_and_survives_reopening(video_capture):
    stream = open_stream(video_capture, "visible", WEBCAM)
    values = {control.name: control.value for control in stream.list_controls()}
    assert values == {"exposure_ms": 10, "white_balance_k": 5000, "focus": 20}
    stream.set_control("exposure_ms", 25)
    stream.set_control("focus", "auto")
    assert (stream.info.settings["exposure"], stream.info.settings["focus"]) == (250, "auto")
    assert (stream.settings.exposure, stream.settings.exposure_ms) == (None, 25)
    video_capture.properties[cv2.CAP_PROP_EXPOSURE] = 1
    stream.close()
    stream.open()
    assert video_capture.properties[cv2.CAP_PROP_EXPOSURE] == 250


@pytest.mark.parametrize(("value", "message"), [(90, "reads back as 20"), ("near", "not a valid")])
def test_set_control_rejected_value_keeps_settings(video_capture, value, message):
    stream = open_stream(video_capture, "visible", WEBCAM)
    video_capture.ignored_properties = {cv2.CAP_PROP_FOCUS}
    with pytest.raises(DeviceError, match=message):
        stream.set_control("focus", value)
    assert (stream.settings.focus, stream.fault) == (20, None)


@pytest.mark.parametrize("has_timestamps", [False, True])
@pytest.mark.parametrize("pause_s", [0.0, 0.04, 0.06, 0.1, 0.3, 5.0])
def test_read_never_timestamps_queued_frame_as_new(video_capture, has_timestamps, pause_s):
    video_capture.has_timestamps = has_timestamps
    camera = open_camera(video_capture, UvcVisibleSettings(**WEBCAM))
    for _ in range(20):
        video_capture.clock.sleep(pause_s)
        error_s = camera.read(1).host_time_s - video_capture.exposed_s
        assert error_s < (1e-6 if has_timestamps else 1 / 30)


@pytest.mark.parametrize(("exposure", "expected_step"), [(100, 2), ("auto", 1)])
def test_half_rate_counts_as_drops_only_with_fixed_exposure(video_capture, exposure, expected_step):
    video_capture.has_timestamps, video_capture.properties[cv2.CAP_PROP_FPS] = True, 60
    camera = open_camera(video_capture, UvcVisibleSettings(**WEBCAM | {"exposure": exposure}))
    first, second = camera.read(1), camera.read(1)
    assert second.frame_id - first.frame_id == expected_step


@pytest.mark.parametrize("as_bytes", [False, True])
def test_y16_is_requested_in_order_and_telemetry_removed(video_capture, as_bytes):
    video_capture.y16_as_bytes = as_bytes
    camera = open_camera(video_capture, UvcThermalSettings(**Y16_CORE, skip_rows=(0, 2), rate_hz=9))
    counts = camera.read(1).pixels
    assert video_capture.written_properties[1:5] == [
        cv2.CAP_PROP_FRAME_HEIGHT,
        cv2.CAP_PROP_FOURCC,
        cv2.CAP_PROP_CONVERT_RGB,
        cv2.CAP_PROP_FPS,
    ]
    assert (counts.shape, counts.dtype) == ((48, 64), np.uint16)
    assert counts.min() >= 29000
    assert camera.describe().settings["fourcc"] == "Y16 "


def test_open_converted_8_bit_frames_raises(video_capture):
    video_capture.ignored_properties = {cv2.CAP_PROP_CONVERT_RGB}
    with pytest.raises(DeviceError, match="sends 8-bit frames"):
        open_stream(video_capture, "thermal", Y16_CORE)


@pytest.mark.parametrize("fourcc", ["YUYV", "UYVY", "RGBP"])
def test_open_other_two_byte_format_for_y16_raises(video_capture, fourcc):
    substitute_fourcc(video_capture, fourcc)
    random = np.random.default_rng(0)
    video_capture.create_frame = lambda: random.integers(100, 130, (48, 64, 2), np.uint8)
    with pytest.raises(DeviceError, match=f"pixel format {fourcc}, not Y16, so .* not raw counts"):
        open_stream(video_capture, "thermal", Y16_CORE)


def test_topdon_preset_reads_temperatures_from_lower_half(video_capture):
    substitute_fourcc(video_capture, "YUYV")
    random = np.random.default_rng(0)

    def create_frame():
        frame = np.full((384, 256, 2), 128, np.uint8)
        # 34 °C is 307.15 K, which is 19658 = 0x4CCA counts, sent with the low byte first.
        frame[192:] = (0xCA, 0x4C)
        frame[193:, :, 0] += random.integers(0, 3, (191, 256), np.uint8)
        return frame

    video_capture.create_frame = create_frame
    stream = open_stream(video_capture, "thermal", read_preset("topdon-tc001", "thermal"))
    counts = next(stream.iter_frames_after(video_capture.clock.now())).pixels
    assert counts.shape == (192, 256)
    assert counts[0, 0] * stream.info.kelvin_per_count - 273.15 == pytest.approx(34, abs=0.01)


@pytest.mark.parametrize("name", ["boson", "purethermal", "topdon-tc001"])
def test_preset_opens_on_directshow(monkeypatch, name):
    capture = FakeDirectShowCapture(VirtualClock(), monkeypatch)
    thermal = open_stream(capture, "thermal", read_preset(name, "thermal")).info
    assert thermal.bit_depth == 16
    assert thermal.settings["fourcc"] == ("YUYV" if name == "topdon-tc001" else "Y16 ")
    capture = FakeDirectShowCapture(VirtualClock(), monkeypatch)
    visible = open_stream(capture, "visible", read_preset(name, "visible")).info.settings
    assert (visible["exposure"], visible["exposure_ms"]) == (-7, 7.8125)
    assert (visible["white_balance_k"], visible["fourcc"]) == (5000, "MJPG")


def test_open_directshow_without_y16_raises(monkeypatch):
    capture = FakeDirectShowCapture(VirtualClock(), monkeypatch, formats=["YUY2"])
    with pytest.raises(DeviceError, match="pixel format 0xE436EB7D, not Y16"):
        open_stream(capture, "thermal", Y16_CORE)


def test_directshow_frame_gap_is_judged_by_silence_s(monkeypatch):
    capture = FakeDirectShowCapture(clock := VirtualClock(), monkeypatch)
    stream = open_stream(capture, "thermal", Y16_CORE | {"silence_s": 3.5})
    capture.paused_until_s = clock.now() + 3
    assert next(stream.iter_frames_after(clock.now())).exposed_s >= capture.paused_until_s
    capture.paused_until_s = clock.now() + 6
    with pytest.raises(DeviceLost, match=r"sent no frame for 3\.5 s"):
        next(stream.iter_frames_after(clock.now()))


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ((4, 12), cv2.CAP_PROP_WHITE_BALANCE_BLUE_U),
        ((4, 13), cv2.CAP_PROP_WB_TEMPERATURE),
        ((5, 0), cv2.CAP_PROP_WB_TEMPERATURE),
    ],
)
def test_select_backend_windows_white_balance_follows_opencv_version(
    monkeypatch, version, expected
):
    monkeypatch.setattr("cv2.getVersionMajor", lambda: version[0])
    monkeypatch.setattr("cv2.getVersionMinor", lambda: version[1])
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        backend = select_backend()
    assert (backend.api, backend.white_balance_property) == (cv2.CAP_DSHOW, expected)
