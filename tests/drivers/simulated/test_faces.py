"""The rendered images, checked with OpenCV and with arithmetic."""

import itertools
import math
import subprocess
import sys
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivers.settings import Optics
from drivers.simulated import truth
from drivers.simulated.scene_state import Fault


def sample_median(image, eyes, right=0.0, down=0.0, radius=0.06):
    """Return the median around a point given in eye distances from between the eyes."""
    left_eye, right_eye = np.reshape(eyes, (2, 2))
    dx, dy = right_eye - left_eye
    x, y = np.rint((left_eye + right_eye) / 2 + (right * dx - down * dy, right * dy + down * dx))
    x, y, r = int(x), int(y), round(radius * dx)
    return np.median(image[y - r : y + r + 1, x - r : x + r + 1], axis=(0, 1))


def sample_celsius(pair, right, down, radius=0.06):
    return sample_median(pair.thermal, pair.thermal_eyes, right, down, radius) * 0.02


def convert_to_grey(pair):
    return cv2.cvtColor(pair.visible, cv2.COLOR_RGB2GRAY)


@pytest.mark.parametrize("tone", range(5))
def test_cascade_finds_every_skin_tone(tone):
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")
    found = 0
    for subject, condition in zip(
        truth.subjects(6, tone=tone), itertools.cycle(["FA-LM", "FB-LF"])
    ):
        pair = truth.pair(subject, 1, condition, size=(320, 240))
        normalised = cv2.createCLAHE(4.0, (4, 4)).apply(convert_to_grey(pair))
        x1, y1, x2, _ = pair.visible_eyes
        boxes = cascade.detectMultiScale(normalised, 1.1, 2, minSize=(48, 48))
        found += any(x < x1 and x2 < x + w and y < y1 < y + 0.6 * h for x, y, w, h in boxes)
    assert found >= 5


def test_darkest_tone_renders_at_its_nominal_colour():
    pairs = [truth.pair(subject) for subject in truth.subjects(6, tone=4, beard=False)]
    cheeks = [
        sample_median(p.visible, p.visible_eyes, side, 0.45) for p in pairs for side in (-0.5, 0.5)
    ]
    assert np.median(cheeks, axis=0) == pytest.approx((62, 42, 32), abs=4)


def test_population_has_every_tone_with_beards_and_coverings():
    population = [truth.pair(subject).person for subject in truth.subjects(200)]
    assert min(np.bincount([p.tone for p in population], minlength=5)) >= 25
    assert 10 < sum(p.beard for p in population) < 70
    assert 10 < sum(p.headwear in ("scarf", "turban") for p in population) < 70


