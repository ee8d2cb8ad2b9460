"""Designs that combine modalities, or several images of one modality."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from station.algorithms.matching.fusion import RULES
from station.evaluation.designs import exhibits
from station.evaluation.designs.base import Design
from station.evaluation.designs.exhibits import create_label_getter, get_modality, select_by_labels
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.results import Chart, Exhibit, Result
from station.evaluation.selection import Shots, select_subjects
from station.evaluation.splits import DatasetSplit, SplitFactory, TrainingRule
from station.evaluation.trial import Fusion, Trial


class ModalitySets(Design):
    """Every subset of the modalities, and every fusion rule (paper B, V)."""

    def create_trials(self) -> Iterable[Trial]:
        if len(self.modalities) < 2:
            raise UnsupportedExperimentError(
                f"This needs two modalities at least, and there is only {self.modalities[0]}."
            )
        trials = self.create_combination_trials(self.create_default_split())
        yield from (replace(trial, labels={"part": "modalities"}) for trial in trials)
        for rule in RULES:
            normalisation, _, combination = rule.rpartition("_")
            if normalisation in ("linear", "logarithmic", "exponential", "weighted"):
                labels = {"part": "rules", "normalisation": normalisation, "rule": combination}
                fusion = Fusion(rule, per_probe=True)
                yield replace(trials[-1], fusion=fusion, labels=labels, detailed=False)

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        yield exhibits.create_summary_table(
            "modalities",
            "Each modality and each combination, with 95% intervals in brackets.",
            [replace(result, labels={}) for result in select_by_labels(results, part="modalities")],
        )
        yield exhibits.create_cross_table(
            "rules",
            f"Rank-1 of {' + '.join(self.modalities)} under each normalisation (rows) and "
            "combination (columns), with each probe's distances scaled to 0–100. A tie of the "
            "minimum is broken by the other scores.",
            select_by_labels(results, part="rules"),
            {"Normalisation": create_label_getter("normalisation")},
            create_label_getter("rule"),
        )


class Samples(Design):
    """Several images of one modality against one of each (paper A, section 13; paper B, VI).

    Every trial uses only the visits that have all conditions, so that the trials are comparable.
    Each part is trained by its own paper's method.
    """

    default_training = "disjoint"

    def create_trials(self) -> Iterable[Trial]:
        enrolled = self.list_conditions("gallery", self.experiment.gallery)
        probed = self.list_conditions("probe", self.experiment.probe)
        self._conditions = [name for name in probed if name in enrolled]
        if len(self._conditions) < 2:
            raise UnsupportedExperimentError(
                "This needs two conditions that occur in both the gallery and the probes."
            )
        self._gallery, self._probes = (
            _select_complete_visits(shots, self._conditions)
            for shots in (self.select_gallery(), self.select_probes())
        )
        if not self._gallery or not self._probes:
            raise UnsupportedExperimentError(
                f"Too few visits have all of {', '.join(self._conditions)}."
            )
        return [*self._create_paper_a_trials(), *self._create_paper_b_trials()]

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        symmetric = select_by_labels(results, part="B")
        yield exhibits.create_cross_table(
            "two-probes",
            "Rank-1 of one and of two probe images from a visit, against one gallery image "
            f"({self._conditions[0]}). Two modalities give one image each.",
            select_by_labels(results, part="A"),
            {"Probe images": create_label_getter("probes")},
            get_modality,
        )
        if not symmetric:
            return
        yield exhibits.create_cross_table(
            "samples",
            "Rank-1 with the same number of images in the gallery and in each probe.",
            symmetric,
            {"Images": create_label_getter("conditions")},
            get_modality,
        )
        get_count = exhibits.create_number_getter("images")
        yield Chart(
            "samples",
            "More images of one modality, beside one image of each: fused, at the left end. "
            "Bands are 95% intervals.",
            "Images of each modality, a side",
            "Rank-1",
            {"": exhibits.create_rank1_lines(symmetric, get_modality, get_count)},
        )
        yield from exhibits.create_roc_chart(
            [result for result in symmetric if result.distributions],
            lambda result: (
                "fused" if result.modality == "fused" else f"{get_count(result)} image(s)"
            ),
            f" of one to {len(self._conditions)} {symmetric[0].modality} images a side, as in "
            "paper B's figure 7",
        )

    def complete_caption(self, exhibit: Exhibit, results: Sequence[Result]) -> Exhibit:
        part = {"two-probes": "A", "samples": "B", "roc": "B"}.get(exhibit.name)
        shown = select_by_labels(results, part=part) if part else results
        return super().complete_caption(exhibit, shown)

    def _create_paper_a_trials(self) -> Iterator[Trial]:
        first, *others = self._conditions
        for probed in [[name] for name in self._conditions] + [[first, name] for name in others]:
            split = self._create_split(self.splits, [first], probed)
            labels = {"part": "A", "images": str(len(probed)), "probes": " + ".join(probed)}
            for modality in self.modalities:
                yield self.create_trial(split, [modality], **labels)
            if len(probed) == 1 and len(pair := self.modalities[:2]) == 2:
                yield replace(self.create_trial(split, pair, **labels), name=" + ".join(pair))

    def _create_paper_b_trials(self) -> Iterator[Trial]:
        splits = SplitFactory(self.experiment, self.splits.study_dataset, "gallery")
        for count in range(1, len(self._conditions) + 1):
            conditions = self._conditions[:count]
            split = self._create_split(splits, conditions, conditions)
            labels = {"part": "B", "images": str(count), "conditions": ", ".join(conditions)}
            for index, trial in enumerate(self.create_single_and_fused_trials(split, **labels)):
                is_plotted = index == 0 or (count == 1 and trial.name == "fused")
                yield replace(trial, detailed=is_plotted)

    def _create_split(
        self, splits: SplitFactory, enrolled: Sequence[str], probed: Sequence[str]
    ) -> DatasetSplit:
        rule = None
        if splits.trains_on_gallery:  # one face space for every number of images
            train = _select_conditions(self._gallery, self._conditions[:1])
            rule = TrainingRule(
                f"the gallery of {self._conditions[0]}",
                lambda _, index: splits.limit_training_set(
                    select_subjects(train, splits.fold_subjects[index])
                ),
            )
        return splits.create_split(
            _select_conditions(self._gallery, enrolled),
            _select_conditions(self._probes, probed),
            rule=rule,
            joined=len(probed) > 1,
        )


def _select_conditions(shots: Shots, conditions: Sequence[str]) -> Shots:
    return tuple(shot for shot in shots if shot.condition in conditions)


def _select_complete_visits(shots: Shots, conditions: Sequence[str]) -> Shots:
    selected = _select_conditions(shots, conditions)
    counts = Counter(visit for visit, _ in {(shot.visit, shot.condition) for shot in selected})
    return tuple(shot for shot in selected if counts[shot.visit] == len(conditions))
