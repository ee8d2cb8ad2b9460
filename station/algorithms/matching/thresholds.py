"""Score normalisation and decision thresholds, fitted to a study's cross-validation scores.

A normalised score is in standard deviations above the non-mated mean, so modalities can be summed.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from station.algorithms.matching.trials import NonMatedScores, Scores, ValidationScores

MIN_SUBJECT_COUNT = 4

_MIN_STD = 1e-3
_MIN_SCALE = 0.3
_TAIL_FRACTION = 0.15
_OUTLIER_STD_COUNT = 9
_SMALL_SAMPLE_FACTOR = 2.0
"""Tail scales grow by this divided by the subject count, since small samples understate them."""
_ALARM_STD_COUNT = 2.3
"""About 98% of non-mated scores are lower."""
_SHOTS_PER_VISIT = 4
_COHORT_RANKS = slice(2, 5)
"""The ranks that measure how common a face is. Rank 2 may be a duplicate enrolment."""
_COHORT_MIN_SUBJECTS, _COHORT_FULL_WEIGHT_SUBJECTS = 20, 100
"""In a smaller gallery, the scores at those ranks are mostly noise."""


@dataclass(frozen=True)
class ScoreNormaliser:
    """The mean and standard deviation of one modality's non-mated similarities.

    Both are higher against a subject who is not in the training set ("unseen").
    """

    seen_mean: float = 0.0
    seen_spread: float = 1.0
    unseen_mean: float = 0.0
    unseen_spread: float = 1.0

    @classmethod
    def from_non_mated_scores(cls, non_mated: NonMatedScores) -> Self:
        seen, unseen = non_mated.scores[non_mated.seen], non_mated.scores[~non_mated.seen]
        seen_mean, seen_spread = _compute_moments(seen)
        unseen_mean, unseen_spread = _compute_moments(unseen)
        # A trait that is absent from training, such as a head covering, lengthens the tail.
        tail_ratio = _compute_upper_tail_scale(unseen - unseen_mean) / _compute_upper_tail_scale(
            seen - seen_mean
        )
        unseen_spread = max(unseen_spread, seen_spread * max(tail_ratio, 1))
        return cls(seen_mean, seen_spread, unseen_mean, unseen_spread)

    def normalise_scores(self, similarities: ArrayLike, seen: ArrayLike) -> Scores:
        mean = np.where(seen, self.seen_mean, self.unseen_mean)
        spread = np.where(seen, self.seen_spread, self.unseen_spread)
        return np.asarray((similarities - mean) / spread, np.float64)


@dataclass(frozen=True)
class ScoreMarginModel:
    """The margin of a non-mated probe's best score over its cohort, with an exponential tail.

    A non-mated probe with an uncommon trait, such as a head covering, scores high against every
    subject with that trait. A mated probe scores high against one.
    """

    location: float = 0.0
    scale: float = 0.0
    typical_cohort_score: float = 0.0
    weight: float = 0.0
    """From 0 to 1: the weight of this model in the identification threshold."""

    @classmethod
    def from_scores(cls, scores: Scores) -> Self:
        gallery_size = np.isfinite(scores).sum(axis=1).max()
        if gallery_size <= _COHORT_MIN_SUBJECTS:
            return cls()
        ranked = -np.sort(-scores, axis=1)
        cohort_scores = ranked[:, _COHORT_RANKS].mean(axis=1)
        weight = np.interp(
            gallery_size, (_COHORT_MIN_SUBJECTS, _COHORT_FULL_WEIGHT_SUBJECTS), (0, 1)
        )
        margins = np.sort(_drop_outliers(ranked[:, 0] - cohort_scores))
        largest = margins[int((1 - _TAIL_FRACTION) * len(margins)) :]
        scale = max(float(largest.mean() - largest[0]), _MIN_SCALE)
        return cls(float(largest[0]), scale, _compute_moments(cohort_scores)[0], float(weight))

    def get_threshold(self, rate: float, ranked: Scores | None) -> float:
        cohort_score = self.typical_cohort_score
        if ranked is not None and len(ranked) >= _COHORT_RANKS.stop:
            cohort_score = float(ranked[_COHORT_RANKS].mean())
        return cohort_score + self.location + self.scale * math.log(_TAIL_FRACTION / rate)


@dataclass(frozen=True)
class NonMatedScoreModel:
    """A Gumbel distribution of a non-mated probe's best score, scaled to one gallery subject."""

    location: float
    scale: float
    spread: float
    """The standard deviation of non-mated scores."""
    small_sample_gain: float
    """Multiplies the identification threshold if it was fitted to few subjects."""
    margin_model: ScoreMarginModel

    @classmethod
    def from_scores(cls, scores: Scores, subject_count: int) -> Self:
        counts = np.isfinite(scores).sum(axis=1)
        mean, spread = _compute_moments(np.fmax.reduce(scores, axis=1))
        scale = max(spread * math.sqrt(6) / math.pi, _MIN_SCALE)
        location = mean - scale * (np.euler_gamma + math.log(max(counts.max(), 1)))
        scale *= 1 + _SMALL_SAMPLE_FACTOR / subject_count
        spread, small_sample_gain = (
            max(_compute_moments(scores)[1], 1.0),
            1 + (_SMALL_SAMPLE_FACTOR / subject_count) ** 2,
        )
        return cls(location, scale, spread, small_sample_gain, ScoreMarginModel.from_scores(scores))

    def get_identification_threshold(
        self, gallery_size: int, rate: float, ranked: Scores | None = None
    ) -> float:
        """Return the threshold for a false-positive identification rate of `rate`.

        `ranked` has the probe's scores in descending order. None assumes a typical non-mated probe.
        """
        gumbel_threshold = self.small_sample_gain * self._get_gumbel_threshold(gallery_size, rate)
        blended = gumbel_threshold + self.margin_model.weight * (
            self.margin_model.get_threshold(rate, ranked) - gumbel_threshold
        )
        return (
            max(blended, self.get_verification_threshold(rate))
            if self.margin_model.weight
            else gumbel_threshold
        )

    def get_verification_threshold(self, rate: float) -> float:
        """Return the threshold for a false match rate of `rate`."""
        return self._get_gumbel_threshold(1, rate)

    def _get_gumbel_threshold(self, gallery_size: int, rate: float) -> float:
        quantile = self.location + self.scale * math.log(max(gallery_size, 1) / -math.log1p(-rate))
        return max(quantile, _ALARM_STD_COUNT * self.spread)


