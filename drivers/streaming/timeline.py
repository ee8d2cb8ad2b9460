"""Exposure times of a stream's frames, and detection of dropped and frozen frames."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivers.interfaces import Frame

MIN_CORRECTION_S = 0.25
# Long enough to contain an undelayed frame, and short enough for clock drift to be negligible.
_CLOCK_WINDOW_S = 5.0
_RATE_WINDOW_FRAMES = 120
_MAX_BLACK_FRAME_RANGE = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class TimedFrame(Frame):
    """A frame with its estimated exposure time."""

    exposed_s: float
    """The middle of the exposure, on the station's clock."""
    since_correction_s: float | None
    """Time since the last observed or requested shutter correction. None before the first."""


class DeviceClock:
    """Removes transport jitter from arrival times, using the device's timestamps.

    Transport only adds delay, so the minimum offset between the two clocks is the true offset.
    """

    def __init__(self) -> None:
        self._offsets: deque[tuple[float, float]] = deque()  # (arrival, offset), by rising offset
        self._last_ns = 0

    def estimate_arrival_s(self, frame: Frame) -> float:
        """Return the time at which `frame` would have arrived with the minimum transport delay."""
        if frame.device_time_ns is None:
            return frame.host_time_s
        offsets = self._offsets
        if frame.device_time_ns <= self._last_ns:  # The device's clock was reset or has stopped.
            offsets.clear()
        self._last_ns = frame.device_time_ns
        offset_s = frame.host_time_s - frame.device_time_ns / 1e9
        while offsets and offsets[-1][1] >= offset_s:
            offsets.pop()
        offsets.append((frame.host_time_s, offset_s))
        while offsets[0][0] < frame.host_time_s - _CLOCK_WINDOW_S:
            offsets.popleft()
        return frame.host_time_s - (offset_s - offsets[0][1])


class FrameTimeline:
    """The timing and counters of one camera. Pass every frame to `add_frame`, in order."""

    def __init__(self, latency_s: float, *, thermal: bool, stills: bool) -> None:
        self.frame_count = self.dropped_count = self.frozen_count = 0
        self.corrected_s: float | None = None
        self.correction_requested = False
        self._latency_s = latency_s
        self._thermal = thermal
        self._stills = stills
        self._clock = DeviceClock()
        self._arrivals: deque[float] = deque(maxlen=_RATE_WINDOW_FRAMES)
        self._previous: Frame | None = None
        self._last_change_s = 0.0
        self._is_frozen = False

    @property
    def rate_hz(self) -> float | None:
        """The measured frame rate, or None if it is not known."""
        arrivals = self._arrivals
        if self._stills or len(arrivals) < 2 or arrivals[-1] <= arrivals[0]:
            return None
        return (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])

    def reset_sequence(self) -> None:
        """Start a new sequence, so that the gap before the next frame is not counted as drops."""
        self._previous = None
        self._arrivals.clear()

    def add_frame(self, frame: Frame) -> TimedFrame | None:
        """Count `frame`, and return it with its times, or None if it may be frozen."""
        previous, self._previous = self._previous, frame
        arrival_s = self._clock.estimate_arrival_s(frame)
        self.frame_count += 1
        self._arrivals.append(arrival_s)
        if not self._stills:
            if previous is None:
                # Without a previous frame to compare, a freeze cannot be ruled out.
                self._last_change_s, self._is_frozen = arrival_s, False
                return None
            if not self.correction_requested:  # Some cameras skip frame ids during a correction.
                self.dropped_count += max(frame.frame_id - previous.frame_id - 1, 0)
            if self._is_repeated_frame(frame.pixels, previous.pixels):
                self.frozen_count += 1
                self._is_frozen = True
                return None
            self._record_pixel_change(arrival_s)
        exposed_s = arrival_s - self._latency_s
        return TimedFrame(
            frame.pixels,
            frame.frame_id,
            frame.host_time_s,
            frame.device_time_ns,
            frame.native,
            frame.sidecar,
            exposed_s=exposed_s,
            since_correction_s=None
            if self.corrected_s is None
            else max(exposed_s - self.corrected_s, 0.0),
        )

    def _record_pixel_change(self, arrival_s: float) -> None:
        # While the shutter is closed, some cameras repeat a frame and others send none.
        was_paused = arrival_s - self._last_change_s >= MIN_CORRECTION_S
        if self._thermal and was_paused and (self._is_frozen or self.correction_requested):
            self.corrected_s = arrival_s - self._latency_s
            self.correction_requested = False
        self._last_change_s, self._is_frozen = arrival_s, False

    def _is_repeated_frame(self, pixels: NDArray[Any], previous: NDArray[Any]) -> bool:
        # Sensor noise makes any single row differ, which avoids comparing whole frames.
        row = len(pixels) // 2
        if pixels.shape != previous.shape or pixels[row].tobytes() != previous[row].tobytes():
            return False
        # An operational visible camera in a dark room sends identical black frames.
        return np.array_equal(pixels, previous) and (
            self._thermal or bool(np.ptp(pixels[::8, ::8]) > _MAX_BLACK_FRAME_RANGE)
        )
