"""Validation of a GenICam camera's frame ids and timestamps."""

_MAX_GIGE_ID = 0xFFFF
_VALIDATION_PERIOD_S = 1.0
_RATE_TOLERANCE = 0.2


class FrameIdUnwrapper:
    """Maps a camera's frame ids to strictly increasing ones with the same gaps."""

    def __init__(self) -> None:
        self._last_camera_id: int | None = None
        self._frame_id = 0

    def unwrap_id(self, camera_id: int) -> int:
        """Return the unwrapped id of the next frame."""
        step = 1 if self._last_camera_id is None else camera_id - self._last_camera_id
        if -step > _MAX_GIGE_ID // 2:
            step += _MAX_GIGE_ID  # GigE Vision wraps from 65535 to 1.
        self._last_camera_id = camera_id
        # A counter that was reset or is constant gives no information on drops.
        self._frame_id += max(step, 1)
        return self._frame_id


class TimestampValidator:
    """Suppresses timestamps until they advance at the host's rate. Some producers report ticks."""

    def __init__(self) -> None:
        self._first: tuple[int, float] | None = None

    def validate_timestamp_ns(self, device_ns: int, host_s: float) -> int:
        """Return `device_ns` of a frame that arrived at `host_s`, or 0 if it is not validated."""
        if self._first is None or device_ns < self._first[0]:
            self._first = (device_ns, host_s)
        device_elapsed_s, elapsed_s = (device_ns - self._first[0]) / 1e9, host_s - self._first[1]
        rates_match = abs(device_elapsed_s - elapsed_s) <= _RATE_TOLERANCE * elapsed_s
        is_valid = elapsed_s >= _VALIDATION_PERIOD_S and rates_match and device_ns < 1 << 63
        return device_ns if is_valid else 0
