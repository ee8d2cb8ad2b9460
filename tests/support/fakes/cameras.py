"""Fake cameras: a video file as a webcam, a model of DirectShow, and a scripted driver."""

import cv2
import numpy as np

from drivers.cameras.uvc.backend import Backend
from drivers.errors import DeviceLost
from drivers.interfaces import CameraInfo, Frame

_RealVideoCapture = cv2.VideoCapture

V4L2 = Backend(cv2.CAP_V4L2, auto_exposure=3, manual_exposure=1)
WEBCAM = {
    "driver": "uvc",
    "device": 0,
    "width": 64,
    "height": 48,
    "exposure": 100,
    "white_balance_k": 5000,
    "focus": 20,
}
Y16_CORE = {"driver": "uvc", "device": 0, "width": 64, "height": 48, "bit_depth": 16}
TEST_PRODUCER = {
    "driver": "genicam",
    "producer": "test",
    "serial": "0",
    "features": {"PixelFormat": "Mono8", "Width": 320, "Height": 240, "AcquisitionFrameRate": 60},
}


def write_video(path, frame_count=30):
    """Write frames that are red on the left, and on the right a grey that rises by 8 a frame."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (64, 48))
    for index in range(frame_count):
        image = np.full((48, 64, 3), 8 * index, np.uint8)
        image[:, :32] = (0, 0, 255)
        writer.write(image)
    writer.release()
    return path


def _install_capture(capture, backend, monkeypatch):
    monkeypatch.setattr("cv2.VideoCapture", lambda: capture)
    monkeypatch.setattr("drivers.cameras.uvc.camera.select_backend", lambda: backend)
    monkeypatch.setattr("drivers.cameras.uvc.devices.list_video_devices", list)


class FakeVideoCapture:
    """`cv2.VideoCapture` on a video file, with a V4L2 device's properties, rate and queue."""

    def __init__(self, video, clock, monkeypatch):
        self.video, self.clock = video, clock
        self.written_properties = []
        self.properties = {cv2.CAP_PROP_FPS: 30.0}
        self.ignored_properties = set()
        self.has_timestamps = False
        self.y16_as_bytes = False
        self.is_connected = True
        self.exposed_s = None
        self.create_frame = None
        """If set, its result replaces the video's frame."""
        self._file = _RealVideoCapture()
        self._queue = []
        _install_capture(self, V4L2, monkeypatch)

    def open(self, source, api):
        self._next_frame_s, self._queue = self.clock.now(), []
        return self.is_connected and self._file.open(str(self.video))

    def release(self):
        self._file.release()

    def set(self, name, value):
        self.written_properties.append(name)
        if name not in self.ignored_properties:
            self.properties[name] = value
        return True

    def get(self, name):
        if name == cv2.CAP_PROP_POS_MSEC:
            return 1000 * self.exposed_s * self.has_timestamps
        return self.properties.get(name, 0.0)

    def read(self):
        return self._retrieve_frame() if self._grab_frame() else (False, None)

    def _grab_frame(self):
        if not (self.is_connected and self._file.isOpened()):
            return False
        if not self._queue:
            self.clock.sleep(self._next_frame_s - self.clock.now() + 1e-6)
        while self._next_frame_s <= self.clock.now():
            # As with V4L2, a full queue keeps its old frames and drops the new ones.
            self._queue = [*self._queue, self._next_frame_s][:4]
            self._next_frame_s += 1 / 30
        self.exposed_s = self._queue.pop(0)
        return self._file.grab() or (
            self._file.set(cv2.CAP_PROP_POS_FRAMES, 0) and self._file.grab()
        )

    def _retrieve_frame(self):
        if self.create_frame:
            return True, self.create_frame()
        success, pixels = self._file.retrieve()
        if self.properties.get(cv2.CAP_PROP_CONVERT_RGB, 1):
            return success, pixels
        row_count = int(self.properties[cv2.CAP_PROP_FRAME_HEIGHT])
        counts = np.zeros((row_count, 64), np.uint16)  # The rows after the image are telemetry.
        counts[:48] = 29000 + pixels[..., 1].astype(np.uint16) + np.arange(64, dtype=np.uint16)
        return success, counts.view(np.uint8).reshape(1, -1) if self.y16_as_bytes else counts


