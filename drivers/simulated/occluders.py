"""Objects that hide a part of the face: a hand, a mask and a long fringe."""

from functools import lru_cache

import numpy as np

from drivers.simulated.canvas import FloatMap, compute_gaussian, compute_ramp
from drivers.simulated.head import Head, build_head
from drivers.simulated.person import WeeklyAppearance, create_rng
from drivers.simulated.scene_state import Fault
from drivers.simulated.surface import Surface, convert_to_reflectance

_MASK_COLOURS = ((140, 185, 215), (225, 225, 228), (36, 36, 40))
_Maps = tuple[FloatMap, FloatMap, FloatMap]
"""The opacity, the temperature in °C and the sRGB planes."""


@lru_cache(maxsize=4)
def build_occluder(
    fault: Fault, appearance: WeeklyAppearance, pitch_mm: float, thermal: bool
) -> Surface:
    """Build the surface of one of `OCCLUSION_FAULTS`, in the axes of the head that it hides."""
    head = build_head(appearance, pitch_mm)
    cover, celsius, colour = _PAINTERS[fault](
        head, appearance, create_rng(fault.value, appearance.key)
    )
    relief = head.canvas.blur_map(head.relief, 14) + 16
    values = celsius if thermal else convert_to_reflectance(colour.astype(np.float32))
    return Surface(head.canvas, relief, cover.astype(np.float32), values.astype(np.float32))


def _draw_mask(head: Head, appearance: WeeklyAppearance, rng: np.random.Generator) -> _Maps:
    canvas, person = head.canvas, appearance.person
    top_mm = person.nose_y - 12 - 11 * compute_gaussian(canvas.x, 22)
    cover = canvas.draw_mask(canvas.y - top_mm) * head.face
    pleats = np.sin(canvas.y * 0.36 - 0.0004 * canvas.x**2)
    celsius = appearance.room_c + 7 + 0.5 * pleats
    canvas.create_blob(0, person.nose_y + 22, 20, 18).add_to(celsius, 3)
    colour = np.array(_MASK_COLOURS[rng.integers(len(_MASK_COLOURS))])[:, None, None]
    return cover, celsius, colour * (0.95 + 0.05 * pleats)


def _draw_hand(head: Head, appearance: WeeklyAppearance, rng: np.random.Generator) -> _Maps:
    canvas, person = head.canvas, appearance.person
    side = int(rng.choice((-1, 1)))
    # Across the mouth, or upright over one eye and cheek.
    knuckle_x, knuckle_y, angle = (30, 82, 1.1) if rng.random() < 0.5 else (42, 58, 0.1)
    angle += rng.uniform(-0.15, 0.15)
    x, y = side * canvas.x - knuckle_x, canvas.y - knuckle_y
    along, across = -x * np.sin(angle) - y * np.cos(angle), x * np.cos(angle) - y * np.sin(angle)
    inside_mm = 40 - np.hypot(across, np.maximum(np.abs(along + 35) - 10, 0))
    for offset_mm, length_mm in ((-28, 66), (-9.5, 76), (9.5, 70), (28, 52)):
        beyond_mm = along - np.clip(along, -25, length_mm)
        inside_mm = np.maximum(inside_mm, 9.6 - np.hypot(across - offset_mm, beyond_mm))
    roundness = compute_ramp(inside_mm - 1, 7)
    celsius = rng.uniform(29.5, 33.5) - 0.025 * np.maximum(along, 0) + 0.6 * roundness
    shade = 0.62 + 0.36 * roundness + 0.012 * canvas.generate_noise(rng, 2)
    return canvas.draw_mask(inside_mm), celsius, np.array(person.skin)[:, None, None] * shade


def _draw_fringe(head: Head, appearance: WeeklyAppearance, rng: np.random.Generator) -> _Maps:
    canvas, person = head.canvas, appearance.person
    positions_mm = np.arange(-120, 120, 1.6)
    strands = np.interp(canvas.x + 0.08 * canvas.y, positions_mm, rng.standard_normal(150))
    bottom_mm = rng.uniform(10, 20) + rng.uniform(-0.12, 0.12) * canvas.x + 3 * strands
    cover = compute_ramp(bottom_mm - canvas.y, 5) * head.face
    colour = np.array(person.hair)[:, None, None] * (1 + 0.15 * strands)
    return cover, appearance.room_c + 6 + 0.5 * strands, colour


_PAINTERS = {Fault.MASK: _draw_mask, Fault.HAND: _draw_hand, Fault.HAIR_OVER_EYES: _draw_fringe}