def test_person_is_identical_across_processes():
    script = (
        "import zlib; from drivers.simulated import truth;"
        "print(zlib.crc32(truth.pair('Zoë 007', 2).thermal))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert int(printed) == zlib.crc32(truth.pair("Zoë 007", 2).thermal)


def test_person_depends_on_seed_and_text_id():
    people = truth.pair("007"), truth.pair("7"), truth.pair("007", seed=1)
    assert len({pair.person.eye_x for pair in people}) == 3


@pytest.mark.parametrize("lean_m", [-0.15, 0.15])
def test_visible_eyes_match_rendered_pupils(lean_m):
    pair = truth.pair(truth.subjects(1, tone=3)[0], lean_m=lean_m, size=truth.FULL)
    for eye in np.reshape(pair.visible_eyes, (2, 2)):
        row = cv2.getRectSubPix(convert_to_grey(pair), (41, 3), (eye[0], eye[1] + 2)).mean(axis=0)
        steps = np.diff(row)
        # The iris lies between the sharpest fall from the white of the eye and the sharpest rise.
        assert (steps.argmin() + steps.argmax() + 1) / 2 == pytest.approx(20, abs=1)


def test_thermal_eyes_match_blink_difference():
    open_, closed = (truth.pair("A", faults=faults) for faults in ([], [Fault.BLINK]))
    warmed = (closed.thermal.astype(np.float32) - open_.thermal).clip(0)
    for eye in np.reshape(open_.thermal_eyes, (2, 2)):
        moments = cv2.moments(cv2.getRectSubPix(warmed, (21, 21), tuple(eye)))
        assert moments["m10"] / moments["m00"] == pytest.approx(10, abs=0.6)
        assert moments["m01"] / moments["m00"] == pytest.approx(10, abs=1.2)


def test_lean_gives_parallax_of_baseline():
    thermal_px, visible_px = 160 / math.tan(math.radians(12)), 320 / math.tan(math.radians(14))

    def measure_disparity(pair):
        thermal_x, visible_x = np.mean(pair.thermal_eyes[::2]), np.mean(pair.visible_eyes[::2])
        return (thermal_x - 159.5) - (visible_x - 319.5) * thermal_px / visible_px

    change = measure_disparity(truth.pair("A", lean_m=0.15)) - measure_disparity(
        truth.pair("A", lean_m=-0.15)
    )
    assert change == pytest.approx(thermal_px * 0.1 * (1 / 1.35 - 1 / 1.65), abs=0.7)


def test_face_is_warmest_at_inner_eye_corners():
    for subject in truth.subjects(5):
        pair = truth.pair(subject)
        corners = (sample_celsius(pair, -0.25, 0) + sample_celsius(pair, 0.25, 0)) / 2
        assert 33 < corners < 37.5
        assert corners > max(sample_celsius(pair, 0, 0.5), sample_celsius(pair, 0.65, 0.6))


def test_nose_varies_more_than_forehead_between_weeks():
    weeks = [truth.pair("A", week) for week in range(1, 13)]
    nose, forehead = (np.std([sample_celsius(p, 0, down) for p in weeks]) for down in (0.5, -0.45))
    assert nose > 1.3 * forehead > 0.1


def test_smile_shows_teeth_unless_faulted():
    subject = truth.subjects(1, tone=3)[0]

    def count_teeth_pixels(condition, faults=()):
        pair = truth.pair(subject, 1, condition, faults=faults)
        x1, y1, x2, _ = map(round, pair.visible_eyes)
        return (pair.visible[y1 + 35 : y1 + 75, x1:x2, 2] > 130).sum()

    assert count_teeth_pixels("FB-LM") > 30
    assert count_teeth_pixels("FA-LM") == count_teeth_pixels("FB-LM", [Fault.NO_SMILE]) == 0


def test_feret_lighting_is_two_thirds_of_mugshot():
    mugshot, feret = (
        convert_to_grey(truth.pair("A", 1, name))[:60].mean() for name in ("FA-LM", "FA-LF")
    )
    assert (feret / mugshot) ** 2 == pytest.approx(2 / 3, abs=0.06)


@pytest.mark.parametrize(("lamp", "side"), [("left", -1), ("right", 1)])
def test_dead_lamp_darkens_its_side(lamp, side):
    good, dead = (truth.pair("A", faults=f, dead_lamp=lamp) for f in ([], [Fault.DEAD_LAMP]))
    near, far = (
        sample_median(convert_to_grey(dead), dead.visible_eyes, x, 0.5)
        / sample_median(convert_to_grey(good), good.visible_eyes, x, 0.5)
        for x in (0.85 * side, -0.85 * side)
    )
    assert near < far - 0.1


def test_glasses_hide_eyes_only_in_thermal():
    bare, glasses = (truth.pair("A", faults=faults) for faults in ([], [Fault.GLASSES]))
    assert sample_celsius(glasses, 0.5, 0) < sample_celsius(bare, 0.5, 0) - 5
    seen = [
        sample_median(convert_to_grey(pair), pair.visible_eyes, 0.5, 0) for pair in (bare, glasses)
    ]
    assert seen[1] == pytest.approx(seen[0], abs=15)


def test_cold_face_is_coldest_at_nose():
    warm, cold = (truth.pair("A", faults=faults) for faults in ([], [Fault.COLD_FACE]))
    nose, forehead = (
        sample_celsius(warm, 0, down) - sample_celsius(cold, 0, down) for down in (0.5, -0.45)
    )
    assert nose > 5 > forehead > 1


def test_warm_area_grows_with_person_count():
    none, one, two = (
        (truth.pair("A", faults=faults).thermal * 0.02 > 31).sum()
        for faults in ([Fault.EMPTY_CHAIR], [], [Fault.SECOND_PERSON])
    )
    assert none < 20
    assert two > 1.4 * one > 4000


@pytest.mark.parametrize("fault", [Fault.MOTION, Fault.DEFOCUS])
def test_blur_fault_removes_detail(fault):
    sharp, blurred = (
        np.abs(cv2.Sobel(convert_to_grey(truth.pair("A", faults=faults)), cv2.CV_32F, 1, 0)).max()
        for faults in ([], [fault])
    )
    assert blurred < 0.6 * sharp


def test_motion_fault_moves_subject():
    pair = truth.pair("A", faults=[Fault.MOTION])
    later = replace(pair, time_s=0.1)
    centroids = [np.nonzero(p.thermal * 0.02 > 31)[1].mean() for p in (pair, later)]
    expected_shift = later.thermal_eyes[0] - pair.thermal_eyes[0]
    assert abs(expected_shift) > 5
    assert centroids[1] - centroids[0] == pytest.approx(expected_shift, abs=0.5)


def test_bump_moves_only_visible_image():
    steady, bumped = (truth.pair("A", faults=faults) for faults in ([], [Fault.BUMPED_CAMERA]))
    assert bumped.thermal_eyes == steady.thermal_eyes
    assert np.abs(np.subtract(bumped.visible_eyes, steady.visible_eyes)).min() > 4


@pytest.mark.parametrize("warm_ink", [True, False])
def test_heated_checkerboard_is_found_in_both_images(warm_ink):
    squares = np.indices((5, 6)).sum(axis=0) % 2 * 255
    pattern = np.pad(np.kron(squares, np.ones((40, 40))), 20, constant_values=255).astype(np.uint8)
    pair = truth.create_target_pair(pattern, (0.28, 0.24), view=0, warm_ink=warm_ink)
    thermal = cv2.convertScaleAbs(cv2.medianBlur(pair.thermal, 3), alpha=0.2, beta=-200)
    assert cv2.findChessboardCornersSB(255 - thermal if warm_ink else thermal, (5, 4))[0]
    found, corners = cv2.findChessboardCornersSB(convert_to_grey(pair), (5, 4))
    assert found

    grid_m = np.array([(x, y, 0) for y in range(4) for x in range(5)]) * 0.04
    focal_px = 320 / math.tan(math.radians(14))
    camera = np.array([[focal_px, 0, 319.5], [0, focal_px, 239.5], [0, 0, 1]])
    _, _, position_m = cv2.solvePnP(grid_m, corners, camera, None)
    assert position_m[2, 0] == pytest.approx(1.5, abs=0.06)


@settings(max_examples=25)
@given(
    subject=st.text(min_size=1, max_size=12),
    faults=st.sets(st.sampled_from(Fault), max_size=3),
    width=st.integers(32, 400),
    fov_deg=st.floats(2, 160),
    distance_m=st.floats(0.2, 20),
    forward_m=st.floats(-2, 2),
)
def test_any_subject_renders_on_any_rig(subject, faults, width, fov_deg, distance_m, forward_m):
    optics = Optics(
        thermal_fov_deg=fov_deg,
        visible_fov_deg=fov_deg,
        visible_offset_m=(0.1, 0, forward_m),
        subject_distance_m=distance_m,
    )
    pair = truth.pair(subject, faults=faults, size=(width, 75), optics=optics)
    assert pair.visible.shape == (75, width, 3)
    assert 15 < np.median(pair.thermal) * 0.02 < 38


@pytest.mark.parametrize("fault", [Fault.RADIATOR, Fault.MUG, Fault.MONITOR])
def test_room_object_is_warm_without_hiding_face(fault):
    room = truth.pair("A", faults=[fault, Fault.EMPTY_CHAIR])
    assert (room.thermal * 0.02 > 29).sum() > 500
    plain, furnished = truth.pair("A"), truth.pair("A", faults=[fault])
    assert sample_celsius(furnished, 0.6, 0.5) == sample_celsius(plain, 0.6, 0.5)


@pytest.mark.parametrize(
    ("fault", "down"), [(Fault.MASK, 1.1), (Fault.HAIR_OVER_EYES, 0), (Fault.HAND, 1.0)]
)
def test_occluder_changes_both_images(fault, down):
    subject = truth.subjects(1, tone=1, beard=False)[0]
    plain, occluded = truth.pair(subject), truth.pair(subject, faults=[fault])
    assert (
        max(sample_celsius(plain, x, down) - sample_celsius(occluded, x, down) for x in (-0.5, 0.5))
        > 0.5
    )
    assert (cv2.absdiff(plain.visible, occluded.visible) > 25).mean() > 0.002


@pytest.mark.parametrize(
    ("fault", "low_c", "high_c"), [("photograph", 20, 28), ("warm-screen", 28, 44)]
)
def test_portrait_shows_face_only_in_visible(fault, low_c, high_c):
    live, portrait = truth.pair("A"), truth.pair("A", faults=[fault])
    x1, y1, x2, _ = map(round, live.visible_eyes)
    faces = [convert_to_grey(pair)[y1 - 20 : y1 + 70, x1:x2].ravel() for pair in (live, portrait)]
    assert np.corrcoef(faces)[0, 1] > 0.7
    assert low_c < sample_celsius(portrait, 0, 0) < high_c
