import numpy as np

from drivers.simulated import truth
from station.algorithms.quality.findings import InputImage
from station.algorithms.quality.guide import FramingGuide
from tests.support.assessment import LIMITS, assess_pair, to_input_images, to_previous_shot

GOOD_PAIR = truth.pair("S0001")


def evaluate_frames(guide, pair, frame_count, *arguments):
    return [guide.evaluate_frame(*to_input_images(pair), *arguments) for _ in range(frame_count)]


def test_guide_still_subject_is_ready_until_reset():
    guide = FramingGuide(LIMITS)
    hints = evaluate_frames(guide, GOOD_PAIR, 4)
    assert [hint.ready for hint in hints] == [False, False, False, True]
    assert hints[-1].faces.keys() == {"visible", "thermal"}
    guide.reset()
    assert not evaluate_frames(guide, GOOD_PAIR, 1)[0].ready


def test_guide_moving_subject_is_never_ready():
    guide = FramingGuide(LIMITS)
    hints = [
        guide.evaluate_frame(InputImage(np.roll(GOOD_PAIR.visible, 6 * n, axis=1)), None)
        for n in range(5)
    ]
    assert {(hint.ready, hint.message) for hint in hints} == {(False, "Hold still.")}


def test_guide_reports_glasses():
    hint = evaluate_frames(FramingGuide(LIMITS), truth.pair("S0001", faults=["glasses"]), 4)[-1]
    assert (hint.fault, hint.ready) == ("glasses", False)
    assert hint.subject_message == "Please take off your glasses."


def test_guide_detects_second_face_while_tracking():
    guide = FramingGuide(LIMITS)
    evaluate_frames(guide, GOOD_PAIR, 2)
    hints = evaluate_frames(guide, truth.pair("S0001", faults=["second-person"]), 6)
    assert [hint.fault for hint in hints[-2:]] == ["second_face"] * 2


def test_guide_waits_for_smile():
    guide, arguments = (
        FramingGuide(LIMITS),
        ("smiling", [to_previous_shot(GOOD_PAIR, assess_pair(GOOD_PAIR))]),
    )
    assert evaluate_frames(guide, GOOD_PAIR, 4, *arguments)[-1].message == "Waiting for a smile."
    assert evaluate_frames(guide, truth.pair("S0001", 1, "FB-LM"), 4, *arguments)[-1].ready


def test_guide_without_frames_is_not_ready():
    guide = FramingGuide(LIMITS)
    assert not any(guide.evaluate_frame(None, None).ready for _ in range(5))
