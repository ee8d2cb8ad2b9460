import cv2
import numpy as np
import pytest

from drivers.simulated import truth
from drivers.simulated.geometry import create_thermal_model
from station.algorithms.geometry.calibration import transform_points
from station.algorithms.geometry.target_finder import (
    TargetNotFoundError,
    find_target,
    find_target_points,
)
from tests.support.calibrating import (
    create_checkerboard,
    create_foreign_marker_board,
    get_marker_centres_mm,
    observe_target,
    render_target_view,
)


def test_find_target_marker_centres_within_third_of_pixel():
    true_px = create_thermal_model(truth.OPTICS, 320, 240).project_points(get_marker_centres_mm(0))
    assert np.abs(observe_target(0).thermal_px - true_px).max() < 0.33


@pytest.mark.parametrize(
    ("board", "points"), [(None, 12), (create_foreign_marker_board, 9), (create_checkerboard, 40)]
)
def test_find_target_ignores_polarity(board, points):
    warm, cool = (
        observe_target(1, board),
        find_target(*render_target_view(1, board, warm_ink=False)),
    )
    assert len(warm.thermal_px) == points
    assert cool.thermal_px == pytest.approx(warm.thermal_px, abs=0.4)


def test_find_target_checkerboard_corners_correspond():
    observation = observe_target(2, create_checkerboard)
    matrix, _ = cv2.estimateAffine2D(observation.visible_px, observation.thermal_px)
    assert np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0])) == pytest.approx(0, abs=2)
    assert np.linalg.det(matrix[:, :2]) > 0


def test_find_target_false_colour_gradient_gives_same_points():
    visible, thermal = render_target_view(0)
    uneven = (thermal - thermal.min()) * np.linspace(0.4, 1, 320)
    coloured = cv2.applyColorMap((uneven * (255 / uneven.max())).astype("u1"), cv2.COLORMAP_INFERNO)
    observation = find_target(visible, coloured[..., ::-1])
    assert observation.thermal_px == pytest.approx(observe_target(0).thermal_px, abs=0.4)


def test_find_target_partial_view_uses_shared_markers():
    visible, thermal = render_target_view(0)
    edge = round(observe_target(0).thermal_px[:, 0].max())
    observation = find_target(visible, thermal[:, :edge])
    plane, _ = cv2.findHomography(observe_target(0).visible_px, observe_target(0).thermal_px)
    assert len(observation.thermal_px) == 9
    assert transform_points(plane, observation.visible_px) == pytest.approx(
        observation.thermal_px, abs=0.5
    )


@pytest.mark.parametrize(
    ("corrupt", "reason"),
    [
        (lambda v, t: (cv2.GaussianBlur(v, (0, 0), 3), t), "visible image is blurred"),
        (lambda v, t: (np.zeros_like(v), t), "shows no target"),
        (lambda v, t: (v[:2, :3], t[:1, :1]), "shows no target"),
        (lambda v, t: (v, np.full_like(t, 1200)), "shows 0 of the 12 markers"),
        (lambda v, t: (v, t[:, ::-1]), "mirrored"),
    ],
)
def test_find_target_unusable_pair_raises_reason(corrupt, reason):
    with pytest.raises(TargetNotFoundError, match=reason):
        find_target(*corrupt(*render_target_view(0)))


def test_find_target_points_reports_each_image_separately():
    visible, thermal = render_target_view(0)
    visible_px, thermal_px = find_target_points(visible, np.full_like(thermal, 1200))
    assert (visible_px.shape, thermal_px.shape) == ((12, 2), (0, 2))
    visible_px, thermal_px = find_target_points(np.zeros_like(visible), thermal)
    assert len(visible_px) == 0
    expected = np.sort(observe_target(0).thermal_px, axis=0)
    assert np.sort(thermal_px, axis=0) == pytest.approx(expected, abs=0.4)
