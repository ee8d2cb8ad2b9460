"""The `dslr` driver. It has been tested on gphoto2's virtual camera, and not on hardware."""

import io
import logging
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from drivers.cameras.dslr.session import (
    CONNECTION_REMEDY,
    CameraFile,
    GPhotoSession,
    TetheredCamera,
    list_tethered_cameras,
)
from drivers.cameras.settings import DslrSettings
from drivers.clock import Clock
from drivers.errors import DeviceError, DeviceLost, create_not_open_error
from drivers.interfaces import Camera, CameraControl, CameraInfo, Frame, NativeFile
from drivers.settings import CameraSettings

_log = logging.getLogger(__name__)

_CONTROL_LABELS = {
    "shutterspeed": "Exposure (s)",
    "f-number": "Aperture",
    "aperture": "Aperture",
    "iso": "ISO",
    "whitebalance": "White balance",
}
_RECORDED_SETTINGS = (*_CONTROL_LABELS, "focallength")
_JPEG_SUFFIXES = (".jpg", ".jpeg")
_EVENT_TIMEOUT_S = 0.01
_FIRST_SHOT_FILE_TIMEOUT_S = 1.5
"""How long the test shot waits to find out whether the camera writes a second file."""
_FILE_TIMEOUT_S = 4.0
"""How long a shot waits for an expected second file. The thermal ring buffer outlasts this."""
_LIVE_VIEW_RATE_HZ = 30.0
_EXIF_ROTATIONS = {
    3: cv2.ROTATE_180,
    6: cv2.ROTATE_90_CLOCKWISE,
    8: cv2.ROTATE_90_COUNTERCLOCKWISE,
}


