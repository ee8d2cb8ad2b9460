"""The trained model of each modality, with its thresholds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from station.algorithms.imaging.types import Floats
from station.algorithms.matching import trials
from station.algorithms.matching.interface import Matcher, Model
from station.algorithms.matching.samples import (
    Sample,
    TrainingSample,
    fit_model,
    get_subjects_with_modality,
)
from station.algorithms.matching.thresholds import (
    MIN_SUBJECT_COUNT,
    DecisionThresholds,
    ScoreNormaliser,
    Thresholds,
    get_modality_key,
    sum_scores,
)
from station.algorithms.matching.trials import Scores


@dataclass(frozen=True, eq=False)
class Scorer:
    models: Mapping[str, Model]
    training_subjects: Mapping[str, set[str]]
    """By modality, the subjects that its model was trained on."""
    thresholds: Thresholds

    @classmethod
    def fit_models(
        cls,
        matchers: Mapping[str, Matcher],
        examples: Sequence[TrainingSample],
        thresholds: Thresholds,
    ) -> Self:
        fitted = {
            modality: fit_model(matcher, modality, examples)
            for modality, matcher in matchers.items()
            if get_subjects_with_modality(modality, examples)
        }
        return cls(
            {modality: model for modality, (model, _) in fitted.items()},
            {modality: seen for modality, (_, seen) in fitted.items()},
            thresholds,
        )

    @classmethod
    def train_with_thresholds(
        cls,
        matchers: Mapping[str, Matcher],
        examples: Sequence[TrainingSample],
        enrolled: Mapping[str, Sample],
        progress: Callable[[int, int], None],
    ) -> Self:
        """Fit the models, and set thresholds for each modality that has enough subjects.

        The `examples` of a visit must be adjacent. `enrolled` must include all of their subjects.
        """
        subject_counts = {
            modality: len(get_subjects_with_modality(modality, examples)) for modality in matchers
        }
        eligible = {
            modality: subject_count
            for modality, subject_count in subject_counts.items()
            if subject_count >= MIN_SUBJECT_COUNT
        }
        total = 1 + (len(eligible) * len(trials.create_folds(examples)) if eligible else 0)
        step_counter = count()

        def report_step() -> None:
            progress(next(step_counter), total)

        results = {
            modality: trials.cross_validate(
                matchers[modality], modality, examples, enrolled, report_step
            )
            for modality in eligible
        }
        report_step()
        scorer = cls.fit_models(
            matchers,
            examples,
            Thresholds.from_validation_scores(results, min(eligible.values(), default=0)),
        )
        report_step()
        return scorer

    def get_usable_modalities(self, *samples: Sample) -> list[str]:
        """Return the samples' common modalities that have thresholds, or else a model."""
        shared = [
            modality for modality in self.models if all(modality in sample for sample in samples)
        ]
        return [modality for modality in shared if modality in self.thresholds.norms] or shared

    def get_thresholds(self, modalities: Sequence[str]) -> DecisionThresholds | None:
        """Return the thresholds of a set of modalities, or None if it had too few subjects."""
        return self.thresholds.limits.get(get_modality_key(modalities))

    def compute_scores(
        self, modality: str, probes: Floats, gallery: Floats, seen: ArrayLike
    ) -> Scores:
        """Return normalised scores. `seen` marks the gallery's training subjects."""
        normaliser = self.thresholds.norms.get(modality, ScoreNormaliser())
        return normaliser.normalise_scores(
            -self.models[modality].compute_distances(probes, gallery), seen
        )

    def compare_samples(
        self, probe: Sample, reference: Sample, subject: str | None = None
    ) -> float:
        """Return the fused score, or NaN with no common modality. `reference` is of `subject`."""
        parts = []
        for modality in self.get_usable_modalities(probe, reference):
            compute_templates = self.models[modality].compute_templates
            # One row per call is twice as fast: for two rows, BLAS repacks the whole basis.
            probe_template, reference_template = (
                compute_templates(sample[modality][None]) for sample in (probe, reference)
            )
            parts.append(
                self.compute_scores(
                    modality,
                    probe_template,
                    reference_template,
                    subject in self.training_subjects[modality],
                )
            )
        return sum_scores(parts).item() if parts else np.nan