class FakeDirectShowCapture:
    """`cv2.VideoCapture` with the behaviour of OpenCV 5's DirectShow back end.

    A new frame rate resets the format to RGB24, a read fails after 1 s without a frame, exposure is
    an integer log2 of seconds, and an unknown property reads as -1.
    """

    RGB24 = 0xE436EB7D
    _SUPPORTED_PROPERTIES = frozenset(
        getattr(cv2, f"CAP_PROP_{name}")
        for name in ("FRAME_WIDTH", "FRAME_HEIGHT", "CONVERT_RGB", "WB_TEMPERATURE", "FOCUS")
    )

    def __init__(self, clock, monkeypatch, formats=("Y16 ", "MJPG", "YUY2")):
        self.clock = clock
        self.paused_until_s = 0.0
        self._formats = [cv2.VideoWriter.fourcc(*name) for name in formats]
        self._properties = {cv2.CAP_PROP_FOURCC: self.RGB24, cv2.CAP_PROP_EXPOSURE: -5}
        self._random = np.random.default_rng(0)
        _install_capture(self, Backend(cv2.CAP_DSHOW), monkeypatch)

    def open(self, source, api):
        return api == cv2.CAP_DSHOW

    def release(self):
        pass

    def get(self, name):
        return self._properties.get(name, -1)

    def set(self, name, value):
        if name == cv2.CAP_PROP_FPS:
            self._properties |= {name: value, cv2.CAP_PROP_FOURCC: self.RGB24}
        elif (
            name in self._SUPPORTED_PROPERTIES
            or (name == cv2.CAP_PROP_FOURCC and value in self._formats)
            or (name == cv2.CAP_PROP_EXPOSURE and value in range(-13, 0))
        ):
            self._properties[name] = value

    def read(self):
        if self.paused_until_s > self.clock.now() + 1:
            self.clock.sleep(1)
            return False, None
        self.clock.sleep(max(self.paused_until_s - self.clock.now(), 0.04))
        shape = [int(self.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(self.get(cv2.CAP_PROP_FRAME_WIDTH))]
        if self.get(cv2.CAP_PROP_FOURCC) != self.RGB24 and self.get(cv2.CAP_PROP_CONVERT_RGB) == 0:
            return True, self._random.integers(29000, 31000, shape, np.uint16)
        return True, self._random.integers(0, 255, (*shape, 3), np.uint8)


class ScriptedCamera:
    """A 50 Hz driver on `clock`. Each frame's pixels hold its id, unless it is frozen."""

    def __init__(self, clock, shape=(4, 4)):
        self.clock, self.shape = clock, shape
        self.is_connected = True
        self.is_silent = False
        self.serial = "A"
        self.frozen_until_s = 0.0
        self.drop_count = 0
        self.get_delay_s = lambda frame_id: 0.0
        self.is_open = False
        self._start_s = clock.now()
        self._frame_id = self._pixel_value = 0

    def open(self):
        self._require_connection()
        self.is_open, self.is_silent = True, False
        self.flush()

    def describe(self):
        return CameraInfo("scripted", "Scripted", self.serial, *self.shape[::-1], 16, 50.0)

    def get_exposure_s(self, frame_id):
        return self._start_s + frame_id / 50

    def read(self, timeout_s):
        self._require_connection()
        if self.is_silent:
            self.clock.sleep(timeout_s)
            return None
        frame_id = self._frame_id = self._frame_id + 1 + self.drop_count
        self.drop_count = 0
        arrival_s = self.get_exposure_s(frame_id) + self.get_delay_s(frame_id)
        self.clock.sleep(arrival_s - self.clock.now())
        if self.get_exposure_s(frame_id) >= self.frozen_until_s:
            self._pixel_value = frame_id
        pixels = np.full(self.shape, self._pixel_value, np.uint16)
        return Frame(pixels, frame_id, arrival_s, 7_000_000_000 + frame_id * 20_000_000)

    def flush(self):
        self._frame_id = max(self._frame_id, int((self.clock.now() - self._start_s) * 50))

    def correct(self):
        self.frozen_until_s = self.clock.now() + 0.4
        return True

    def close(self):
        self.is_open = False

    def _require_connection(self):
        if not self.is_connected:
            raise DeviceLost("thermal camera", "is unplugged", "Plug it in.")
