"""The checks on real faces, each with the ensemble members that were trained without it."""

import numpy as np
import pytest

from station.algorithms.geometry.calibration import Calibration, get_image_size
from station.algorithms.quality.settings import QualityLimits
from tests.support import real_faces
from tests.support.assessment import assess_held_out, get_fault_codes
from tests.support.real_faces import read_rows, read_thermal, read_visible

CROP_LIMITS = QualityLimits(ignore=["out_of_frame"])


def test_studio_shots_pass_with_smile_ranked_higher(real_data):
    scores, refusals = {}, []
    for row in read_rows(real_data, "london")[:16]:
        assessment = assess_held_out("london", row["subject"], read_visible(row["visible"]))
        refusals += get_fault_codes(assessment)
        scores.setdefault(row["subject"], []).append(assessment.measures["smile_score"])
    # These include the one shot of 102 that is refused: a smile that nearly closes the eyes.
    assert refusals in ([], ["eyes_closed"])
    assert all(neutral < smiling for neutral, smiling in scores.values())


@pytest.mark.parametrize("size_px", [900, 450])
def test_slight_blur_is_refused(real_data, size_px):
    rng = np.random.default_rng(0)
    for index, row in enumerate(read_rows(real_data, "london")[::27]):
        image = read_visible(row["visible"])
        eye_distance_px = real_faces.measure_eye_distance_px(image)
        for blurred in (
            real_faces.defocus_image(image, eye_distance_px),
            real_faces.smear_image(image, eye_distance_px, angle_deg=45 * index),
        ):
            frame = real_faces.resample_image(blurred, size_px, rng)
            assert get_fault_codes(assess_held_out("london", row["subject"], frame)) == ["blurred"]


def test_closed_eyes_are_refused(real_data):
    for row in read_rows(real_data, "orl"):
        if f"{row['visible'].parent.name}/{row['visible'].stem}" in real_faces.ORL_CLOSED_EYES:
            assessment = assess_held_out("orl", row["subject"], read_visible(row["visible"]))
            assert assessment.measures["eyes_open"] < CROP_LIMITS.min_eyes_open, row["visible"]


@pytest.mark.parametrize("is_registered", [True, False])
def test_pairs_report_turned_head_glasses_or_occlusion_first(real_data, is_registered):
    for row in read_rows(real_data, "speakingfaces")[:12]:
        images = read_visible(row["visible"]), read_thermal(row["thermal"])
        sizes = map(get_image_size, images)
        calibration = Calibration.from_optics(*sizes) if is_registered else None
        assessment = assess_held_out(
            "speakingfaces", row["subject"], *images, CROP_LIMITS, calibration=calibration
        )
        codes, tags = get_fault_codes(assessment), row["tags"].split()
        expected = (
            "head_turned" if "turned" in tags else "glasses" if "crop" in tags else "occluded"
        )
        assert codes[0] == expected, row["visible"]
        assert "poor_registration" not in codes
        assert "glasses" in tags or "glasses" not in codes
