"""Estimation of a target's planar layout from observations of it."""

from collections.abc import Sequence

import cv2
import numpy as np

from station.algorithms.geometry import target
from station.algorithms.geometry.calibration import transform_points
from station.algorithms.geometry.target_finder import TargetObservation
from station.algorithms.geometry.target_markers import MarkerCorners, compute_marker_centre
from station.algorithms.imaging.types import Points

_CORNER_PAIRS = np.array([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2), (1, 3)])
_SQUARE_LENGTHS = np.array([1, 1, 1, 1, np.sqrt(2), np.sqrt(2)])


def estimate_layouts(
    observations: Sequence[TargetObservation],
) -> tuple[list[Points], float | None]:
    """Return each observation's points on the target, in sides of a marker or of a square.

    The second result is that side in millimetres for the station's own target, and otherwise None.
    All `observations` must be of one target.
    """
    if observations[0].markers is None:
        return [item.squares for item in observations if item.squares is not None], None
    views = [item.markers for item in observations if item.markers is not None]
    centres = _average_marker_centres(views)
    is_station_target = observations[0].dictionary == target.DICTIONARY and _is_station_target(
        centres
    )
    if is_station_target:
        centres = target.get_marker_centres()
    boards = [np.array([centres[marker] for marker in view]) for view in views]
    return boards, target.MARKER_MM if is_station_target else None


def _average_marker_centres(views: Sequence[MarkerCorners]) -> dict[int, Points]:
    """Return the median of each marker's rectified centre over `views`."""
    estimates: dict[int, list[Points]] = {}
    for view in sorted(views, key=len, reverse=True):
        centres = _rectify_centres(view)
        shared = [index for index, marker in enumerate(view) if marker in estimates]
        if len(shared) >= 2:
            known = np.array([estimates[marker][0] for marker in view if marker in estimates])
            centres = _align_points(centres, shared, known)
        for marker, centre in zip(view, centres, strict=True):
            estimates.setdefault(marker, []).append(centre)
    return {marker: np.median(centres, axis=0) for marker, centres in estimates.items()}


def _rectify_centres(markers: MarkerCorners) -> Points:
    """Return the markers' centres under the homography that makes each marker a unit square."""
    corners = np.array(list(markers.values()))
    corners = (corners - corners.mean(axis=(0, 1))) / cv2.arcLength(corners[0].astype("f4"), True)

    def rectify_corners(parameters: Points) -> Points:
        matrix = [
            [parameters[0], parameters[1], 0],
            [0, parameters[2], 0],
            [parameters[3], parameters[4], 1],
        ]
        return transform_points(matrix, corners).reshape(corners.shape)

    def compute_residuals(parameters: Points) -> Points:
        ends = rectify_corners(parameters)[:, _CORNER_PAIRS]
        lengths = np.linalg.norm(ends[:, :, 0] - ends[:, :, 1], axis=2)
        return np.ravel(lengths - _SQUARE_LENGTHS)

    from scipy import optimize  # slow to import, and only a calibration needs it

    # mypy takes this function for the module of the same name.
    fitted = optimize.least_squares(compute_residuals, [4, 0, 4, 0, 0])
    return np.array(
        [compute_marker_centre(quadrilateral) for quadrilateral in rectify_corners(fitted.x)]
    )


def _align_points(points: Points, indices: Sequence[int] | slice, target_points: Points) -> Points:
    """Transform `points` by the similarity that best maps those at `indices` to `target_points`."""
    source = points @ (1, 1j)
    rotation_scale, shift = np.polyfit(source[indices], target_points @ (1, 1j), 1)
    moved = rotation_scale * source + shift
    return np.column_stack([moved.real, moved.imag])


def _is_station_target(centres: dict[int, Points]) -> bool:
    station_layout = target.get_marker_centres()
    if not centres.keys() <= station_layout.keys():
        return False
    points, target_points = (
        np.array(list(centres.values())),
        np.array([station_layout[item] for item in centres]),
    )
    same_shape = (
        np.abs(_align_points(points, slice(None), target_points) - target_points).max() < 0.1
    )
    spread = np.linalg.norm(points.std(axis=0)) / np.linalg.norm(target_points.std(axis=0))
    return bool(same_shape and abs(spread - 1) < 0.05)
