import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from drivers.simulated import truth
from sessions.formats.decoding import decode_file
from sessions.formats.images import decode_image
from station.algorithms.geometry.calibration import Calibration, get_image_size
from station.algorithms.imaging.types import Eyes
from station.algorithms.quality.assessment import assess_shot
from station.algorithms.quality.burst import select_best_pair
from station.algorithms.quality.findings import InputImage
from station.algorithms.quality.settings import QualityLimits
from tests.support.assessment import (
    DETECTOR,
    EXPECTED_FAULT_CODES,
    LIMITS,
    assess_pair,
    create_calibration,
    get_fault_codes,
    to_input_images,
    to_previous_shot,
)

PAIR = truth.pair("S0001", seed=7)
VISIBLE, THERMAL = to_input_images(PAIR)
CALIBRATION = create_calibration(truth.SMALL)


def assess_images(visible, thermal, **options):
    return assess_shot(visible, thermal, detector=DETECTOR, limits=LIMITS, **options)


def create_previous_shot(condition, subject="S0001", **options):
    pair = truth.pair(subject, 1, condition, seed=7, **options)
    return to_previous_shot(pair, assess_pair(pair), same_visit=subject == "S0001")


@pytest.mark.parametrize("tone", range(5))
def test_assess_shot_good_visit_has_no_fault(tone):
    (subject,), previous_shots = truth.subjects(1, seed=7, tone=tone), []
    for condition in "FA-LM", "FB-LM", "FB-LF", "FA-LF":
        pair = truth.pair(subject, 1, condition, seed=7, lean_m=0.1)
        assessment = assess_pair(pair, previous_shots=previous_shots)
        assert get_fault_codes(assessment) == []
        assert assessment.eyes["thermal"] == pytest.approx(pair.thermal_eyes, abs=1.2)
        previous_shots.append(to_previous_shot(pair, assessment))


@pytest.mark.parametrize("tone", [0, 4])
def test_assess_shot_reports_simulated_fault_first(tone):
    (subject,) = truth.subjects(1, seed=7, tone=tone)
    neutral = truth.pair(subject, seed=7)
    previous_shots = [to_previous_shot(neutral, assess_pair(neutral))]
    for fault, expected_codes in EXPECTED_FAULT_CODES.items():
        pair = truth.pair(subject, 1, "FB-LM", seed=7, faults=[fault])
        assert (
            get_fault_codes(assess_pair(pair, previous_shots=previous_shots))[0] in expected_codes
        ), fault


def test_lamps_dead_centre_detected_against_previous_visit():
    dead_lamp_pair = truth.pair("S0001", seed=7, faults=["dead-lamp"], dead_lamp="centre")
    (fault,) = assess_pair(
        dead_lamp_pair, previous_shots=[create_previous_shot("FA-LM", "S0002")]
    ).faults
    assert "darker" in fault.message


def test_lamps_dead_centre_detected_when_switched_off():
    first = create_previous_shot("FA-LM", faults=["dead-lamp"], dead_lamp="centre")
    (fault,) = assess_pair(truth.pair("S0001", 1, "FA-LF", seed=7), previous_shots=[first]).faults
    assert "centre lamp" in fault.message


def test_lamps_repaired_lamp_is_no_fault():
    previous_shots = [
        create_previous_shot("FA-LM", "S0002"),
        create_previous_shot("FA-LM", "S0003", faults=["dead-lamp"]),
    ]
    assert get_fault_codes(assess_pair(PAIR, previous_shots=previous_shots)) == []


@pytest.mark.parametrize(("dark", "side"), [(np.s_[:, :290], "left"), (np.s_[:, 290:], "right")])
def test_lamps_one_sided_light_names_dark_side(dark, side):
    image = np.roll(PAIR.visible, 290 - round(Eyes(*PAIR.visible_eyes).centre[0]), axis=1)
    gain = np.ones(image.shape, np.float32)
    gain[dark] = 0.7
    image = (image * cv2.blur(gain, (13, 1))).astype(np.uint8)
    assert (
        f"the {side} lamp"
        in assess_images(InputImage(image), None, lamps=PAIR.lamps).faults[-1].message
    )
    assert "wrong_lamps" not in get_fault_codes(assess_images(InputImage(image), None))


