"""Live framing hints while the subject settles, and the moment at which a shot would pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from station.algorithms.detection.faces import FaceDetector
from station.algorithms.imaging.types import Eyes, Face
from station.algorithms.quality.assessment import assess_shot
from station.algorithms.quality.findings import Fault, InputImage, PreviousShot
from station.algorithms.quality.settings import FaultCode, QualityLimits
from station.algorithms.quality.smile_comparison import is_expression_shown

_MIN_STABLE_FRAME_COUNT = 3
_MAX_EYE_MOVEMENT = 0.05
"""Between two evaluated frames, in eye distances."""
_FULL_SEARCH_INTERVAL = 5
"""Tracking a face is faster than searching the frame, but would miss a second person."""

_SUBJECT_MESSAGES: dict[FaultCode, str] = {
    "no_face": "Please sit down and look at the camera.",
    "too_small": "Please come a little closer.",
    "head_turned": "Please face the camera.",
    "out_of_frame": "Please move your head into the outline.",
    "glasses": "Please take off your glasses.",
    "occluded": "Please keep hands, hair and masks away from your face.",
    "eyes_closed": "Please keep both eyes open.",
    "blurred": "Hold still.",
    "head_tilted": "Please hold your head upright.",
}


@dataclass(frozen=True)
class FramingHint:
    faces: Mapping[str, Face]
    """By modality, for drawing."""
    message: str
    """For the operator."""
    fault: FaultCode | None
    ready: bool
    """The last few frames had no fault, and the head was still."""
    subject_message: str = ""
    """Addressed to the subject. Empty if only the operator can fix the fault."""


class FramingGuide:
    """Evaluates the newest frames five to ten times a second, on one thread. It stores nothing."""

    def __init__(self, limits: QualityLimits) -> None:
        self._limits = limits
        self._detector = FaceDetector()
        self._eyes: Eyes | None = None
        self._tracked_frame_count = 0
        self._stable_frame_count = 0

    def reset(self) -> None:
        """Restart the count of stable frames. Call it after each shot and each prompt."""
        self._stable_frame_count = 0

    def evaluate_frame(
        self,
        visible: InputImage | None,
        thermal: InputImage | None,
        expression: str | None = None,
        previous_shots: Sequence[PreviousShot] = (),
    ) -> FramingHint:
        """Return the hint for the newest frames.

        Args:
            visible: The newest visible frame, if any.
            thermal: The newest thermal frame, if any.
            expression: "neutral" or "smiling", if `ready` should wait for that expression.
            previous_shots: The visit's accepted shots, as references for the expression.
        """
        limits = self._limits
        if visible:
            # A shot maps the thermal eyes from the visible ones, which a preview does not.
            limits = limits.model_copy(update={"ignore": (*limits.ignore, "no_warm_face")})
        previous_eyes = self._eyes
        is_tracking = self._tracked_frame_count % _FULL_SEARCH_INTERVAL
        assessment = assess_shot(
            visible,
            thermal,
            detector=self._detector,
            limits=limits,
            previous_face=Face(previous_eyes, 1.0) if previous_eyes and is_tracking else None,
            exhaustive=False,
        )
        self._eyes = eyes = next(iter(assessment.eyes.values()), None)
        has_one_face = assessment.measures.get("face_count") == 1
        self._tracked_frame_count = self._tracked_frame_count + 1 if has_one_face else 0
        faces = {modality: Face(each, 1.0) for modality, each in assessment.eyes.items()}

        fault = next(iter(assessment.faults), None)
        subject_message = _SUBJECT_MESSAGES.get(fault.code, "") if fault else ""
        if not fault and _is_expression_wrong(
            assessment.measures, expression, previous_shots, limits
        ):
            requested = "a smile" if expression == "smiling" else "a neutral face"
            fault = Fault("wrong_expression", f"Waiting for {requested}.")
            subject_message = "Please smile." if expression == "smiling" else "Please do not smile."
        has_moved = eyes is not None and (
            previous_eyes is None or eyes.measure_error(previous_eyes) > _MAX_EYE_MOVEMENT
        )
        is_stable = bool(visible or thermal) and not (fault or has_moved)
        self._stable_frame_count = self._stable_frame_count + 1 if is_stable else 0
        if fault:
            return FramingHint(faces, fault.message, fault.code, False, subject_message)
        ready = self._stable_frame_count >= _MIN_STABLE_FRAME_COUNT
        message = "Ready." if ready else "Hold still."
        return FramingHint(faces, message, None, ready, message)


def _is_expression_wrong(
    measures: Mapping[str, float],
    expression: str | None,
    previous_shots: Sequence[PreviousShot],
    limits: QualityLimits,
) -> bool:
    if expression is None or "smile_score" not in measures or not limits.checks_expression:
        return False
    references = [
        (shot.expression, shot.measures["smile_score"])
        for shot in previous_shots
        if shot.expression and "smile_score" in shot.measures
    ]
    return not is_expression_shown(measures["smile_score"], expression, references)
