"""The scene that the simulated devices share, and its subject, who follows the prompts."""

import math
import threading
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from drivers.clock import Clock
from drivers.errors import DeviceError, DeviceLost
from drivers.interfaces import LAMPS, LampLevels
from drivers.settings import Optics
from drivers.simulated.person import create_rng
from drivers.simulated.props import Target
from drivers.simulated.render import Levels
from drivers.simulated.scanner import RangeScan, render_range_scan
from drivers.simulated.scene_state import RIG_FAULTS, Fault, SceneState
from drivers.simulated.settings import SimulationSettings

_LAMP_LAG_S = 0.06
_LAMP_SETTLED_S = 6 * _LAMP_LAG_S
_HISTORY_LENGTH = 4096


class SceneObserver(Protocol):
    def prerender_state(self, state: SceneState) -> None:
        """Render `state` before it takes effect, so that the stream does not stall."""


@dataclass(frozen=True)
class LampTransition:
    """A transition between two sets of lamp levels."""

    before: Levels
    after: Levels
    progress: float

    @property
    def levels(self) -> Levels:
        return tuple(
            old + (new - old) * self.progress
            for old, new in zip(self.before, self.after, strict=True)
        )


@dataclass(frozen=True)
class _StateChange:
    start_s: float
    state: SceneState
    fault_ends_s: Mapping[Fault, float] = field(default_factory=dict)


class SimulatedConnection:
    """The connection of a simulated device."""

    def __init__(self, device: str, clock: Clock) -> None:
        self.unplugged_until_s = -math.inf
        self.frames_to_drop = 0
        self._device = device
        self._clock = clock
        self._connected = False

    def connect(self) -> None:
        if self._clock.now() < self.unplugged_until_s:
            raise DeviceError(self._device, "is unplugged", "Plug it in.")
        self._connected = True

    def disconnect(self) -> None:
        self._connected = False

    def require_connection(self) -> None:
        if not self._connected:
            raise DeviceLost(self._device, "is not connected", "Check its cable and power.")


