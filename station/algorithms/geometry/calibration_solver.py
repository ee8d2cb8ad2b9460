"""Calibration and cross-validation from target observations or clicked points."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from station.algorithms.geometry.calibration import Calibration
from station.algorithms.geometry.calibration_fit import (
    MIN_DEPTH_RATIO,
    CalibrationView,
    compute_errors_px,
    estimate_distances_m,
    fit_calibration,
)
from station.algorithms.geometry.calibration_result import (
    CalibrationSolution,
    HeldOutView,
    compute_rms,
)
from station.algorithms.geometry.registration_settings import RegistrationSettings
from station.algorithms.geometry.target_finder import TargetObservation
from station.algorithms.geometry.target_layout import estimate_layouts

MIN_VIEW_COUNT = 3
MIN_CLICK_COUNT = 6

_MAX_FOLD_COUNT = 16
_RECOMMENDED_VIEW_COUNT = 5
_MIN_COVERAGE = 0.03
"""As a fraction of the thermal image: about the area of one face."""

Progress = Callable[[int, int], None]


def solve_target(
    observations: Mapping[str, TargetObservation],
    nominal: Calibration,
    settings: RegistrationSettings,
    *,
    side_mm: float | None = None,
    is_distance_known: bool = True,
    progress: Progress | None = None,
) -> CalibrationSolution:
    """Calibrate from at least `MIN_VIEW_COUNT` named `observations` of one target.

    `side_mm` is the side of a marker or a square. If it is unknown, or `is_distance_known` is
    false, the view at the median distance is assumed to be at the subject's position.
    """
    boards, station_side_mm = estimate_layouts(list(observations.values()))
    side_mm = side_mm or station_side_mm

    def create_views(side_m: float) -> list[CalibrationView]:
        return [
            CalibrationView(name, observation.visible_px, observation.thermal_px, board * side_m)
            for (name, observation), board in zip(observations.items(), boards, strict=True)
        ]

    def compute_median_distance_m(
        views: Sequence[CalibrationView], calibration: Calibration
    ) -> float:
        return float(np.median([estimate_distances_m(view, calibration).mean() for view in views]))

    nominal_distance_m = nominal.subject_distance_m
    side_m = (
        side_mm / 1000
        if side_mm
        else nominal_distance_m / compute_median_distance_m(create_views(1.0), nominal)
    )
    views = create_views(side_m)
    calibration = fit_calibration(views, nominal)
    if not side_mm:
        # The fitted focal length moved every distance. Scaling the whole scene changes no pixel.
        scale = nominal_distance_m / compute_median_distance_m(views, calibration)
        views = create_views(side_m * scale)
        x, y, z = (scale * metres for metres in calibration.offset_m)
        calibration = replace(calibration, offset_m=(x, y, z))
    elif not is_distance_known:
        calibration = replace(
            calibration, subject_distance_m=compute_median_distance_m(views, calibration)
        )

    held_out = _cross_validate(views, nominal, calibration, progress)
    problems = _find_depth_problems(held_out, calibration.subject_distance_m)
    if len(views) < _RECOMMENDED_VIEW_COUNT:
        problems.append(
            f"Only {len(views)} views could be used. Take at least {_RECOMMENDED_VIEW_COUNT}."
        )
    return _create_solution(calibration, held_out, problems, settings)


def solve_clicks(
    views: Sequence[CalibrationView],
    nominal: Calibration,
    settings: RegistrationSettings,
) -> CalibrationSolution:
    """Calibrate from at least `MIN_CLICK_COUNT` points. Undetermined parameters stay nominal."""
    calibration = fit_calibration(views, nominal)
    if len(views) >= MIN_VIEW_COUNT:
        return _create_solution(
            calibration, _cross_validate(views, nominal, calibration), [], settings
        )

    # With too few pairs to hold one out, each point is held out in turn.
    points = [
        CalibrationView(
            view.name, view.visible_px[[row]], view.thermal_px[[row]], None, view.distances_m[[row]]
        )
        for view in views
        if view.distances_m is not None
        for row in range(len(view.distances_m))
    ]
    held_out_points = _cross_validate(points, nominal, calibration)
    held_out = []
    for view in views:
        view_points = [point for point in held_out_points if point.name == view.name]
        errors = np.vstack([point.errors_px for point in view_points])
        held_out.append(HeldOutView(view.name, view_points[0].distance_m, view.thermal_px, errors))
    return _create_solution(calibration, held_out, [], settings)


def _cross_validate(
    views: Sequence[CalibrationView],
    nominal: Calibration,
    start: Calibration,
    progress: Progress | None = None,
) -> list[HeldOutView]:
    """Predict each view from a fit without it, in at most `_MAX_FOLD_COUNT` folds."""
    fold_count = min(len(views), _MAX_FOLD_COUNT)
    fits = []
    for fold in range(fold_count):
        training_views = [view for index, view in enumerate(views) if index % fold_count != fold]
        fits.append(fit_calibration(training_views, nominal, start))
        if progress:
            progress(fold + 1, fold_count)
    return [
        HeldOutView(
            view.name,
            float(estimate_distances_m(view, start).mean()),
            view.thermal_px,
            compute_errors_px(view, fits[index % fold_count]),
        )
        for index, view in enumerate(views)
    ]


def _find_depth_problems(views: Sequence[HeldOutView], subject_distance_m: float) -> list[str]:
    """Report a poor range of distances, which cross-validation cannot detect."""
    distances = [view.distance_m for view in views]
    nearest, furthest = min(distances), max(distances)
    if furthest < MIN_DEPTH_RATIO * nearest:
        return [
            "The target stayed at one distance, so parallax is unknown. "
            "Hold it nearer and further than the chair too."
        ]
    if not nearest / MIN_DEPTH_RATIO <= subject_distance_m <= furthest * MIN_DEPTH_RATIO:
        return [
            f"The target was {nearest:.2f} to {furthest:.2f} m away, but the rig file seats the "
            f"subject at {subject_distance_m:.2f} m. Hold it at the chair, correct "
            "optics.subject_distance_m, or give the markers' printed size with --side-mm."
        ]
    return []


def _create_solution(
    calibration: Calibration,
    views: Sequence[HeldOutView],
    problems: list[str],
    settings: RegistrationSettings,
) -> CalibrationSolution:
    rms_px = compute_rms(np.vstack([view.errors_px for view in views]))
    if rms_px > settings.max_calibration_rms_px:
        worst = max(views, key=lambda view: view.rms_px)
        problems.insert(
            0,
            f"The held-out error of {rms_px:.2f} px is above the limit of "
            f"{settings.max_calibration_rms_px:g} px (worst: pair {worst.name}, "
            f"{worst.rms_px:.2f} px). Fix both cameras and their focus, hold a flat target "
            "still, and calibrate again.",
        )
    points = np.vstack([view.thermal_px for view in views]).astype(np.float32)
    if cv2.contourArea(cv2.convexHull(points)) < _MIN_COVERAGE * np.prod(calibration.thermal.size):
        problems.append("The points cover too little of the image. Spread them out.")
    return CalibrationSolution(calibration, tuple(views), rms_px, tuple(problems))
