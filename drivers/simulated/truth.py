"""The simulator's ground truth. Only tests and benchmarks may import this module."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivers.interfaces import LAMPS
from drivers.settings import Optics
from drivers.simulated import render, sensors
from drivers.simulated.cameras import SimulatedCamera
from drivers.simulated.geometry import Pose
from drivers.simulated.head import SIDES, build_head
from drivers.simulated.heat import PITCH_MM
from drivers.simulated.person import Headwear, Person, create_rng, generate_person
from drivers.simulated.props import Target
from drivers.simulated.scanner import RangeScan, render_range_scan
from drivers.simulated.scene import Scene, render_subject_scan
from drivers.simulated.scene_state import Fault, SceneState

Eyes = tuple[float, ...]
"""x1, y1, x2, y2 of the centres of the irises, image-left eye first."""

SMALL, FULL = (640, 480), (1600, 1200)
"""The visible sizes of the two simulated rigs."""
OPTICS = Optics()

_get_microbolometer = lru_cache(4)(sensors.Microbolometer)


def subjects(
    count: int,
    *,
    seed: int = 0,
    tone: int | None = None,
    beard: bool | None = None,
    covered: bool | None = None,
) -> list[str]:
    """Return the first `count` matching IDs from S0001. `tone` runs from 0 to 4 (darkest)."""

    def is_match(person: Person) -> bool:
        traits = person.tone, person.beard, person.headwear in (Headwear.SCARF, Headwear.TURBAN)
        return all(
            requested in (None, actual)
            for requested, actual in zip((tone, beard, covered), traits, strict=True)
        )

    ids = (f"S{number:04}" for number in itertools.count(1))
    return list(
        itertools.islice((name for name in ids if is_match(generate_person(seed, name))), count)
    )


def _project_eyes(
    state: SceneState, size: tuple[int, int], thermal: bool, time_s: float
) -> Eyes | None:
    if not (posed_subjects := state.list_posed_subjects()):
        return None
    appearance = posed_subjects[-1].face.appearance
    head = build_head(appearance, PITCH_MM)
    eye_positions_mm = [side * appearance.person.eye_x for side in SIDES]
    points_mm = [(x, 0, -head.canvas.sample_map(head.relief, x, 0)) for x in eye_positions_mm]
    view = render.get_camera_model(state, size, thermal)
    pixels = view.project_points(posed_subjects[-1].head.transform_to_world(points_mm))
    pixels[:, 0] += render.get_sway_px(state, view, time_s)
    return tuple(pixels.ravel().tolist())


@dataclass(frozen=True)
class FrameTruth:
    exposed_s: float
    """The middle of the exposure, on the scene's clock."""
    lamps: dict[str, float]
    """Each lamp's output at that time."""
    state: SceneState
    eyes: Eyes | None


def of_frame(scene: Scene, camera: str, frame_id: int) -> FrameTruth:
    """Return the ground truth of a frame that the `thermal` or `visible` camera streamed."""
    device = scene.cameras[camera]
    assert isinstance(device, SimulatedCamera)
    time_s = device.get_exposure_time_s(frame_id)
    state = scene.get_state_at(time_s)
    lamps = dict(zip(LAMPS, scene.get_lamp_output_at(time_s).levels, strict=True))
    return FrameTruth(
        time_s, lamps, state, _project_eyes(state, device.size, camera == "thermal", time_s)
    )


@dataclass(frozen=True)
class Pair:
    """Both cameras' frames of one scene state, each rendered on first use."""

    state: SceneState
    visible_size: tuple[int, int] = SMALL
    thermal_size: tuple[int, int] = (320, 240)
    time_s: float = 0.0
    """Selects the sensor noise and the phase of a sway."""

    @property
    def person(self) -> Person:
        return self.state.list_posed_subjects()[-1].face.appearance.person

    @property
    def lamps(self) -> dict[str, float]:
        """The levels that the condition commands, regardless of a dead lamp."""
        unlit_lamp = "centre" if self.state.condition.endswith("LF") else None
        return {lamp: float(lamp != unlit_lamp) for lamp in LAMPS}

    @cached_property
    def visible(self) -> NDArray[Any]:
        levels = self.state.get_lamp_output(tuple(self.lamps.values()))
        image = render.render_visible_image(self.state, self.visible_size, levels)
        image = render.apply_sway(image, self.state, False, self.time_s)
        return sensors.add_visible_noise(sensors.subtract_black_level(image), self._frame_id)

    @cached_property
    def thermal(self) -> NDArray[Any]:
        """12-bit counts of 0.02 K from 0 °C, including the bad pixels."""
        image = render.render_thermal_image(self.state, self.thermal_size)
        image = render.apply_sway(image, self.state, True, self.time_s)
        return self._sensor.convert_to_counts(image, self._frame_id, since_correction_s=10)

    @property
    def visible_eyes(self) -> Eyes | None:
        return _project_eyes(self.state, self.visible_size, False, self.time_s)

    @property
    def thermal_eyes(self) -> Eyes | None:
        return _project_eyes(self.state, self.thermal_size, True, self.time_s)

    @property
    def bad_pixels(self) -> tuple[NDArray[Any], ...]:
        """The rows and the columns of the stuck pixels."""
        return self._sensor.bad_pixels

    def scan(self, angles_deg: tuple[float, float, float] | None = None) -> RangeScan:
        """Render a range scan in the seated pose, or at the given yaw, pitch and roll."""
        if angles_deg is None:
            return render_subject_scan(self.state)
        face = self.state.list_posed_subjects()[-1].face
        return render_range_scan(
            face, Pose((0, 0, 0), *angles_deg), create_rng(face.appearance.key, angles_deg)
        )

    @property
    def _sensor(self) -> sensors.Microbolometer:
        return _get_microbolometer(self.state.seed, self.thermal_size, 12)

    @property
    def _frame_id(self) -> int:
        state = self.state
        return int(
            create_rng(
                state.subject, state.week, state.condition, state.take, self.time_s
            ).integers(2**31)
        )


def pair(
    subject: str,
    week: int = 1,
    condition: str = "FA-LM",
    *,
    faults: Iterable[Fault | str] = (),
    lean_m: float = 0.0,
    take: int = 0,
    dead_lamp: str = "left",
    seed: int = 0,
    size: tuple[int, int] = SMALL,
    optics: Optics = OPTICS,
) -> Pair:
    """Return the pair that a rig with `seed` captures of `subject`, apart from the noise."""
    active_faults = frozenset(map(Fault, faults))
    return Pair(
        SceneState(seed, optics, subject, week, condition, take, lean_m, active_faults, dead_lamp),
        size,
    )


def create_target_pair(
    pattern: NDArray[Any],
    size_m: tuple[float, float],
    view: int,
    *,
    warm_ink: bool = True,
    faults: Iterable[Fault | str] = (),
    seed: int = 0,
    size: tuple[int, int] = SMALL,
    optics: Optics = OPTICS,
) -> Pair:
    """Return the pair that the cameras see after `Scene.show_target`."""
    target = (
        Target(np.array(pattern), size_m[0], warm_ink),
        SceneState(seed, optics).get_target_pose(view),
    )
    return Pair(
        SceneState(seed, optics, take=view, faults=frozenset(map(Fault, faults)), target=target),
        size,
    )
