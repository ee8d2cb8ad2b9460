"""Designs about the face space: its training set, and which eigenvectors it keeps."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from station.algorithms.matching.tuning import TuningResult, tune_eigenvectors
from station.evaluation.comparators import EigenfaceComparator
from station.evaluation.designs import exhibits
from station.evaluation.designs.base import Design
from station.evaluation.designs.exhibits import create_label_getter, get_modality
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.results import Cell, Chart, Exhibit, Number, Result, Table
from station.evaluation.selection import (
    Shots,
    get_subjects,
    interleave_subjects,
    select_subjects,
    select_undisputed,
    shuffle_subjects,
)
from station.evaluation.splits import MAX_TRAINING_COUNT, DatasetSplit, SplitFactory, TrainingRule
from station.evaluation.trial import Trial

_MIN_TRAINING_COUNT = 3
_MAX_LEADING_COUNT = 10
_KEPT_PERCENTAGES = (100, 94, 90, 80, 70, 60, 50, 40, 30, 20, 10)
_MAX_RANK1_LOSS = 0.02
_TUNING_FRACTION = 1 / 3
"""Paper B took a fifth of 156 subjects. In a smaller study, a fifth is too few to show a loss."""


class TrainingSet(Design):
    """Rank-1 by the size and source of the training set (paper A, section 11)."""

    default_training = "disjoint"

    def create_trials(self) -> Iterable[Trial]:
        gallery, probes, splits = self.select_gallery(), self.select_probes(), self.splits
        subjects = get_subjects(gallery)
        outside = select_subjects(splits.fixed_train, get_subjects(splits.fixed_train) - subjects)
        if outside:
            others = [select_undisputed(outside)] * len(splits.fold_subjects)
        elif len(subjects) < 6:
            raise UnsupportedExperimentError(
                f"This trains on half of the subjects, and needs 6. There are {len(subjects)}."
            )
        else:
            halved = self.experiment.model_copy(update={"folds": self.experiment.folds or 2})
            splits = self.splits = SplitFactory(halved, splits.study_dataset, "disjoint")
            others = list(map(splits.select_other_subjects, range(len(splits.fold_subjects))))
        galleries = [select_undisputed(select_subjects(gallery, s)) for s in splits.fold_subjects]

        size = min(map(len, galleries))
        sizes = {size // 8, size // 4, size // 2, size, 2 * size, 4 * size}
        for source, pools in (("other subjects", others), ("gallery images", galleries)):
            ordered = [interleave_subjects(shots, self.experiment.seed) for shots in pools]
            counts = {min(count, MAX_TRAINING_COUNT, *map(len, ordered)) for count in sizes}
            for count in sorted(count for count in counts if count >= _MIN_TRAINING_COUNT):
                rule = _create_prefix_rule(source, ordered, count)
                split = splits.create_split(gallery, probes, rule=rule)
                for name in self.modalities:
                    yield self.create_trial(split, [name], training=source, images=str(count))

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        get_source = create_label_getter("training")
        get_count = exhibits.create_number_getter("images")
        if not any(result.training_images for result in results):
            self.notes.append("The matcher is not trained, so the training set has no effect.")
        yield Chart(
            "training-set",
            "Rank-1 of the same gallery and probes, by training set. Bands are 95% intervals.",
            "Training images",
            "Rank-1",
            {
                name: exhibits.create_rank1_lines(group, get_source, get_count)
                for name, group in exhibits.group_by_modality(results).items()
            },
            "log",
        )
        yield exhibits.create_cross_table(
            "training-set",
            "Rank-1 by the source and size of the training set.",
            results,
            {"Trained on": get_source, "Images": create_label_getter("images")},
            get_modality,
        )


def _create_prefix_rule(description: str, fold_shots: Sequence[Shots], count: int) -> TrainingRule:
    return TrainingRule(description, lambda _, index: fold_shots[index][:count])


class _Eigenfaces(Design):
    def create_comparators(self, split: DatasetSplit, modality: str) -> list[EigenfaceComparator]:
        """Return each fold's comparator, whose face space has three eigenvectors at least."""
        if self.experiment.matcher != "csu":
            raise UnsupportedExperimentError(
                "This selects eigenvectors, so it needs the matcher csu."
            )
        method = self.create_method(modality)
        comparators = [EigenfaceComparator(self.engine, method, fold) for fold in split.folds]
        if any(len(item.train) < 4 or len(item.space.eigenvalues) < 3 for item in comparators):
            raise UnsupportedExperimentError(
                f"The {modality} face space has under three eigenvectors to choose from."
            )
        return comparators

    def create_trimmed_trial(
        self, split: DatasetSplit, modality: str, leading: int, trailing: int, /, **labels: str
    ) -> Trial:
        options = self.experiment.get_matcher_options(modality).model_copy(
            update={"drop_leading": leading, "drop_trailing": trailing}
        )
        trial = self.create_trial(split, [modality], **labels)
        return replace(trial, methods=(self.create_method(modality, options),))


