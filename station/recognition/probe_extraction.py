"""Features of images that belong to no shot: a user's files or live frames. Nothing is stored."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from station.algorithms.detection.faces import FaceDetector
from station.algorithms.detection.thermal import find_thermal_faces
from station.algorithms.geometry.calibration import Calibration, Size, get_image_size
from station.algorithms.geometry.registration import Registration, register_pair
from station.algorithms.imaging.patches import convert_to_grayscale
from station.algorithms.imaging.types import Eyes, Face, Image
from station.algorithms.matching.interface import Matcher
from station.algorithms.matching.samples import Sample
from station.calibration import store
from station.context import StudyContext
from station.recognition.faces import preprocess_image

_MAX_CALIBRATION_ERROR = 1.5
"""In eye distances. A face beside a photograph is further from it than this."""


@dataclass(frozen=True, eq=False)
class Probe:
    sample: Sample
    faces: Mapping[str, Face]
    """By modality. A face crop has none."""
    thermal_counts: Image | None = None
    """The thermal image, with its bad pixels corrected."""
    thermal_eyes: Eyes | None = None
    """Where the face is, or where the visible face should be, in `thermal_counts`."""


class ProbeExtractor:
    """Not thread-safe. It keeps the calibration that was current when it first needed one."""

    def __init__(self, context: StudyContext, matchers: Mapping[str, Matcher]) -> None:
        self._context = context
        self._matchers = matchers
        self._detector = FaceDetector(context.settings.models)
        self._calibrations: dict[tuple[Size, Size], Calibration] = {}

    def extract_probe(
        self,
        images: Mapping[str, Image],
        aligned: Collection[str],
        previous_probe: Probe | None = None,
    ) -> Probe:
        """Find the face in each image and extract its features.

        Args:
            images: Raw pixels by modality.
            aligned: The modalities whose images are face crops.
            previous_probe: The probe of a stream's previous frames, which narrows the search.
        """
        images = dict(images)
        previous_faces = previous_probe.faces if previous_probe else {}
        detections: dict[str, list[Face]] = {}
        expected_eyes = None
        if "visible" in images and "visible" not in aligned:
            detections["visible"] = self._detector.find_faces(
                images["visible"], previous_faces.get("visible"), exhaustive=previous_probe is None
            )
        if "thermal" in images:
            images["thermal"] = preprocess_image("thermal", convert_to_grayscale(images["thermal"]))
        if "thermal" in images and "thermal" not in aligned:
            visible_face = next(iter(detections.get("visible", ())), None)
            registration = visible_face and self._register_face(images, visible_face)
            if visible_face and registration:
                expected_eyes = Eyes.from_points(registration.to_thermal(visible_face.eyes))
            if visible_face and registration and expected_eyes and registration.refined:
                detections["thermal"] = [Face(expected_eyes, visible_face.confidence)]
            else:
                detections["thermal"] = find_thermal_faces(
                    images["thermal"], previous_faces.get("thermal")
                )
        faces = {modality: found[0] for modality, found in detections.items() if found}
        vectors = {
            modality: self._matchers[modality].extract_features(
                image, faces[modality].eyes if modality in faces else None
            )
            for modality, image in images.items()
            if modality in faces or modality in aligned
        }
        return Probe(
            {modality: vector for modality, vector in vectors.items() if vector.any()},
            faces,
            images.get("thermal"),
            _select_thermal_eyes(faces.get("thermal"), expected_eyes),
        )

    def _register_face(self, images: Mapping[str, Image], face: Face) -> Registration | None:
        """Register the pair at the visible `face`. None if the rig's cameras are unregistered."""
        context = self._context
        if not (context.rig and context.rig.registered):
            return None
        visible, thermal = images["visible"], images["thermal"]
        sizes = get_image_size(visible), get_image_size(thermal)
        if sizes not in self._calibrations:
            self._calibrations[sizes] = store.get_current_calibration(context, *sizes)[1]
        return register_pair(
            visible, thermal, self._calibrations[sizes], face.eyes, context.settings.registration
        )


def _select_thermal_eyes(face: Face | None, expected_eyes: Eyes | None) -> Eyes | None:
    """Return the eyes of the thermal `face`, unless it is not where the visible face is."""
    if face is None:
        return expected_eyes
    if expected_eyes is None:
        return face.eyes
    offset = math.dist(face.eyes.centre, expected_eyes.centre) / expected_eyes.distance
    return face.eyes if offset <= _MAX_CALIBRATION_ERROR else expected_eyes
