"""Array aliases and face geometry. Points are (x, y); integer coordinates are pixel centres."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Image: TypeAlias = NDArray[Any]
"""Visible: RGB (H, W, 3) or grey (H, W), 8 or 16 bits. Thermal: raw counts, (H, W)."""

Floats: TypeAlias = NDArray[np.float32]
"""Single-precision pixels or features."""

Matrix: TypeAlias = NDArray[np.float64]
"""A 2×3 or 3×3 transform, or another double-precision array."""

Points: TypeAlias = NDArray[np.float64]
"""Coordinates, one row for each point."""

RealArray: TypeAlias = NDArray[np.floating[Any]]
"""Floating-point values of either precision."""


class Eyes(NamedTuple):
    """The eye centres in pixels, with the eye on the image's left first."""

    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def from_points(cls, points: NDArray[Any]) -> "Eyes":
        return cls(*(float(value) for value in np.ravel(points)))

    @property
    def points(self) -> Matrix:
        return np.array(self, dtype=np.float64).reshape(2, 2)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2

    @property
    def distance(self) -> float:
        return math.hypot(self.x2 - self.x1, self.y2 - self.y1)

    @property
    def roll_deg(self) -> float:
        """The angle of the eye line, positive clockwise in the image."""
        return math.degrees(math.atan2(self.y2 - self.y1, self.x2 - self.x1))

    def to_scale(self, scale: float) -> "Eyes":
        """Return these eyes' positions in the image resized by `scale`."""
        return Eyes.from_points((self.points + 0.5) * scale - 0.5)

    def measure_error(self, reference: "Eyes") -> float:
        """Return the larger of the two eyes' offsets from `reference`, in its eye distances."""
        return (
            float(np.linalg.norm(self.points - reference.points, axis=1).max()) / reference.distance
        )


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Face:
    eyes: Eyes
    confidence: float
    """The detector's score, from 0 to 1. It is not a probability."""

    @property
    def box(self) -> Box:
        """An upright box from brow to chin, for drawing. It may extend past the image."""
        (x, y), distance = self.eyes.centre, self.eyes.distance
        return Box(x - 1.15 * distance, y - 0.9 * distance, 2.3 * distance, 2.8 * distance)


def compute_prominence(face: Face, image: Image) -> float:
    """Score `face` as the subject of `image`: larger, more central and more confident is higher."""
    height, width = image.shape[:2]
    off_centre = math.dist(face.eyes.centre, (width / 2, height / 2)) / max(width, height)
    return float(face.eyes.distance * face.confidence * (1 - off_centre))
