"""The `uvc` driver on real V4L2 and real OpenCV. `.ci/vivid` provides the kernel's test camera."""

import os
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest

from drivers.cameras.uvc.backend import Backend
from drivers.cameras.uvc.devices import list_video_devices
from drivers.clock import SystemClock
from drivers.errors import DeviceError
from drivers.rig import Rig, RigSettings

pytestmark = pytest.mark.skipif(
    "STATION_TEST_VIVID" not in os.environ, reason="needs Linux's vivid camera: run .ci/vivid"
)

# vivid's colour bars span the full range, as automatic gain does.
THERMAL = {
    "driver": "uvc",
    "device": 0,
    "width": 320,
    "height": 180,
    "bit_depth": 16,
    "auto_gain": True,
    "silence_s": 30,
}


def create_rig(**cameras):
    return Rig(RigSettings(**cameras, lights={"driver": "none"}), SystemClock(), Path())


def read_frames(camera, count):
    camera.open()
    try:
        return list(islice(filter(None, iter(lambda: camera.read(1), False)), count))
    finally:
        camera.close()


def test_list_video_devices_finds_vivid():
    assert [(device.path, device.model[:5]) for device in list_video_devices()] == [
        ("/dev/video0", "vivid")
    ]


def test_y16_streams_16_bit_counts():
    camera = create_rig(thermal=THERMAL | {"rate_hz": 10}).thermal.driver
    frames = read_frames(camera, 10)
    info = camera.describe()
    assert (info.settings["fourcc"], info.bit_depth, info.rate_hz) == ("Y16 ", 16, 10)
    assert (frames[0].pixels.shape, frames[0].pixels.dtype) == ((180, 320), np.uint16)
    assert frames[0].pixels.max() > 255
    assert all(first.host_time_s < second.host_time_s for first, second in pairwise(frames))


def test_opencv_fallback_for_missing_format_is_rejected():
    with pytest.raises(DeviceError, match=r"pixel format BGR3, not Y14, so .* not raw counts"):
        create_rig(thermal=THERMAL | {"fourcc": "Y14 "}).open()


def test_yuyv_in_place_of_y16_is_rejected(monkeypatch):
    # vivid always offers Y16, so the fallback that OpenCV makes on a YUYV-only camera is forced.
    monkeypatch.setattr(Backend, "encode_fourcc", lambda *_: int.from_bytes(b"YUYV", "little"))
    with pytest.raises(DeviceError, match=r"pixel format YUYV, not Y16, so .* not raw counts"):
        create_rig(thermal=THERMAL).open()


def test_declared_yuyv_container_streams_lower_half():
    thermal = THERMAL | {"fourcc": "YUYV", "height": 90, "skip_rows": [90, 0]}
    [frame] = read_frames(create_rig(thermal=thermal).thermal.driver, 1)
    assert (frame.pixels.shape, frame.pixels.dtype) == ((90, 320), np.uint16)


def test_webcam_settings_accept_negotiated_size_and_format():
    controls = dict.fromkeys(("exposure_ms", "white_balance_k", "focus"), "auto")
    visible = {"driver": "uvc", "device": 0, "fourcc": "MJPG", "silence_s": 30, **controls}
    camera = create_rig(visible=visible).visible.driver
    camera.open()
    camera.close()
    info = camera.describe()
    assert (info.width, info.height) == (1920, 1080)
    assert info.warnings[0][0] == f"sends the pixel format {info.settings['fourcc']}, not MJPG"
