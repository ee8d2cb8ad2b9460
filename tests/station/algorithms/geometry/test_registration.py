from functools import cache
from itertools import islice

import cv2
import numpy as np
import pytest

from drivers.simulated import truth
from station.algorithms.geometry.calibration import Calibration, transform_points
from station.algorithms.geometry.registration import register_pair
from station.algorithms.geometry.registration_settings import RegistrationSettings
from station.algorithms.imaging.defects import correct_bad_pixels
from tests.support import real_pair
from tests.support.calibrating import solve_simulated_calibration

SETTINGS = RegistrationSettings()
ALIGNED = Calibration.from_optics(real_pair.SIZE, real_pair.SIZE)


@cache
def render_pair(subject="S0001", lean_m=0.0, *faults):
    return truth.pair(subject, lean_m=lean_m, faults=faults)


def register_simulated_pair(pair, *, visible=None, thermal=None, eyes=None):
    visible = pair.visible if visible is None else visible
    thermal = correct_bad_pixels(pair.thermal) if thermal is None else thermal
    return register_pair(
        visible,
        thermal,
        solve_simulated_calibration().calibration,
        eyes or pair.visible_eyes,
        SETTINGS,
    )


def measure_error_px(transform, pair):
    mapped = transform_points(transform, pair.visible_eyes)
    return np.linalg.norm(mapped - np.reshape(pair.thermal_eyes, (2, 2)), axis=1).max()


@pytest.mark.parametrize(("tone", "lean_m"), list(enumerate([-0.15, 0.15, -0.15, 0.15, 0.15])))
def test_register_pair_lean_leaves_no_residual(tone, lean_m):
    pair = render_pair(truth.subjects(1, tone=tone)[0], lean_m)
    registration = register_simulated_pair(pair)
    assert measure_error_px(solve_simulated_calibration().calibration.compute_transform(), pair) > 2
    assert measure_error_px(registration.transform, pair) < 1
    assert registration.residual_px < 1
    assert registration.distance_m == pytest.approx(1.5 - lean_m, abs=0.1)


def test_register_pair_bumped_camera_reports_residual():
    pair = render_pair("S0001", 0.0, "bumped-camera")
    registration = register_simulated_pair(pair)
    assert registration.residual_px > SETTINGS.max_residual_px
    assert measure_error_px(registration.transform, pair) < 1.2


def test_register_pair_shift_beyond_lean_is_residual():
    pair = render_pair()
    assert (
        register_simulated_pair(
            pair, thermal=real_pair.shift_image(correct_bad_pixels(pair.thermal), (-17, 0))
        ).residual_px
        > 5
    )


def test_register_pair_ignores_polarity_and_bit_depth():
    pair = render_pair()
    deep = pair.visible.astype(np.uint16) * 257
    other = register_simulated_pair(
        pair, visible=deep, thermal=4095 - correct_bad_pixels(pair.thermal)
    )
    expected = register_simulated_pair(pair).to_thermal(pair.visible_eyes)
    assert other.to_thermal(pair.visible_eyes) == pytest.approx(expected, abs=0.05)


def test_register_pair_high_resolution_gives_same_position():
    pair = render_pair("S0001", 0.15)
    fine = cv2.resize(correct_bad_pixels(pair.thermal), (1280, 960))
    calibration = solve_simulated_calibration().calibration.with_sizes(truth.SMALL, (1280, 960))
    registration = register_pair(pair.visible, fine, calibration, pair.visible_eyes, SETTINGS)
    expected = 4 * np.reshape(pair.thermal_eyes, (2, 2)) + 1.5
    assert registration.to_thermal(pair.visible_eyes) == pytest.approx(expected, abs=4)


@pytest.mark.parametrize(
    "change",
    [
        lambda pair: {"thermal": np.full((240, 320), 1000, np.uint16)},
        lambda pair: {"thermal": render_pair("S0001", 0.0, "empty-chair").thermal},
        lambda pair: {"thermal": real_pair.shift_image(correct_bad_pixels(pair.thermal), (0, 30))},
        lambda pair: {"visible": np.zeros_like(pair.visible)},
        lambda pair: {"eyes": (0, 0, 40, 0)},
        lambda pair: {"eyes": (300, 200, 301, 200)},
    ],
    ids=["flat", "empty chair", "out of bounds", "dark", "corner", "tiny"],
)
def test_register_pair_no_match_falls_back_to_calibration(change):
    pair = render_pair()
    changes = change(pair)
    registration = register_simulated_pair(pair, **changes)
    eyes = changes.get("eyes", pair.visible_eyes)
    assert (registration.refined, registration.residual_px) == (False, None)
    assert 0 <= registration.score <= 1
    assert registration.to_thermal(eyes) == pytest.approx(
        solve_simulated_calibration().calibration.to_thermal(eyes), abs=2
    )


def test_register_pair_real_shift_recovered_within_half_pixel(real_data):
    visible, thermal = real_pair.load_real_pair(real_data)

    def map_eyes(image):
        return register_pair(visible, image, ALIGNED, real_pair.EYES, SETTINGS).to_thermal(
            real_pair.EYES
        )

    start = map_eyes(thermal)
    for shift in [(8, 8), (8, -8), (-8, 8), (-8, -8), (0.5, 0.25), (-3.3, 6.7)]:
        assert (
            np.linalg.norm(map_eyes(real_pair.shift_image(thermal, shift))[0] - start[0] - shift)
            < 0.5
        )


def test_register_pair_non_mated_real_face_is_unsure(real_data):
    _, thermal = real_pair.load_real_pair(real_data)
    for visible in islice(real_pair.iter_non_mated_faces(real_data), 0, None, 9):
        assert not register_pair(visible, thermal, ALIGNED, real_pair.EYES, SETTINGS).refined
