"""Noise-free visible and thermal images of a scene state."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from drivers.simulated.canvas import FloatMap
from drivers.simulated.colour import build_visible_surface
from drivers.simulated.geometry import (
    CameraModel,
    Pose,
    compute_footprint,
    create_thermal_model,
    create_visible_model,
)
from drivers.simulated.heat import PITCH_MM, build_thermal_surface
from drivers.simulated.occluders import build_occluder
from drivers.simulated.person import Face, create_rng
from drivers.simulated.presentation import build_portrait, build_thermal_board
from drivers.simulated.props import build_shirt, build_target_surface
from drivers.simulated.room import iter_room_objects
from drivers.simulated.scene_state import (
    OCCLUSION_FAULTS,
    PRESENTATION_FAULTS,
    SWAY_MM_PER_S,
    Fault,
    PosedSubject,
    SceneState,
)
from drivers.simulated.settings import NOMINAL_EXPOSURE_MS
from drivers.simulated.surface import Surface

Levels = tuple[float, ...]
"""One for each of `LAMPS`."""

_THERMAL_TIME_CONSTANT_S = 0.012

_LAMPS_MM = np.array([(-1220, -630, -2440), (0, -930, -2440), (1220, -630, -2440)])
"""From a seated subject's eyes: 8 ft in front, 6 or 7 ft high, and 4 ft to either side."""
_LAMP_POWER = 0.37
_ROOM_LIGHT = 0.012
_BOUNCE = 0.12
"""The fraction of a lamp's light that the walls return as ambient light."""
_WALL_REFLECTANCE = 0.3
_WALL_BEHIND_MM = 700.0


def get_camera_model(state: SceneState, size: tuple[int, int], thermal: bool) -> CameraModel:
    if thermal:
        return create_thermal_model(state.optics, *size)
    return create_visible_model(state.optics, *size, bumped=Fault.BUMPED_CAMERA in state.faults)


def _get_pixels_per_mm(state: SceneState, camera: CameraModel) -> float:
    return camera.focal_px / state.chair_mm[2]


def _get_pitch_mm(state: SceneState, camera: CameraModel) -> float:
    """Return the canvas pitch: about one cell per pixel, from 0.4 to 3 mm."""
    return min(max(round(1 / _get_pixels_per_mm(state, camera), 1), 0.4), 3.0)


def apply_sway(
    image: NDArray[Any], state: SceneState, thermal: bool, time_s: float
) -> NDArray[Any]:
    """Shift `image` by the subject's sway at `time_s`. The plain wall hides its own shift."""
    if Fault.MOTION not in state.faults:
        return image
    size = image.shape[1], image.shape[0]
    shift = np.array(
        [[1, 0, get_sway_px(state, get_camera_model(state, size, thermal), time_s)], [0, 1, 0]]
    )
    return cv2.warpAffine(image, shift, size, borderMode=cv2.BORDER_REPLICATE)


def get_sway_px(state: SceneState, camera: CameraModel, time_s: float) -> float:
    return state.get_sway_mm(time_s) * _get_pixels_per_mm(state, camera)


def render_thermal_image(state: SceneState, size: tuple[int, int]) -> FloatMap:
    """Render the scene's temperatures in degrees Celsius."""
    camera = get_camera_model(state, size, thermal=True)
    posed_subjects = state.list_posed_subjects()
    room_c = posed_subjects[-1].face.appearance.room_c if posed_subjects else 22.0
    # Warm air rises, so the wall is warmer at the top.
    image = np.tile(np.linspace(0.3, -0.3, size[1], dtype=np.float32)[:, None] + room_c, size[0])
    for surface, pose in _iter_layers(state, _get_pitch_mm(state, camera), thermal=True):
        _composite_surface(image, camera, surface, pose, surface.values)
    if Fault.GHOST in state.faults:
        image -= _render_ghost(state, size)
    image = cv2.GaussianBlur(image, (5, 5), 0.6)
    return _apply_motion_blur(image, state, camera, _THERMAL_TIME_CONSTANT_S)


def render_visible_image(state: SceneState, size: tuple[int, int], levels: Levels) -> NDArray[Any]:
    """Render the scene as 8-bit RGB under the lamp `levels`."""
    camera = get_camera_model(state, size, thermal=False)
    gain = 7.0 if Fault.OVEREXPOSED in state.faults else 1.0
    gain *= 0.04 if Fault.UNDEREXPOSED in state.faults else 1.0
    powers = tuple(gain * _LAMP_POWER * level for level in levels)
    pitch_mm = _get_pitch_mm(state, camera)

    image = _render_wall(camera, state.chair_mm, powers).copy()
    for surface, pose in _iter_layers(state, pitch_mm, thermal=False):
        _composite_surface(
            image, camera, surface, pose, _shade_surface(surface, pose, state, powers)
        )
    if Fault.DEFOCUS in state.faults:
        kernel_size = 2 * round(3.5 / pitch_mm) + 1
        image = cv2.blur(cv2.blur(image, (kernel_size, kernel_size)), (kernel_size, kernel_size))
    return _apply_motion_blur(image, state, camera, NOMINAL_EXPOSURE_MS / 1000)


