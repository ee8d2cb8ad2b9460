"""DSLRs for tests: gphoto2's virtual camera, and a fake library with live view and RAW files."""

import gc
import io
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image


def install_virtual_dslr(directory, monkeypatch):
    """Attach gphoto2's virtual Nikon, and return the JPEG of each of its shots.

    It takes 26 shots, and is reset only when libgphoto2 unloads it with the last camera object.
    """
    gc.collect()
    directory.mkdir()
    image = np.zeros((120, 160, 3), np.uint8)
    image[:, :80] = (0, 0, 255)
    cv2.imwrite(str(directory / "picture.jpg"), image)
    monkeypatch.setenv("VCAMERADIR", str(directory))
    monkeypatch.setattr("drivers.cameras.dslr.camera._FIRST_SHOT_FILE_TIMEOUT_S", 0.0)
    gphoto2 = pytest.importorskip(
        "gphoto2", reason="gphoto2 is not installed, and has no Windows build"
    )
    # gphoto2 selects its virtual port on import, which an earlier test may have done.
    monkeypatch.setenv("IOLIBS", str(Path(gphoto2.__file__).parent / "libgphoto2" / "vusb"))
    return (directory / "picture.jpg").read_bytes()


class _GPhoto2Error(Exception):
    string = "I/O problem"


class FakeDslr:
    """A `gphoto2.Camera` with the features that the virtual camera lacks.

    With `raw_delay_s`, it announces a RAW file that long after each JPEG.
    """

    def __init__(self, monkeypatch, pixels=None, raw_delay_s=None, orientation=1):
        self.pixels = np.zeros((120, 160, 3), np.uint8) if pixels is None else pixels
        self.raw_delay_s = raw_delay_s
        self.orientation = orientation
        self.is_connected = True
        self.card = {}
        self.events = []
        self.shot_count = 0
        self.values = {
            "serialnumber": "7",
            "capturetarget": "card",
            "iso": "100",
            "artist": "Ann Lee",
        }
        self.choices = {"capturetarget": ["sdram", "card+sdram", "card"], "iso": ["100", "200"]}
        self._random = np.random.default_rng(0)

        def create_camera():
            return self

        create_camera.autodetect = lambda: {"Fake DSLR": "usb:1"} if self.is_connected else {}
        library = SimpleNamespace(
            Camera=create_camera,
            PortInfoList=_PortInfoList,
            GPhoto2Error=_GPhoto2Error,
            GP_CAPTURE_IMAGE=0,
            GP_FILE_TYPE_NORMAL=1,
            GP_EVENT_TIMEOUT=1,
            GP_EVENT_FILE_ADDED=2,
            GP_WIDGET_RADIO=5,
            GP_WIDGET_MENU=6,
        )
        monkeypatch.setitem(sys.modules, "gphoto2", library)
        monkeypatch.setattr("drivers.cameras.dslr.camera._FIRST_SHOT_FILE_TIMEOUT_S", 0.3)

    def add_file(self, name, data, delay_s):
        self.card[name] = data
        self.events.append((time.monotonic() + delay_s, SimpleNamespace(folder="/DCIM", name=name)))

    def disconnect(self):
        """Fail the current call, and every later one until `is_connected` is set."""
        self.is_connected = False
        raise _GPhoto2Error

    def set_port_info(self, port):
        pass

    def init(self):
        if not self.is_connected:
            raise _GPhoto2Error

    def exit(self):
        pass

    def list_config(self):
        return self.values

    def get_single_config(self, name):
        if name not in self.values:
            raise _GPhoto2Error
        widget = SimpleNamespace(value=self.values[name])
        widget.get_type = lambda: 5 if name in self.choices else 2
        widget.get_choices = lambda: self.choices[name]
        widget.get_value = lambda: widget.value
        widget.set_value = lambda value: setattr(widget, "value", value)
        return widget

    def set_single_config(self, name, widget):
        if widget.value in self.choices[name]:
            self.values[name] = widget.value

    def capture(self, capture_type):
        self.init()
        self.shot_count += 1
        stem = f"DSC_{self.shot_count:04}"
        self.card[f"{stem}.JPG"] = _encode_jpeg(self.pixels, self.orientation)
        if self.raw_delay_s is not None:
            self.add_file(f"{stem}.NEF", f"raw data {self.shot_count}".encode(), self.raw_delay_s)
        return SimpleNamespace(folder="/DCIM", name=f"{stem}.JPG")

    def capture_preview(self):
        self.init()
        pixels = self.pixels[::2, ::2]
        noisy = (pixels + self._random.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
        return SimpleNamespace(get_data_and_size=lambda: _encode_jpeg(noisy, 1))

    def wait_for_event(self, timeout_ms):
        self.init()
        time.sleep(timeout_ms / 1000)
        if self.events and self.events[0][0] <= time.monotonic():
            return 2, self.events.pop(0)[1]
        return 1, None

    def file_get(self, directory, name, file_type):
        return SimpleNamespace(get_data_and_size=lambda: self.card[name])

    def file_delete(self, directory, name):
        del self.card[name]


class _PortInfoList(list):
    def load(self):
        self.append("usb:1")

    lookup_path = list.index


def _encode_jpeg(pixels, orientation):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95, exif=exif)
    return buffer.getvalue()