@pytest.mark.parametrize("tone", [0, 2, 4])
def test_smile_score_ranks_smile_above_neutral(tone):
    (subject,) = truth.subjects(1, seed=7, tone=tone)
    neutral, smiling = (
        assess_pair(truth.pair(subject, 1, condition, seed=7)).measures["smile_score"]
        for condition in ("FA-LM", "FB-LM")
    )
    assert smiling > neutral + 2


@pytest.mark.parametrize(
    ("crop", "remedy"),
    [(np.s_[:, 240:], "their left"), (np.s_[:, :330], "their right"), (np.s_[:300], "sit higher")],
)
def test_framing_face_at_edge_gets_direction(crop, remedy):
    eyes = Eyes(260, 220, 315, 220)
    moved = Eyes.from_points(eyes.points - (240 * (remedy == "their left"), 0))
    messages = dict(assess_images(InputImage(PAIR.visible[crop], eyes=moved), None).faults)
    assert remedy in messages["out_of_frame"]


def test_framing_distant_face_is_too_small():
    assert (
        get_fault_codes(assess_images(InputImage(cv2.pyrDown(PAIR.visible)), None))[0]
        == "too_small"
    )


def test_assess_shot_repeated_thermal_frame_is_frozen():
    later = replace(PAIR, time_s=0.1).thermal
    assert get_fault_codes(assess_images(VISIBLE, replace(THERMAL, other_frame=later))) == []
    assert get_fault_codes(assess_images(VISIBLE, replace(THERMAL, other_frame=PAIR.thermal))) == [
        "frozen_frame"
    ]


def test_assess_shot_capped_thermal_lens_is_no_warm_face():
    capped = InputImage(truth.pair("S0001", faults=["empty-chair"]).thermal)
    assert get_fault_codes(assess_images(VISIBLE, capped, calibration=CALIBRATION)) == [
        "no_warm_face"
    ]
    assert get_fault_codes(assess_images(VISIBLE, capped)) == ["no_warm_face"]


def test_assess_shot_defocused_thermal_is_reported():
    defocused = replace(THERMAL, pixels=cv2.GaussianBlur(PAIR.thermal, (0, 0), 3))
    assert get_fault_codes(assess_images(VISIBLE, defocused, calibration=CALIBRATION)) == [
        "thermal_blurred"
    ]


def test_assess_shot_unalignable_pair_is_poor_registration():
    other = InputImage(np.ascontiguousarray(PAIR.thermal[::-1]))
    assessment = assess_images(VISIBLE, other, calibration=CALIBRATION)
    assert not assessment.registration.refined
    assert "poor_registration" in get_fault_codes(assessment)


def test_assess_shot_without_kelvin_scale_skips_temperature_checks():
    cold = truth.pair("S0001", seed=7, faults=["cold-face"])
    assert get_fault_codes(assess_pair(cold)) == ["cold_face"]
    images = InputImage(cold.visible), InputImage(cold.thermal)
    assessment = assess_images(*images, calibration=CALIBRATION)
    assert get_fault_codes(assessment) == []
    assert assessment.measures.keys().isdisjoint({"skin_c", "cheek_chill_k", "nose_chill_k"})


@pytest.mark.parametrize(
    "scale", [{"kelvin_offset": 53.15}, {"kelvin_per_count": 0.04}], ids=["-186 °C", "68 °C"]
)
def test_assess_shot_wrong_kelvin_scale_is_implausible_temperature(scale):
    (fault,) = assess_images(VISIBLE, replace(THERMAL, **scale), calibration=CALIBRATION).faults
    assert fault.code == "implausible_temperature"
    assert "kelvin_per_count" in fault.message


def test_assess_shot_known_transform_maps_eyes_without_refinement():
    transform = np.array([(0.5, 0, 10), (0, 0.5, -4), (0, 0, 1)])
    assessment = assess_images(VISIBLE, THERMAL, transform=transform)
    expected = 0.5 * assessment.eyes["visible"].points + (10, -4)
    assert assessment.eyes["thermal"].points == pytest.approx(expected)


def test_assess_shot_large_image_returns_eyes_in_its_own_pixels():
    large = cv2.resize(PAIR.visible[..., 1], None, fx=7, fy=7, interpolation=cv2.INTER_CUBIC)
    assessment = assess_images(InputImage(large), THERMAL)
    expected = Eyes(*PAIR.visible_eyes).to_scale(7)
    assert assessment.eyes["visible"].measure_error(expected) < 0.02
    assert assessment.measures["inter_eye_distance_px"] == pytest.approx(
        expected.distance, rel=0.02
    )


