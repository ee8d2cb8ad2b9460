"""The results of training, identification and verification. Their fields are `--json` keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from station.algorithms.matching.decisions import Candidate, CandidateList, Decision, Outcome
from station.recognition.messages import TOO_FEW_SUBJECTS_MESSAGE

NO_FACE_MESSAGE = "No face was found."

LivenessStatus = Literal["live", "failed", "unchecked"]
"""Unchecked for image files, and on a rig with no thermal camera."""


@dataclass(frozen=True)
class TrainingResult:
    method: str
    subjects: Mapping[str, int]
    """The number of subjects in the gallery, by modality."""
    shots: int
    """The number of shots in the gallery."""
    trained_on: int
    """The number of those shots that the face spaces were trained on."""
    thresholds: Mapping[str, float]
    """The identification threshold for each set of modalities that has enough subjects."""


@dataclass(frozen=True)
class Identity:
    """The result of an identification (1:N)."""

    subject: str | None
    """None if the person is unknown."""
    message: str
    candidates: tuple[Candidate, ...] = ()
    threshold: float | None = None
    modalities: tuple[str, ...] = ()
    """The modalities that were compared."""
    liveness: LivenessStatus = "unchecked"

    @classmethod
    def from_candidate_list(cls, candidate_list: CandidateList, subject: str | None) -> Self:
        candidates, threshold = candidate_list.candidates, candidate_list.threshold
        if subject:
            message = f"Subject {subject}."
        elif not candidates:
            message = "Unknown: nobody is enrolled for matching with this kind of image."
        elif threshold is None:
            message = TOO_FEW_SUBJECTS_MESSAGE
        elif len(candidates) > 1 and candidates[1].score >= threshold:
            first, second = (candidate.subject for candidate in candidates[:2])
            message = f"Unknown: cannot tell subjects {first} and {second} apart."
        else:
            message = "Unknown."
        return cls(subject, message, candidates, threshold, candidate_list.modalities)


@dataclass(frozen=True)
class Verification:
    """The result of a verification (1:1). It never names another subject."""

    subject: str
    accepted: bool
    message: str
    score: float | None = None
    threshold: float | None = None
    liveness: LivenessStatus = "unchecked"

    @classmethod
    def from_decision(cls, subject: str, decision: Decision) -> Self:
        if decision.outcome is Outcome.TOO_FEW_SUBJECTS:
            message = TOO_FEW_SUBJECTS_MESSAGE
        elif decision.score is None:
            message = f"Not enough data yet: subject {subject} has no such image in the gallery."
        elif decision.outcome is Outcome.CONFIRMED:
            message = f"Confirmed: this is subject {subject}."
        elif decision.outcome is Outcome.INCONCLUSIVE:
            message = f"Unsure that this is subject {subject}."
        else:
            message = f"This does not look like subject {subject}."
        accepted = decision.outcome is Outcome.CONFIRMED
        return cls(subject, accepted, message, decision.score, decision.threshold)
