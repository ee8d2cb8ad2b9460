import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station.algorithms.geometry.calibration import Calibration, Lens, transform_points
from station.algorithms.geometry.warping import create_scaling, create_translation, warp_image

RIG = Calibration.from_optics((1600, 1200), (320, 240), visible_offset_m=(0.1, 0, 0))
DISTORTED_RIG = Calibration(
    Lens((1600, 1200), 3000, (799.5, 599.5), -0.05),
    Lens((320, 240), 750, (159.5, 119.5), -0.08),
    (0.01, -0.02, 0.03),
    (0.1, -0.02, 0.01),
    1.5,
)


def test_to_thermal_parallax_is_focal_length_times_baseline_over_distance():
    focal_px = 160 / math.tan(math.radians(12))
    for distance_m in 1.2, 1.5, 3.0:
        expected = 159.5 + focal_px * 0.1 / distance_m, 119.5
        assert RIG.to_thermal((799.5, 599.5), distance_m)[0] == pytest.approx(expected)


def test_compute_transform_aligned_images_maps_corners():
    transform = Calibration.from_optics((640, 480), (320, 240)).compute_transform()
    corners = transform_points(transform, [(-0.5, -0.5), (639.5, 479.5)])
    assert corners == pytest.approx(np.array([(-0.5, -0.5), (319.5, 239.5)]), abs=1e-3)


@given(st.floats(0, 319), st.floats(0, 239), st.floats(-0.1, 0.1))
def test_project_points_inverts_compute_rays(x, y, distortion):
    lens = Lens((320, 240), 750, (159.5, 119.5), distortion)
    assert lens.project_points(2 * lens.compute_rays(np.array([[x, y]])))[0] == pytest.approx(
        (x, y), abs=0.01
    )


def test_compute_transform_follows_distortion_near_anchor():
    eyes = (250, 260, 380, 262)
    exact = DISTORTED_RIG.to_thermal(eyes, 1.4)
    assert (
        np.abs(transform_points(DISTORTED_RIG.compute_transform(1.4, eyes), eyes) - exact).max()
        < 0.15
    )
    assert np.abs(transform_points(DISTORTED_RIG.compute_transform(1.4), eyes) - exact).max() > 0.5


def test_calibration_json_round_trip():
    assert Calibration.from_dict(json.loads(json.dumps(DISTORTED_RIG.to_dict()))) == DISTORTED_RIG


def test_with_sizes_requires_same_aspect_ratio():
    half = DISTORTED_RIG.with_sizes((800, 600), (640, 480))
    assert half.to_thermal((99.75, 49.75)) == pytest.approx(
        2 * DISTORTED_RIG.to_thermal((200, 100)) + 0.5
    )
    assert DISTORTED_RIG.with_sizes((1600, 900), (320, 240)) is None


def test_warp_image_moves_spot_by_transform():
    y, x = np.mgrid[:1200, :1600]
    spot = (60000 * np.exp(-((x - 701.0) ** 2 + (y - 433.0) ** 2) / 800)).astype(np.uint16)
    transform = create_translation((3.3, -7.6)) @ create_scaling(0.19)
    warped = warp_image(spot, transform, (320, 240))
    centre = [np.average(index, weights=warped) for index in np.indices(warped.shape)[::-1]]
    assert warped.dtype == np.uint16
    assert centre == pytest.approx(transform_points(transform, (701, 433))[0], abs=0.03)


def test_warp_image_antialiases_with_zero_border():
    stripes = np.zeros((480, 640, 3), np.uint8)
    stripes[:, ::2] = 200
    warped = warp_image(stripes, create_translation((40, 0)) @ create_scaling(0.2), (160, 90))
    assert (warped[:, :38] == 0).all()
    assert (warped[2:-2, 43:-2] == 100).all()
    assert not warp_image(stripes, create_translation((5000, -5000)), (160, 90)).any()
