from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.simulated import truth
from station.algorithms.imaging.normalise import get_face_mask
from station.algorithms.imaging.range_image import MM_PER_PIXEL, RangeScan, render_range_image
from station.algorithms.imaging.range_repair import fill_holes
from tests.support.range_scans import LANDMARKS_MM, compute_height_mm, render_scan

render_cached_scan = cache(render_scan)


def compute_rms_mm(one, other):
    return np.sqrt(np.mean((one - other)[get_face_mask()] ** 2))


@cache
def render_frontal_image():
    return render_range_image(*render_cached_scan())


def test_range_image_is_millimetres_centred_on_nose_tip():
    image = render_frontal_image()
    assert (image.shape, image.dtype, image[~get_face_mask()].any()) == (
        (150, 130),
        np.float32,
        False,
    )
    assert np.unravel_index(image.argmax(), image.shape) == pytest.approx((92, 65), abs=1)
    assert image.max() == pytest.approx(100, abs=0.4)
    # A tilt about the line of the eyes leaves the row through the nose tip as the formula has it.
    x_mm = (np.arange(15, 116) - 65) * MM_PER_PIXEL
    profile = compute_height_mm(x_mm, LANDMARKS_MM[3, 1]) - compute_height_mm(*LANDMARKS_MM[3])
    assert image[92, 15:116] - 100 == pytest.approx(profile, abs=1.5)


@pytest.mark.parametrize("angles", [(0, 0, 0), (15, 15, 15), (-15, 15, -15), (15, -15, -15)])
def test_range_image_invariant_to_pose_and_defects(angles):
    scan, landmarks = render_cached_scan(angles, seed=5)
    image = render_range_image(scan, np.round(landmarks))
    assert compute_rms_mm(image, render_frontal_image()) < 0.5
    assert np.abs(image - render_frontal_image()).max() < 4


def test_range_image_separates_simulated_subjects():
    def render_subject(subject, angles):
        s = truth.pair(subject).scan(angles)
        scan = RangeScan.from_depth(s.counts, s.mm_per_count, s.landmarks, s.mm_per_pixel)
        return render_range_image(scan, s.landmarks)

    reference = render_subject("S0001", (0, 0, 0))
    assert compute_rms_mm(render_subject("S0001", (15, -15, 15)), reference) < 1
    assert compute_rms_mm(render_subject("S0002", (0, 0, 0)), reference) > 1


def test_range_image_invariant_to_axis_signs_and_eye_order():
    scan, landmarks = render_cached_scan()
    flipped = RangeScan(scan.points_mm * np.float32([1, -1, -1]), scan.valid)
    assert (
        compute_rms_mm(
            render_range_image(flipped, landmarks[2:4] + landmarks[:2] + landmarks[4:]),
            render_frontal_image(),
        )
        < 0.01
    )


@pytest.mark.parametrize("mm_per_pixel", [0.7, 2.0])
def test_range_image_ignores_background_wall(mm_per_pixel):
    scan, landmarks = render_cached_scan((10, -10, 5), mm_per_pixel=mm_per_pixel)
    counts = np.where(scan.valid, scan.points_mm[..., 2] / 0.05, 50000).astype(np.uint16)
    assert (
        compute_rms_mm(
            render_range_image(RangeScan.from_depth(counts, 0.05, landmarks), landmarks),
            render_frontal_image(),
        )
        < 1
    )


def test_range_image_landmark_in_hole_is_interpolated():
    scan, landmarks = render_cached_scan()
    rows, columns = np.indices(scan.valid.shape)
    valid = scan.valid & (np.hypot(columns - landmarks[0], rows - landmarks[1]) > 6)
    assert (
        compute_rms_mm(
            render_range_image(RangeScan(scan.points_mm, valid), landmarks), render_frontal_image()
        )
        < 0.3
    )


@given(st.lists(st.tuples(st.integers(1, 8), st.integers(1, 8)), max_size=40))
def test_fill_holes_restores_plane(holes):
    plane = (np.indices((10, 10), np.float32).T @ np.float32([[2], [-3]])).copy()
    holed = plane.copy()
    for index in holes:
        holed[index] = np.nan
    assert fill_holes(holed) == pytest.approx(plane, abs=1e-4)


@pytest.mark.parametrize(
    ("corrupt", "reason"),
    [
        (lambda s, m: (s, m[:6]), "four landmarks"),
        (lambda s, m: (s, (*m[:7], 9999)), "outside the 372×372 scan"),
        (lambda s, m: (s, (*m[:7], float("nan"))), "outside"),
        (lambda s, m: (s, m[:4] + m[6:] + m[4:6]), "not in the order"),
        (lambda s, m: (s, m[:2] * 4), "16 pixels"),
        (lambda s, m: (RangeScan(s.points_mm, s.valid & False), m), "too few points"),
        (lambda s, m: (RangeScan(s.points_mm / 1000, s.valid), m), "mm apart"),
        (lambda s, m: (RangeScan(s.points_mm * np.float32([1, 1, 0.01]), s.valid), m), "unit"),
    ],
)
def test_range_image_invalid_scan_raises_reason(corrupt, reason):
    with pytest.raises(ValueError, match=reason):
        render_range_image(*corrupt(*render_cached_scan()))
