"""Faces and their eyes in a visible image."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from station.algorithms.detection.cascades import (
    detect_faces,
    enhance_local_contrast,
    suppress_highlights,
)
from station.algorithms.detection.eyes import find_irises
from station.algorithms.detection.landmarks import DlibEyeLocator
from station.algorithms.detection.pose import (
    PoseEstimate,
    estimate_pose,
    find_poses,
    is_same_face,
    refine_pose,
)
from station.algorithms.imaging.patches import Region, convert_to_grayscale, extract_patch
from station.algorithms.imaging.types import Eyes, Face, Image, compute_prominence
from station.algorithms.inference.network import to_probability

_MIN_EYE_DISTANCE_FRACTION = 1 / 26
"""Of the image's longer side: a face about a tenth as wide as the frame."""
_MIN_EYE_DISTANCE_PX = 12.0
_CASCADE_SEARCH_SIZE_PX = 192
_MIN_FACE_LOGIT = 0.0
_MIN_UNCONFIRMED_LOGIT = 3.0
"""For a face that neither its irises nor the cascade confirm, such as a turned or covered one."""
_MIN_UNCONFIRMED_PX = 20.0
"""The eye distance of such a face."""
_MIN_CONFIRMING_VOTE_COUNT = 3
_MAX_CASCADE_DETECTION_COUNT = 4
_CASCADE_REGION = Region(-1.6, -1.3, 1.6, 1.9)
_IRIS_SEARCH_RADIUS = 0.1
_WIDE_IRIS_SEARCH_RADIUS = 0.175


class FaceDetector:
    """Finds visible faces. Thread-safe.

    Args:
        models_directory: Holds dlib's landmark model, which then refines the eye positions.
    """

    def __init__(self, models_directory: Path | None = None) -> None:
        self._models_directory = models_directory
        self._eye_locator = DlibEyeLocator(models_directory) if models_directory else None
        self.method = "dlib-iris-2" if models_directory else "network-iris-1"

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the path of dlib's model, and not its 100 MB."""
        return FaceDetector, (self._models_directory,)

    def find_faces(
        self, image: Image, previous_face: Face | None = None, *, exhaustive: bool = True
    ) -> list[Face]:
        """Return every face, the subject's first: the one that is largest and most central.

        Args:
            image: RGB or greyscale, of any bit depth.
            previous_face: The face in the preceding frame. If it is still near that position, it
                alone is returned, in less time.
            exhaustive: Whether an image with no confirmed face is searched again for small and
                rolled faces.
        """
        if previous_face:
            pose = refine_pose("visible", image, previous_face.eyes)
            if pose.face_logit >= _MIN_UNCONFIRMED_LOGIT:
                return [self._locate_irises(image, pose)[0]]
        image = convert_to_grayscale(image)
        fallback: list[Face] = []
        for poses in islice(_iter_search_passes(image), None if exhaustive else 1):
            faces, is_confirmed = self._verify_poses(image, poses)
            if is_confirmed:
                return faces
            fallback = fallback or faces
        return fallback

    def _verify_poses(self, image: Image, poses: list[PoseEstimate]) -> tuple[list[Face], bool]:
        """Return the faces by prominence, and whether irises or the cascade confirm any of them.

        An unconfirmed face may be the subject. A second face refuses a shot, so it needs both a
        high logit and the cascade.
        """
        faces: list[Face] = []
        is_any_confirmed = False
        for pose in sorted(poses, key=lambda pose: -compute_prominence(_to_face(pose), image)):
            is_clear = pose.face_logit >= _MIN_UNCONFIRMED_LOGIT
            if pose.eyes.distance < _MIN_EYE_DISTANCE_PX:
                continue
            if faces and (not is_clear or is_same_face(pose.eyes, faces[0].eyes)):
                continue
            face, has_irises = self._locate_irises(image, pose)
            may_be_subject = not faces and is_clear and pose.eyes.distance >= _MIN_UNCONFIRMED_PX
            is_confirmed = (may_be_subject and has_irises) or _is_confirmed_by_cascade(
                image, face.eyes
            )
            if is_confirmed or may_be_subject:
                faces.append(face)
                is_any_confirmed |= is_confirmed
        return faces, is_any_confirmed

    def _locate_irises(self, image: Image, pose: PoseEstimate) -> tuple[Face, bool]:
        """Return the face with its eyes on the irises, and whether both irises are visible."""
        eyes = pose.eyes
        if self._eye_locator:
            eyes = self._eye_locator.locate_eyes(image, eyes)
        irises = find_irises(image, eyes, _IRIS_SEARCH_RADIUS)
        if not (irises.both_visible or self._eye_locator):
            eyes = estimate_pose("visible", image, eyes).eyes
            irises = find_irises(image, eyes, _WIDE_IRIS_SEARCH_RADIUS)
        return Face(irises.eyes, to_probability(pose.face_logit)), irises.both_visible


def _to_face(pose: PoseEstimate) -> Face:
    return Face(pose.eyes, to_probability(pose.face_logit))


def _iter_search_passes(image: Image) -> Iterator[list[PoseEstimate]]:
    """Yield the faces of the usual search, then those of slower searches with the cascade."""
    min_eye_distance_px = max(_MIN_EYE_DISTANCE_PX, _MIN_EYE_DISTANCE_FRACTION * max(image.shape))
    yield find_poses("visible", image, min_eye_distance_px, _MIN_FACE_LOGIT)
    scale = min(_CASCADE_SEARCH_SIZE_PX / max(image.shape), 0.65)
    for scale_factor, roll_deg in (1, 0), (1, 25), (1, -25), (2, 0):
        detections = detect_faces(image, scale_factor * scale, roll_deg=roll_deg)
        poses = [
            refine_pose("visible", image, detection.eyes)
            for detection in detections[:_MAX_CASCADE_DETECTION_COUNT]
            if detection.vote_count >= _MIN_CONFIRMING_VOTE_COUNT
        ]
        yield [pose for pose in poses if pose.face_logit >= _MIN_FACE_LOGIT]


def _is_confirmed_by_cascade(image: Image, eyes: Eyes) -> bool:
    """Run the face cascade, which was trained on far more backgrounds, around `eyes`."""
    patch = extract_patch(image, eyes, _CASCADE_REGION, 12).pixels
    return any(
        detection.vote_count >= _MIN_CONFIRMING_VOTE_COUNT
        for preprocess in (suppress_highlights, enhance_local_contrast)
        for detection in detect_faces(patch, 1.0, preprocess)[:1]
    )