class Scene:
    """A thread-safe `SubjectActor`. It keeps a history, since frames are read after exposure."""

    def __init__(self, settings: SimulationSettings, optics: Optics, clock: Clock) -> None:
        self.settings = settings
        self.clock = clock
        self.start_s = clock.now()
        self.connections = {
            "thermal": SimulatedConnection("thermal camera", clock),
            "visible": SimulatedConnection("visible camera", clock),
            "lights": SimulatedConnection("lights", clock),
        }
        self.cameras: dict[str, SceneObserver] = {}
        self._changes = deque(
            [_StateChange(-math.inf, SceneState(settings.seed, optics))], _HISTORY_LENGTH
        )
        # The lamps are on unless a simulated controller switches them.
        full_levels = (1.0,) * len(LAMPS)
        self._lamp_changes = deque([(-math.inf, full_levels, full_levels)], _HISTORY_LENGTH)
        self._takes: Counter[str] = Counter()
        self._control_lock = threading.RLock()
        self._history_lock = threading.Lock()

    def seat(self, subject: str, week: int) -> None:
        with self._control_lock:
            self._takes.clear()
            self._update_state(subject=subject, week=week, condition="FA-LM", take=0, target=None)

    def cue(self, condition: str) -> None:
        with self._control_lock:
            self._update_state(condition=condition, take=self._takes[condition])
            self._takes[condition] += 1

    def leave(self) -> None:
        """Remove the subject and end their faults. `RIG_FAULTS` persist."""
        with self._control_lock:
            ends_s = {f: end for f, end in self._get_fault_end_times_s().items() if f in RIG_FAULTS}
            self._update_state(ends_s, subject=None, lean_m=0.0, target=None)

    def lean(self, metres: float) -> None:
        """Move the subject `metres` towards the cameras, which is not a fault."""
        self._update_state(lean_m=metres)

    def act(self, fault: Fault | str, seconds: float | None = None) -> None:
        """Simulate `fault` for `seconds`, or until `stop`."""
        with self._control_lock:
            end_s = math.inf if seconds is None else self.clock.now() + seconds
            self._update_state({**self._get_fault_end_times_s(), Fault(fault): end_s})

    def stop(self, fault: Fault | str) -> None:
        self.act(fault, seconds=0)

    def kill_lamp(self, lamp: str) -> None:
        """Simulate `Fault.DEAD_LAMP` for `lamp`."""
        with self._control_lock:
            self._update_state(
                {**self._get_fault_end_times_s(), Fault.DEAD_LAMP: math.inf}, dead_lamp=lamp
            )

    def show_target(
        self, pattern: NDArray[Any], size_m: tuple[float, float], view: int, warm_ink: bool = True
    ) -> None:
        """Show a heated print of the grey `pattern` in the pose of `view`, until `leave`."""
        pose = self.get_state_at(self.clock.now()).get_target_pose(view)
        self._update_state(
            subject=None, target=(Target(np.array(pattern), size_m[0], warm_ink), pose)
        )

    def unplug(self, device: str, seconds: float | None = None) -> None:
        """Disconnect `thermal`, `visible` or `lights` for `seconds`, or until `plug`."""
        connection = self.connections[device]
        connection.unplugged_until_s = math.inf if seconds is None else self.clock.now() + seconds
        connection.disconnect()

    def plug(self, device: str) -> None:
        self.connections[device].unplugged_until_s = -math.inf

    def drop_frames(self, camera: str, count: int) -> None:
        self.connections[camera].frames_to_drop += count

    def render_range_scan(self) -> RangeScan | None:
        """Return a range scan, or None if scans are disabled or the chair is empty."""
        state = self.get_state_at(self.clock.now())
        return (
            render_subject_scan(state)
            if self.settings.range_scans and state.list_posed_subjects()
            else None
        )

    def switch_lamps(self, levels: LampLevels, *, at_once: bool = False) -> None:
        requested = tuple(float(levels.get(lamp, 0.0)) for lamp in LAMPS)
        with self._control_lock:
            if requested != self._lamp_changes[-1][2]:
                now_s = self.clock.now()
                before = requested if at_once else self._get_lamp_supply_at(now_s).levels
                with self._history_lock:
                    self._lamp_changes.append((now_s, before, requested))

    def get_state_at(self, time_s: float) -> SceneState:
        with self._history_lock:
            entries = (change for change in reversed(self._changes) if change.start_s <= time_s)
            change = next(entries, self._changes[0])
        faults = frozenset(f for f, end_s in change.fault_ends_s.items() if time_s < end_s)
        return replace(change.state, faults=faults)

    def get_lamp_output_at(self, time_s: float) -> LampTransition:
        supply, state = self._get_lamp_supply_at(time_s), self.get_state_at(time_s)
        return LampTransition(
            state.get_lamp_output(supply.before),
            state.get_lamp_output(supply.after),
            supply.progress,
        )

    def _get_lamp_supply_at(self, time_s: float) -> LampTransition:
        with self._history_lock:
            entries = (entry for entry in reversed(self._lamp_changes) if entry[0] <= time_s)
            start_s, before, after = next(entries, self._lamp_changes[0])
        if time_s - start_s >= _LAMP_SETTLED_S or before == after:
            return LampTransition(after, after, 1.0)
        return LampTransition(before, after, 1 - math.exp((start_s - time_s) / _LAMP_LAG_S))

    def _get_fault_end_times_s(self) -> dict[Fault, float]:
        now_s = self.clock.now()
        return {f: end_s for f, end_s in self._changes[-1].fault_ends_s.items() if end_s > now_s}

    def _update_state(self, fault_ends_s: dict[Fault, float] | None = None, **changes: Any) -> None:
        with self._control_lock:
            ends_s = self._get_fault_end_times_s() if fault_ends_s is None else fault_ends_s
            state = replace(self._changes[-1].state, **changes)
            if not self.clock.virtual:
                faults = frozenset(f for f, end_s in ends_s.items() if end_s > self.clock.now())
                for camera in self.cameras.values():
                    camera.prerender_state(replace(state, faults=faults))
            with self._history_lock:
                self._changes.append(_StateChange(self.clock.now(), state, ends_s))


def render_subject_scan(state: SceneState) -> RangeScan:
    posed_subject = state.list_posed_subjects()[-1]
    rng = create_rng("scan", posed_subject.face.appearance.key, state.condition, state.take)
    return render_range_scan(posed_subject.face, posed_subject.head, rng)
