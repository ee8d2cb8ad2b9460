"""Faces and their eyes in a thermal image, without the visible one."""

import numpy as np

from station.algorithms.detection.pose import estimate_pose, find_poses
from station.algorithms.imaging.defects import correct_bad_pixels, estimate_noise_level
from station.algorithms.imaging.patches import Region, convert_to_grayscale, extract_patch
from station.algorithms.imaging.types import Eyes, Face, Image, compute_prominence
from station.algorithms.inference.network import to_probability

_MIN_FACE_LOGIT = 3.0
"""High, because a missed face costs a retake whereas a false one is stored as the subject."""
_MIN_EYE_DISTANCE_PX = 6.0
_MIN_EYE_DISTANCE_FRACTION = 1 / 28
"""Of the image's longer side."""
_MIN_CONTRAST = 12.0
"""Of a face over the coolest part of the image, in units of the sensor's noise."""
_FACE_REGION = Region(-0.8, -0.8, 0.8, 1.3)


def find_thermal_faces(counts: Image, previous_face: Face | None = None) -> list[Face]:
    """Return every face in `counts`, the subject's first.

    The subject is the face nearest to `previous_face` if that is given, and otherwise the largest
    and most central one.
    """
    counts = convert_to_grayscale(counts)
    if min(counts.shape) < 16:
        return []
    counts = correct_bad_pixels(counts)
    min_eye_distance_px = max(_MIN_EYE_DISTANCE_PX, _MIN_EYE_DISTANCE_FRACTION * max(counts.shape))
    faces = []
    for candidate in find_poses("thermal", counts, min_eye_distance_px, _MIN_FACE_LOGIT - 2):
        pose = estimate_pose("thermal", counts, candidate.eyes)
        if pose.face_logit >= _MIN_FACE_LOGIT and _is_warm(counts, pose.eyes):
            faces.append(Face(pose.eyes, to_probability(pose.face_logit)))
    if previous_face:
        return sorted(faces, key=lambda face: face.eyes.measure_error(previous_face.eyes))
    return sorted(faces, key=lambda face: -compute_prominence(face, counts))


def _is_warm(counts: Image, eyes: Eyes) -> bool:
    """Reject a pattern in the noise or in a cold background: the networks ignore contrast."""
    skin_level = np.percentile(extract_patch(counts, eyes, _FACE_REGION, 10).pixels, 80)
    background_level = np.percentile(counts[::4, ::4], 2)
    return bool(skin_level - background_level >= _MIN_CONTRAST * estimate_noise_level(counts))
