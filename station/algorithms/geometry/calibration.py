"""The geometry of the two cameras: the mapping from visible to thermal pixels at any distance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Self, cast

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from station.algorithms.imaging.types import Image, Matrix, Points

Size = tuple[int, int]
"""Width and height in pixels."""
Vector = tuple[float, float, float]

_UNDISTORT_ITERATION_COUNT = 6


def get_image_size(image: Image) -> Size:
    return image.shape[1], image.shape[0]


def transform_points(transform: ArrayLike, points: ArrayLike) -> Points:
    """Apply a 3×3 `transform` to `points`, given as rows or as `x1, y1, x2, y2, ...`."""
    rows = np.asarray(points, np.float64).reshape(-1, 2)
    matrix = np.asarray(transform, np.float64).reshape(3, 3)
    mapped = rows @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


@dataclass(frozen=True)
class Lens:
    """A pinhole camera with square pixels and radial distortion."""

    size: Size
    focal_px: float
    centre_px: tuple[float, float]
    distortion: float = 0.0
    """The relative outward displacement of the image corners. Barrel distortion is negative."""

    @classmethod
    def from_field_of_view(cls, size: Size, fov_deg: float) -> Self:
        width, height = size
        focal_px = width / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls((width, height), focal_px, ((width - 1) / 2, (height - 1) / 2))

    def project_points(self, points_m: Points) -> Points:
        """Project `points_m` in this camera's frame (x right, y down, z forward) to pixels."""
        ideal = self.focal_px * points_m[:, :2] / points_m[:, 2:]
        return ideal * self._compute_distortion_factor(ideal) + self.centre_px

    def compute_rays(self, pixels: Points) -> Points:
        """Return the points at z = 1 that project to `pixels`."""
        ideal = projected = pixels - self.centre_px
        for _ in range(_UNDISTORT_ITERATION_COUNT if self.distortion else 0):
            ideal = projected / self._compute_distortion_factor(ideal)
        return np.column_stack([ideal / self.focal_px, np.ones(len(ideal))])

    def with_size(self, size: Size) -> Self | None:
        """Return this lens at the resolution `size`, or None if the aspect ratio differs."""
        scale = size[0] / self.size[0]
        if abs(self.size[1] * scale - size[1]) > 1:
            return None
        x, y = ((value + 0.5) * scale - 0.5 for value in self.centre_px)
        return replace(self, size=size, focal_px=self.focal_px * scale, centre_px=(x, y))

    def _compute_distortion_factor(self, ideal: Points) -> Points:
        corner_squared = (self.size[0] ** 2 + self.size[1] ** 2) / 4
        # The polynomial is not monotonic far outside the image, so its argument is clamped.
        squared_radius = np.minimum((ideal**2).sum(axis=1, keepdims=True) / corner_squared, 2.0)
        return np.asarray(1 + self.distortion * squared_radius)


@dataclass(frozen=True)
class Calibration:
    """Both lenses, and the pose of the visible camera in the thermal camera's frame."""

    visible: Lens
    thermal: Lens
    rotation_rad: Vector
    """A Rodrigues vector."""
    offset_m: Vector
    subject_distance_m: float
    """The nominal distance of the eyes. All distances are along the thermal camera's axis."""

    @classmethod
    def from_optics(
        cls,
        visible_size: Size,
        thermal_size: Size,
        *,
        thermal_fov_deg: float = 24.0,
        visible_fov_deg: float = 24.0,
        visible_offset_m: Sequence[float] = (0.0, 0.0, 0.0),
        subject_distance_m: float = 1.5,
    ) -> Self:
        """Create a nominal calibration. The defaults describe images that are already aligned."""
        x, y, z = visible_offset_m
        return cls(
            Lens.from_field_of_view(visible_size, visible_fov_deg),
            Lens.from_field_of_view(thermal_size, thermal_fov_deg),
            (0.0, 0.0, 0.0),
            (x, y, z),
            subject_distance_m,
        )

    def to_thermal(self, visible_px: ArrayLike, distance_m: ArrayLike | None = None) -> Points:
        """Map `visible_px` to thermal pixels at `distance_m`: one value, or one for each point."""
        distance = self.subject_distance_m if distance_m is None else distance_m
        pixels = np.asarray(visible_px, np.float64).reshape(-1, 2)
        rays = self.visible.compute_rays(pixels) @ self.rotation.T
        lengths = (np.asarray(distance, np.float64) - self.offset_m[2]) / rays[:, 2]
        return self.thermal.project_points(rays * lengths[:, None] + self.offset_m)

    def compute_transform(
        self, distance_m: float | None = None, anchor_points: ArrayLike | None = None
    ) -> Matrix:
        """Return the 3×3 transform from visible to thermal pixels for the plane at `distance_m`.

        A homography cannot represent lens distortion, so it is exact near the visible
        `anchor_points` (by default, the image centre).
        """
        points = self.visible.centre_px if anchor_points is None else anchor_points
        centre = np.asarray(points, np.float64).reshape(-1, 2).mean(axis=0)
        corners = centre + self.visible.size[0] / 32 * np.array(
            [(-1, -1), (1, -1), (1, 1), (-1, 1)]
        )
        projected = self.to_thermal(corners, distance_m)
        matrix = cv2.getPerspectiveTransform(
            corners.astype(np.float32), projected.astype(np.float32)
        )
        return np.asarray(matrix, np.float64)

    @property
    def rotation(self) -> Matrix:
        return np.asarray(cv2.Rodrigues(np.array(self.rotation_rad))[0], np.float64)

    def with_sizes(self, visible_size: Size, thermal_size: Size) -> Self | None:
        """Return this calibration at other resolutions, or None if an aspect ratio differs."""
        visible, thermal = (
            self.visible.with_size(visible_size),
            self.thermal.with_size(thermal_size),
        )
        if visible is None or thermal is None:
            return None
        return replace(self, visible=visible, thermal=thermal)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cast(Self, _get_adapter().validate_python(data))


@cache
def _get_adapter() -> TypeAdapter[Calibration]:
    return TypeAdapter(Calibration)
