"""Warm objects in the room, which a thermal face detector must not take for a head."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from drivers.simulated.canvas import Canvas, FloatMap, compute_gaussian, compute_ramp
from drivers.simulated.geometry import Pose
from drivers.simulated.person import create_rng
from drivers.simulated.scene_state import Fault, SceneState
from drivers.simulated.surface import Surface, create_flat_surface

_Maps = tuple[Canvas, FloatMap, FloatMap, FloatMap]
"""The canvas, the opacity, the temperature in °C and the grey level from 0 to 255."""


def generate_panel_celsius(canvas: Canvas, rng: np.random.Generator) -> FloatMap:
    """Generate the temperature of a display: a backlight gradient and a few hot components."""
    half_width, half_height = float(canvas.x.max()), float(canvas.y.max())
    slope_x, slope_y = rng.uniform(-2, 2, 2).tolist()
    celsius = canvas.create_map(rng.uniform(30, 37))
    celsius += slope_x * canvas.x / half_width + slope_y * canvas.y / half_height
    for x, y, sigma_mm, excess_k in rng.uniform((-1, -1, 20, 1), (1, 1, 60, 4), (3, 4)).tolist():
        canvas.create_blob(x * half_width, y * half_height, sigma_mm, sigma_mm).add_to(
            celsius, excess_k
        )
    return celsius


def _draw_radiator(rng: np.random.Generator) -> _Maps:
    canvas = Canvas.from_extent(230, -230, 230, 3.0)
    inside_mm = np.minimum(220 - np.abs(canvas.x), 220 - np.abs(canvas.y))
    ribs = np.cos(canvas.x * np.float32(2 * np.pi / rng.uniform(35, 70))) + canvas.create_map(0)
    celsius = rng.uniform(33, 55) + 2.5 * ribs - canvas.y / 60
    return canvas, canvas.draw_mask(inside_mm), celsius, 185 + 25 * ribs


def _draw_mug(rng: np.random.Generator) -> _Maps:
    canvas = Canvas.from_extent(80, -60, 60, 1.5)
    x, y = canvas.x, canvas.y
    body = canvas.draw_mask(42 * (1 - ((x / 42) ** 6 + (y / 50) ** 6) ** (1 / 6)))
    handle = canvas.draw_mask(5 - np.abs(np.hypot(x - 45, y) - 24)) * (x > 40)
    filled = compute_ramp(y + 28, 14) * compute_gaussian(x, 70)
    celsius = 27 + (rng.uniform(36, 62) - 27) * body * (0.35 + 0.65 * filled)
    grey = rng.uniform(60, 210) * compute_gaussian(x, 75) + canvas.create_map(0)
    return canvas, np.maximum(body, handle), celsius, grey


def _draw_monitor(rng: np.random.Generator) -> _Maps:
    canvas = Canvas.from_extent(200, -135, 135, 3.0)
    inside_mm = np.minimum(190 - np.abs(canvas.x), 125 - np.abs(canvas.y))
    panel = canvas.draw_mask(inside_mm - 14)
    celsius = generate_panel_celsius(canvas, rng) - 3 * (1 - panel)
    return canvas, canvas.draw_mask(inside_mm), celsius, 30 + rng.uniform(20, 150) * panel


# From back to front: how each is drawn, and the bounds of its (|x|, y, z) from the chair in mm.
_OBJECTS: Mapping[
    Fault, tuple[Callable[[np.random.Generator], _Maps], tuple[int, ...], tuple[int, ...]]
] = {
    Fault.RADIATOR: (_draw_radiator, (260, 100, 670), (440, 260, 680)),
    Fault.MONITOR: (_draw_monitor, (250, 0, 380), (380, 130, 520)),
    Fault.MUG: (_draw_mug, (165, -20, 170), (260, 90, 260)),
}


def iter_room_objects(state: SceneState, thermal: bool) -> Iterator[tuple[Surface, Pose]]:
    """Yield the objects of `state` from back to front. The seed and the week position them."""
    for fault, (_, low_mm, high_mm) in _OBJECTS.items():
        if fault in state.faults:
            rng = create_rng("position", fault.value, state.seed, state.week)
            offset_mm = rng.uniform(low_mm, high_mm) * (rng.choice((-1, 1)), 1, 1)
            pose = Pose(tuple((offset_mm + state.chair_mm).tolist()))
            yield _build_surface(fault, state.seed, state.week, thermal), pose


@lru_cache(maxsize=6)
def _build_surface(fault: Fault, seed: int, week: int, thermal: bool) -> Surface:
    canvas, cover, celsius, grey = _OBJECTS[fault][0](create_rng(fault.value, seed, week))
    return create_flat_surface(canvas, cover, celsius if thermal else np.stack([grey] * 3))
