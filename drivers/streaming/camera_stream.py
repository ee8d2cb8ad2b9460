"""A stream over any camera driver: ring buffer, drop counts, frame timeout and reconnection."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from drivers.clock import Clock
from drivers.errors import DeviceError, DeviceLost, create_not_open_error
from drivers.interfaces import (
    AdjustableCamera,
    Camera,
    CameraControl,
    CameraInfo,
    Frame,
    LiveViewCamera,
    ThermalCamera,
)
from drivers.settings import CameraSettings
from drivers.streaming.ring_buffer import THERMAL_MAX_BYTES, VISIBLE_MAX_BYTES, RingBuffer
from drivers.streaming.timeline import FrameTimeline, TimedFrame

_log = logging.getLogger(__name__)
Result = TypeVar("Result")

RECONNECT_INTERVAL_S = 0.5
_POLL_INTERVAL_S = 0.1
_DESCRIBE_INTERVAL_FRAMES = 100
_MAX_CORRECTION_S = 3.0
_CORRECTION_ONSET_S = 1.0
_RECONNECT_REMEDY = "Check its cable and power. The station reconnects automatically."


@dataclass(frozen=True)
class StreamStatistics:
    """Cumulative counters, and the recent rate. `frame_count` includes frozen frames."""

    frame_count: int
    dropped_count: int
    frozen_count: int
    reconnect_count: int
    rate_hz: float | None


class CameraStream:
    """Thread-safe access to the frames of one camera. Frozen frames are never returned.

    A reader thread reads the camera and reconnects it. With a virtual clock or a stills camera
    there is no such thread, and the camera is read on the caller's thread.

    `validate_first_frame` is called after each connection, and raises to reject the camera.
    """

    info: CameraInfo

    def __init__(
        self,
        name: str,
        camera: Camera,
        settings: CameraSettings,
        clock: Clock,
        *,
        thermal: bool = False,
        validate_first_frame: Callable[[CameraInfo, Frame], None] | None = None,
    ) -> None:
        self.name = name
        self.settings = settings
        self.driver = camera
        """For use only while the stream is closed."""
        self.simulated = False
        self.live_view: CameraStream | None = None
        """The preview stream of an open stills camera that has one."""
        self._clock = clock
        self._validate_first_frame = validate_first_frame
        self._timeline = FrameTimeline(
            settings.latency_ms / 1000, thermal=thermal, stills=settings.stills
        )
        self._ring = RingBuffer(THERMAL_MAX_BYTES if thermal else VISIBLE_MAX_BYTES)
        self._reconnect_count = 0
        self._last_frame_s = self._last_new_frame_s = 0.0
        self._fault: DeviceError | None = create_not_open_error(name)
        self._state_changed = threading.Condition()
        self._camera_lock = threading.RLock()
        self._commands: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._closing = threading.Event()
        self._closing.set()
        self._thread: threading.Thread | None = None

    def open(self) -> None:
        """Connect the camera and start reading it, or raise `DeviceError`."""
        try:
            self.settings.reject_placeholders(self.name)
            self.info = self._connect_camera()
        except DeviceError as error:
            self._fault = error
            raise
        self.simulated = self.info.simulated
        for problem, remedy in self.info.warnings:
            _log.warning("%s: %s. %s", self.name, problem, remedy)
        self._closing.clear()
        self._fault = None
        if not (self._clock.virtual or self.settings.stills):
            self._thread = threading.Thread(target=self._run_reader, name=self.name, daemon=True)
            self._thread.start()
        if isinstance(self.driver, LiveViewCamera) and (preview := self.driver.get_live_view()):
            settings = CameraSettings(silence_s=self.settings.silence_s)
            live_view = CameraStream(self.name, preview, settings, self._clock)
            with suppress(DeviceError):  # Shots do not depend on the preview.
                live_view.open()
                self.live_view = live_view

    def close(self) -> None:
        """Close the camera. Waiting readers get a `DeviceError`."""
        live_view, self.live_view = self.live_view, None
        if live_view:
            live_view.close()
        self._closing.set()
        self._set_fault(DeviceError(self.name, "is closed", "Open the rig again."))
        if self._thread is None:
            with self._camera_lock:
                self.driver.close()
        else:
            # The reader thread closes the camera. If it hangs in the driver, it is abandoned.
            self._thread.join(self.settings.silence_s + 5)
            self._thread = None

    @property
    def statistics(self) -> StreamStatistics:
        """A snapshot of the counters."""
        with self._state_changed:
            timeline = self._timeline
            counts = timeline.frame_count, timeline.dropped_count, timeline.frozen_count
            rate_hz = None if self.fault else timeline.rate_hz
            return StreamStatistics(*counts, self._reconnect_count, rate_hz)

    @property
    def fault(self) -> DeviceError | None:
        """The current error. A frame timeout is reported even while the driver hangs."""
        return self._fault or (self._check_frame_timeout() if self._thread else None)

    def get_latest_frame(self) -> TimedFrame | None:
        """Return the newest buffered frame without blocking. For stills, it may be old."""
        with self._state_changed:
            return self._ring.newest

    def discard_stills(self) -> None:
        """Forget the buffered stills, so that no later subject sees them. Video is unaffected."""
        if self.settings.stills:
            with self._state_changed:
                self._ring.clear_frames()

    def iter_frames_after(self, time_s: float) -> Iterator[TimedFrame]:
        """Yield, in order, the buffered and future frames whose exposure began after `time_s`.

        Iteration raises `DeviceLost` if the camera disconnects, and skips evicted frames.
        For a stills camera, each step triggers one exposure.
        """
        if self.settings.stills:
            return self._iter_stills_after(time_s)
        if self._thread is None and not self._fault:
            with self._camera_lock:
                self._last_frame_s = self._last_new_frame_s = self._clock.now()
                if time_s >= self._clock.now():
                    self.driver.flush()
                    self._timeline.reset_sequence()
        half_exposure_s = float(self.info.settings.get("exposure_ms", 0)) / 2000
        frames = self._iter_ring_frames(time_s)
        return (frame for frame in frames if frame.exposed_s - half_exposure_s > time_s)

    def run_shutter_correction(self) -> bool:
        """Run a shutter correction to its end. Return False if the camera has no such command."""
        if fault := self.fault:
            raise fault
        start_s, timeline = self._clock.now(), self._timeline
        frames = self.iter_frames_after(start_s)
        if not self._call_driver(self._start_correction):
            return False
        for frame in frames:
            if not timeline.correction_requested or frame.exposed_s > start_s + _CORRECTION_ONSET_S:
                break
        with self._state_changed:
            if timeline.correction_requested:  # The pause was too short to detect.
                timeline.correction_requested, timeline.corrected_s = False, start_s
        return True

    def list_controls(self) -> Sequence[CameraControl]:
        """Return the controls that `set_control` accepts. A driver may have none."""
        camera = self.driver
        return (
            self._call_driver(camera.list_controls) if isinstance(camera, AdjustableCamera) else ()
        )

    def set_control(self, name: str, value: float | str) -> None:
        """Set the control `name`, and update `settings` and `info`, or raise `DeviceError`."""
        if name not in [control.name for control in self.list_controls()]:
            raise DeviceError(self.name, f"has no control {name}", "Use one of list_controls().")
        camera = cast(AdjustableCamera, self.driver)
        self.settings = self._call_driver(lambda: camera.set_control(name, value))
        self.info = self._call_driver(self.driver.describe)

    def try_reconnect(self) -> bool:
        """Return whether the camera is operational, after one reconnection if no thread does it."""
        if self._thread is None and not self._closing.is_set():
            with self._camera_lock:
                if self._fault:
                    self._reconnect_camera()
        return self.fault is None

    def _iter_ring_frames(self, time_s: float) -> Iterator[TimedFrame]:
        with self._state_changed:
            position = self._ring.find_position_after(time_s)
        while True:
            with self._state_changed:
                if fault := self.fault:
                    raise fault
                frame, position = self._ring.read_frame(position)
                if frame is None and self._thread:
                    self._state_changed.wait(_POLL_INTERVAL_S)
                    continue
            if frame is None:
                self._call_driver(lambda: self._read_frame(_POLL_INTERVAL_S))
            else:
                yield frame

    def _iter_stills_after(self, time_s: float) -> Iterator[TimedFrame]:
        self._clock.sleep(time_s - self._clock.now())
        while True:
            self._last_frame_s = self._last_new_frame_s = self._clock.now()
            frame = None
            while frame is None:
                frame = self._call_driver(lambda: self._read_frame(self.settings.silence_s))
            yield frame

    def _call_driver(self, operation: Callable[[], Result]) -> Result:
        """Run `operation` on the reader thread, or on this one under the lock if there is none."""
        if self._thread is None:
            with self._camera_lock:
                if self._fault:
                    raise self._fault
                try:
                    return operation()
                except DeviceLost as error:
                    self._set_fault(error)
                    raise
        future: Future[Result] = Future()
        self._commands.put((operation, future))
        while not (fault := self.fault):
            with suppress(TimeoutError):
                return future.result(_POLL_INTERVAL_S)
        future.cancel()
        raise fault

    def _read_frame(self, timeout_s: float) -> TimedFrame | None:
        frame = self.driver.read(timeout_s)
        timed_frame = None if frame is None else self._record_frame(frame)
        if frame and frame.frame_id % _DESCRIBE_INTERVAL_FRAMES == 0:
            self.info = self.driver.describe()  # Refreshes the sensor temperature.
        if timed_frame is None and (timeout_error := self._check_frame_timeout()):
            raise timeout_error
        return timed_frame

    def _record_frame(self, frame: Frame) -> TimedFrame | None:
        with self._state_changed:
            self._last_frame_s = self._clock.now()
            timed_frame = self._timeline.add_frame(frame)
            if timed_frame is not None:
                self._last_new_frame_s = self._last_frame_s
                self._ring.append_frame(timed_frame)
                self._state_changed.notify_all()
            return timed_frame

    def _check_frame_timeout(self) -> DeviceLost | None:
        now_s, timeout_s = self._clock.now(), self.settings.silence_s
        correction_s = _MAX_CORRECTION_S if self._timeline.correction_requested else 0.0
        if now_s - self._last_frame_s >= timeout_s + correction_s:
            return DeviceLost(self.name, f"sent no frame for {timeout_s:g} s", _RECONNECT_REMEDY)
        if now_s - self._last_new_frame_s >= timeout_s + _MAX_CORRECTION_S:
            return DeviceLost(self.name, "repeats one frozen frame", _RECONNECT_REMEDY)
        return None

    def _set_fault(self, fault: DeviceError | None) -> None:
        with self._state_changed:
            # A reconnection that completes after `close` must not clear the "closed" error.
            if not (self._closing.is_set() and fault is None):
                self._fault = fault
            self._state_changed.notify_all()

    def _connect_camera(self) -> CameraInfo:
        try:
            self.driver.open()
            info = self.driver.describe()
            if self._validate_first_frame:
                frame = self.driver.read(self.settings.silence_s + _MAX_CORRECTION_S)
                if frame is None:
                    raise DeviceLost(self.name, "opened but sent no frame", _RECONNECT_REMEDY)
                self._validate_first_frame(info, frame)
        except BaseException:
            self.driver.close()
            raise
        with self._state_changed:
            self._timeline.reset_sequence()
            self._timeline.correction_requested = False
            self._last_frame_s = self._last_new_frame_s = self._clock.now()
        return info

    def _reconnect_camera(self) -> None:
        self.driver.close()
        try:
            info = self._connect_camera()
        except DeviceError as error:
            self._set_fault(DeviceLost(self.name, error.problem, error.remedy))
            return
        actual, expected = _format_identity(info), _format_identity(self.info)
        if actual != expected:
            self.driver.close()
            problem = f"reconnected as {actual}, but was {expected}"
            self._set_fault(DeviceLost(self.name, problem, "Plug the same camera in again."))
            return
        self.info = info
        self._reconnect_count += 1
        self._set_fault(None)

    def _start_correction(self) -> bool:
        self._timeline.correction_requested = True  # The command itself may block the stream.
        started = self._timeline.correction_requested = cast(ThermalCamera, self.driver).correct()
        return started

    def _run_reader(self) -> None:
        while not self._closing.is_set():
            try:
                if self._fault:
                    self._reconnect_camera()
                elif self._commands.empty():
                    self._read_frame(_POLL_INTERVAL_S)
                else:
                    _execute_command(*self._commands.get())
            except DeviceError as error:
                self._set_fault(DeviceLost(self.name, error.problem, error.remedy))
            except Exception as error:  # If this thread ended, the camera would never reconnect.
                _log.debug("%s failed", self.name, exc_info=True)
                problem = f"its driver failed: {error!r}"
                self._set_fault(DeviceLost(self.name, problem, _RECONNECT_REMEDY))
            if self._fault:
                self._closing.wait(RECONNECT_INTERVAL_S)
        self.driver.close()


def _execute_command(operation: Callable[[], Result], future: Future[Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(operation())
        except Exception as error:
            future.set_exception(error)
            if isinstance(error, DeviceLost):
                raise


def _format_identity(info: CameraInfo) -> str:
    frame_format = f"{info.width}×{info.height}, {info.bit_depth} bits"
    if info.kelvin_per_count:
        frame_format += f", {info.kelvin_per_count:g} K a count"
    return f"{info.model} {info.serial or ''} ({frame_format})"
