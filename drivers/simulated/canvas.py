"""A grid in millimetres, with anti-aliased shapes that draw at any resolution."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatMap = NDArray[Any]
"""float32, one value for each cell of a canvas; colours are three such planes."""


def compute_gaussian(offset: FloatMap, sigma: FloatMap | float) -> FloatMap:
    # The cap avoids denormal numbers, which slow down every later operation.
    return np.asarray(np.exp(-0.5 * np.minimum(np.square(offset / sigma), 40)))


def compute_ramp(inside: FloatMap, width: float) -> FloatMap:
    """Return a linear step from 0 to 1 over `width`, centred where `inside` is zero."""
    return np.asarray((inside * (1 / width) + 0.5).clip(0, 1))


@dataclass(frozen=True, eq=False)
class Patch:
    """Weights over a rectangular region of a canvas."""

    region: tuple[slice, slice]
    weights: FloatMap

    def add_to(self, to: FloatMap, amount: float) -> None:
        to[self.region] += self.weights * np.float32(amount)

    def paint_on(self, on: FloatMap, value: ArrayLike, opacity: float = 1.0) -> None:
        """Blend `value`, a scalar, a colour or a map of the patch's size, into `on`."""
        window = on[..., *self.region]
        window += (_broadcast_to_planes(value) - window) * (self.weights * np.float32(opacity))

    def tint_on(self, on: FloatMap, factors: ArrayLike, strength: float = 1.0) -> None:
        on[..., *self.region] *= (
            1 + (_broadcast_to_planes(factors) - 1) * np.float32(strength) * self.weights
        )


def _broadcast_to_planes(value: ArrayLike) -> FloatMap:
    array = np.asarray(value, np.float32)
    return array[:, None, None] if array.ndim == 1 else array


@dataclass(frozen=True, eq=False)
class Canvas:
    x: FloatMap
    """The x coordinates of the cell centres, as one row."""
    y: FloatMap
    """The y coordinates, as one column."""
    pitch: float
    region: tuple[slice, slice] = (slice(None), slice(None))
    """The slices of the parent canvas that a window covers."""

    @classmethod
    def from_extent(cls, half_width: float, top: float, bottom: float, pitch: float) -> "Canvas":
        half = round(half_width / pitch)
        x = np.arange(-half, half + 1, dtype=np.float32) * pitch
        y = np.arange(round(top / pitch), round(bottom / pitch) + 1, dtype=np.float32) * pitch
        return cls(x[None, :], y[:, None], pitch)

    @property
    def shape(self) -> tuple[int, int]:
        return self.y.size, self.x.size

    def create_map(self, value: float) -> FloatMap:
        return np.full(self.shape, value, np.float32)

    def locate_cell(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Return the fractional column and row of the point (`x`, `y`)."""
        return (x - float(self.x[0, 0])) / self.pitch, (y - float(self.y[0, 0])) / self.pitch

    def sample_map(self, values: FloatMap, x: float, y: float) -> float:
        return float(cv2.getRectSubPix(values, (1, 1), self.locate_cell(x, y))[0, 0])

    def crop_window(self, x: float, y: float, half_width: float, half_height: float) -> "Canvas":
        left, top = self.locate_cell(x - half_width, y - half_height)
        right, bottom = self.locate_cell(x + half_width, y + half_height)
        rows = slice(max(int(top), 0), int(bottom) + 2)
        columns = slice(max(int(left), 0), int(right) + 2)
        return Canvas(self.x[:, columns], self.y[rows], self.pitch, (rows, columns))

    def create_patch(self, weights: FloatMap) -> Patch:
        return Patch(self.region, weights)

    def create_blob(self, x: float, y: float, sigma_x: float, sigma_y: float) -> Patch:
        window = self.crop_window(x, y, 3.3 * sigma_x, 3.3 * sigma_y)
        return window.create_patch(
            compute_gaussian(window.x - x, sigma_x) * compute_gaussian(window.y - y, sigma_y)
        )

    def draw_mask(self, inside_mm: FloatMap, softness_mm: float = 0.0) -> FloatMap:
        """Return an anti-aliased mask from the signed distance `inside_mm`."""
        return compute_ramp(inside_mm, max(softness_mm, 1.2 * self.pitch))

    def draw_stroke(self, offset_mm: FloatMap, sigma_mm: float) -> FloatMap:
        """Return a Gaussian stroke. One finer than the grid becomes wider and fainter."""
        sigma = max(sigma_mm, 0.6 * self.pitch)
        return compute_gaussian(offset_mm, sigma) * (sigma_mm / sigma)

    def interpolate_profile(
        self, ys: ArrayLike, values: ArrayLike, smoothing_mm: float
    ) -> FloatMap:
        """Return a smooth column that interpolates `values` at `ys`."""
        column = np.interp(self.y, np.asarray(ys), np.asarray(values)).astype(np.float32)
        return self.blur_map(column, smoothing_mm)

    def blur_map(self, values: FloatMap, sigma_mm: float) -> FloatMap:
        sigma = sigma_mm / self.pitch
        size = 2 * int(2.5 * sigma + 1) + 1
        return cv2.GaussianBlur(values, (size, size), sigma, borderType=cv2.BORDER_REPLICATE)

    def generate_noise(self, rng: np.random.Generator, grain_mm: float) -> FloatMap:
        """Return a smooth random field of about unit deviation, independent of the pitch."""
        lattice = int(400 / grain_mm) + 4, int(260 / grain_mm) + 4
        cells: FloatMap = rng.standard_normal(lattice, np.float32)
        # The lattice is fixed in millimetres, independent of this canvas's extent.
        step = self.pitch / grain_mm
        left, top = (self.x[0, 0] + 130) / grain_mm + 1, (self.y[0, 0] + 170) / grain_mm + 1
        if grain_mm > 4:
            cells = cv2.resize(cells, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
            step, left, top = 4 * step, 4 * left, 4 * top
        return cv2.warpAffine(
            cells,
            np.array([[step, 0, left], [0, step, top]]),
            self.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