@dataclass(frozen=True)
class DecisionThresholds:
    """The thresholds of one set of modalities."""

    shot: NonMatedScoreModel
    visit: NonMatedScoreModel
    same_session_floor: float
    time_lapse_floor: float
    """Mated scores below these floors are so rare that the claim is rejected."""

    def get_score_model(self, shot_count: int) -> NonMatedScoreModel:
        return self.shot if shot_count == 1 else self.visit

    def get_rejection_threshold(self, shot_count: int) -> float:
        """Return the time-lapse floor, which is lower for a visit with few shots."""
        return self.time_lapse_floor - 0.8 * max(_SHOTS_PER_VISIT - shot_count, 0)


@dataclass(frozen=True)
class Thresholds:
    norms: Mapping[str, ScoreNormaliser]
    limits: Mapping[str, DecisionThresholds]
    """By `get_modality_key`."""

    @classmethod
    def from_validation_scores(
        cls, trials: Mapping[str, ValidationScores], subject_count: int
    ) -> Self:
        trials = {
            modality: replace(
                validation,
                shots=_drop_duplicate_enrolments(validation.shots),
                visits=_drop_duplicate_enrolments(validation.visits),
            )
            for modality, validation in trials.items()
        }
        norms = {
            modality: ScoreNormaliser.from_non_mated_scores(validation.shots)
            for modality, validation in trials.items()
        }
        limits = {
            get_modality_key(modalities): _fit_decision_thresholds(
                [(trials[m], norms[m]) for m in modalities], subject_count
            )
            for size in range(1, len(trials) + 1)
            for modalities in combinations(trials, size)
        }
        return cls(norms, limits)


