"""The assessment of a shot: its eyes, its registration, its quality measures and its faults."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from station.algorithms.detection.faces import FaceDetector
from station.algorithms.detection.thermal import find_thermal_faces
from station.algorithms.geometry.calibration import Calibration
from station.algorithms.geometry.registration import Registration, register_pair
from station.algorithms.geometry.registration_settings import RegistrationSettings
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.patches import convert_to_grayscale, halve_to_size
from station.algorithms.imaging.types import Eyes, Face, Image, Matrix
from station.algorithms.quality import visible_measures
from station.algorithms.quality.faults import find_measure_faults, prioritise_faults
from station.algorithms.quality.findings import Fault, InputImage, Measures, PreviousShot
from station.algorithms.quality.framing import measure_framing
from station.algorithms.quality.ghost import measure_ghost_contrast
from station.algorithms.quality.lighting import LampLevels, find_lamp_faults
from station.algorithms.quality.settings import QualityLimits
from station.algorithms.quality.thermal_measures import measure_thermal_face

_VERSION = 2
"""Increment it with any change to the thermal detector, the registration or the measures."""
_MAX_WORKING_SIZE_PX = 2048
"""Larger visible images are halved first: no measure uses over 128 pixels between the eyes."""
_MIN_GHOST_FRAME_SIZE_PX = 16

_FROZEN_FRAME = Fault("frozen_frame", "The thermal image froze. Wait a moment, and retake.")
_NO_WARM_FACE = Fault(
    "no_warm_face", "No face was found in the thermal image. Check that camera's lens cap and aim."
)
_POOR_REGISTRATION = Fault(
    "poor_registration",
    "The two images could not be aligned. Retake; if it happens again, run `station calibrate`.",
)


@dataclass(frozen=True)
class QualityAssessment:
    method: str
    eyes: Mapping[str, Eyes]
    """By modality: those that were detected or mapped, never those that were given."""
    eye_sources: Mapping[str, str]
    """By modality, the method that produced `eyes`."""
    registration: Registration | None
    measures: Mapping[str, float]
    """All finite. A measure that could not be computed is absent."""
    faults: tuple[Fault, ...]
    """In the order in which to fix them. A good shot has none."""


def assess_shot(
    visible: InputImage | None,
    thermal: InputImage | None,
    *,
    detector: FaceDetector,
    limits: QualityLimits,
    calibration: Calibration | None = None,
    transform: Matrix | None = None,
    registration_settings: RegistrationSettings | None = None,
    lamps: LampLevels | None = None,
    previous_shots: Sequence[PreviousShot] = (),
    previous_face: Face | None = None,
    exhaustive: bool = True,
) -> QualityAssessment:
    """Assess a pair or a single image.

    Args:
        visible: The visible image, if any.
        thermal: The thermal image, if any.
        detector: Finds the visible faces.
        limits: The limits for the faults.
        calibration: The start of the registration. Without it or `transform`, the thermal eyes
            are detected in the thermal image alone.
        transform: A known 3×3 transform from visible to thermal pixels, used without refinement.
        registration_settings: The limits of the registration.
        lamps: The requested lamp levels. With None the lighting is not checked.
        previous_shots: The references for the lighting.
        previous_face: For previews: the visible face in the preceding frame.
        exhaustive: False for previews, to skip the detector's slower searches.
    """
    builder = _AssessmentBuilder()
    if visible:
        builder.add_visible_image(visible, detector, previous_face, exhaustive)
    if thermal:
        settings = registration_settings or RegistrationSettings()
        builder.add_thermal_image(
            thermal, calibration if transform is None else transform, settings
        )
    measures = builder.measures | measure_framing(builder.faces)
    measures = {name: round(float(x), 4) for name, x in measures.items() if math.isfinite(x)}

    faults = [*builder.faults, *find_measure_faults(measures, limits)]
    if lamps is not None:
        faults += find_lamp_faults(measures, lamps, previous_shots, limits)
    return QualityAssessment(
        f"{detector.method}/examine-{_VERSION}",
        builder.detected_eyes,
        builder.eye_sources,
        builder.registration,
        measures,
        prioritise_faults(faults, limits),
    )


@dataclass
class _AssessmentBuilder:
    detected_eyes: dict[str, Eyes] = field(default_factory=dict)
    eye_sources: dict[str, str] = field(default_factory=dict)
    faces: dict[str, tuple[Image, Eyes]] = field(default_factory=dict)
    """Each greyscale image that has eyes, given or detected."""
    measures: Measures = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    registration: Registration | None = None

    def add_visible_image(
        self,
        source: InputImage,
        detector: FaceDetector,
        previous_face: Face | None,
        exhaustive: bool,
    ) -> None:
        full_image = convert_to_grayscale(source.pixels)
        image, factor = halve_to_size(full_image, _MAX_WORKING_SIZE_PX)
        white_level = visible_measures.get_white_level(image, source.bit_depth)
        frame_measures = visible_measures.measure_frame(image, white_level)
        self.measures |= frame_measures
        if source.aligned:
            return
        self.measures |= visible_measures.measure_backdrop(image, white_level)
        detections = []
        if not source.eyes:
            hint = previous_face and Face(previous_face.eyes.to_scale(1 / factor), 1.0)
            faces = detector.find_faces(image, hint, exhaustive=exhaustive)
            detections = [face.eyes.to_scale(factor) for face in faces]
        if eyes := self._resolve_eyes("visible", source, full_image, detections, detector.method):
            measures = visible_measures.measure_face(image, eyes.to_scale(1 / factor), white_level)
            # The brightest object in view indicates the exposure. The skin's level does not.
            measures["highlights"] = max(measures["highlights"], frame_measures["highlights"])
            self.measures |= measures

    def add_thermal_image(
        self,
        source: InputImage,
        geometry: Calibration | Matrix | None,
        settings: RegistrationSettings,
    ) -> None:
        # The noise of a live sensor never repeats.
        if source.other_frame is not None and np.array_equal(source.pixels, source.other_frame):
            self.faults.append(_FROZEN_FRAME)
        if source.aligned:
            return
        counts = correct_bad_pixels(convert_to_grayscale(source.pixels))
        detections, method = [], "registration"
        if geometry is not None and "visible" in self.faces:
            image, visible_eyes = self.faces["visible"]
            self.registration = (
                register_pair(image, counts, geometry, visible_eyes, settings)
                if isinstance(geometry, Calibration)
                else Registration(geometry, refined=True, score=1.0)
            )
            detections = [Eyes.from_points(self.registration.to_thermal(visible_eyes))]
            if not self.registration.refined:
                self.faults.append(_POOR_REGISTRATION)
        is_registered = self.registration is not None and self.registration.refined
        if not (is_registered or source.eyes) and (faces := find_thermal_faces(counts)):
            detections, method = [face.eyes for face in faces], "thermal finder"
        eyes = self._resolve_eyes("thermal", source, counts, detections, method)
        if min(counts.shape) >= _MIN_GHOST_FRAME_SIZE_PX:
            self.measures["ghost_contrast"] = measure_ghost_contrast(counts, eyes)
        if eyes:
            needs_yaw = "visible" not in self.faces
            self.measures |= measure_thermal_face(counts, eyes, source, needs_yaw=needs_yaw)
        else:
            self.faults.append(_NO_WARM_FACE)

    def _resolve_eyes(
        self, modality: str, source: InputImage, image: Image, detections: list[Eyes], method: str
    ) -> Eyes | None:
        """Record and return the given eyes of `source`, or else the first of `detections`."""
        if source.eyes:
            eyes = Eyes(*source.eyes)
        else:
            self.measures.setdefault("face_count", len(detections))
            if not detections:
                return None
            eyes = self.detected_eyes[modality] = detections[0]
            self.eye_sources[modality] = method
        if eyes.distance < 1:
            return None
        self.faces[modality] = image, eyes
        return eyes
