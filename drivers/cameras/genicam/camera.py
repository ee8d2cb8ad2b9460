"""The `genicam` and `gige` camera drivers. Neither has been tested on hardware.

harvesters holds the GIL while it waits and cannot reconnect within one process, and either
transport's native library may hang or crash. Each connection therefore starts a new process.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drivers.cameras.genicam import gentl, gige
from drivers.cameras.genicam.child_process import SPAWN, ChildProcess, query_child_process
from drivers.cameras.genicam.producers import find_producers, open_acquirer
from drivers.cameras.genicam.shared_ring_buffer import (
    MAX_SLOT_COUNT,
    RingSemaphores,
    SharedRingBuffer,
)
from drivers.cameras.settings import GenICamThermalSettings, GenTLSettings, GigeSettings
from drivers.clock import Clock
from drivers.errors import create_not_open_error
from drivers.interfaces import CameraControl, CameraInfo, Frame
from drivers.settings import CameraSettings

if TYPE_CHECKING:
    from drivers.cameras.genicam.worker import TransportFactory

_MAX_COMMAND_S = 3.0
"""Some cameras acknowledge a shutter correction only when it has finished."""


class GenICamCamera:
    """A `ThermalCamera`, `AdjustableCamera` and `InspectableCamera` in a child process."""

    def __init__(
        self, name: str, settings: GenTLSettings | GigeSettings, clock: Clock, base_directory: Path
    ) -> None:
        self._name = name
        self._settings = settings
        self._thermal = settings if isinstance(settings, GenICamThermalSettings) else None
        self._clock = clock
        self._base_directory = base_directory
        self._child: ChildProcess | None = None
        self._ring: SharedRingBuffer | None = None
        self._temperature = math.nan

    def open(self) -> None:
        name, settings = self._name, self._settings
        semaphores = RingSemaphores(SPAWN.Semaphore(0), SPAWN.Semaphore(0))
        arguments = (name, settings, self._create_transport_factory(), semaphores)
        child = self._child = ChildProcess(name, _run_worker, "stream_frames", *arguments)
        try:
            self._info, shape = child.receive_message(settings.open_timeout_s)
            ring = self._ring = SharedRingBuffer(shape, semaphores)
            try:
                child.send_message(ring.memory.name)
                child.receive_message(settings.open_timeout_s)
            finally:
                ring.memory.unlink()  # No face image may outlive the two processes.
        except BaseException:
            self.close()
            raise

    def describe(self) -> CameraInfo:
        info: CameraInfo = self._info
        feature = self._thermal and self._thermal.temperature_feature
        if not feature or math.isnan(self._temperature):
            return info
        return replace(info, settings={**info.settings, feature: self._temperature})

    def read(self, timeout_s: float) -> Frame | None:
        child, ring = self._require_open()
        frame = ring.read_frame(timeout_s)
        if frame is None:
            child.raise_if_failed()
            return None
        header, pixels = frame
        self._temperature = header.temperature
        host_time_s = self._clock.now() - (time.perf_counter() - header.arrived_s)
        return Frame(pixels, header.frame_id, host_time_s, header.device_time_ns or None)

    def flush(self) -> None:
        _, ring = self._require_open()
        for _ in range(MAX_SLOT_COUNT):
            if ring.read_frame(0) is None:
                break

    def correct(self) -> bool:
        if not (self._thermal and self._thermal.shutter_command):
            return False
        self._call_worker("execute_command", self._thermal.shutter_command)
        return True

    def list_controls(self) -> Sequence[CameraControl]:
        return list(self._call_worker("list_controls"))

    def set_control(self, name: str, value: float | str) -> CameraSettings:
        written = self._call_worker("set_control", name, value)
        self._info = self._call_worker("describe_camera")
        # The new values go last, so that they follow any feature that they depend on.
        kept = {key: old for key, old in self._settings.features.items() if key not in written}
        self._settings = self._settings.model_copy(update={"features": kept | written})
        return self._settings

    def read_features(self) -> Mapping[str, object]:
        arguments = (self._name, self._create_transport_factory())
        return dict(query_child_process(self._name, _run_worker, "send_features", *arguments))

    def close(self) -> None:
        child, ring, self._child, self._ring = self._child, self._ring, None, None
        if child:
            child.terminate()
        if ring:
            ring.memory.close()

    def _create_transport_factory(self) -> "TransportFactory":
        name, settings = self._name, self._settings
        if isinstance(settings, GigeSettings):
            return partial(gige.open_transport, name, settings)
        producers = find_producers(name, settings.producer, self._base_directory)
        open_camera = partial(open_acquirer, name, producers, settings.serial)
        return partial(gentl.open_transport, open_camera, settings.buffers)

    def _call_worker(self, method: str, *arguments: object) -> Any:
        child, _ = self._require_open()
        child.send_message((method, *arguments))
        return child.receive_message(self._settings.silence_s + _MAX_COMMAND_S)

    def _require_open(self) -> tuple[ChildProcess, SharedRingBuffer]:
        if self._child is None or self._ring is None:
            raise create_not_open_error(self._name)
        return self._child, self._ring


def _run_worker(connection: object, function: str, *arguments: object) -> None:
    from drivers.cameras.genicam import worker  # Only the child process imports harvesters.

    getattr(worker, function)(connection, *arguments)