class Eigenvectors(_Eigenfaces):
    """Rank-1 as leading or trailing eigenvectors are dropped (paper A, section 11)."""

    default_training = "disjoint"

    def create_trials(self) -> Iterable[Trial]:
        split = self.create_default_split()
        for name in self.modalities:
            with self.skip_if_unsupported(name):
                count = min(
                    len(item.space.eigenvalues) for item in self.create_comparators(split, name)
                )
                for leading in range(min(_MAX_LEADING_COUNT, count - 2) + 1):
                    yield self.create_trimmed_trial(split, name, leading, 0, leading=str(leading))
                for percentage in _KEPT_PERCENTAGES:
                    if (kept := count * percentage // 100) >= 2:
                        yield self.create_trimmed_trial(
                            split, name, 0, count - kept, kept=str(percentage)
                        )

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        sweeps = {
            "leading": ("Leading eigenvectors dropped", "the first, largest eigenvectors"),
            "kept": ("Eigenvectors kept, %", "the last, smallest eigenvectors"),
        }
        for key, (x_label, dropped) in sweeps.items():
            sweep = [result for result in results if key in result.labels]
            lines = exhibits.create_rank1_lines(
                sweep, get_modality, exhibits.create_number_getter(key)
            )
            caption = f"Rank-1 as {dropped} are dropped. Bands are 95% intervals."
            yield Chart(key, caption, x_label, "Rank-1", {"": lines})

        rows: list[list[Cell]] = []
        for name, group in exhibits.group_by_modality(results).items():
            leading, kept = (
                max((result for result in group if key in result.labels), key=lambda r: r.rank1)
                for key in sweeps
            )
            baseline = group[0].rank1
            rows.append(
                [
                    *(name, Number(baseline)),
                    *(int(leading.labels["leading"]), Number(leading.rank1)),
                    *(int(kept.labels["kept"]), Number(kept.rank1)),
                ]
            )
            self.findings[name] = f"{baseline:.3f} to {max(leading.rank1, kept.rank1):.3f}"
        yield Table(
            "best",
            "The best choice at each end. It is made on the probes that measure it, so the gain "
            "is optimistic; the tuning experiment chooses on other subjects.",
            ["Modality", "None dropped", "Leading dropped", "Then rank-1", "Kept, %", "Its rank-1"],
            rows,
        )


class Tuning(_Eigenfaces):
    """Eigenvectors chosen on some subjects and tested on the others (paper B, III)."""

    def create_trials(self) -> Iterable[Trial]:
        gallery, probes = self.select_gallery(), self.select_probes()
        eligible = get_subjects(select_undisputed(gallery)) & get_subjects(probes)
        if len(eligible) < 10:
            raise UnsupportedExperimentError(
                "This tunes on some subjects and tests on the others, and needs 10 with both a "
                f"gallery image and a probe. There are {len(eligible)}."
            )
        if len(self.splits.fold_subjects) > 1:
            raise UnsupportedExperimentError(
                "Tuning selects eigenvectors of one face space. Remove 'folds' and 'training'."
            )
        count = max(round(_TUNING_FRACTION * len(eligible)), 5)
        tuning_subjects = set(shuffle_subjects(eligible, self.experiment.seed)[:count])
        tested = get_subjects(gallery) - tuning_subjects
        split = self.splits.create_split(
            select_subjects(gallery, tested), select_subjects(probes, tested)
        )
        tuning_shots = [
            select_undisputed(select_subjects(shots, tuning_subjects))
            for shots in (gallery, probes)
        ]
        self.notes.append(f"{count} subjects are reserved for tuning.")
        for name in self.modalities:
            with self.skip_if_unsupported(name):
                (comparator,) = self.create_comparators(split, name)
                tuned = self._tune_space(comparator, *map(comparator.select_usable, tuning_shots))
                leading, trailing = tuned.drop_leading, tuned.drop_trailing
                self.findings[name] = f"{leading} leading, {trailing} trailing"
                dropped = f"{self.findings[name]}, of {len(comparator.space.eigenvalues)}"
                yield self.create_trimmed_trial(split, name, 0, 0, space="whole")
                yield self.create_trimmed_trial(
                    split, name, leading, trailing, space="tuned", dropped=dropped
                )

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        pairs = list(zip(results[::2], results[1::2], strict=True))
        rows: list[list[Cell]] = [
            [after.modality, after.labels["dropped"], *map(exhibits.format_rank1, (before, after))]
            for before, after in pairs
        ]
        if any(after.rank1 < before.rank1 - _MAX_RANK1_LOSS for before, after in pairs):
            self.notes.append(
                "Tuning lowered rank-1. It drops eigenvectors until the tuning set's rank-1 falls, "
                "which happens too late on a small or easy set."
            )
        yield Table(
            "tuning",
            "The eigenvectors that tuning dropped, and rank-1 of the other subjects.",
            ["Modality", "Dropped", "Rank-1 before", "Rank-1 after"],
            rows,
        )

    def _tune_space(
        self, comparator: EigenfaceComparator, gallery: Shots, probes: Shots
    ) -> TuningResult:
        if len(get_subjects(gallery)) < 2 or not probes:
            raise UnsupportedExperimentError("The tuning subjects have too few usable faces.")
        return tune_eigenvectors(
            comparator.space.eigenvalues,
            comparator.get_coordinates(self.engine.get_shot_indices(probes)),
            [shot.subject for shot in probes],
            comparator.get_coordinates(self.engine.get_shot_indices(gallery)),
            [shot.subject for shot in gallery],
            self.experiment.distance,
        )
