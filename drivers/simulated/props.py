"""Shirts, and the heated calibration target."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from drivers.simulated.canvas import Canvas, compute_ramp
from drivers.simulated.person import WeeklyAppearance, create_rng
from drivers.simulated.surface import Surface, convert_to_reflectance, create_flat_surface


@lru_cache(maxsize=6)
def build_shirt(appearance: WeeklyAppearance, thermal: bool) -> Surface:
    canvas = Canvas.from_extent(240, 110, 440, 2.5 if thermal else 1.8)
    x, y, neck = np.abs(canvas.x), canvas.y, appearance.person.neck
    half_width = 110 + 2 * neck
    shoulder = 124 + 0.33 * (x - neck) + 70 * (x / half_width) ** 10
    below = (y - shoulder) / np.hypot(1, 0.33 + 700 / half_width * (x / half_width) ** 9)
    collar = (np.hypot(x / (neck + 5), np.maximum(y - 120, 0) / 46) - 1) * 45
    cover = canvas.draw_mask(np.minimum(below, collar))
    folds = canvas.generate_noise(create_rng("shirt", appearance.key), 34)
    chest = np.sqrt(np.maximum(1 - np.square(x / (half_width + 25)), 0.02))
    relief = -105 + 50 * chest + 30 * np.sqrt(compute_ramp(below - 35, 70) + 0.02) + 1.6 * folds
    hem = compute_ramp(8 - collar, 3)
    if thermal:
        return Surface(canvas, relief, cover, appearance.room_c + 6.5 + 0.5 * folds + 1.2 * hem)
    colour = np.array(appearance.shirt, np.float32)[:, None, None] * (1 - 0.16 * hem)
    return Surface(canvas, relief, cover, convert_to_reflectance(colour))


@dataclass(frozen=True, eq=False)
class Target:
    """A flat printed board, whose ink is warmer than its paper if `warm_ink` is set."""

    pattern: NDArray[Any]
    """Grey, 8 bits, with square pixels."""
    width_m: float
    warm_ink: bool = True


@lru_cache(maxsize=4)
def build_target_surface(target: Target, pitch_mm: float, thermal: bool) -> Surface:
    """Build the target centred on its origin, low-pass filtered for sampling at `pitch_mm`."""
    margin = 2
    columns = round(1000 * target.width_m / pitch_mm)
    scale = columns / target.pattern.shape[1]
    # With scale factors in place of a size, `resize` keeps the pixels exactly square.
    white = cv2.resize(
        target.pattern * np.float32(1 / 255), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )
    cover = np.pad(np.ones_like(white), margin)
    white = np.pad(white, margin, mode="edge")
    pitch = 1000 * target.width_m / columns
    x, y = (
        (np.arange(cells, dtype=np.float32) - margin + 0.5 - pixels * scale / 2) * pitch
        for cells, pixels in zip(white.shape[::-1], target.pattern.shape[::-1], strict=True)
    )
    canvas = Canvas(x[None, :], y[:, None], pitch)
    if thermal:
        celsius = 29 + 12 * (1 - white if target.warm_ink else white)
        return create_flat_surface(canvas, cover, celsius)
    return create_flat_surface(canvas, cover, np.stack([30 + 195 * white] * 3))
