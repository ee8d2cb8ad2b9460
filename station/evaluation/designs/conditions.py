"""Designs that test every gallery condition against every probe condition."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from station.algorithms.matching.settings import FusionRule
from station.evaluation.designs import exhibits
from station.evaluation.designs.base import Design
from station.evaluation.designs.exhibits import create_label_getter, get_modality
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.results import Cell, Chart, Exhibit, Result, Series, Table
from station.evaluation.score_file import ScoreFile
from station.evaluation.selection import ShotDataset, exclude_shots
from station.evaluation.splits import DatasetSplit
from station.evaluation.trial import Fusion, Trial

_PAIR_COLUMNS = {"Gallery": create_label_getter("gallery"), "Probe": create_label_getter("probe")}
_RULES: dict[str, FusionRule] = {
    "rank sum": "rank_sum",
    "log-rank sum": "log_rank_sum",
    "score sum": "score_sum",
}


class Conditions(Design):
    """Rank-1 for each pair of conditions (paper A, sections 6 and 7)."""

    default_training = "disjoint"

    def iter_condition_pairs(self) -> Iterator[tuple[DatasetSplit, dict[str, str]]]:
        has_pair = False
        for enrolled in self.list_conditions("gallery", self.experiment.gallery):
            gallery = self.select_gallery(conditions=(enrolled,))
            for probed in self.list_conditions("probe", self.experiment.probe):
                if probes := exclude_shots(self.select_probes(conditions=(probed,)), gallery):
                    has_pair = True
                    with self.skip_if_unsupported(f"gallery {enrolled} against probes {probed}"):
                        split = self.splits.create_split(gallery, probes)
                        yield split, {"gallery": enrolled, "probe": probed}
        if not has_pair:
            raise UnsupportedExperimentError(
                "Every probe is a gallery image: the visits have one shot each."
            )

    def create_trials(self) -> Iterable[Trial]:
        for index, (split, labels) in enumerate(self.iter_condition_pairs()):
            yield from self.create_single_and_fused_trials(split, index == 0, **labels)

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        yield exhibits.create_cross_table(
            "conditions",
            "Rank-1 for each gallery condition (rows) and probe condition (columns). In brackets "
            "is the rank at which all probes are matched.",
            [result for group in exhibits.group_by_modality(results).values() for result in group],
            {"Modality": get_modality, "Gallery": create_label_getter("gallery")},
            create_label_getter("probe"),
            exhibits.format_rank1_and_worst_rank,
            sort_columns=True,
        )
        scope = ", for gallery {gallery} and probes {probe}".format_map(results[0].labels)
        yield from exhibits.create_histograms(results, scope)


class EyeError(Conditions):
    """The cost of random errors in the eye positions (paper A, section 10)."""

    def create_trials(self) -> Iterable[Trial]:
        modalities = [
            name
            for name in self.modalities
            if name != "range"
            and any(shot.eyes(name) for shot in self.dataset.shots)
            and not isinstance(self.create_method(name).matcher, ScoreFile)
        ]
        if not modalities:
            raise UnsupportedExperimentError(
                "Aligned crops, range scans and score files have no eye positions to move."
            )
        for split, labels in self.iter_condition_pairs():
            for name in modalities:
                trial = self.create_trial(split, [name], **labels, eyes="as placed")
                moved = replace(trial.methods[0], eye_seed=self.experiment.seed)
                yield trial
                yield replace(trial, methods=(moved,), labels=labels | {"eyes": "moved"})

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        def get_column(result: Result) -> str:
            return f"{result.modality}, {result.labels['eyes']}"

        yield exhibits.create_cross_table(
            "eye-error",
            "Rank-1 with the eyes as placed, and with each moved at random within 3×3 pixels of "
            "its source image. In brackets is the rank at which all probes are matched.",
            results,
            _PAIR_COLUMNS,
            get_column,
            exhibits.format_rank1_and_worst_rank,
        )
        caption = "Rank-1 before and after moving the eyes"
        yield _create_dot_chart("eye-error", caption, results, get_column)


class ConditionTests(Conditions):
    """McNemar's tests of lighting and of expression (paper A, section 12)."""

    def create_trials(self) -> Iterable[Trial]:
        pairs = list(self.iter_condition_pairs())
        if not any(_get_changed_factor(**labels) for _, labels in pairs):
            raise UnsupportedExperimentError(
                "No two conditions differ in lighting alone or in expression alone."
            )
        return [
            self.create_trial(split, [name], **labels)
            for split, labels in pairs
            for name in self.modalities
            if labels["gallery"] == labels["probe"] or _get_changed_factor(**labels)
        ]

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        for factor in ("lighting", "expression"):
            tests = [
                (changed, exhibits.compare_results(same, changed, pair_by="visit"))
                for group in exhibits.group_by_modality(results).values()
                for changed in group
                if _get_changed_factor(**changed.labels) == factor
                for gallery in [changed.labels["gallery"]]
                for same in exhibits.select_by_labels(group, gallery=gallery, probe=gallery)
            ]
            rows: list[list[Cell]] = [
                [
                    *(changed.modality, changed.labels["gallery"], changed.labels["probe"]),
                    *(test.pairs, test.only_first, test.only_second),
                    exhibits.format_p_value(test),
                ]
                for changed, test in tests
            ]
            if rows:
                count = sum(test.p < exhibits.SIGNIFICANCE_LEVEL for _, test in tests)
                self.findings[factor] = f"significant in {count} of {len(rows)}"
                yield Table(
                    factor,
                    f"The effect of {factor}: McNemar's exact test on two probes from each visit, "
                    f"one in the gallery's condition and one with the {factor} changed. "
                    f"Bold marks p < {exhibits.SIGNIFICANCE_LEVEL}.",
                    [
                        *("Modality", "Gallery", "Changed to", "Visits"),
                        *("Only same right", "Only changed right", "p"),
                    ],
                    rows,
                )


