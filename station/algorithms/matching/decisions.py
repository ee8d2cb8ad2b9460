"""Identification and verification decisions from comparison scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from station.algorithms.matching.gallery import Gallery, Ranking
from station.algorithms.matching.samples import Sample, average_features
from station.algorithms.matching.settings import MatchingSettings


class Outcome(Enum):
    CONFIRMED = auto()
    INCONCLUSIVE = auto()
    MATCHES_OTHER = auto()
    """The probe matches another subject, and not the claimed one."""
    NO_MATCH = auto()
    """The probe matches neither the claimed subject nor clearly any other."""
    NEW = auto()
    """The claimed subject has no reference, and the probe matches no other subject."""
    TOO_FEW_SUBJECTS = auto()
    """The study has too few subjects to set thresholds."""
    NO_REFERENCE = auto()


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    score: float | None = None
    """The comparison score against the claimed subject."""
    threshold: float | None = None
    """The verification threshold."""
    other: str | None = None
    other_score: float | None = None


@dataclass(frozen=True)
class Candidate:
    subject: str
    score: float
    """In standard deviations above the mean non-mated score."""
    confidence: float
    """From 0 to 1; it sums to 1 over all subjects and "not enrolled". Above 0.5 identifies."""


@dataclass(frozen=True)
class CandidateList:
    subject: str | None
    candidates: tuple[Candidate, ...]
    threshold: float | None
    """The identification threshold. None if the study has too few subjects to set one."""
    modalities: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class DecisionPolicy:
    gallery: Gallery
    settings: MatchingSettings

    def identify_subject(
        self, probes: Sequence[Sample], *, excluded_subject: str | None = None
    ) -> CandidateList:
        ranking = self.gallery.rank_subjects(
            average_features(probes), excluded_subject=excluded_subject
        )
        thresholds = self.gallery.scorer.get_thresholds(ranking.modalities)
        confidences, threshold = np.zeros(len(ranking.scores)), None
        if thresholds and len(confidences):
            score_model = thresholds.get_score_model(len(probes))
            threshold = score_model.get_identification_threshold(
                len(confidences), self.settings.false_name_rate, ranking.scores
            )
            logits = np.append(ranking.scores, threshold) / score_model.scale
            confidences = np.exp(logits - np.logaddexp.reduce(logits))[:-1]
        candidates = tuple(
            Candidate(ranking.get_subject(index), float(ranking.scores[index]), float(confidence))
            for index, confidence in enumerate(confidences[: self.settings.candidates])
        )
        is_identified = candidates and candidates[0].confidence > 0.5 + 1e-3
        subject = candidates[0].subject if is_identified else None
        return CandidateList(subject, candidates, threshold, ranking.modalities)

    def verify_claim(self, subject: str, probes: Sequence[Sample], reference: Sample) -> Decision:
        """Verify that `probes` show `subject`, whose earlier shots are averaged in `reference`."""
        scorer, probe = self.gallery.scorer, average_features(probes)
        ranking = self.gallery.rank_subjects(probe, excluded_subject=subject)
        modalities = scorer.get_usable_modalities(probe, reference)
        thresholds = scorer.get_thresholds(modalities or ranking.modalities)
        if thresholds is None:
            has_other_modality = reference and not reference.keys() & probe.keys()
            return Decision(
                Outcome.NO_REFERENCE if has_other_modality else Outcome.TOO_FEW_SUBJECTS
            )
        best_other = self._find_best_other_candidate(ranking, len(probes))
        if not modalities:
            return self._decide_first_visit(ranking, best_other, len(probes))

        score = scorer.compare_samples(probe, reference, subject)
        threshold = thresholds.get_score_model(len(probes)).get_verification_threshold(
            self.settings.false_confirm_rate
        )
        if best_other and best_other[1] > score:
            is_decisive = score < max(threshold, best_other[1] / 2)
            return Decision(
                Outcome.MATCHES_OTHER if is_decisive else Outcome.INCONCLUSIVE,
                score,
                threshold,
                *best_other,
            )
        if score >= threshold and score >= ranking.scores.max(initial=-np.inf):
            return Decision(Outcome.CONFIRMED, score, threshold)
        is_rejected = score < thresholds.get_rejection_threshold(len(probes))
        return Decision(Outcome.NO_MATCH if is_rejected else Outcome.INCONCLUSIVE, score, threshold)

    def verify_same_session(
        self, subject: str, shot: Sample, others: Sequence[Sample], reference: Sample
    ) -> Decision:
        """Verify that `shot` shows the same subject as the visit's `others`."""
        scorer, others_mean = self.gallery.scorer, average_features(others)
        if not shot.keys() & others_mean.keys():
            return Decision(Outcome.NO_REFERENCE)
        thresholds = scorer.get_thresholds(scorer.get_usable_modalities(shot, others_mean))
        if thresholds is None:
            return Decision(Outcome.TOO_FEW_SUBJECTS)
        score = scorer.compare_samples(shot, others_mean)
        threshold = thresholds.shot.get_verification_threshold(self.settings.false_confirm_rate)
        if score < threshold and scorer.get_usable_modalities(shot, others_mean, reference):
            # Two samples that both match the reference show one subject, whatever the pose.
            score = max(
                score,
                min(
                    scorer.compare_samples(sample, reference, subject)
                    for sample in (shot, others_mean)
                ),
            )
        if score >= threshold:
            return Decision(Outcome.CONFIRMED, score, threshold)
        best_other = self._find_best_other_candidate(
            self.gallery.rank_subjects(shot, excluded_subject=subject), 1
        )
        if best_other and best_other[1] > 1.5 * threshold:
            return Decision(Outcome.MATCHES_OTHER, score, threshold, *best_other)
        is_rejected = score < thresholds.same_session_floor
        return Decision(Outcome.NO_MATCH if is_rejected else Outcome.INCONCLUSIVE, score, threshold)

    def verify_visit_shot(
        self, subject: str, shot: Sample, others: Sequence[Sample], reference: Sample
    ) -> tuple[Decision, Decision]:
        """Return the same-session and time-lapse decisions for one shot of a visit."""
        same_session = self.verify_same_session(subject, shot, others, reference)
        # Averaging with the other shots would mask a shot of a different subject.
        is_outlier = same_session.outcome in (Outcome.MATCHES_OTHER, Outcome.NO_MATCH)
        return same_session, self.verify_claim(
            subject, [shot] if is_outlier else [shot, *others], reference
        )

    def _decide_first_visit(
        self, ranking: Ranking, best_other: tuple[str, float] | None, shot_count: int
    ) -> Decision:
        if best_other is None:
            return Decision(Outcome.NEW)
        # Every first visit is tested, so an alarm needs a lower false-positive rate.
        rate = self.settings.false_name_rate / (30 if shot_count == 1 else 5)
        is_decisive = best_other[1] >= self._get_identification_threshold(ranking, shot_count, rate)
        return Decision(
            Outcome.MATCHES_OTHER if is_decisive else Outcome.INCONCLUSIVE, None, None, *best_other
        )

    def _find_best_other_candidate(
        self, ranking: Ranking, shot_count: int
    ) -> tuple[str, float] | None:
        """Return the top candidate and score, if it reaches the identification threshold."""
        threshold = self._get_identification_threshold(
            ranking, shot_count, self.settings.false_name_rate
        )
        if len(ranking.scores) and ranking.scores[0] >= threshold:
            return ranking.get_subject(0), float(ranking.scores[0])
        return None

    def _get_identification_threshold(
        self, ranking: Ranking, shot_count: int, rate: float
    ) -> float:
        thresholds = self.gallery.scorer.get_thresholds(ranking.modalities)
        scores = ranking.scores
        return (
            thresholds.get_score_model(shot_count).get_identification_threshold(
                len(scores), rate, scores
            )
            if thresholds
            else math.inf
        )
