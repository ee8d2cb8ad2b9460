import cv2
import numpy as np
import pytest

from drivers.simulated import truth
from sessions.formats.decoding import decode_file
from station.algorithms.detection.thermal import find_thermal_faces
from station.algorithms.imaging.types import Eyes


def measure_eye_error(counts, pair):
    (face,) = find_thermal_faces(counts)
    return face.eyes.measure_error(Eyes(*pair.thermal_eyes))


@pytest.mark.parametrize("appearance", [{}, {"beard": True}, {"covered": True}], ids=str)
def test_find_thermal_faces_locates_eyes(appearance):
    for subject in truth.subjects(3, seed=7, **appearance):
        pair = truth.pair(subject, seed=7)
        assert measure_eye_error(pair.thermal, pair) < 0.1


@pytest.mark.parametrize("fault", ["glasses", "cold-face", "lean", "blink"])
def test_find_thermal_faces_detects_faulty_shot(fault):
    pair = truth.pair("S0002", seed=7, faults=[fault])
    assert measure_eye_error(pair.thermal, pair) < 0.17


def test_find_thermal_faces_invariant_to_count_scale():
    pair = truth.pair("S0001", seed=7)
    assert measure_eye_error(pair.thermal * 4 + 20000, pair) < 0.1
    assert measure_eye_error((pair.thermal // 8).clip(0, 255).astype(np.uint8), pair) < 0.1


def test_find_thermal_faces_ignores_hot_rectangle():
    pair = truth.pair("S0001", seed=7)
    with_mug = cv2.rectangle(pair.thermal.copy(), (10, 150), (50, 200), 3000, cv2.FILLED)
    assert measure_eye_error(with_mug, pair) < 0.15


def test_find_thermal_faces_ranks_previous_face_first():
    counts = truth.pair("S0001", seed=7, faults=["second-person"]).thermal
    subject, bystander = find_thermal_faces(counts)
    assert find_thermal_faces(counts, previous_face=bystander) == [bystander, subject]


def test_find_thermal_faces_empty_scene_returns_none():
    assert find_thermal_faces(truth.pair("S0001", faults=["empty-chair"]).thermal) == []


def test_find_thermal_faces_locates_real_heads(real_data):
    for path in sorted(real_data.glob("puj-t360/*.tiff"))[::5]:
        (face,) = find_thermal_faces(decode_file("thermal", path))
        assert face.eyes.centre == pytest.approx((97, 97), abs=10), path


def test_find_thermal_faces_real_rooms_return_none(real_data):
    rooms = [real_data / "thermal-raw" / name for name in ("floor.png", "column-pattern.png")]
    for path in [*rooms, *real_data.glob("calibration-board/*thermal.png")]:
        assert find_thermal_faces(decode_file("thermal", path)) == [], path


@pytest.mark.parametrize("week", range(1, 5))
def test_find_thermal_faces_ignores_warm_objects(week):
    objects = ["radiator", "mug", "monitor"]
    pair = truth.pair("S0001", week, seed=7, faults=objects)
    assert measure_eye_error(pair.thermal, pair) < 0.1
    empty_room = truth.pair("S0001", week, seed=7, faults=[*objects, "empty-chair"])
    assert find_thermal_faces(empty_room.thermal) == []