def _iter_layers(
    state: SceneState, pitch_mm: float, thermal: bool
) -> Iterator[tuple[Surface, Pose]]:
    """Yield every surface in the scene with its pose, from back to front."""

    def build_head_surface(face: Face) -> Surface:
        if thermal:
            return build_thermal_surface(face)
        return build_visible_surface(face, head_pitch_mm)

    head_pitch_mm = PITCH_MM if thermal else max(pitch_mm, 0.7)
    yield from iter_room_objects(state, thermal)
    people = state.list_posed_subjects()
    subject = people[-1] if people else None
    is_portrait = bool(state.faults & PRESENTATION_FAULTS)
    if subject and is_portrait:
        people[-1] = state.pose_holder(subject)
    for person in people:
        yield build_head_surface(person.face), person.head
        yield build_shirt(person.face.appearance, thermal), person.body
    if subject and is_portrait:
        yield _build_board(state, subject, build_head_surface(subject.face), thermal), subject.head
    elif subject:
        for fault in filter(state.faults.__contains__, OCCLUSION_FAULTS):
            occluder = build_occluder(fault, subject.face.appearance, head_pitch_mm, thermal)
            yield occluder, subject.head
    if state.target:
        target, pose = state.target
        yield build_target_surface(target, pitch_mm, thermal), pose


def _build_board(state: SceneState, subject: PosedSubject, head: Surface, thermal: bool) -> Surface:
    if thermal:
        is_screen = Fault.WARM_SCREEN in state.faults
        return build_thermal_board(head.canvas, subject.face.appearance, is_screen)
    powers = (_LAMP_POWER,) * len(_LAMPS_MM)
    return build_portrait(head, _shade_surface(head, Pose(state.chair_mm), state, powers))


def _render_ghost(state: SceneState, size: tuple[int, int]) -> FloatMap:
    """Render the offsets in K that a correction stores with a passer-by in view."""
    passer_by = SceneState(state.seed, state.optics, "passer-by", state.week)
    rng = create_rng("ghost", state.seed, state.week)
    shift = np.array([[1, 0, rng.choice((-1, 1)) * rng.uniform(0.1, 0.3) * size[0]], [0, 1, 0]])
    celsius = render_thermal_image(passer_by, size)
    ghost = cv2.warpAffine(celsius, shift, size, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(ghost - ghost.mean())


def _composite_surface(
    image: NDArray[Any], camera: CameraModel, surface: Surface, pose: Pose, values: FloatMap
) -> None:
    if footprint := compute_footprint(camera, surface.canvas, surface.relief, pose):
        cover = footprint.sample_map(surface.cover)
        image[footprint.region] = cv2.blendLinear(
            footprint.sample_map(values), image[footprint.region], cover, 1 - cover
        )


def _shade_surface(surface: Surface, pose: Pose, state: SceneState, powers: Levels) -> NDArray[Any]:
    """Shade `surface` under the lamps, and return 8-bit values."""
    lamp_positions_mm = _get_lamp_positions_mm(state.seed, state.week)
    to_lamps = lamp_positions_mm + state.chair_mm - pose.position_mm
    distances = np.linalg.norm(to_lamps, axis=1)
    strengths = (powers * np.square(np.linalg.norm(lamp_positions_mm, axis=1) / distances))[None, :]
    directions = to_lamps / distances[:, None]

    facing = np.maximum(cv2.transform(surface.normals, directions @ pose.rotation), 0)
    light = cv2.transform(facing, strengths * (1 - _BOUNCE)) + _BOUNCE * sum(powers) + _ROOM_LIGHT
    light *= surface.openness
    linear: FloatMap = cv2.multiply(surface.values, cv2.merge([light] * 3))
    if isinstance(surface.gloss, np.ndarray):
        halfway = directions - (0, 0, 1)
        halfway /= np.linalg.norm(halfway, axis=1, keepdims=True)
        # The lower bound keeps the 40th power from producing denormal numbers.
        mirror = np.maximum(cv2.transform(surface.normals, halfway @ pose.rotation), 0.5)
        sheen = cv2.transform(cv2.pow(mirror, 40), strengths) * surface.gloss
        linear += cv2.merge([sheen] * 3)
    return cv2.convertScaleAbs(cv2.sqrt(linear), alpha=255)


@lru_cache(maxsize=16)
def _get_lamp_positions_mm(seed: int, week: int) -> NDArray[Any]:
    """Return the lamp positions, which vary because the stands are set up each week."""
    return np.asarray(
        _LAMPS_MM + create_rng("lamps", seed, week).uniform(-1, 1, (3, 3)) * (200, 120, 0)
    )


@lru_cache(maxsize=4)
def _render_wall(camera: CameraModel, chair_mm: tuple[float, ...], powers: Levels) -> NDArray[Any]:
    """Render the grey backdrop, which each lamp lights most behind the chair."""
    columns, rows = (
        np.linspace(0, n - 1, 32, dtype=np.float32) for n in (camera.width, camera.height)
    )
    wall = (
        camera.compute_rays(columns, rows) * (chair_mm[2] + _WALL_BEHIND_MM)
        + camera.pose.position_mm
    )
    light = np.full(wall.shape[:2], _ROOM_LIGHT)
    for lamp, power in zip(_LAMPS_MM, powers, strict=True):
        beam = wall - chair_mm - lamp
        distance_mm = np.linalg.norm(beam, axis=2)
        light += 1.15 * power * (beam[..., 2] / distance_mm) * np.square(3200 / distance_mm)
    grey = cv2.resize(
        np.sqrt(_WALL_REFLECTANCE * light, dtype=np.float32), (camera.width, camera.height)
    )
    return np.asarray(cv2.cvtColor(cv2.convertScaleAbs(grey, alpha=255), cv2.COLOR_GRAY2RGB))


def _apply_motion_blur(
    image: NDArray[Any], state: SceneState, camera: CameraModel, exposure_s: float
) -> NDArray[Any]:
    if Fault.MOTION not in state.faults:
        return image
    half_px = round(SWAY_MM_PER_S * exposure_s * _get_pixels_per_mm(state, camera) / 2)
    return cv2.blur(image, (2 * half_px + 1, 1))
