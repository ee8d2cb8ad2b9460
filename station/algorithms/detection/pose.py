"""Face candidates and head pose from the trained networks, for either modality.

A proposal network scans an image pyramid. A pose network then verifies each candidate and moves
its eyes, repeatedly, until they settle.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from station.algorithms.imaging.patches import downscale_image
from station.algorithms.imaging.types import Eyes, Floats, Image, Points
from station.algorithms.inference.inputs import (
    POSE_WINDOW,
    PROPOSAL_WINDOW,
    YAW_UNIT_DEG,
    normalise_frame,
    normalise_patch,
)
from station.algorithms.inference.network import run_ensemble

_PYRAMID_STEP = 1.45
_PROPOSAL_STRIDE_PX = 4
_PADDING_PX = 6
"""The window extends past a tightly cropped face."""
_MIN_PROPOSAL_LOGIT = -1.0
_MIN_FURTHER_PROPOSAL_LOGIT = 1.0
"""Applies once a face has been found."""
_HEAD_RADIUS = 1.4
"""In eye distances."""
_MAX_CANDIDATE_COUNT = 6
_MIN_EYE_DISTANCE_PX = 3.0
_REJECTION_LOGIT = -1.0
"""A candidate below this is not refined further."""
_CONVERGENCE_SHIFT = 0.1
"""In eye distances."""
_MAX_ITERATION_COUNT = 3
_NOMINAL_EYES = np.array([(-0.5, 0.0), (0.5, 0.0)])
# The outputs are: face logit, glasses logit, yaw, and the offsets (u, v) of each eye.
_MIRROR_ORDER = [0, 1, 2, 5, 6, 3, 4]
_MIRROR_SIGNS = np.array([1, 1, -1, -1, 1, -1, 1])


@dataclass(frozen=True)
class PoseEstimate:
    eyes: Eyes
    face_logit: float
    glasses_logit: float
    """Meaningful for thermal images only."""
    yaw_deg: float
    """Positive when the nose points to the image's right."""


def estimate_pose(modality: str, image: Image, eyes: Eyes, *, mirror: bool = True) -> PoseEstimate:
    """Run the pose network once on the face near `eyes`, and on its mirror image if `mirror`."""
    patch = POSE_WINDOW.extract_patch(image, eyes)
    channels = normalise_patch(patch.pixels)
    inputs = [channels, channels[:, ::-1]] if mirror else [channels]
    outputs = run_ensemble(f"{modality}_pose", inputs)[:, 0, 0]
    mean = (outputs[0] + outputs[1, _MIRROR_ORDER] * _MIRROR_SIGNS) / 2 if mirror else outputs[0]
    face_logit, glasses_logit, yaw = mean[:3].tolist()
    points = [patch.to_pixel(u, v) for u, v in _NOMINAL_EYES + mean[3:].reshape(2, 2)]
    refined_eyes = patch.to_image_eyes(np.array(points))
    return PoseEstimate(refined_eyes, face_logit, glasses_logit, yaw * YAW_UNIT_DEG)


def refine_pose(modality: str, image: Image, eyes: Eyes) -> PoseEstimate:
    """Repeat `estimate_pose` from `eyes` until it converges, or rejects the candidate."""
    for _ in range(_MAX_ITERATION_COUNT):
        pose = estimate_pose(modality, image, eyes, mirror=False)
        if pose.face_logit < _REJECTION_LOGIT or pose.eyes.distance < _MIN_EYE_DISTANCE_PX:
            return PoseEstimate(pose.eyes, min(pose.face_logit, _REJECTION_LOGIT), 0.0, 0.0)
        if pose.eyes.measure_error(eyes) < _CONVERGENCE_SHIFT:
            break
        eyes = pose.eyes
    return pose


def find_poses(
    modality: str, image: Image, min_eye_distance_px: float, min_logit: float
) -> list[PoseEstimate]:
    """Return each distinct face in the greyscale `image` whose logit is at least `min_logit`."""
    poses: list[PoseEstimate] = []
    logits, candidates = _propose_faces(modality, image, min_eye_distance_px)
    for _ in range(_MAX_CANDIDATE_COUNT):
        if not len(logits) or (poses and logits.max() < _MIN_FURTHER_PROPOSAL_LOGIT):
            break
        points = candidates[logits.argmax()]
        eyes = Eyes.from_points(points)
        pose = refine_pose(modality, image, eyes)
        is_kept = np.abs(candidates - points).max(axis=(1, 2)) > 0.4 * eyes.distance
        is_new = not any(is_same_face(pose.eyes, other.eyes) for other in poses)
        if pose.face_logit >= min_logit and is_new:
            poses.append(pose)
            distances = np.linalg.norm(candidates.mean(axis=1) - pose.eyes.centre, axis=1)
            is_kept &= distances > _HEAD_RADIUS * pose.eyes.distance
        logits, candidates = logits[is_kept], candidates[is_kept]
    return poses


def is_same_face(eyes: Eyes, other_eyes: Eyes) -> bool:
    """Return whether the two pairs of eyes are too close to belong to different heads."""
    radius = _HEAD_RADIUS * max(eyes.distance, other_eyes.distance)
    return math.dist(eyes.centre, other_eyes.centre) < radius


def _propose_faces(
    modality: str, image: Image, min_eye_distance_px: float
) -> tuple[Floats, Points]:
    """Return the logits (N,) and the eye positions (N, 2, 2) of the proposals at every scale."""
    scale = PROPOSAL_WINDOW.eye_distance_px / (min_eye_distance_px * math.sqrt(_PYRAMID_STEP))
    level, pixel_size = downscale_image(image, scale)
    logits, candidates = [np.empty(0, np.float32)], [np.empty((0, 2, 2))]
    while min(level.shape) + 2 * _PADDING_PX >= PROPOSAL_WINDOW.size_px:
        level_logits, points = _scan_level(modality, level)
        logits.append(level_logits)
        candidates.append((points + 0.5) * pixel_size - 0.5)
        level, step = downscale_image(level, 1 / _PYRAMID_STEP)
        pixel_size = pixel_size * step
    return np.concatenate(logits), np.concatenate(candidates)


def _scan_level(modality: str, level: Floats) -> tuple[Floats, Points]:
    """Return the logits and the eye positions in `level` of the windows that may hold a face."""
    # The extra rows and columns complete the last stride.
    borders = (_PADDING_PX, _PADDING_PX + _PROPOSAL_STRIDE_PX - 1) * 2
    padded = np.asarray(cv2.copyMakeBorder(level, *borders, cv2.BORDER_REPLICATE), np.float32)
    outputs = run_ensemble(f"{modality}_proposal", [normalise_frame(padded)])[0]
    is_proposed = outputs[..., 0] >= _MIN_PROPOSAL_LOGIT
    corners = _PROPOSAL_STRIDE_PX * np.argwhere(is_proposed)[:, None, ::-1] - _PADDING_PX
    in_window = (
        outputs[is_proposed, 3:].reshape(-1, 2, 2) + _NOMINAL_EYES - PROPOSAL_WINDOW.region[:2]
    )
    return outputs[is_proposed, 0], corners + in_window * PROPOSAL_WINDOW.eye_distance_px
