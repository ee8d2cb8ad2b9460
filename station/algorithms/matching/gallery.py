"""The in-memory gallery: one template per enrolled subject and modality."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.types import Floats
from station.algorithms.matching.samples import Sample
from station.algorithms.matching.scorer import Scorer
from station.algorithms.matching.thresholds import sum_scores
from station.algorithms.matching.trials import Scores

MeanFeatures = NDArray[np.float16]

_BATCH_SIZE = 256


@dataclass(eq=False)
class TemplateTable:
    """One modality of a gallery: a row per subject, plus spare capacity."""

    templates: Floats
    present: NDArray[np.bool_]
    in_training: NDArray[np.bool_]


class Gallery:
    """Also stores each subject's mean features, so that a new scorer needs no image."""

    def __init__(
        self,
        scorer: Scorer,
        means: Mapping[str, Mapping[str, MeanFeatures]],
        templates: Mapping[str, Floats],
    ) -> None:
        self.scorer = scorer
        self.means = dict(means)
        """By subject and modality."""
        self.subjects = list(means)
        self._rows = {subject: row for row, subject in enumerate(means)}
        self._tables = {
            modality: TemplateTable(
                templates[modality],
                np.array([modality in features for features in means.values()], bool),
                np.array(
                    [subject in scorer.training_subjects[modality] for subject in means], bool
                ),
            )
            for modality in scorer.models
        }

    @classmethod
    def from_mean_features(
        cls,
        scorer: Scorer,
        means: Mapping[str, Mapping[str, MeanFeatures]],
        progress: Callable[[int, int], None] | None = None,
    ) -> Self:
        """Compute every subject's templates with `scorer`."""
        rows = list(means.values())
        templates = {}
        for index, (modality, model) in enumerate(scorer.models.items()):
            zero_row = np.zeros_like(next(row[modality] for row in rows if modality in row))
            batches = []
            for start in range(0, len(rows), _BATCH_SIZE):
                batch = [row.get(modality, zero_row) for row in rows[start : start + _BATCH_SIZE]]
                batches.append(model.compute_templates(np.array(batch, np.float32)))
                if progress:
                    done = index * len(rows) + start + len(batch)
                    progress(done, len(scorer.models) * len(rows))
            templates[modality] = np.concatenate(batches)
        return cls(scorer, means, templates)

    def get_templates(self, modality: str) -> Floats:
        return self._tables[modality].templates[: len(self.subjects)]

    def set_reference(self, subject: str, sample: Sample) -> None:
        """Enrol `subject`, or replace their reference. An empty `sample` removes them."""
        row = self._rows.setdefault(subject, len(self.subjects))
        if row == len(self.subjects):
            self.subjects.append(subject)
        means = self.means[subject] = convert_to_float16(sample)
        for modality, table in self._tables.items():
            if row == len(table.present):
                table.templates, table.present, table.in_training = map(
                    _extend_rows, (table.templates, table.present, table.in_training)
                )
            table.present[row] = modality in means
            if modality in means:
                features = means[modality][None].astype(np.float32)
                table.templates[row] = self.scorer.models[modality].compute_templates(features)[0]

    def rank_subjects(self, probe: Sample, *, excluded_subject: str | None = None) -> "Ranking":
        """Rank every subject who shares a modality with `probe`."""
        subject_count = len(self.subjects)
        scores_by_modality = {}
        for modality in self.scorer.get_usable_modalities(probe):
            table = self._tables[modality]
            template = self.scorer.models[modality].compute_templates(probe[modality][None])
            modality_scores = self.scorer.compute_scores(
                modality,
                template,
                table.templates[:subject_count],
                table.in_training[:subject_count],
            )
            scores_by_modality[modality] = np.where(
                table.present[:subject_count], modality_scores[0], np.nan
            )
        scores = (
            sum_scores(list(scores_by_modality.values()))
            if scores_by_modality
            else np.full(subject_count, np.nan)
        )
        if excluded_subject in self._rows:
            scores[self._rows[excluded_subject]] = np.nan
        order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
        return Ranking(tuple(scores_by_modality), self.subjects, order, scores[order])


@dataclass(frozen=True, eq=False)
class Ranking:
    modalities: tuple[str, ...]
    _subjects: Sequence[str]
    _order: NDArray[np.intp]
    scores: Scores
    """In descending order."""

    def get_subject(self, index: int) -> str:
        return self._subjects[int(self._order[index])]


def convert_to_float16(sample: Sample) -> dict[str, MeanFeatures]:
    return {modality: vector.astype(np.float16) for modality, vector in sample.items()}


def _extend_rows(rows: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([rows, np.zeros((len(rows) // 8 + 16, *rows.shape[1:]), rows.dtype)])
