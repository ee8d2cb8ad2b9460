"""Analysis of a shot's eyes, registration and quality, in the form that the record stores."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from sessions.formats.decoding import get_count_scale, load_pixels, load_reduced_pixels
from sessions.model import CAMERA_MODALITIES, Analysis, Fault, FrameMetadata, Shot
from sessions.worker_pool import run_in_worker
from station.algorithms.detection.faces import FaceDetector
from station.algorithms.geometry.calibration import Calibration
from station.algorithms.imaging.types import Eyes, Image
from station.algorithms.quality.assessment import QualityAssessment, assess_shot
from station.algorithms.quality.findings import InputImage, PreviousShot
from station.context import StudyContext

MIN_POOL_SHOT_COUNT = 48
"""From this many shots, analysis in worker processes repays starting them."""
_MAX_WORKER_BYTES = 12 << 20
"""Sending a larger shot to a worker takes about as long as analysing it."""


def read_image(shot: Shot, modality: str) -> Image:
    return load_pixels(shot.images[modality], modality)


def read_pixels(shot: Shot, *, needs_colour: bool = True) -> dict[str, Image]:
    """Return the raw images of the cameras of `shot`, by modality."""
    return {
        modality: load_reduced_pixels(shot.images[modality], needs_colour=needs_colour)[0]
        if modality == "visible"
        else read_image(shot, modality)
        for modality in CAMERA_MODALITIES
        if modality in shot.images
    }


class ShotAnalyser:
    """Analyses shots with a study's settings. Thread-safe."""

    def __init__(self, context: StudyContext) -> None:
        self._record = context.record
        self._settings = context.settings
        self._protocol = context.protocol
        self.detector = FaceDetector(self._settings.models)

    def analyse_import(
        self,
        input_images: Mapping[str, InputImage],
        condition: str,
        transform: ArrayLike | None = None,
    ) -> Analysis:
        """Analyse imported images, to which the study's calibration does not apply.

        `transform` is the manifest's 3×3 transform from visible to thermal pixels, if it has one.
        """
        assessment = self._assess_images(input_images, condition, transform=transform)
        return self._to_analysis(assessment, None)

    def analyse_shot(
        self,
        shot: Shot,
        pixels: Mapping[str, Image],
        *,
        calibration_id: str | None,
        previous_shots: Sequence[Shot] = (),
        other_frames: Mapping[str, Image] | None = None,
    ) -> Shot:
        """Analyse a stored shot, store the result and return the shot. Manual eyes are kept.

        Args:
            shot: The stored shot.
            pixels: Its decoded images, by modality.
            calibration_id: The calibration to register with. None means the rig's nominal optics.
            previous_shots: Recent accepted shots, for the lamp checks.
            other_frames: Another pair of the same burst, for the frozen-frame check.
        """
        input_images = {}
        for modality, image in pixels.items():
            manual_eyes = shot.get_manual_eyes(modality)
            camera = shot.capture.frames.get(modality, FrameMetadata())
            scale = get_count_scale(shot) if modality == "thermal" else None
            input_images[modality] = InputImage(
                image,
                eyes=Eyes(*manual_eyes) if manual_eyes else None,
                aligned=shot.images[modality].aligned,
                kelvin_per_count=scale.kelvin_per_count if scale else None,
                kelvin_offset=scale.kelvin_offset if scale else 0.0,
                bit_depth=camera.bit_depth,
                other_frame=(other_frames or {}).get(modality),
            )
        calibration = self.get_calibration(shot, calibration_id)
        # Replayed images were not lit by this rig's lamps.
        drivers = {frame.settings.get("driver") for frame in shot.capture.frames.values()}
        has_own_lighting = bool(shot.capture.lamps) and "replay" not in drivers
        assessment = self._assess_images(
            input_images,
            shot.condition,
            calibration,
            shot.capture.lamps if has_own_lighting else None,
            [
                self.to_previous_shot(previous, previous.visit == shot.visit)
                for previous in previous_shots
                if has_own_lighting
            ],
            transform=shot.capture.extra.get("transform"),
        )
        used_id = calibration_id if calibration else None
        return self._record.shots.set_analysis(shot.uuid, self._to_analysis(assessment, used_id))

    def get_calibration(self, shot: Shot, calibration_id: str | None) -> Calibration | None:
        """Return the calibration at the sizes of `shot`; for the ID None, its rig's nominal one.

        Return None if `shot` is not a registered pair, or its aspect ratios differ.
        """
        optics = shot.capture.extra.get("optics")
        if optics is None or not set(CAMERA_MODALITIES) <= shot.images.keys():
            return None
        sizes = shot.images["visible"].size, shot.images["thermal"].size
        if calibration_id is None:
            return Calibration.from_optics(*sizes, **optics)
        stored = self._record.calibrations.get_calibration(calibration_id)
        return Calibration.from_dict(stored.data["model"]).with_sizes(*sizes)

    def _assess_images(
        self,
        input_images: Mapping[str, InputImage],
        condition: str,
        calibration: Calibration | None = None,
        lamps: Mapping[str, float] | None = None,
        previous_shots: Sequence[PreviousShot] = (),
        *,
        transform: ArrayLike | None = None,
    ) -> QualityAssessment:
        assess = partial(
            assess_shot,
            input_images.get("visible"),
            input_images.get("thermal"),
            detector=self.detector,
            limits=self._protocol.get_quality_limits(condition, self._settings.quality),
            calibration=calibration,
            registration_settings=self._settings.registration,
            transform=None if transform is None else np.array(transform, np.float64),
            lamps=lamps,
            previous_shots=previous_shots,
        )
        size_bytes = sum(image.pixels.nbytes for image in input_images.values())
        return run_in_worker(assess) if size_bytes <= _MAX_WORKER_BYTES else assess()

    def to_previous_shot(self, shot: Shot, same_visit: bool) -> PreviousShot:
        return PreviousShot(
            shot.condition,
            shot.capture.lamps or None,
            shot.analysis.quality if shot.analysis else {},
            same_visit,
            self._protocol.get_expression(shot.condition),
        )

    def _to_analysis(self, assessment: QualityAssessment, calibration_id: str | None) -> Analysis:
        registration = assessment.registration
        return Analysis(
            assessment.method,
            eyes={name: (e.x1, e.y1, e.x2, e.y2) for name, e in assessment.eyes.items()},
            eyes_by=dict(assessment.eye_sources),
            calibration=calibration_id,
            transform=tuple(map(tuple, registration.transform.tolist())) if registration else None,
            residual_px=registration.residual_px if registration else None,
            registration=("refined" if registration.refined else "unsure") if registration else "",
            quality=dict(assessment.measures),
            faults=tuple(Fault(fault.code, fault.message) for fault in assessment.faults),
        )
