"""Assessment of simulated shots as in a visit, for tests and benchmarks."""

from functools import cache

from drivers.simulated import truth
from station.algorithms.detection.faces import FaceDetector
from station.algorithms.geometry.calibration import Calibration
from station.algorithms.quality.assessment import assess_shot
from station.algorithms.quality.findings import InputImage, PreviousShot
from station.algorithms.quality.settings import QualityLimits
from tests.support.cross_validation import hold_out_subject

LIMITS = QualityLimits()
DETECTOR = FaceDetector()

EXPECTED_FAULT_CODES = {
    "blink": {"eyes_closed"},
    "lean": {"head_tilted", "out_of_frame"},
    "turned": {"head_turned"},
    "motion": {"blurred"},
    "defocus": {"blurred"},
    "hand": {"occluded"},
    "mask": {"occluded"},
    "hair-over-eyes": {"occluded"},
    "ghost": {"thermal_ghost"},
    "glasses": {"glasses"},
    "cold-face": {"cold_face"},
    "second-person": {"second_face"},
    "empty-chair": {"no_face"},
    "dead-lamp": {"wrong_lamps"},
    "overexposed": {"overexposed"},
    "underexposed": {"underexposed"},
}
"""The simulator's faults that one shot's assessment reports, and the correct codes for each."""


@cache
def create_calibration(visible_size):
    return Calibration.from_optics(visible_size, (320, 240), **truth.OPTICS.model_dump())


def to_input_images(pair):
    """Wrap both images. The simulated thermal camera counts 0.02 K from 0 °C."""
    return InputImage(pair.visible), InputImage(
        pair.thermal, kelvin_per_count=0.02, kelvin_offset=273.15
    )


def assess_pair(pair, **changes):
    arguments = {
        "detector": DETECTOR,
        "limits": LIMITS,
        "calibration": create_calibration(pair.visible_size),
        "lamps": pair.lamps,
    }
    return assess_shot(*to_input_images(pair), **arguments | changes)


def assess_held_out(dataset, subject, visible, thermal=None, limits=LIMITS, **options):
    """Assess real images with only the ensemble members that were trained without `subject`."""
    inputs = (None if image is None else InputImage(image) for image in (visible, thermal))
    with hold_out_subject(dataset, subject):
        return assess_shot(*inputs, detector=DETECTOR, limits=limits, **options)


def to_previous_shot(pair, assessment, same_visit=True):
    condition = pair.state.condition
    expression = "smiling" if condition.startswith("FB") else "neutral"
    return PreviousShot(condition, pair.lamps, assessment.measures, same_visit, expression)


def get_fault_codes(assessment):
    return [fault.code for fault in assessment.faults]
