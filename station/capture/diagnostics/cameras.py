"""Checks of a streaming camera: frame rate, drops, counts, drift and shutter correction."""

import math
from collections import deque
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from drivers.errors import DeviceError
from drivers.rig import Rig
from drivers.streaming.camera_stream import CameraStream
from drivers.streaming.timeline import TimedFrame
from sessions.model import Progress
from station.algorithms.imaging.defects import estimate_noise_level, find_bad_pixels
from station.capture.diagnostics.results import CameraStatistics, Finding, Level
from station.capture.shutter import correct_until_clean

_MIN_RATE_FRACTION = 0.85
_MAX_DROPPED_FRACTION = 0.01
_MAX_BAD_PIXEL_FRACTION = 0.01
_ROOM_CELSIUS = (0.0, 45.0)
_ZERO_CELSIUS_K = 273.15
_MAX_DRIFT_K_PER_MIN = 0.5
_TYPICAL_NOISE_K = 0.05
"""The noise of an uncooled camera, which gives a scale to non-radiometric counts."""
_MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 6, 120
_SAMPLE_INTERVAL_S = 0.25


def monitor_cameras(
    rig: Rig, duration_s: float, progress: Progress | None
) -> dict[str, "CameraMonitor"]:
    """Read every operational camera for `duration_s`, and return its monitor by modality."""
    start_s = rig.clock.now()
    monitors = {
        modality: CameraMonitor(camera, start_s, thermal=modality == "thermal")
        for modality, camera in rig.cameras.items()
        if not camera.fault
    }
    step_count = math.ceil(duration_s / _SAMPLE_INTERVAL_S) if monitors else 0
    for step in range(1, step_count + 1):
        elapsed_s = duration_s * step / step_count
        rig.clock.sleep(start_s + elapsed_s - rig.clock.now())
        for monitor in monitors.values():
            monitor.read_until(start_s + elapsed_s)
        if progress:
            progress(int(elapsed_s), int(duration_s))
    return monitors


def check_shutter(camera: CameraStream, max_ghost_contrast: float) -> Iterator[Finding]:
    """Run a shutter correction as before each visit, and check the next frame for a ghost."""
    is_test_pattern = camera.settings.is_test_device or camera.simulated
    try:
        result = correct_until_clean(camera, math.inf if is_test_pattern else max_ghost_contrast)
    except DeviceError as error:
        yield Finding.from_error(error)
        return
    if result.has_ghost:
        yield Finding(
            camera.name,
            Level.FAILED,
            "shows a ghost image from a faulty shutter correction",
            "Cover the lens with a card and run a flat-field correction, or restart the camera.",
        )
    elif result.was_ordered:
        yield Finding("shutter", Level.OK, "corrects on command, as before each visit")
    else:
        yield Finding("shutter", Level.OK, "has no command; frozen frames are discarded")


