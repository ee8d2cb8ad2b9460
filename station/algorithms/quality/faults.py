"""The rules that turn a shot's measures into the faults that are reported to the operator."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, get_args

from station.algorithms.quality.findings import Fault
from station.algorithms.quality.framing import find_framing_faults
from station.algorithms.quality.settings import FaultCode, QualityLimits

_CLOSED_EYES_SHARPNESS_FACTOR = 0.6
"""Closed eyes have less fine detail, however sharp the image is."""
_MIN_GLASSES_PROBABILITY = 0.5
"""Cold eyes count as glasses only if they have that shape: hair is cold too."""


class _Rule(NamedTuple):
    code: FaultCode
    measure: str
    is_violated: Callable[[float, float], bool]
    limit: float
    message: str


def _exceeds_magnitude(value: float, limit: float) -> bool:
    return abs(value) > limit


def _create_rules(limits: QualityLimits, measures: Mapping[str, float]) -> tuple[_Rule, ...]:
    under, over = operator.lt, operator.gt
    are_eyes_closed = measures.get("eyes_open", 1.0) < limits.min_eyes_open
    min_sharpness = limits.min_sharpness * (_CLOSED_EYES_SHARPNESS_FACTOR if are_eyes_closed else 1)
    # The thermal detector may find a head that is turned too far for the visible one.
    is_turned = abs(measures.get("head_pose_yaw_deg", 0.0)) > limits.max_yaw_deg
    min_face_count = 0 if is_turned and "head_turned" not in limits.ignore else 1
    has_lenses = measures.get("glasses_probability", 1.0) >= _MIN_GLASSES_PROBABILITY
    max_eye_coldness = limits.max_eye_coldness if has_lenses else math.inf
    temperature_message = (
        f"The skin reads {measures.get('skin_c', 0):.0f} °C, which is impossible. Check "
        "kelvin_per_count and kelvin_offset in rig.yaml, then run `station doctor`."
    )
    return (
        _Rule(
            "thermal_ghost", "ghost_contrast", over, limits.max_ghost_contrast,
            "The thermal image has a ghost from a faulty shutter correction. The station orders "
            "another: retake. If it stays, cover the lens with a card and run the camera's "
            "flat-field correction.",
        ),
        _Rule(
            "underexposed", "highlights", under, limits.min_highlights,
            "The image is too dark. Check the lamps, the lens cap and the camera's exposure.",
        ),
        _Rule(
            "overexposed", "over_exposure", over, limits.max_over_exposure,
            "Part of the face is saturated to white. Shorten the visible camera's exposure.",
        ),
        _Rule(
            "overexposed", "eye_over_exposure", over, limits.max_over_exposure,
            "The eyes are saturated to white. Shorten the visible camera's exposure.",
        ),
        _Rule(
            "no_face", "face_count", under, min_face_count,
            "No face was found. Ask the subject to sit down and look at the camera.",
        ),
        _Rule(
            "second_face", "face_count", over, 1,
            "There is more than one face. Ask everyone but the subject to step out of view.",
        ),
        _Rule(
            "head_turned", "head_pose_yaw_deg", _exceeds_magnitude, limits.max_yaw_deg,
            "The head is turned. Ask the subject to face the camera.",
        ),
        _Rule(
            "no_warm_face", "thermal_contrast", under, limits.min_thermal_contrast,
            "The thermal image shows no warm face. Check that camera's lens cap and aim.",
        ),
        _Rule(
            "glasses", "eye_coldness", over, max_eye_coldness,
            "The eyes are hidden in thermal. Ask the subject to take off their glasses.",
        ),
        _Rule(
            "occluded", "occlusion", over, limits.max_occlusion,
            "Part of the face is covered. Ask the subject to move any hand, mask or hair away, "
            "and switch off any overlay in the camera.",
        ),
        _Rule(
            "eyes_closed", "eyes_open", under, limits.min_eyes_open,
            "An eye is closed. Ask the subject to look at the camera with both eyes open.",
        ),
        _Rule(
            "blurred", "sharpness", under, min_sharpness,
            "The visible image is blurred. Ask the subject to hold still, or check the focus.",
        ),
        _Rule(
            "thermal_blurred", "thermal_sharpness", under, limits.min_thermal_sharpness,
            "The thermal image is blurred. Ask the subject to hold still, or check the focus.",
        ),
        _Rule("implausible_temperature", "skin_c", under, limits.min_skin_c, temperature_message),
        _Rule("implausible_temperature", "skin_c", over, limits.max_skin_c, temperature_message),
        _Rule(
            "cold_face", "cheek_chill_k", over, limits.max_cheek_chill_k,
            "The face is still cold from outdoors. Let the subject wait indoors for ten minutes.",
        ),
    )  # fmt: skip


_FACE_DETAIL_FAULTS: set[FaultCode] = {"occluded", "eyes_closed", "blurred", "wrong_expression"}
_EXPOSURE_DEPENDENT_FAULTS: set[FaultCode] = {
    *_FACE_DETAIL_FAULTS, "no_face", "head_turned", "wrong_lamps", "poor_registration",
}  # fmt: skip
_THERMAL_FACE_FAULTS: set[FaultCode] = {
    "glasses", "cold_face", "thermal_blurred", "implausible_temperature", "poor_registration",
}  # fmt: skip
_SUPPRESSED_FAULTS: dict[FaultCode, set[FaultCode]] = {
    "thermal_ghost": {*_THERMAL_FACE_FAULTS, "no_face", "no_warm_face"},
    "underexposed": _EXPOSURE_DEPENDENT_FAULTS,
    "overexposed": _EXPOSURE_DEPENDENT_FAULTS,
    "no_face": {"no_warm_face", "poor_registration"},
    "second_face": {"head_turned"},
    "head_turned": {
        *_FACE_DETAIL_FAULTS, "no_warm_face", "thermal_blurred", "head_tilted", "cold_face",
        "wrong_lamps", "poor_registration",
    },
    "out_of_frame": {"poor_registration", "no_warm_face", "occluded"},
    "no_warm_face": _THERMAL_FACE_FAULTS,
    "glasses": {"cold_face", "eyes_closed", "occluded", "poor_registration"},
    "occluded": {
        *_FACE_DETAIL_FAULTS, "head_tilted", "wrong_lamps", "cold_face", "poor_registration",
    },
    "eyes_closed": {"head_tilted"},
    "blurred": {"wrong_expression", "thermal_blurred"},
    "thermal_blurred": {"poor_registration"},
    "implausible_temperature": {"cold_face"},
}  # fmt: skip
"""The faults that cannot be assessed while another is present, and would mislead the operator."""


def find_measure_faults(measures: Mapping[str, float], limits: QualityLimits) -> Iterator[Fault]:
    """Yield a fault for each limit that `measures` violate. An absent measure violates none."""
    yield from find_framing_faults(measures, limits)
    for rule in _create_rules(limits, measures):
        if rule.measure in measures and rule.is_violated(measures[rule.measure], rule.limit):
            yield Fault(rule.code, rule.message)


def prioritise_faults(faults: Iterable[Fault], limits: QualityLimits) -> tuple[Fault, ...]:
    """Return the first fault of each code that is neither ignored nor suppressed, by priority."""
    by_code = {fault.code: fault for fault in reversed(list(faults))}
    reported: list[Fault] = []
    omitted_codes = set(limits.ignore)
    for code in get_args(FaultCode):
        if code in by_code and code not in omitted_codes:
            reported.append(by_code[code])
            omitted_codes |= _SUPPRESSED_FAULTS.get(code, set())
    return tuple(reported)
