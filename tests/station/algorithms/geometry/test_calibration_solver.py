from dataclasses import replace

import cv2
import numpy as np
import pytest

from station.algorithms.geometry.calibration import Calibration
from station.algorithms.geometry.calibration_solver import solve_target
from station.algorithms.geometry.registration_settings import RegistrationSettings
from station.algorithms.geometry.target_finder import TargetObservation
from tests.support.calibrating import (
    NOMINAL_CALIBRATION,
    create_checkerboard,
    create_foreign_marker_board,
    measure_eye_error_px,
    observe_targets,
    solve_simulated_calibration,
)

SETTINGS = RegistrationSettings()


def project_checkerboards(distances_m, roll_rad=0.0):
    """Return checkerboard observations through distorting lenses, projected by OpenCV's model."""
    rng = np.random.default_rng(3)
    squares = np.indices((6, 9), float)[::-1].reshape(2, -1).T
    board = np.column_stack([0.04 * (squares - (4, 2.5)), np.zeros(54)])
    visible = np.array([(800, 0, 319.5), (0, 800, 239.5), (0, 0, 1)])
    thermal = np.array([(380, 0, 159.5), (0, 380, 119.5), (0, 0, 1)])
    observations = {}
    for index, distance_m in enumerate(distances_m):
        position = (*rng.uniform(-0.25, 0.25, 2), distance_m)
        world = board @ cv2.Rodrigues(rng.uniform(-0.4, 0.4, 3))[0].T + position
        rotation = np.array([0.02, -0.03, roll_rad])
        visible_px = cv2.projectPoints(
            world - (0, 0.08, 0), rotation, np.zeros(3), visible, (-0.1, 0, 0, 0)
        )
        thermal_px = cv2.projectPoints(world, np.zeros(3), np.zeros(3), thermal, (-0.35, 0, 0, 0))
        points = visible_px[0].reshape(-1, 2), thermal_px[0].reshape(-1, 2)
        observations[str(index)] = TargetObservation(((640, 480), (320, 240)), *points, squares)
    return observations


def test_solve_target_simulated_rig_recovers_baseline():
    assert solve_simulated_calibration().problems == ()
    assert solve_simulated_calibration().rms_px < 0.3
    assert solve_simulated_calibration().calibration.offset_m[:2] == pytest.approx(
        (0.1, 0), abs=0.003
    )
    assert (
        measure_eye_error_px(solve_simulated_calibration().calibration)
        < 0.5
        < 1
        < measure_eye_error_px(NOMINAL_CALIBRATION)
    )


@pytest.mark.parametrize("board", [create_checkerboard, create_foreign_marker_board])
def test_solve_target_unknown_size_assumes_subject_distance(board):
    solution = solve_target(observe_targets(board=board), NOMINAL_CALIBRATION, SETTINGS)
    assert (solution.problems, solution.rms_px < 0.3) == ((), True)
    assert np.median([view.distance_m for view in solution.views]) == pytest.approx(1.5)
    assert measure_eye_error_px(solution.calibration) < 0.7


@pytest.mark.parametrize("roll_rad", [0.0, 3.1])
def test_solve_target_wrong_prior_recovers_parameters(roll_rad):
    start = Calibration.from_optics((640, 480), (320, 240))
    views = project_checkerboards([1.2, 1.35, 1.5, 1.5, 1.65, 1.8], roll_rad)
    solution = solve_target(views, start, SETTINGS, side_mm=40)
    assert solution.rms_px < 0.1
    assert solution.calibration.offset_m == pytest.approx((0, 0.08, 0), abs=0.005)
    # OpenCV's coefficient is per focal length squared, and ours per half diagonal squared.
    assert solution.calibration.thermal.distortion == pytest.approx(
        -0.35 * (200 / 380) ** 2, rel=0.1
    )


def test_solve_target_outlier_view_is_reported():
    views = observe_targets()
    views["03"] = replace(views["03"], thermal_px=views["03"].thermal_px + np.array([0, 5]))
    solution = solve_target(views, NOMINAL_CALIBRATION, SETTINGS)
    assert solution.views[3].rms_px == pytest.approx(5, abs=0.3)
    assert "worst: pair 03" in solution.problems[0]


@pytest.mark.parametrize(
    ("distances_m", "problem"),
    [
        ([1.5] * 5, "stayed at one distance"),
        ([0.9, 0.95, 1.0, 1.05, 1.1], "seats the subject at 1.50 m"),
        ([1.3, 1.5, 1.7], "Only 3 views"),
    ],
)
def test_solve_target_insufficient_views_reports_problem(distances_m, problem):
    start = Calibration.from_optics((640, 480), (320, 240), thermal_fov_deg=45, visible_fov_deg=44)
    solution = solve_target(project_checkerboards(distances_m), start, SETTINGS, side_mm=40)
    assert solution.rms_px < 1
    assert problem in " ".join(solution.problems)