def _get_changed_factor(gallery: str, probe: str) -> str | None:
    """Return "expression" or "lighting" if two conditions differ in that alone."""
    first, second = gallery.partition("-"), probe.partition("-")
    differences = (first[0] != second[0], first[2] != second[2])
    return {(True, False): "expression", (False, True): "lighting"}.get(differences)


class FusionRules(Conditions):
    """Paper A's three fusion rules (section 13). With one modality, it fuses two matchers."""

    def create_trials(self) -> Iterable[Trial]:
        second_method = None
        if len(self.modalities) == 1:
            (modality,), name = (
                self.modalities,
                "csu" if self.experiment.matcher == "pca" else "pca",
            )
            second_method = self.create_method(modality, self.resolve_matcher(name, modality))
            self.follows_papers = False
            self.notes.append(
                f"There are only {modality} images, so two matchers are fused in place of two "
                "modalities. The papers have no such figure."
            )
        for split, labels in self.iter_condition_pairs():
            *inputs, fused = self.create_single_and_fused_trials(split, **labels)
            if second_method:
                methods = (*fused.methods, second_method)
                inputs = [
                    replace(
                        fused, methods=(method,), labels=labels | {"matcher": method.matcher_name}
                    )
                    for method in methods
                ]
                fused = replace(fused, name="fused", methods=methods)
            yield from inputs
            for name, rule in _RULES.items():
                fusion = Fusion(rule, fused.fusion.per_probe)
                yield replace(fused, fusion=fusion, labels=labels | {"rule": name})

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        inputs = dict.fromkeys(
            _get_input(result) for result in results if "rule" not in result.labels
        )
        yield exhibits.create_cross_table(
            "fusion",
            f"Rank-1 of {' and '.join(inputs)}, alone and under each rule. In brackets "
            "is the rank at which all probes are matched. Bold marks the best of a row.",
            results,
            _PAIR_COLUMNS,
            _get_input,
            exhibits.format_rank1_and_worst_rank,
            mark_best=True,
        )
        yield _create_dot_chart("fusion", "Rank-1 alone and under each rule", results, _get_input)

    def _choose_modalities(self, dataset: ShotDataset) -> tuple[str, ...]:
        is_unimodal = len(dataset.modalities) == 1 and not self.experiment.is_cross_spectral
        return dataset.modalities if is_unimodal else super()._choose_modalities(dataset)


def _get_input(result: Result) -> str:
    """Return the fusion rule of `result`, or else its matcher or modality."""
    return result.labels.get("rule") or result.labels.get("matcher") or result.modality


def _create_dot_chart(
    name: str, caption: str, results: Sequence[Result], get_column: exhibits.LabelGetter
) -> Chart:
    groups = exhibits.group_results(results, get_column)
    series = [
        Series(
            _get_input(group[0]),
            [column + 0.5 * ((index + 0.5) / len(group) - 0.5) for index in range(len(group))],
            [result.rank1 for result in group],
            "dots",
        )
        for column, group in enumerate(groups.values())
    ]
    caption += ": one dot for each pair of conditions."
    return Chart(name, caption, "", "Rank-1", {"": series}, categories=[*groups])
