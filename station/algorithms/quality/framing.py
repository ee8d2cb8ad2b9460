"""The position of a face in its frame, and the faults of size, position and roll."""

from collections.abc import Iterator, Mapping

import numpy as np

from station.algorithms.imaging.types import Eyes, Image
from station.algorithms.quality.findings import Fault, Measures
from station.algorithms.quality.settings import QualityLimits

# Ear to ear and hairline to chin, in eye distances from between the eyes.
_FACE_EXTENT = np.array([[-1.15, -1.0], [1.15, 1.8]])

# The cameras face the subject, so a face at the image's left edge must move to its own left.
_REMEDIES = {
    "left": "move to their left",
    "right": "move to their right",
    "above": "sit lower",
    "below": "sit higher",
}


def measure_framing(images: Mapping[str, tuple[Image, Eyes]]) -> Measures:
    """Return the eye distances, the roll, and the smallest margin on each side over `images`."""
    measures = {}
    for modality, (image, eyes) in images.items():
        prefix = "" if modality == "visible" else f"{modality}_"
        measures[f"{prefix}inter_eye_distance_px"] = eyes.distance
        measures.setdefault("head_pose_roll_deg", eyes.roll_deg)
        start, stop = _FACE_EXTENT + np.divide(eyes.centre, eyes.distance)
        margins = *start, *(np.divide(image.shape[1::-1], eyes.distance) - stop)
        for side, margin in zip(("left", "above", "right", "below"), margins, strict=True):
            name = f"margin_{side}"
            measures[name] = min(float(margin), measures.get(name, np.inf))
    return measures


def find_framing_faults(measures: Mapping[str, float], limits: QualityLimits) -> Iterator[Fault]:
    if "head_pose_roll_deg" not in measures:
        return
    for name, minimum in (
        ("inter_eye_distance_px", limits.min_inter_eye_distance_px),
        ("thermal_inter_eye_distance_px", limits.min_thermal_inter_eye_distance_px),
    ):
        if measures.get(name, minimum) < minimum:
            yield Fault("too_small", "The face is too small. Ask the subject to come closer.")
            break

    margins = {side: measures[f"margin_{side}"] - limits.min_margin for side in _REMEDIES}
    side = min(margins, key=margins.__getitem__)
    if margins[side] < 0:
        fits = min(margins["left"] + margins["right"], margins["above"] + margins["below"]) >= 0
        remedy = _REMEDIES[side] if fits else "sit back"
        yield Fault(
            "out_of_frame", f"Part of the face is out of view. Ask the subject to {remedy}."
        )

    if abs(measures["head_pose_roll_deg"]) > limits.max_roll_deg:
        yield Fault("head_tilted", "The head leans to one side. Ask the subject to sit upright.")