def test_assess_shot_given_eyes_are_mapped_but_not_returned():
    given = replace(VISIBLE, eyes=Eyes(*np.add(PAIR.visible_eyes, (0, 5, 0, 5))))
    assessment = assess_images(given, THERMAL, calibration=CALIBRATION)
    assert assessment.eyes.keys() == {"thermal"}
    # The thermal image has 0.59 of the visible one's pixels to a millimetre.
    assert assessment.eyes["thermal"].y1 - PAIR.thermal_eyes[1] == pytest.approx(2.9, abs=0.8)
    assert (
        assess_images(
            given, replace(THERMAL, eyes=Eyes(*PAIR.thermal_eyes)), calibration=CALIBRATION
        ).eyes
        == {}
    )


def test_assess_shot_without_registration_uses_thermal_detector():
    dark = assess_images(InputImage(PAIR.visible // 100), THERMAL, calibration=CALIBRATION)
    assert get_fault_codes(dark) == ["underexposed"]
    for assessment in dark, assess_images(VISIBLE, THERMAL), assess_images(None, THERMAL):
        assert assessment.eyes["thermal"].measure_error(Eyes(*PAIR.thermal_eyes)) < 0.1


def test_assess_shot_aligned_crops_skip_detection():
    assessment = assess_images(
        replace(VISIBLE, aligned=True), replace(THERMAL, aligned=True), calibration=CALIBRATION
    )
    assert (assessment.eyes, assessment.faults, assessment.registration) == ({}, (), None)


def test_assess_shot_infers_twelve_bit_depth():
    deep = PAIR.visible.astype(np.uint16) * 16
    assert (
        get_fault_codes(assess_images(InputImage(deep), None))
        == get_fault_codes(assess_images(InputImage(deep, bit_depth=12), None))
        == []
    )
    assert get_fault_codes(assess_images(InputImage(deep, bit_depth=16), None)) == ["underexposed"]


def test_assess_shot_applies_configured_limits():
    glasses = truth.pair("S0001", seed=7, faults=["glasses"])
    assert get_fault_codes(assess_pair(glasses, limits=QualityLimits(ignore=["glasses"]))) == []
    assert get_fault_codes(assess_pair(PAIR, limits=QualityLimits(min_sharpness=9))) == ["blurred"]
    with pytest.raises(ValidationError, match="glasses"):
        QualityLimits(ignore=["spectacles"])


def test_assess_shot_real_pair_has_no_fault(real_data):
    visible = decode_image(real_data / "real-pair" / "visible.png")
    thermal = decode_file("thermal", real_data / "real-pair" / "thermal-false-colour.png")
    aligned = Calibration.from_optics(get_image_size(visible), get_image_size(thermal))
    assert (
        get_fault_codes(
            assess_images(InputImage(visible), InputImage(thermal), calibration=aligned)
        )
        == []
    )


@st.composite
def draw_degenerate_image(draw, channels):
    shape = (draw(st.sampled_from([1, 2, 17, 90])), draw(st.sampled_from([1, 3, 40, 700])))
    dtype = draw(st.sampled_from([np.uint8, np.uint16]))
    top = np.iinfo(dtype).max
    low, high = draw(st.sampled_from([(0, 0), (top, top), (0, 1), (0, top)]))
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    pixels = rng.integers(low, high, shape + draw(channels), dtype, endpoint=True)
    eyes = draw(st.none() | st.tuples(*[st.floats(0, side - 1) for side in shape[::-1]] * 2))
    return InputImage(pixels, eyes=eyes and Eyes(*eyes), aligned=draw(st.integers(0, 5)) == 5)


@given(
    draw_degenerate_image(st.sampled_from([(), (3,)])),
    draw_degenerate_image(st.just(())),
    st.booleans(),
)
def test_assess_shot_degenerate_images_give_finite_values(visible, thermal, registered):
    sizes = get_image_size(visible.pixels), get_image_size(thermal.pixels)
    calibration = Calibration.from_optics(*sizes) if registered else None
    assessment = assess_images(visible, thermal, calibration=calibration, lamps={"left": 1.0})
    assert json.loads(
        json.dumps([assessment.measures, assessment.eyes, assessment.faults], allow_nan=False)
    )
    assert select_best_pair([(visible.pixels, thermal.pixels)] * 2) == 0
