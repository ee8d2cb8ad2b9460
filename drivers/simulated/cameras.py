"""The two simulated cameras. A frame depends only on its exposure time."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
from numpy.typing import NDArray
from pydantic import ValidationError

from drivers.errors import DeviceError
from drivers.interfaces import CameraControl, CameraInfo, Frame
from drivers.simulated import render, sensors
from drivers.simulated.scene import Scene
from drivers.simulated.scene_state import Fault, SceneState
from drivers.simulated.settings import (
    VISIBLE_CONTROLS,
    SimulatedThermalSettings,
    SimulatedVisibleSettings,
)

SHUTTER_CLOSED_S = 0.5
"""The duration of a shutter correction."""
_BUFFER_S = 2.0
"""Unread frames older than this are dropped."""


class SimulatedCamera(ABC):
    """A free-running camera, whose frame clock starts with the scene."""

    def __init__(
        self, name: str, scene: Scene, info: CameraInfo, rate_hz: float, latency_ms: float
    ) -> None:
        self.size = info.width, info.height
        self._scene = scene
        self._connection = scene.connections[name]
        self._info = info
        self._rate_hz = rate_hz
        self._latency_s = latency_ms / 1000
        # The cameras share no trigger, so their frames are out of phase.
        self._first_s = scene.start_s + (0.0037 if name == "visible" else 0.0)
        self._next_id = 0
        scene.cameras[name] = self

    def open(self) -> None:
        self._connection.connect()
        self.flush()

    def describe(self) -> CameraInfo:
        return self._info

    def read(self, timeout_s: float) -> Frame | None:
        clock, connection = self._scene.clock, self._connection
        connection.require_connection()
        now_s = clock.now()
        drop_count, connection.frames_to_drop = connection.frames_to_drop, 0
        self._next_id = max(self._next_id, self._get_first_id_after(now_s - _BUFFER_S)) + drop_count
        if self._info.rate_hz is None:
            # A still is exposed after the request, so a whole frame period must pass.
            self._next_id = self._get_first_id_after(now_s + self._latency_s) + 1
        frame_id = self._next_id
        exposed_s = self.get_exposure_time_s(frame_id)
        arrival_s = exposed_s + self._latency_s
        clock.sleep(min(arrival_s - now_s, timeout_s))
        if arrival_s - now_s > timeout_s:
            return None
        self._next_id += 1
        device_time_ns = round((exposed_s - self._first_s) * 1e9)
        return Frame(self._render_frame(frame_id), frame_id, arrival_s, device_time_ns)

    def flush(self) -> None:
        self._next_id = max(self._next_id, self._get_first_id_after(self._scene.clock.now()))

    def close(self) -> None:
        self._connection.disconnect()

    def get_exposure_time_s(self, frame_id: int) -> float:
        """Return the time of the middle of the frame's exposure."""
        return self._first_s + frame_id / self._rate_hz

    def _get_first_id_after(self, arrival_s: float) -> int:
        return max(math.floor((arrival_s - self._latency_s - self._first_s) * self._rate_hz) + 1, 0)

    @abstractmethod
    def prerender_state(self, state: SceneState) -> None: ...

    @abstractmethod
    def _render_frame(self, frame_id: int) -> NDArray[Any]: ...