class DslrCamera:
    """Each read takes one exposure, downloads its files and deletes them from the camera."""

    def __init__(self, name: str, settings: DslrSettings, clock: Clock) -> None:
        self._name = name
        self._settings = settings
        self._clock = clock
        self._lock = threading.RLock()
        """Serialises the stills and the live view, which run on different threads."""
        self._session: GPhotoSession | None = None
        self._is_open = False
        self._frame_id = 0
        self._files_per_shot: int | None = None
        self._shot_files: dict[CameraFile, None] = {}
        """The files of the last shot that are still on the camera, as an ordered set."""
        self._last_shot_stem: str | None = None
        self._rotation: int | None = None

    def open(self) -> None:
        with self._lock:
            camera = self._connect_camera(self._settings.serial)
            self._is_open = True
            # Only a shot reveals the upright size and the file formats.
            height, width = self._capture_still().pixels.shape[:2]
            self._info = CameraInfo("dslr", camera.model, camera.serial, width, height, 8, None)
            self._read_recorded_settings()

    def describe(self) -> CameraInfo:
        return self._info

    def read(self, timeout_s: float) -> Frame | None:
        return self._capture_still()

    def flush(self) -> None:
        """Do nothing: stills are not queued."""

    def close(self) -> None:
        with self._lock:
            if self._session:
                with suppress(DeviceLost):
                    self._delete_late_files(self._session)
            self._is_open = False
            self._disconnect_camera()

    def list_controls(self) -> Sequence[CameraControl]:
        with self._lock:
            session = self._require_session()
            controls = {
                label: CameraControl(name, label, value, None, tuple(choices))
                for name, label in reversed(_CONTROL_LABELS.items())
                if (choices := session.list_choices(name)) and (value := session.read_setting(name))
            }
        return list(reversed(controls.values()))

    def set_control(self, name: str, value: float | str) -> CameraSettings:
        with self._lock:
            self._require_session().write_setting(name, value)
            config = {**self._settings.config, name: value}
            self._settings = self._settings.model_copy(update={"config": config})
            self._read_recorded_settings()
        return self._settings

    def read_features(self) -> Mapping[str, object]:
        port = self._select_camera(self._settings.serial).port
        with closing(GPhotoSession(self._name, port)) as session:
            return {name: session.read_setting(name) for name in session.list_settings()}

    def get_live_view(self) -> Camera | None:
        if self._settings.live_view and (pixels := self.capture_preview()) is not None:
            height, width = pixels.shape[:2]
            info = replace(
                self._info, width=width, height=height, rate_hz=_LIVE_VIEW_RATE_HZ, settings={}
            )
            return _LiveView(self, info, self._clock)
        return None

    def capture_preview(self) -> NDArray[Any] | None:
        """Return an upright live view frame, or None if the camera does not deliver one now."""
        try:
            with self._lock:
                data = self._require_session().capture_preview()
        except DeviceLost:
            return None
        pixels = _decode_jpeg(data, cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is None or self._rotation is None:
            return pixels
        return cv2.rotate(pixels, self._rotation)

    def restore_connection(self) -> None:
        """Reconnect to the same camera if its live view has stopped, or raise `DeviceError`."""
        with self._lock:
            if not self._is_open:
                raise create_not_open_error(self._name)
            if self.capture_preview() is None:
                self._connect_camera(self._info.serial)

    def _require_session(self) -> GPhotoSession:
        if self._session is None:
            raise create_not_open_error(self._name)
        return self._session

    def _connect_camera(self, serial: str | None) -> TetheredCamera:
        self._disconnect_camera()
        camera = self._select_camera(serial)
        session = GPhotoSession(self._name, camera.port)
        try:
            for name, value in self._settings.config.items():
                session.write_setting(name, value)
        except BaseException:
            session.close()
            raise
        self._session = session
        return camera

    def _disconnect_camera(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def _select_camera(self, serial: str | None) -> TetheredCamera:
        cameras = list_tethered_cameras(self._name)
        # Cameras pad the number on their label with zeros.
        matches = [
            camera
            for camera in cameras
            if serial is None or (camera.serial or "?").lstrip("0") == serial.lstrip("0")
        ]
        if len(matches) > 1:
            problem = f"{len(matches)} cameras are tethered"
            raise DeviceError(self._name, problem, "Give its serial in the rig file.")
        if not matches:
            problem = f"no tethered camera has serial {serial}" if cameras else "was not found"
            remedy = f"{CONNECTION_REMEDY} `station devices` lists the cameras."
            raise DeviceError(self._name, problem, remedy)
        return matches[0]

    def _read_recorded_settings(self) -> None:
        session = self._require_session()
        names = (*_RECORDED_SETTINGS, *self._settings.config)
        values = {name: value for name in names if (value := session.read_setting(name))}
        self._info = replace(self._info, settings=values)

    def _capture_still(self) -> Frame:
        with self._lock:  # The live view resumes while the JPEG is decoded.
            session = self._require_session()
            self._delete_late_files(session)
            self._delete_shot_files(session)  # A disconnection may have interrupted the last shot.
            trigger_s = self._clock.now()
            self._collect_files(session, session.capture_image())
            downloads = {file.name: session.download_file(file) for file in self._shot_files}
            self._delete_shot_files(session)
        jpegs = [name for name in downloads if name.lower().endswith(_JPEG_SUFFIXES)]
        raws = [name for name in downloads if name not in jpegs]
        if len(jpegs) != 1 or len(raws) > 1:
            problem = f"saves {', '.join(downloads)}"
            raise DeviceError(self._name, problem, "Set its image quality to JPEG or RAW+JPEG.")
        jpeg = downloads[jpegs[0]]
        if (pixels := _decode_jpeg(jpeg)) is None:
            raise DeviceLost(self._name, "sent a corrupt JPEG", CONNECTION_REMEDY)
        self._rotation = _read_rotation(jpeg)
        self._frame_id += 1
        raw = (
            NativeFile(downloads[raws[0]], PurePosixPath(raws[0]).suffix.lower()) if raws else None
        )
        return Frame(pixels, self._frame_id, trigger_s, None, NativeFile(jpeg, ".jpg"), raw)

    def _collect_files(self, session: GPhotoSession, first_file: CameraFile) -> None:
        """Wait for all files of an exposure. With RAW+JPEG, the second is announced later."""
        self._last_shot_stem = PurePosixPath(first_file.name).stem
        is_first_shot = self._files_per_shot is None
        is_jpeg = first_file.name.lower().endswith(_JPEG_SUFFIXES)
        expected_count = (self._files_per_shot or 2) if is_jpeg else 2
        timeout_s = _FIRST_SHOT_FILE_TIMEOUT_S if is_first_shot and is_jpeg else _FILE_TIMEOUT_S
        deadline_s = time.monotonic() + timeout_s  # gphoto2 waits in real time.
        files = self._shot_files = {first_file: None}
        while True:
            files |= dict.fromkeys(session.poll_new_files(_EVENT_TIMEOUT_S))
            if len(files) >= expected_count or time.monotonic() >= deadline_s:
                break
        self._files_per_shot = len(files)

    def _delete_shot_files(self, session: GPhotoSession) -> None:
        for file in self._shot_files:
            session.delete_file(file)
        self._shot_files = {}

    def _delete_late_files(self, session: GPhotoSession) -> None:
        """Delete a file of the last shot that was announced after its timeout, and expect the next.

        Files from the camera's own shutter button are left on the card.
        """
        for file in session.poll_new_files(_EVENT_TIMEOUT_S):
            if PurePosixPath(file.name).stem == self._last_shot_stem:
                session.delete_file(file)
                self._files_per_shot = 2
                _log.warning(
                    "%s: %s arrived after its shot was saved, and was deleted from the camera. "
                    "Later shots wait for their RAW file.",
                    self._name,
                    file.name,
                )


class _LiveView:
    """The live view of a `DslrCamera`, as a video camera."""

    def __init__(self, camera: DslrCamera, info: CameraInfo, clock: Clock) -> None:
        self._camera = camera
        self._info = info
        self._clock = clock
        self._frame_id = 0
        self._next_frame_s = 0.0

    def open(self) -> None:
        self._camera.restore_connection()

    def describe(self) -> CameraInfo:
        return self._info

    def read(self, timeout_s: float) -> Frame | None:
        # The minimum pause lets a pending still acquire the camera's lock.
        self._clock.sleep(max(self._next_frame_s - self._clock.now(), _EVENT_TIMEOUT_S))
        self._next_frame_s = self._clock.now() + 1 / _LIVE_VIEW_RATE_HZ
        pixels = self._camera.capture_preview()
        if pixels is None:
            return None
        self._frame_id += 1
        return Frame(pixels, self._frame_id, self._clock.now())

    def flush(self) -> None:
        """Do nothing: each frame is requested from the camera."""

    def close(self) -> None:
        """Do nothing: the `DslrCamera` owns the connection."""


def _decode_jpeg(data: bytes, flags: int = 0) -> NDArray[Any] | None:
    if not data.startswith(b"\xff\xd8"):
        return None
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | flags)


def _read_rotation(jpeg: bytes) -> int | None:
    """Return the `cv2.rotate` code of a still's EXIF orientation. Live view frames have none."""
    with Image.open(io.BytesIO(jpeg)) as image:
        return _EXIF_ROTATIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
