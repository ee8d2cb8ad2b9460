"""Height maps with a colour or a temperature: the only primitive that is rendered."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from drivers.simulated.canvas import Canvas, FloatMap


@dataclass(frozen=True, eq=False)
class Surface:
    canvas: Canvas
    relief: FloatMap
    """Millimetres towards the cameras."""
    cover: FloatMap
    """Opacity, from 0 to 1."""
    values: FloatMap
    """Reflectance as (H, W, 3), or degrees Celsius as (H, W)."""
    gloss: FloatMap | float = 0.0

    @cached_property
    def normals(self) -> FloatMap:
        """Unit vectors with x right, y down and z away from the cameras."""
        scale = -1 / (8 * self.canvas.pitch)
        x = cv2.Sobel(self.relief, -1, 1, 0, scale=scale)
        y = cv2.Sobel(self.relief, -1, 0, 1, scale=scale)
        z = 1 / np.sqrt(1 + x * x + y * y)
        return np.asarray(cv2.merge([x * z, y * z, -z]))

    @cached_property
    def openness(self) -> FloatMap:
        """Ambient occlusion: the fraction of light that reaches hollows such as eye sockets."""
        around = cv2.blur(
            cv2.blur(self.relief, self._get_kernel_size(15)), self._get_kernel_size(11)
        )
        return np.asarray(1 - 0.085 * (around - self.relief).clip(-0.5, 4.5))

    def _get_kernel_size(self, size_mm: float) -> tuple[int, int]:
        cells = 2 * round(size_mm / self.canvas.pitch / 2) + 1
        return cells, cells


def convert_to_reflectance(srgb_planes: FloatMap) -> FloatMap:
    """Convert sRGB planes to (H, W, 3) reflectance, with a gamma of 2 for speed."""
    return np.asarray(cv2.merge(list(np.square(srgb_planes * np.float32(1 / 255)))))


def create_flat_surface(canvas: Canvas, cover: FloatMap, values: FloatMap) -> Surface:
    """Create a plane from temperatures (H, W) in °C, or from sRGB planes (3, H, W)."""
    values = values.astype(np.float32)
    converted = convert_to_reflectance(values) if values.ndim == 3 else values
    return Surface(canvas, canvas.create_map(0), cover.astype(np.float32), converted)
