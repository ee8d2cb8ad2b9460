from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from drivers.simulated import truth
from sessions.formats.images import decode_image
from station.algorithms.detection.faces import FaceDetector
from station.algorithms.imaging.types import Eyes, Face
from station.errors import StationError

DETECTOR = FaceDetector()


@pytest.fixture(scope="module")
def pair():
    return truth.pair("S0001")


def measure_eye_error(pair, detector=DETECTOR):
    (face,) = detector.find_faces(pair.visible)
    return face.eyes.measure_error(Eyes(*pair.visible_eyes))


@pytest.mark.parametrize("tone", range(5))
@pytest.mark.parametrize("appearance", [{}, {"beard": True}, {"covered": True}], ids=str)
def test_find_faces_accurate_for_every_appearance(tone, appearance):
    (subject,) = truth.subjects(1, seed=7, tone=tone, **appearance)
    assert measure_eye_error(truth.pair(subject, 1, "FB-LF", seed=7)) < 0.04


def test_find_faces_has_subpixel_precision():
    pairs = [truth.pair(subject, seed=7) for subject in truth.subjects(5, seed=7)]
    errors_px = [measure_eye_error(pair) * Eyes(*pair.visible_eyes).distance for pair in pairs]
    assert np.median(errors_px) < 0.4


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image[..., 1],
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image[..., 1].astype(np.uint16) * 16,
        lambda image: image // 4,
    ],
    ids=["grey", "16-bit", "12-bit grey", "dim"],
)
def test_find_faces_invariant_to_bit_depth_and_brightness(pair, change):
    (face,) = DETECTOR.find_faces(change(pair.visible))
    assert face.eyes.measure_error(Eyes(*pair.visible_eyes)) < 0.02


@pytest.mark.parametrize("angle_deg", [-28, 15])
def test_find_faces_detects_rolled_head(pair, angle_deg):
    rotation = cv2.getRotationMatrix2D((320, 240), angle_deg, 1)
    image = cv2.warpAffine(pair.visible, rotation, (640, 480), borderMode=cv2.BORDER_REPLICATE)
    expected = cv2.transform(np.reshape(pair.visible_eyes, (1, 2, 2)), rotation)
    assert DETECTOR.find_faces(image)[0].eyes.measure_error(Eyes.from_points(expected)) < 0.03


def test_find_faces_detects_small_face(pair):
    wide = cv2.copyMakeBorder(pair.visible, 0, 700, 0, 1200, cv2.BORDER_REPLICATE)
    assert DETECTOR.find_faces(wide)[0].eyes.measure_error(Eyes(*pair.visible_eyes)) < 0.03


def test_find_faces_ranks_dark_subject_before_bystander():
    for subject in truth.subjects(3, seed=7, tone=4, covered=True):
        pair = truth.pair(subject, seed=7, faults=["second-person"])
        subject_face, _ = DETECTOR.find_faces(pair.visible)
        assert subject_face.eyes.measure_error(Eyes(*pair.visible_eyes)) < 0.04


def test_find_faces_empty_scene_returns_none():
    assert DETECTOR.find_faces(truth.pair("S0001", faults=["empty-chair"]).visible) == []


@pytest.mark.parametrize("shift_px", [8, 250, -900, 5000])
def test_find_faces_wrong_previous_face_is_ignored(pair, shift_px):
    previous_face = Face(Eyes(*np.add(pair.visible_eyes, shift_px)), 1.0)
    (face,) = DETECTOR.find_faces(pair.visible, previous_face)
    assert face.eyes.measure_error(Eyes(*pair.visible_eyes)) < 0.02


def test_find_faces_is_thread_safe(pair):
    images = [pair.visible, pair.visible[50:, 100:], pair.visible[:, ::-1]]
    expected = [DETECTOR.find_faces(image) for image in images]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(DETECTOR.find_faces, images * 3)) == expected * 3


def test_find_faces_with_dlib_finds_same_irises(pair, dlib_models):
    assert measure_eye_error(pair, FaceDetector(dlib_models)) < 0.02


def test_detector_missing_model_file_is_named(tmp_path):
    with pytest.raises(StationError, match=r"shape_predictor_68_face_landmarks\.dat"):
        FaceDetector(tmp_path)


def test_find_faces_real_portraits_match_published_eyes(real_data):
    rows = (real_data / "csu-scraps" / "eyes.txt").read_text().splitlines()[::4]
    correct_count = 0
    for name, *reference in map(str.split, rows):
        faces = DETECTOR.find_faces(
            decode_image(real_data / "csu-scraps" / "images" / f"{name}.pgm")
        )
        correct_count += (
            bool(faces) and faces[0].eyes.measure_error(Eyes(*map(float, reference))) <= 0.1
        )
    assert correct_count >= 0.8 * len(rows)


def test_find_faces_detects_dark_real_crops(real_data):
    for path in sorted(real_data.glob("orl/s*/1.pgm")):
        assert len(DETECTOR.find_faces(decode_image(path) // 4)) == 1, path