class CameraMonitor:
    """Collects statistics of one camera, from `start_s` until the last `read_until`."""

    def __init__(self, camera: CameraStream, start_s: float, *, thermal: bool) -> None:
        self._camera = camera
        self._thermal = thermal
        self._initial_statistics = camera.statistics
        self._faults: dict[str, DeviceError] = {}
        self._frames: Iterator[TimedFrame] | None = None
        self._resume_s = start_s
        self._last_frame: TimedFrame | None = None
        self._interval_count, self._elapsed_s = 0, 0.0
        self._longest_gap_s: float | None = None
        self._blocks: deque[tuple[float, NDArray[np.float32]]] = deque(maxlen=_MAX_SAMPLE_COUNT)

    def read_until(self, time_s: float) -> None:
        """Consume the frames exposed up to `time_s`. A stills camera takes only one."""
        camera = self._camera
        if camera.settings.stills and (self._last_frame or self._faults):
            return
        try:
            if self._frames is None:
                camera.try_reconnect()
                self._frames = camera.iter_frames_after(self._resume_s)
                self._last_frame = None
            previous = self._last_frame
            for frame in self._frames:
                if previous:
                    gap_s = frame.host_time_s - previous.host_time_s
                    self._longest_gap_s = max(gap_s, self._longest_gap_s or 0.0)
                if frame.exposed_s >= time_s or camera.settings.stills:
                    break
                previous = frame
        except DeviceError as fault:
            self._faults.setdefault(fault.problem, fault)
            self._frames, self._resume_s = None, time_s
            self._blocks.clear()
            return
        self._record_frame(frame)

    @property
    def statistics(self) -> CameraStatistics:
        """The counts since monitoring began."""
        current, initial = self._camera.statistics, self._initial_statistics
        return CameraStatistics(
            current.frame_count - initial.frame_count,
            current.dropped_count - initial.dropped_count,
            current.frozen_count - initial.frozen_count,
            current.reconnect_count - initial.reconnect_count,
            self._interval_count / self._elapsed_s if self._elapsed_s else None,
            self._camera.info.bit_depth,
            self._longest_gap_s and round(1000 * self._longest_gap_s, 1),
        )

    def iter_findings(self) -> Iterator[Finding]:
        """Yield the errors and the results of the checks on the frames read."""
        yield from map(Finding.from_error, self._faults.values())
        if self._last_frame is None:
            return
        name, info, statistics = self._camera.name, self._camera.info, self.statistics
        serial = f", serial {info.serial}" if info.serial else ""
        size = f"{info.width}×{info.height}, {info.bit_depth} bits"
        yield Finding(name, Level.OK, f"{info.model}{serial}, {size}")
        for problem, remedy in info.warnings:
            yield Finding(name, Level.WARNING, problem, remedy)
        if statistics.rate_hz and info.rate_hz:
            yield self._check_frame_rate(statistics, statistics.rate_hz, info.rate_hz)
        if statistics.reopened and not self._faults:
            remedy = "Check its cable and power."
            yield Finding(name, Level.FAILED, "disconnected and reconnected", remedy)
        if automatic := [key for key, value in info.settings.items() if value == "auto"]:
            message = f"{' and '.join(automatic)} left automatic, so shots will differ"
            yield Finding(name, Level.WARNING, message, "Give fixed values in the rig file.")
        if self._thermal and info.driver != "replay" and info.bit_depth > 8:
            yield from self._check_counts(self._last_frame)
            yield from self._check_drift(self._last_frame)

    def _record_frame(self, frame: TimedFrame) -> None:
        previous, self._last_frame = self._last_frame, frame
        # A correction shifts the counts, and some cameras stop counting frames during one.
        since_s = math.inf if frame.since_correction_s is None else frame.since_correction_s
        if previous and since_s < frame.exposed_s - previous.exposed_s:
            self._blocks.clear()
        elif previous:
            self._interval_count += frame.frame_id - previous.frame_id
            self._elapsed_s += frame.exposed_s - previous.exposed_s
        if self._thermal:
            counts = frame.pixels.astype(np.float32)
            blocks = cv2.resize(counts, (16, 12), interpolation=cv2.INTER_AREA)
            self._blocks.append((frame.exposed_s, np.asarray(blocks, np.float32).ravel()))

    def _check_frame_rate(
        self, statistics: CameraStatistics, rate_hz: float, expected_hz: float
    ) -> Finding:
        level, remedy = Level.OK, ""
        message = f"{rate_hz:.1f} Hz, {statistics.frames} frames, {statistics.dropped} dropped"
        if rate_hz < _MIN_RATE_FRACTION * expected_hz:
            level, message = Level.WARNING, f"{message}; {expected_hz:g} Hz was expected"
            remedy = "Shorten its exposure, or correct rate_hz in the rig file."
        if statistics.dropped:
            is_excessive = statistics.dropped > max(_MAX_DROPPED_FRACTION * statistics.frames, 2)
            level = Level.FAILED if is_excessive else Level.WARNING
            remedy = "Give it a dedicated USB controller or network card, and close other programs."
        return Finding(self._camera.name, level, message, remedy)

    def _check_counts(self, frame: TimedFrame) -> Iterator[Finding]:
        name, info = self._camera.name, self._camera.info
        low, median, high = np.percentile(frame.pixels, (1, 50, 99))
        bad_mask = find_bad_pixels(frame.pixels)
        message = f"raw counts from {low:.0f} to {high:.0f}, {bad_mask.sum()} bad pixels"
        if low == high:
            yield Finding(name, Level.FAILED, message, "Remove the lens cap, and check its mode.")
        elif bad_mask.mean() > _MAX_BAD_PIXEL_FRACTION:
            yield Finding(name, Level.WARNING, message, "Have the vendor renew its bad-pixel map.")
        else:
            yield Finding(name, Level.OK, message)
        if info.kelvin_per_count:
            celsius = median * info.kelvin_per_count + info.kelvin_offset - _ZERO_CELSIUS_K
            if not _ROOM_CELSIUS[0] <= celsius <= _ROOM_CELSIUS[1]:
                remedy = "Check kelvin_per_count and mask in the rig file."
                yield Finding(name, Level.FAILED, f"reads the room as {celsius:.0f} °C", remedy)

    def _check_drift(self, frame: TimedFrame) -> Iterator[Finding]:
        if len(self._blocks) < _MIN_SAMPLE_COUNT:
            message = "the stream was interrupted, so drift was not measured"
            yield Finding("warm-up", Level.WARNING, message, "Run this check again.")
            return
        times_s, blocks = map(np.array, zip(*self._blocks, strict=True))
        scale = self._camera.info.kelvin_per_count
        scale = scale or _TYPICAL_NOISE_K / estimate_noise_level(frame.pixels)
        # The median block is background, even while someone moves in the scene.
        shifts_k = scale * np.median(blocks - blocks[0], axis=1)
        (slope, _), covariance = np.polyfit((times_s - times_s[0]) / 60, shifts_k, 1, cov=True)
        message = f"the thermal image drifts by {abs(slope):.2f} K a minute"
        if abs(slope) - 2 * np.sqrt(covariance[0, 0]) > _MAX_DRIFT_K_PER_MIN:
            remedy = "Leave the camera on for ten minutes before the first visit."
            yield Finding("warm-up", Level.WARNING, message, remedy)
        else:
            yield Finding("warm-up", Level.OK, message)
