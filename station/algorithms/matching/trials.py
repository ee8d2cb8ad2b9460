"""Cross-validation scores, which predict the scores of subjects outside the training set.

A model scores its own training images too well, so each subject is scored by a model that was
trained without them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.types import Floats
from station.algorithms.matching.interface import Matcher, Model
from station.algorithms.matching.samples import (
    Sample,
    TrainingSample,
    average_features,
    fit_model,
    get_subjects_with_modality,
)

Scores = NDArray[np.float64]

FOLD_COUNT = 6
_MIN_SUBJECTS_FOR_FOLDS = 8


@dataclass(frozen=True, eq=False)
class NonMatedScores:
    """A row per probe and a column per enrolled subject. Mated comparisons are NaN."""

    scores: Scores
    seen: NDArray[np.bool_]
    """Whether the enrolled subject was in the training set."""


@dataclass(frozen=True, eq=False)
class ValidationScores:
    """One modality's similarities, NaN where it is missing, so that modalities align."""

    shots: NonMatedScores
    visits: NonMatedScores
    same_session: Scores
    """Each shot against the one before it in its visit."""
    time_lapse: Scores
    """Each visit against the subject's other visits."""


def create_folds(examples: Sequence[TrainingSample]) -> list[set[str]]:
    """Return the groups of subjects to hold out, each with at least two subjects."""
    subjects = list(dict.fromkeys(example.subject for example in examples))
    if len(subjects) < _MIN_SUBJECTS_FOR_FOLDS:
        return [set(pair) for pair in pairwise([*subjects, subjects[0]])]
    count = min(FOLD_COUNT, len(subjects) // 2)
    return [set(subjects[start::count]) for start in range(count)]


def cross_validate(
    matcher: Matcher,
    modality: str,
    examples: Sequence[TrainingSample],
    enrolled: Mapping[str, Sample],
    report_step: Callable[[], None],
) -> ValidationScores:
    """Hold out each fold in turn, calling `report_step` before each."""
    gallery_subjects = np.array(list(enrolled), object)
    missing = (
        next(example.sample[modality] for example in examples if modality in example.sample)
        * np.nan
    )
    parts = []
    for held_out in create_folds(examples):
        report_step()
        training = [example for example in examples if example.subject not in held_out]
        # If the training subjects lack this modality, every score of the fold is NaN.
        has_modality = len(get_subjects_with_modality(modality, training)) > 1
        model, seen = fit_model(matcher, modality, training if has_modality else examples)
        scorer = _FoldScorer(model, modality if has_modality else "", missing)
        probes = [example for example in examples if example.subject in held_out]
        parts.append(
            scorer.score_probes(
                probes, enrolled, gallery_subjects, np.isin(gallery_subjects, list(seen))
            )
        )
    return ValidationScores(
        _concatenate_scores([part.shots for part in parts]),
        _concatenate_scores([part.visits for part in parts]),
        np.concatenate([part.same_session for part in parts]),
        np.concatenate([part.time_lapse for part in parts]),
    )


@dataclass(frozen=True)
class _FoldScorer:
    model: Model
    modality: str
    missing: Floats
    """A feature vector of NaN, which gives scores of NaN."""

    def score_probes(
        self,
        probes: Sequence[TrainingSample],
        enrolled: Mapping[str, Sample],
        gallery_subjects: NDArray[np.object_],
        seen: NDArray[np.bool_],
    ) -> ValidationScores:
        gallery = self._compute_templates(list(enrolled.values()))

        def score_non_mated(templates: Floats, probe_subjects: Sequence[str]) -> NonMatedScores:
            scores = self._compute_similarities(templates, gallery)
            scores[np.array(probe_subjects, object)[:, None] == gallery_subjects] = np.nan
            return NonMatedScores(scores, np.broadcast_to(seen, scores.shape))

        shots = self._compute_templates([example.sample for example in probes])
        is_same_visit = [first.visit == second.visit for first, second in pairwise(probes)]
        probe_subjects = {example.visit: example.subject for example in probes}
        visits = self._compute_templates(
            [
                average_features(example.sample for example in probes if example.visit == visit)
                for visit in probe_subjects
            ]
        )
        other_visits = self._compute_templates(
            [
                average_features(
                    example.sample
                    for example in probes
                    if example.subject == subject and example.visit != visit
                )
                for visit, subject in probe_subjects.items()
            ]
        )
        return ValidationScores(
            score_non_mated(shots, [example.subject for example in probes]),
            score_non_mated(visits, list(probe_subjects.values())),
            self._compute_similarities(shots[1:], shots[:-1]).diagonal()[
                np.array(is_same_visit, bool)
            ],
            self._compute_similarities(visits, other_visits).diagonal(),
        )

    def _compute_templates(self, samples: Sequence[Sample]) -> Floats:
        return self.model.compute_templates(
            np.array([sample.get(self.modality, self.missing) for sample in samples])
        )

    def _compute_similarities(self, probes: Floats, gallery: Floats) -> Scores:
        return -self.model.compute_distances(probes, gallery).astype(np.float64)


def _concatenate_scores(parts: Sequence[NonMatedScores]) -> NonMatedScores:
    return NonMatedScores(
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.seen for part in parts]),
    )