class SimulatedThermal(SimulatedCamera):
    def __init__(self, settings: SimulatedThermalSettings, scene: Scene) -> None:
        size = settings.width, settings.height
        self.sensor = sensors.Microbolometer(scene.settings.seed, size, settings.bit_depth)
        info = CameraInfo(
            "simulated",
            "Simulated microbolometer",
            "SIM-THERMAL",
            *size,
            settings.bit_depth,
            None if settings.stills else settings.rate_hz,
            self.sensor.kelvin_per_count,
            sensors.ZERO_CELSIUS_K,
        )
        self._interval_s = settings.correction_interval_s
        self._corrections_s = deque([scene.start_s - SHUTTER_CLOSED_S], 64)
        self._render_image = lru_cache(4)(lambda state: render.render_thermal_image(state, size))
        super().__init__(
            "thermal", scene, info, settings.rate_hz, scene.settings.thermal_latency_ms
        )

    def correct(self) -> bool:
        self._connection.require_connection()
        now_s = self._scene.clock.now()
        self._corrections_s.append(now_s)
        if Fault.GHOST in self._scene.get_state_at(now_s).faults:
            self._scene.stop(Fault.GHOST)
        return True

    def prerender_state(self, state: SceneState) -> None:
        self._render_image(state)

    def _get_time_since_correction_s(self, frame_id: int) -> float:
        """Return the time since the latest correction began."""
        time_s = self.get_exposure_time_s(frame_id)
        start_times_s = [start_s for start_s in tuple(self._corrections_s) if start_s < time_s]
        return (
            (time_s - start_times_s[-1]) % self._interval_s if start_times_s else SHUTTER_CLOSED_S
        )

    def _render_frame(self, frame_id: int) -> NDArray[Any]:
        # While the shutter is closed, the camera repeats the last frame from before.
        while (since_s := self._get_time_since_correction_s(frame_id)) < SHUTTER_CLOSED_S - 1e-9:
            frame_id -= max(math.floor(since_s * self._rate_hz), 1)
        time_s = self.get_exposure_time_s(frame_id)
        state = self._scene.get_state_at(time_s)
        celsius = render.apply_sway(self._render_image(state), state, True, time_s)
        return self.sensor.convert_to_counts(celsius, frame_id, since_s)


class SimulatedVisible(SimulatedCamera):
    def __init__(self, settings: SimulatedVisibleSettings, scene: Scene) -> None:
        size = settings.width, settings.height
        info = CameraInfo(
            "simulated",
            "Simulated colour camera",
            "SIM-VISIBLE",
            *size,
            8,
            None if settings.stills else settings.rate_hz,
        )
        self._settings = settings
        self._render_cached_image = lru_cache(4)(
            lambda state, levels, controls: sensors.subtract_black_level(
                sensors.apply_controls(render.render_visible_image(state, size, levels), controls)
            )
        )
        super().__init__(
            "visible", scene, info, settings.rate_hz, scene.settings.visible_latency_ms
        )

    def describe(self) -> CameraInfo:
        values = {name: getattr(self._settings, name) for name in VISIBLE_CONTROLS}
        return replace(self._info, settings=values)

    def list_controls(self) -> Sequence[CameraControl]:
        return [
            CameraControl(name, label, getattr(self._settings, name), limits)
            for name, (label, limits) in VISIBLE_CONTROLS.items()
        ]

    def set_control(self, name: str, value: float | str) -> SimulatedVisibleSettings:
        values = self._settings.model_dump(exclude_unset=True) | {name: value}
        try:
            self._settings = SimulatedVisibleSettings.model_validate(values)
        except ValidationError:
            minimum, maximum = VISIBLE_CONTROLS[name][1]
            remedy = f"Give a number from {minimum:g} to {maximum:g}."
            raise DeviceError("visible camera", f"{value} is not a valid {name}", remedy) from None
        return self._settings

    def prerender_state(self, state: SceneState) -> None:
        self._render_image(state, self._scene.get_lamp_output_at(self._scene.clock.now()).after)

    def _render_image(self, state: SceneState, levels: render.Levels) -> NDArray[Any]:
        return self._render_cached_image(state, levels, self._settings)

    def _render_frame(self, frame_id: int) -> NDArray[Any]:
        time_s = self.get_exposure_time_s(frame_id)
        state, transition = self._scene.get_state_at(time_s), self._scene.get_lamp_output_at(time_s)
        image = self._render_image(state, transition.after)
        if transition.progress < 1:
            # Blending the two end states is far cheaper than shading each frame.
            before = self._render_image(state, transition.before)
            image = cv2.addWeighted(before, 1 - transition.progress, image, transition.progress, 0)
        return sensors.add_visible_noise(render.apply_sway(image, state, False, time_s), frame_id)
