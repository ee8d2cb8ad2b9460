import ctypes
import errno
import struct
from types import SimpleNamespace

import pytest

from drivers.cameras.settings import UvcThermalSettings
from drivers.cameras.uvc import lepton
from drivers.cameras.uvc.camera import UvcCamera
from drivers.errors import DeviceError
from drivers.testing import open_driver
from tests.support.fakes.cameras import Y16_CORE


@pytest.fixture
def extension_controls(monkeypatch):
    """Replace the kernel's UVC ioctl, and return the data of each (unit, selector)."""
    fcntl = pytest.importorskip("fcntl", reason="Windows and Wine have no V4L2 ioctls")
    controls = {(6, 17): b"?", (6, 19): b"????", (5, 48): b"?" * 16}
    controls |= {(5, 49): b"????", (5, 50): b"????"}

    def query_control(descriptor, request, query):
        assert request == 0xC0107521  # UVCIOC_CTRL_QUERY on 64-bit Linux.
        unit, selector, operation, size, address = struct.unpack("=BBBxH2xQ", query)
        if len(controls.get((unit, selector), b"")) != size:
            raise OSError(errno.ENOENT, "No such control")
        if operation == 0x01:
            controls[unit, selector] = ctypes.string_at(address, size)
        elif operation == 0x81:
            ctypes.memmove(address, controls[unit, selector], size)

    monkeypatch.setattr(fcntl, "ioctl", query_control)
    return controls


def create_lepton(video_capture, kelvin_per_count=0.01):
    changes = {"device": str(video_capture.video), "kelvin_per_count": kelvin_per_count}
    settings = UvcThermalSettings(**Y16_CORE | changes, core="lepton")
    return UvcCamera("camera", settings, video_capture.clock)


def test_radiometric_lepton_gets_skin_emissivity_and_correction(video_capture, extension_controls):
    with open_driver(create_lepton(video_capture)) as camera:
        assert extension_controls[6, 17] == b"?"
        assert camera.correct()
    assert extension_controls[6, 17] == b"\0"
    assert struct.unpack("<8H", extension_controls[5, 48])[:3] == (8028, 29515, 8192)
    assert camera.describe().settings["emissivity"] == 0.98


def test_non_radiometric_lepton_opens_only_without_scale(video_capture, extension_controls):
    del extension_controls[5, 49]
    with (
        pytest.raises(DeviceError, match=r"rejected its TLinear.*remove kelvin_per_count"),
        open_driver(create_lepton(video_capture)),
    ):
        pass
    with open_driver(create_lepton(video_capture, kelvin_per_count=None)) as camera:
        assert camera.correct()


def test_lepton_on_windows_streams_with_warning(video_capture, monkeypatch):
    monkeypatch.setattr(lepton, "sys", SimpleNamespace(platform="win32"))
    with open_driver(create_lepton(video_capture)) as camera:
        assert not camera.correct()
    assert "commands on Linux only" in camera.describe().warnings[0][0]
    assert camera.describe().kelvin_per_count == 0.01
