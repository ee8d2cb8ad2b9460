"""Poses and camera projection.

The world is in millimetres from the thermal camera: x right, y down and z forward.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from drivers.settings import Optics
from drivers.simulated.canvas import Canvas, FloatMap

Vector = tuple[float, float, float]

_MIN_DISTANCE_MM = 100.0


@dataclass(frozen=True)
class Pose:
    """The transform from object to world coordinates: a rotation, then a translation."""

    position_mm: Vector = (0.0, 0.0, 0.0)
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0

    @cached_property
    def rotation(self) -> NDArray[Any]:
        pitch, yaw, roll = (
            cv2.Rodrigues(axis)[0]
            for axis in np.diag(np.radians([self.pitch_deg, self.yaw_deg, self.roll_deg]))
        )
        return np.asarray(roll @ yaw @ pitch)

    def transform_to_world(self, points_mm: ArrayLike) -> NDArray[Any]:
        return np.asarray(np.asarray(points_mm) @ self.rotation.T + self.position_mm)


@dataclass(frozen=True)
class CameraModel:
    """A camera's true intrinsics and pose, which differ slightly from the rig file's."""

    width: int
    height: int
    focal_px: float
    distortion: float
    """Radial: a pixel at radius r, in focal lengths, looks along r (1 + distortion r²)."""
    pose: Pose

    def project_points(self, world_mm: ArrayLike) -> NDArray[Any]:
        local = (np.asarray(world_mm) - self.pose.position_mm) @ self.pose.rotation
        ideal = local[:, :2] / local[:, 2:]
        distorted = ideal
        for _ in range(4):
            distorted = ideal / (
                1 + self.distortion * np.square(distorted).sum(axis=1, keepdims=True)
            )
        return np.asarray(distorted * self.focal_px + ((self.width - 1) / 2, (self.height - 1) / 2))

    def compute_rays(self, columns: FloatMap, rows: FloatMap) -> FloatMap:
        """Return the ray direction of each pixel of a grid, in camera coordinates."""
        x = (columns[None, :] - (self.width - 1) / 2) / self.focal_px
        y = (rows[:, None] - (self.height - 1) / 2) / self.focal_px
        stretch = 1 + self.distortion * (x * x + y * y)
        return cv2.merge([x * stretch, y * stretch, np.ones_like(stretch)])


def _compute_focal_length_px(width: int, fov_deg: float) -> float:
    return width / 2 / math.tan(math.radians(fov_deg / 2))


def create_thermal_model(optics: Optics, width: int, height: int) -> CameraModel:
    return CameraModel(
        width, height, 1.004 * _compute_focal_length_px(width, optics.thermal_fov_deg), 0.15, Pose()
    )


def create_visible_model(optics: Optics, width: int, height: int, bumped: bool) -> CameraModel:
    x, y, z = (1000 * metres for metres in optics.visible_offset_m)
    angles_deg = (0.35, 0.55, 0.9) if bumped else (0.1, 0.08, 0.2)
    focal_px = 0.998 * _compute_focal_length_px(width, optics.visible_fov_deg)
    return CameraModel(width, height, focal_px, 0.05, Pose((x, y, z), *angles_deg))


def intersect_rays(
    canvas: Canvas,
    relief: FloatMap,
    level: tuple[FloatMap, FloatMap],
    slope: tuple[Any, Any],
    iteration_count: int,
) -> tuple[FloatMap, FloatMap, FloatMap]:
    """Return the column, the row and the relief where rays intersect a height map.

    The rays cross relief zero at `level`, and move by `slope` for each millimetre of depth.
    """
    column_0, row_0 = canvas.locate_cell(*level)
    per_column, per_row = slope[0] / canvas.pitch, slope[1] / canvas.pitch
    columns, rows, height = column_0, row_0, np.zeros_like(column_0)
    for iteration in range(iteration_count):
        sampled = cv2.remap(
            relief, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        # Damping prevents oscillation on steep slopes.
        height += (sampled - height) * (0.7 if iteration else 1.0)
        columns, rows = column_0 - per_column * height, row_0 - per_row * height
    return columns, rows, height


@dataclass(frozen=True, eq=False)
class Footprint:
    """The mapping from a region of an image to the cells of a canvas."""

    region: tuple[slice, slice]
    columns: FloatMap
    rows: FloatMap

    def sample_map(self, values: FloatMap) -> FloatMap:
        return cv2.remap(values, self.columns, self.rows, cv2.INTER_LINEAR)


def compute_footprint(
    camera: CameraModel, canvas: Canvas, relief: FloatMap, pose: Pose
) -> Footprint | None:
    """Project a surface. Return None if it is out of view or too close to the lens."""
    distance_mm = pose.position_mm[2] - camera.pose.position_mm[2]
    if distance_mm < _MIN_DISTANCE_MM:
        return None
    depths = -float(relief.max()), -float(relief.min())
    box = [(x, y, z) for x in canvas.x[0, [0, -1]] for y in canvas.y[[0, -1], 0] for z in depths]
    corners = camera.project_points(pose.transform_to_world(box))
    left, top = np.maximum(corners.min(axis=0) - 2, 0).astype(int).tolist()
    right, bottom = np.minimum(corners.max(axis=0) + 3, (camera.width, camera.height)).astype(int)
    if right <= left or bottom <= top:
        return None

    # Rays are traced about every 3 mm, with one of padding on each side, and interpolated.
    step = min(max(round(3 * camera.focal_px / distance_mm), 1), 32)
    columns, rows = (
        np.arange(first - step, last + 2 * step, step, dtype=np.float32) + (step - 1) / 2
        for first, last in ((left, int(right)), (top, int(bottom)))
    )
    rotation = pose.rotation
    x, y, z = cv2.split(
        cv2.transform(camera.compute_rays(columns, rows), rotation.T @ camera.pose.rotation)
    )
    origin_x, origin_y, origin_z = (
        np.subtract(camera.pose.position_mm, pose.position_mm) @ rotation
    ).tolist()
    slope = x / z, y / z
    level = origin_x - origin_z * slope[0], origin_y - origin_z * slope[1]
    cells = intersect_rays(canvas, relief, level, slope, iteration_count=4)[:2]
    crop = slice(step, step + bottom - top), slice(step, step + right - left)
    fine = (cv2.resize(coarse, None, fx=step, fy=step)[crop] for coarse in cells)
    return Footprint((slice(top, bottom), slice(left, right)), *fine)