def get_modality_key(modalities: Sequence[str]) -> str:
    return "+".join(sorted(modalities))


def sum_scores(scores: Sequence[ArrayLike]) -> Scores:
    """Sum scores, skipping NaN, so that the non-mated standard deviation stays near 1."""
    stack = np.array(scores, np.float64)
    counts = np.isfinite(stack).sum(axis=0)
    total = np.nansum(stack, axis=0)
    return np.where(counts > 0, total / np.sqrt(np.maximum(counts, 1)), np.nan)


def _fit_decision_thresholds(
    parts: Sequence[tuple[ValidationScores, ScoreNormaliser]], subject_count: int
) -> DecisionThresholds:
    shot = NonMatedScoreModel.from_scores(
        sum_scores([n.normalise_scores(t.shots.scores, t.shots.seen) for t, n in parts]),
        subject_count,
    )
    visit = NonMatedScoreModel.from_scores(
        sum_scores([n.normalise_scores(t.visits.scores, t.visits.seen) for t, n in parts]),
        subject_count,
    )
    same = _select_finite(sum_scores([n.normalise_scores(t.same_session, False) for t, n in parts]))
    lapse = _select_finite(sum_scores([n.normalise_scores(t.time_lapse, False) for t, n in parts]))

    same_floor = 0.0
    if same.size:
        lower_limit = same.mean() - 3 * same.std() * (1 + _SMALL_SAMPLE_FACTOR / subject_count)
        # A small sample may understate within-visit variation.
        upper_limit = (
            _ALARM_STD_COUNT * shot.spread * (1 - 3 * _SMALL_SAMPLE_FACTOR / subject_count)
        )
        same_floor = min(lower_limit, np.quantile(same, 0.002), upper_limit)
    # Non-mated scores set the floor, unless this study's mated scores come near it.
    floors = [_ALARM_STD_COUNT * visit.spread]
    floors += [float(np.median(mated)) / 2 for mated in (same, lapse) if mated.size]
    floors += [float(np.quantile(lapse, 0.01))] if lapse.size else []
    return DecisionThresholds(shot, visit, float(same_floor), min(floors))


def _select_finite(scores: Scores) -> Scores:
    return scores[np.isfinite(scores)]


def _get_outlier_threshold(scores: Scores) -> float:
    """Return the score above which a non-mated pair is probably a duplicate enrolment."""
    values = _select_finite(scores)
    if not values.size:
        return math.inf
    median = np.median(values)
    spread = 1.48 * np.median(np.abs(values - median))
    return float(median + _OUTLIER_STD_COUNT * max(spread, _MIN_STD))


def _drop_duplicate_enrolments(non_mated: NonMatedScores) -> NonMatedScores:
    """Set the rows of duplicate enrolments to NaN: they would dominate every threshold."""
    scores, seen = non_mated.scores, non_mated.seen
    is_outlier = scores > np.where(
        seen, _get_outlier_threshold(scores[seen]), _get_outlier_threshold(scores[~seen])
    )
    return NonMatedScores(np.where(is_outlier.any(axis=1, keepdims=True), np.nan, scores), seen)


def _drop_outliers(scores: Scores) -> Scores:
    """Return `scores` without NaN and high outliers. The result is never empty."""
    values: Scores = scores[scores <= _get_outlier_threshold(scores)]
    return values if values.size else np.array([-1.0, 1.0])


def _compute_moments(scores: Scores) -> tuple[float, float]:
    values = _drop_outliers(scores)
    return float(values.mean()), max(float(values.std()), _MIN_STD)


def _compute_upper_tail_scale(deviations: Scores) -> float:
    """Return the fourth-power mean of the positive `deviations`."""
    return max(float(np.mean(np.maximum(_drop_outliers(deviations), 0) ** 4) ** 0.25), _MIN_STD)
