"""Selection of the best pair of a short burst, before anything is saved."""

from collections.abc import Sequence

from station.algorithms.detection.pose import find_poses, refine_pose
from station.algorithms.imaging.patches import convert_to_grayscale
from station.algorithms.imaging.types import Eyes, Image
from station.algorithms.quality.visible_measures import measure_eye_openness, measure_sharpness

_MIN_EYE_DISTANCE_FRACTION = 1 / 18
"""Of the longer side: enough for a seated subject, at half the cost of the detector's search."""


def select_best_pair(burst: Sequence[tuple[Image, Image]]) -> int:
    """Return the index of the sharpest (visible, thermal) pair with open eyes.

    Return 0 if no pair shows a face.
    """
    if len(burst) < 2:
        return 0
    eyes: Eyes | None = None
    scores = []
    for visible, _ in burst:
        eyes = _track_eyes(visible, eyes)
        scores.append(
            measure_eye_openness(visible, eyes) * measure_sharpness(visible, eyes) if eyes else 0.0
        )
    return scores.index(max(scores))


def _track_eyes(image: Image, previous_eyes: Eyes | None) -> Eyes | None:
    """Return the eyes near `previous_eyes`, or else those of the largest face."""
    if previous_eyes and (pose := refine_pose("visible", image, previous_eyes)).face_logit > 0:
        return pose.eyes
    min_eye_distance_px = _MIN_EYE_DISTANCE_FRACTION * max(image.shape)
    poses = find_poses("visible", convert_to_grayscale(image), min_eye_distance_px, min_logit=0)
    return max((pose.eyes for pose in poses), key=lambda eyes: eyes.distance, default=None)
