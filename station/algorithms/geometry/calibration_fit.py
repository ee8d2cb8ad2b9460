"""Least-squares fit of the two-camera model to point correspondences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from station.algorithms.geometry.calibration import Calibration, Lens
from station.algorithms.imaging.types import Points

# The deviation of each parameter from the nominal optics that costs as much as one point error of
# _POINT_SIGMA_PX. The prior only fixes what the views leave undetermined.
# In order: each lens (log focal length, distortion), rotation in radians, offset in metres.
_PRIOR_SCALES = np.array([0.3, 0.05, 0.3, 0.05, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1])
_POINT_SIGMA_PX = 0.3
_MAX_PRIOR_DEVIATION = 8.0
_MEASURED_OFFSET_SCALE_M = 0.002

MIN_DEPTH_RATIO = 1.08
"""The ratio of the furthest to the nearest distance that is needed to measure parallax."""


@dataclass(frozen=True, eq=False)
class CalibrationView:
    """Corresponding points in one pair of images."""

    name: str
    visible_px: Points
    thermal_px: Points
    board_m: Points | None = None
    """Their coordinates on a planar target, from which the visible image gives their distance."""
    distances_m: Points | None = None
    """The distance of each point, if there is no target."""


def fit_calibration(
    views: Sequence[CalibrationView], nominal: Calibration, start: Calibration | None = None
) -> Calibration:
    """Fit a calibration to `views`, with the prior `nominal` and the initial value `start`."""
    visible_px = np.vstack([view.visible_px for view in views])
    thermal_px = np.vstack([view.thermal_px for view in views])
    to_thermal_px = nominal.thermal.size[0] / nominal.visible.size[0]
    prior, prior_scales = _to_parameters(nominal), _get_prior_scales(views)
    # Cameras may be mounted on their side or upside down.
    prior[6] = np.angle(np.polyfit(visible_px @ (1, 1j), thermal_px @ (1, 1j), 1)[0])

    @lru_cache(maxsize=4)
    def locate_all_points(lens: Lens) -> tuple[Points, Points]:
        poses = [_locate_points(view, lens, nominal) for view in views]
        return np.vstack([points for points, _ in poses]), np.vstack(
            [residuals for _, residuals in poses]
        )

    def compute_residuals(deviations: Points) -> Points:
        calibration = _from_parameters(prior + deviations * prior_scales, nominal)
        points_m, visible_residuals = locate_all_points(calibration.visible)
        projected = calibration.thermal.project_points(
            points_m @ calibration.rotation.T + calibration.offset_m
        )
        parts = (
            projected - thermal_px,
            visible_residuals * to_thermal_px,
            deviations * _POINT_SIGMA_PX,
        )
        return np.concatenate([np.ravel(part) for part in parts])

    def compute_jacobian(deviations: Points) -> Points:
        # A coarse step, since each pose is itself the result of an iteration.
        residuals = compute_residuals(deviations)
        return np.column_stack(
            [
                (compute_residuals(deviations + s) - residuals) / 1e-3
                for s in 1e-3 * np.eye(len(deviations))
            ]
        )

    initial = (
        np.zeros_like(prior) if start is None else (_to_parameters(start) - prior) / prior_scales
    )
    initial = initial.clip(-_MAX_PRIOR_DEVIATION, _MAX_PRIOR_DEVIATION)
    from scipy import optimize  # slow to import, and only a calibration needs it

    # mypy takes this function for the module of the same name.
    result = optimize.least_squares(
        compute_residuals,
        initial,
        compute_jacobian,
        bounds=(-_MAX_PRIOR_DEVIATION, _MAX_PRIOR_DEVIATION),
        ftol=1e-5,
        max_nfev=60,
    )
    return _from_parameters(prior + result.x * prior_scales, nominal)


def estimate_distances_m(view: CalibrationView, calibration: Calibration) -> Points:
    """Return the distance of each point of `view`, estimated from the visible image alone."""
    points_m, _ = _locate_points(view, calibration.visible, calibration)
    return np.asarray(points_m @ calibration.rotation[2] + calibration.offset_m[2])


def compute_errors_px(view: CalibrationView, calibration: Calibration) -> Points:
    """Return the predicted minus the observed thermal position of each point of `view`."""
    return (
        calibration.to_thermal(view.visible_px, estimate_distances_m(view, calibration))
        - view.thermal_px
    )


def _locate_points(view: CalibrationView, lens: Lens, rig: Calibration) -> tuple[Points, Points]:
    """Return the points in the visible camera's frame, and their reprojection errors."""
    rays = lens.compute_rays(view.visible_px)
    if view.distances_m is not None:
        return rays * (view.distances_m[:, None] - rig.offset_m[2]), np.empty((0, 2))
    assert view.board_m is not None
    board = np.column_stack([view.board_m, np.zeros(len(rays))])
    _, rotation, translation = cv2.solvePnP(board, rays[:, :2].copy(), np.eye(3), np.zeros(4))
    points = board @ cv2.Rodrigues(rotation)[0].T + translation.ravel()
    return rays * points[:, 2:], lens.project_points(points) - view.visible_px


def _get_prior_scales(views: Sequence[CalibrationView]) -> Points:
    """Fix the offset if the clicks share one distance, where it is confounded with the rotation."""
    click_distances = [view.distances_m for view in views if view.distances_m is not None]
    if (
        click_distances
        and np.hstack(click_distances).max() < MIN_DEPTH_RATIO * np.hstack(click_distances).min()
    ):
        return np.array([*_PRIOR_SCALES[:7], *[_MEASURED_OFFSET_SCALE_M] * 3])
    return _PRIOR_SCALES


def _to_parameters(calibration: Calibration) -> Points:
    lenses = calibration.visible, calibration.thermal
    optics = [term for lens in lenses for term in (np.log(lens.focal_px), lens.distortion)]
    return np.array([*optics, *calibration.rotation_rad, *calibration.offset_m])


def _from_parameters(parameters: Points, nominal: Calibration) -> Calibration:
    values = parameters.tolist()
    return replace(
        nominal,
        visible=replace(nominal.visible, focal_px=float(np.exp(values[0])), distortion=values[1]),
        thermal=replace(nominal.thermal, focal_px=float(np.exp(values[2])), distortion=values[3]),
        rotation_rad=tuple(values[4:7]),
        offset_m=tuple(values[7:]),
    )
