"""Conversion of a range scan to the frontal range image of Bowyer, Chang, Flynn and Chen (2006).

Landmarks are eight numbers in the scan's pixel grid: x and y of the outer eye corner on the image's
left, of the one on its right, of the chin and of the nose tip.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.normalise import HEIGHT, WIDTH, get_face_mask
from station.algorithms.imaging.range_repair import fill_holes, find_spikes
from station.algorithms.imaging.types import Floats, Matrix

MM_PER_PIXEL = 0.85
"""Keeps the mask inside the jaw line, which a turned head hides from the scanner."""
NOSE_TIP_PX = (65, 92)
NOSE_TIP_MM = 100.0
"""The range image's value at the nose tip. Points further behind it are clipped to zero."""

_EYE_CORNERS_MM = 90.0
"""The mean adult distance between the outer eye corners."""
_MAX_HEAD_DEPTH_MM = 150.0
_SAME_SURFACE_MM = 10.0
_MIN_COVERAGE = 0.5
_MARGIN_PX = 10
"""Rendered on every side, because the nose tip may be this far from its landmark."""
_NOSE_CAP_HEIGHT_MM = 3.0


@dataclass(frozen=True, eq=False)
class RangeScan:
    points_mm: Floats
    """X, Y and Z for each pixel of the scanner's grid, (H, W, 3). Any axis may point either way."""
    valid: NDArray[np.bool_]

    @classmethod
    def from_depth(
        cls,
        counts: NDArray[Any],
        mm_per_count: float,
        landmarks: Sequence[float],
        mm_per_pixel: float | None = None,
    ) -> Self:
        """Create a scan from an orthographic depth image in which 0 marks a hole.

        Without `mm_per_pixel`, the outer eye corners are assumed to be 90 mm apart.
        """
        valid = counts > 0
        points = np.empty((*counts.shape, 3), np.float32)
        points[..., 2] = counts * np.float32(mm_per_count)
        if mm_per_pixel is None:
            landmarks_px = _validate_landmarks(landmarks, valid)
            depth, origin = _crop_and_repair_grid(points[..., 2:], valid, landmarks_px)
            left, right = _interpolate_points(depth, landmarks_px - origin)[:2, 0]
            across_mm = np.sqrt(max(_EYE_CORNERS_MM**2 - (right - left) ** 2, 1.0))
            mm_per_pixel = float(across_mm / np.linalg.norm(landmarks_px[1] - landmarks_px[0]))
        points[..., 0] = np.arange(counts.shape[1]) * mm_per_pixel
        points[..., 1] = np.arange(counts.shape[0])[:, None] * mm_per_pixel
        return cls(points, valid)


def render_range_image(scan: RangeScan, landmarks: Sequence[float]) -> Floats:
    """Return the masked 130×150 image of the face's height towards the viewer, in millimetres.

    Raises:
        ValueError: `scan` or `landmarks` do not describe a face.
    """
    landmarks_px = _validate_landmarks(landmarks, scan.valid)
    points, origin = _crop_and_repair_grid(scan.points_mm, scan.valid, landmarks_px)
    landmarks_mm = _interpolate_points(points, landmarks_px - origin)
    axes = _compute_face_axes(landmarks_mm)
    frontal = cv2.transform(points - landmarks_mm[3].astype(np.float32), axes.astype(np.float32))
    step_mm = np.linalg.norm(landmarks_mm[1] - landmarks_mm[0]) / np.linalg.norm(
        landmarks_px[1] - landmarks_px[0]
    )
    heights = _render_height_map(np.asarray(frontal, np.float32), float(step_mm))
    if np.isfinite(heights).mean() < _MIN_COVERAGE:
        raise ValueError("the scan covers less than half of the face")
    heights = _centre_on_nose_tip(fill_holes(heights[..., None], extend=True)[..., 0])
    return np.asarray(np.maximum(heights + NOSE_TIP_MM, 0) * get_face_mask(), np.float32)


def _validate_landmarks(landmarks: Sequence[float], valid: NDArray[np.bool_]) -> Matrix:
    if len(landmarks) != 8:
        raise ValueError(
            "it needs four landmarks: the outer eye corners, the chin and the nose tip"
        )
    landmarks_px = np.array(landmarks, np.float64).reshape(4, 2)
    height, width = valid.shape
    if not ((landmarks_px >= 0) & (landmarks_px <= (width - 1, height - 1))).all():
        raise ValueError(f"a landmark lies outside the {width}×{height} scan")
    (across_x, across_y), (down_x, down_y) = (
        landmarks_px[1] - landmarks_px[0],
        landmarks_px[2] - landmarks_px[0],
    )
    if across_x * down_y < across_y * down_x:
        landmarks_px[:2] = landmarks_px[1::-1].copy()
    if np.linalg.norm(landmarks_px[1] - landmarks_px[0]) < 16:
        raise ValueError("the eye corners are under 16 pixels apart")
    return landmarks_px


def _crop_and_repair_grid(
    points: Floats, valid: NDArray[np.bool_], landmarks_px: Matrix
) -> tuple[Floats, Matrix]:
    """Return the grid around the face without spikes or holes, and the origin of that crop.

    The last channel of `points` is depth.
    """
    margin = 0.6 * np.linalg.norm(landmarks_px[1] - landmarks_px[0])
    origin = np.maximum(landmarks_px.min(axis=0) - margin, 0).round()
    (left, top), (right, bottom) = (
        origin.astype(int),
        (landmarks_px.max(axis=0) + margin).astype(int),
    )
    cropped = points[top:bottom, left:right].astype(np.float32)
    known = valid[top:bottom, left:right] & np.isfinite(
        cropped @ np.ones(cropped.shape[2], np.float32)
    )
    triangle = np.zeros(known.shape, np.uint8)
    cv2.fillConvexPoly(triangle, (landmarks_px[:3] - origin).astype(np.int32), 1)
    inside = triangle > 0
    if not inside.any() or known[inside].mean() < _MIN_COVERAGE:
        raise ValueError("the scan has too few points between the eye corners and the chin")
    depth = cropped[..., -1]
    known &= np.abs(depth - np.median(depth[known & inside])) < _MAX_HEAD_DEPTH_MM
    known &= ~find_spikes(np.where(known, depth, np.nan))
    if not known.any():
        raise ValueError("the scan is too rough to be a face; check the unit of its depths")
    cropped[~known] = np.nan
    return fill_holes(cropped), origin


