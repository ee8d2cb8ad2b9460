"""The `uvc` driver, through OpenCV. It has not been tested on hardware."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from drivers.cameras.settings import UvcThermalSettings, UvcVisibleSettings
from drivers.cameras.uvc import controls
from drivers.cameras.uvc.backend import decode_fourcc, normalize_fourcc, select_backend
from drivers.cameras.uvc.boson import BosonCore
from drivers.cameras.uvc.core import CoreUnreachableError, ThermalCore
from drivers.cameras.uvc.devices import find_video_device
from drivers.cameras.uvc.lepton import LeptonCore
from drivers.clock import Clock
from drivers.errors import DeviceError, DeviceLost, create_not_open_error
from drivers.interfaces import CameraControl, CameraInfo, Frame
from drivers.settings import CameraSettings

_BUFFER_COUNT = 4
_MAX_FRAME_AGE_S = 0.5
_MAX_TIMESTAMP_AGE_S = 3600.0
_DEFAULT_RATE_HZ = 30.0
_DEFAULT_SIZE = (1920, 1080)
_RAW_FOURCC = "Y16 "
_V4L2_DISCONNECT_S = 1.0
"""V4L2 fails a read at once on disconnection, and after 10 s on a timeout."""
_RETRY_INTERVAL_S = 0.02
_CABLE_REMEDY = "Check its cable, and that no other program has it open."
_REPORTED_PROPERTIES = (
    "FRAME_WIDTH FRAME_HEIGHT FPS BRIGHTNESS CONTRAST SATURATION SHARPNESS GAMMA GAIN EXPOSURE "
    "AUTO_EXPOSURE AUTO_WB WB_TEMPERATURE FOCUS AUTOFOCUS ZOOM BACKLIGHT"
)


class UvcCamera:
    """A webcam or thermal core. `read` may exceed its timeout, because OpenCV takes none."""

    def __init__(
        self, name: str, settings: UvcVisibleSettings | UvcThermalSettings, clock: Clock
    ) -> None:
        self._name = name
        self._settings = settings
        self._thermal = settings if isinstance(settings, UvcThermalSettings) else None
        self._clock = clock
        self._backend = select_backend()
        self._skip_rows = self._thermal.skip_rows if self._thermal else (0, 0)
        self._has_raw_counts = bool(self._thermal and self._thermal.bit_depth > 8)
        self._capture = cv2.VideoCapture()
        self._core: ThermalCore | None = None
        self._is_open = False
        self._frame_id = 0
        self._last_read_s = self._last_exposure_s = self._flushed_s = -math.inf

    def open(self) -> None:
        settings, thermal = self._settings, self._thermal
        source, device = find_video_device(self._name, settings)
        self._open_capture(source)
        model, serial = (device.model, device.serial) if device else ("UVC camera", None)
        info = CameraInfo("uvc", model, serial, 0, 0, 8, None)
        if thermal:
            info = self._configure_core(thermal, source, info)
        self._request_format()
        rate_hz = (
            max(self._capture.get(cv2.CAP_PROP_FPS), 0) or settings.rate_hz or _DEFAULT_RATE_HZ
        )
        self._frame_period_s = 1 / rate_hz
        data = self._read_first_buffer()
        self._info = self._verify_format(info)
        pixels = self._convert_buffer(data)
        # Some cameras reset their controls when streaming starts, so these are written after.
        if isinstance(settings, UvcVisibleSettings):
            self._apply_controls(settings)
        self._info = replace(
            self._info,
            width=pixels.shape[1],
            height=pixels.shape[0],
            bit_depth=thermal.bit_depth if thermal and pixels.itemsize > 1 else 8,
            rate_hz=rate_hz,
        )
        self._last_read_s = self._last_exposure_s = -math.inf
        self.flush()

    def describe(self) -> CameraInfo:
        return self._info

    def read(self, timeout_s: float) -> Frame | None:
        start_s = self._clock.now()
        queued_count = int(min((start_s - self._last_read_s) / self._frame_period_s, _BUFFER_COUNT))
        while (data := self._read_buffer()) is not None:
            age_s = self._get_buffer_age_s()
            exposure_s = self._last_read_s - (age_s or 0.0)
            if age_s is None:
                # Without a timestamp, each frame that may have queued since the last read is stale.
                is_stale, queued_count, step = queued_count > 0, queued_count - 1, 1
            else:
                is_stale = age_s > _MAX_FRAME_AGE_S or exposure_s < self._flushed_s
                elapsed_s = exposure_s - self._last_exposure_s
                # Automatic exposure lowers the frame rate in dim light, which is not a drop.
                is_auto = self._info.settings.get("exposure") == "auto"
                is_periodic = math.isfinite(elapsed_s) and not is_auto
                step = round(elapsed_s / self._frame_period_s) if is_periodic else 1
            self._frame_id += max(step, 1)
            self._last_exposure_s = exposure_s
            if not is_stale:
                return Frame(self._convert_buffer(data), self._frame_id, exposure_s)
            if age_s is not None and self._last_read_s - start_s > timeout_s:
                break
        return None

    def flush(self) -> None:
        self._flushed_s = self._clock.now()

    def correct(self) -> bool:
        if self._core:
            self._core.start_correction()
        return self._core is not None

    def list_controls(self) -> Sequence[CameraControl]:
        if isinstance(self._settings, UvcVisibleSettings):
            return controls.list_controls(self._settings, self._backend)
        return ()

    def set_control(self, name: str, value: float | str) -> CameraSettings:
        previous = self._settings
        assert isinstance(previous, UvcVisibleSettings)
        changes = {name: value} | ({"exposure": None} if name == "exposure_ms" else {})
        try:
            settings = UvcVisibleSettings.model_validate(previous.model_dump() | changes)
        except ValidationError:
            problem = f"{value} is not a valid {name}"
            raise DeviceError(self._name, problem, "Give a number in its range, or auto.") from None
        try:
            self._apply_controls(settings)
        except DeviceError:
            self._apply_controls(previous)
            raise
        self._settings = settings
        return settings

    def read_features(self) -> Mapping[str, object]:
        try:
            self._open_capture(find_video_device(self._name, self._settings)[0])
            values = {
                name: self._capture.get(getattr(cv2, f"CAP_PROP_{name}"))
                for name in _REPORTED_PROPERTIES.split()
            }
            return {"FOURCC": decode_fourcc(self._capture.get(cv2.CAP_PROP_FOURCC)), **values}
        finally:
            self.close()

    def close(self) -> None:
        core, self._core, self._is_open = self._core, None, False
        if core:
            core.close()
        self._capture.release()

    def _open_capture(self, source: Any) -> None:
        self._is_open = self._capture.open(source, self._backend.api)
        if not self._is_open:
            raise DeviceError(self._name, f"cannot open video device {source}", _CABLE_REMEDY)

    def _configure_core(
        self, settings: UvcThermalSettings, source: int | str, info: CameraInfo
    ) -> CameraInfo:
        """Open the command channel, and return `info` with the core's settings and kelvin scale."""
        info = replace(
            info, kelvin_per_count=settings.kelvin_per_count, kelvin_offset=settings.kelvin_offset
        )
        if settings.core is None:
            return info
        try:
            core = self._core = (
                BosonCore(self._name, settings, info.serial)
                if settings.core == "boson"
                else LeptonCore(self._name, settings, source)
            )
        except CoreUnreachableError as error:
            problem, remedy = error.args
            if settings.control_port:
                raise DeviceError(self._name, problem, remedy) from None
            problem += ", so it gets no shutter command and no radiometric settings"
            return replace(info, warnings=((problem, remedy),))
        configuration = core.configure_radiometry()
        # The core has just been set to its own scale, so that replaces the rig file's.
        kelvin_per_count = configuration.kelvin_per_count or settings.kelvin_per_count
        return replace(info, settings=configuration.settings, kelvin_per_count=kelvin_per_count)

    @property
    def _requested_fourcc(self) -> str | None:
        fourcc = self._settings.fourcc or (_RAW_FOURCC if self._has_raw_counts else None)
        return fourcc and normalize_fourcc(fourcc)

    def _request_format(self) -> None:
        settings, capture = self._settings, self._capture
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.width or _DEFAULT_SIZE[0])
        height = settings.height or _DEFAULT_SIZE[1]
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height + sum(self._skip_rows))
        # On DirectShow, setting the rate resets the format. On V4L2, the format limits the rate.
        if settings.rate_hz and not self._backend.is_v4l2:
            capture.set(cv2.CAP_PROP_FPS, settings.rate_hz)
        if fourcc := self._requested_fourcc:
            capture.set(cv2.CAP_PROP_FOURCC, self._backend.encode_fourcc(fourcc))
        if self._has_raw_counts:
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        if settings.rate_hz and self._backend.is_v4l2:
            capture.set(cv2.CAP_PROP_FPS, settings.rate_hz)
        capture.set(cv2.CAP_PROP_BUFFERSIZE, _BUFFER_COUNT)

    def _verify_format(self, info: CameraInfo) -> CameraInfo:
        """Return `info` with the negotiated format, which a back end may have substituted."""
        requested = self._requested_fourcc
        actual = decode_fourcc(self._capture.get(cv2.CAP_PROP_FOURCC))
        if actual is None:
            return info
        if requested not in (None, actual):
            problem = f"sends the pixel format {actual.strip()}, not {str(requested).strip()}"
            if self._has_raw_counts:
                raise DeviceError(
                    self._name,
                    f"{problem}, so its frames are not raw counts",
                    "Check that the rig file selects the thermal camera, with a size that it "
                    "offers in that format. Set bit_depth: 8 if it has no raw format.",
                )
            warning = (problem, "Remove fourcc from the rig file, or give one that it offers.")
            info = replace(info, warnings=(*info.warnings, warning))
        return replace(info, settings={**info.settings, "fourcc": actual})

    def _apply_controls(self, settings: UvcVisibleSettings) -> None:
        values = controls.apply_controls(self._name, self._capture, self._backend, settings)
        kept = {name: value for name, value in self._info.settings.items() if name == "fourcc"}
        self._info = replace(self._info, settings=kept | values)

    def _read_first_buffer(self) -> NDArray[Any]:
        deadline_s = self._clock.now() + self._settings.silence_s
        while (data := self._read_buffer()) is None:
            if self._clock.now() >= deadline_s:
                raise DeviceLost(self._name, "opened but sent no frame", _CABLE_REMEDY)
        return data

    def _read_buffer(self) -> NDArray[Any] | None:
        """Return OpenCV's next frame, or None after its timeout or for a corrupt MJPEG frame."""
        if not self._is_open:
            raise create_not_open_error(self._name)
        start_s = self._clock.now()
        try:
            success, data = self._capture.read()
        except cv2.error:
            success = False
        else:
            # DirectShow fails after 1 s without a frame, which a shutter correction can exceed.
            is_immediate = self._clock.now() - start_s < _V4L2_DISCONNECT_S
            if not success and self._backend.is_v4l2 and is_immediate:
                raise DeviceLost(self._name, "stopped sending frames", _CABLE_REMEDY)
        if not success:
            self._clock.sleep(_RETRY_INTERVAL_S)
        self._last_read_s = self._clock.now()
        return data if success else None

    def _get_buffer_age_s(self) -> float | None:
        """Return the age of the last frame, or None unless it has a timestamp on the host clock."""
        timestamp_s = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        age_s = monotonic() - timestamp_s
        is_valid = self._backend.is_v4l2 and timestamp_s > 0 and 0 <= age_s < _MAX_TIMESTAMP_AGE_S
        return age_s if is_valid else None

    def _convert_buffer(self, data: NDArray[Any]) -> NDArray[Any]:
        settings, (rows_above, rows_below) = self._settings, self._skip_rows
        if settings.width and settings.height:
            shape = (settings.height + rows_above + rows_below, settings.width)
            if self._has_raw_counts and data.nbytes == 2 * math.prod(shape):
                # Some back ends return 16-bit pixels as pairs of bytes.
                data = data.reshape(-1).view(np.uint16).reshape(shape)
            if data.shape[:2] != shape:
                raise DeviceError(
                    self._name,
                    f"sends {data.shape[1]}×{data.shape[0]}, not {shape[1]}×{shape[0]}",
                    "Give a size that it offers in the rig file. Telemetry goes under skip_rows.",
                )
        if data.ndim == 3:
            data = cv2.cvtColor(data, cv2.COLOR_BGR2GRAY if self._thermal else cv2.COLOR_BGR2RGB)
        return data[rows_above : len(data) - rows_below]