def _interpolate_points(points: Floats, pixels: Matrix) -> Matrix:
    """Return the points at `pixels`, each from a plane fitted to its neighbours to reduce noise."""
    base_radius = max(2, round(float(np.linalg.norm(pixels[1] - pixels[0])) / 45))
    interpolated = []
    for x, y in pixels:
        # A landmark at the edge of the scanned surface needs a larger neighbourhood.
        for radius in (base_radius, 2 * base_radius, 4 * base_radius):
            top, left = max(round(y) - radius, 0), max(round(x) - radius, 0)
            patch = points[top : round(y) + radius + 1, left : round(x) + radius + 1]
            rows, columns = np.nonzero(~np.isnan(patch[..., -1]))
            if len(rows) > 4 * radius + 2:
                break
        else:
            raise ValueError("a landmark lies off the scanned surface")
        plane = np.column_stack([np.ones(len(rows)), columns + left - x, rows + top - y])
        interpolated.append(np.linalg.lstsq(plane, patch[rows, columns])[0][0])
    return np.array(interpolated)


def _compute_face_axes(landmarks_mm: Matrix) -> Matrix:
    """Return unit vectors, as rows: along the eyes, towards the chin, and towards the nose tip."""
    left, right, chin, nose = landmarks_mm
    width_mm = np.linalg.norm(right - left)
    if not 50 < width_mm < 150:
        raise ValueError(f"the outer eye corners are {width_mm:.3g} mm apart, not about 90")
    across = (right - left) / width_mm
    down = chin - left - (chin - left) @ across * across
    length_mm = np.linalg.norm(down)
    if length_mm < 0.6 * width_mm or (nose - left) @ down > length_mm**2:
        raise ValueError(
            "the landmarks are not in the order eye corner, eye corner, chin, nose tip"
        )
    down /= length_mm
    normal = np.cross(across, down)
    nose_mm = (nose - left) @ normal
    if not 5 < abs(nose_mm) < 80:
        raise ValueError(
            f"the nose stands {abs(nose_mm):.3g} mm out of the face; "
            "check the landmarks and the unit of the depths"
        )
    return np.array([across, down, np.sign(nose_mm) * normal])


def _centre_on_nose_tip(heights: Floats) -> Floats:
    """Crop `heights` around the nose's highest point, which is more stable than its landmark."""
    x, y = NOSE_TIP_PX
    search_area = heights[y : y + 2 * _MARGIN_PX + 1, x : x + 2 * _MARGIN_PX + 1]
    peak_mm = cv2.GaussianBlur(search_area, (5, 5), 0).max()
    cap = cv2.moments(np.maximum(search_area - peak_mm + _NOSE_CAP_HEIGHT_MM, 0))
    centre = cap["m10"] / cap["m00"] + (WIDTH - 1) / 2, cap["m01"] / cap["m00"] + (HEIGHT - 1) / 2
    return np.asarray(cv2.getRectSubPix(heights, (WIDTH, HEIGHT), centre) - peak_mm, np.float32)


def _render_height_map(frontal_mm: Floats, step_mm: float) -> Floats:
    """Return the height of the frontmost surface at each pixel, or NaN where there is none."""
    scale = step_mm / (0.8 * MM_PER_PIXEL)
    if not 0.7 < scale < 1.1:
        method = cv2.INTER_LINEAR if scale > 1 else cv2.INTER_AREA
        resized = cv2.resize(frontal_mm, None, fx=scale, fy=scale, interpolation=method)
        frontal_mm = np.asarray(resized, np.float32)
    # A one-pixel border receives the bilinear weights of points that straddle the edge.
    border = _MARGIN_PX + 1
    width, height = WIDTH + 2 * border, HEIGHT + 2 * border
    x = frontal_mm[..., 0] / MM_PER_PIXEL + (NOSE_TIP_PX[0] + border)
    y = frontal_mm[..., 1] / MM_PER_PIXEL + (NOSE_TIP_PX[1] + border)
    is_inside = (x >= 0) & (x < width - 1) & (y >= 0) & (y < height - 1)
    x, y, z = x[is_inside], y[is_inside], frontal_mm[..., 2][is_inside]
    (right, column), (below, row) = np.modf(x), np.modf(y)
    cells = (row * width + column).astype(np.intp) + np.array([[0], [1], [width], [width + 1]])
    weights = np.stack([1 - below, below])[:, None] * np.stack([1 - right, right])
    cells, weights, z = cells.ravel(), weights.ravel(), np.tile(z, 4)

    front = np.full(width * height, -np.inf, np.float32)
    np.maximum.at(front, cells, z)
    weights *= z > front[cells] - _SAME_SURFACE_MM
    weight_sums = np.bincount(cells, weights, width * height)
    height_sums = np.bincount(cells, weights * z, width * height)
    heights = np.divide(
        height_sums, weight_sums, out=np.full(width * height, np.nan), where=weight_sums > 0.05
    )
    return np.asarray(heights.reshape(height, width)[1:-1, 1:-1], np.float32)
