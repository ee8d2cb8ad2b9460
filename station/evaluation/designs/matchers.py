"""The design that compares matchers on the same probes (paper A, section 14)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from station.algorithms.matching.settings import MatcherOptions
from station.evaluation.designs import exhibits
from station.evaluation.designs.base import Design
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.matcher_settings import MatcherChoice
from station.evaluation.results import Exhibit, Result
from station.evaluation.score_file import ScoreFile
from station.evaluation.splits import DatasetSplit
from station.evaluation.trial import Trial


class Matchers(Design):
    """The experiment's matchers beside the built-in ones and the score files."""

    def create_trials(self) -> Iterable[Trial]:
        self._names: list[str] = []
        choices: list[MatcherChoice] = []
        for choice in (self.experiment.matcher, "csu", "pca", *self.experiment.matchers):
            if choice != "deep" and choice not in choices:
                choices.append(choice)
                yield from self._create_matcher_trials(choice)
        with self.skip_if_unsupported("the deep matcher"):
            if "visible" not in self.modalities:
                raise UnsupportedExperimentError("It takes visible images only.")
            self.engine.get_feature_spec(MatcherOptions(matcher="deep"), "visible")
            trials = self._create_matcher_trials("deep")
            yield from (trial for trial in trials if "visible" in trial.modalities)
        yield from self._create_score_file_trials(self.create_default_split())

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        yield exhibits.create_summary_table("summary", exhibits.SUMMARY_CAPTION, results)
        groups = exhibits.group_results(results, exhibits.create_label_getter("matcher"))
        panels = {key: exhibits.create_cmc_chart(group).panels[""] for key, group in groups.items()}
        yield replace(exhibits.create_cmc_chart(results), panels=panels)
        pairs = [
            pair
            for group in exhibits.group_by_modality(results).values()
            for pair in combinations(group, 2)
        ]
        first_results = [group[0] for group in groups.values()]
        pairs += [
            (other, result)
            for result in first_results
            for other in first_results
            if result.modality == "outside" != other.modality
        ]
        # Paper A's question: does another matcher on one modality beat the first one's fusion?
        fused = max(next(iter(groups.values())), key=lambda result: len(result.modalities))
        pairs += [(fused, other) for other in first_results[1:]]
        yield from exhibits.create_mcnemar_table(dict.fromkeys(pairs))

    def _index_score_files(self) -> dict[str, ScoreFile]:
        """Return none: here a score file is compared with the matcher, and does not replace it."""
        return {}

    def _reserve_name(self, name: str) -> str:
        self._names.append(name)
        return name if (count := self._names.count(name)) == 1 else f"{name} {count}"

    def _create_matcher_trials(self, choice: MatcherChoice) -> Iterator[Trial]:
        gallery = self.select_gallery()
        rule = self.splits.get_default_rule(gallery, choice)
        split = self.splits.create_split(gallery, self.select_probes(), rule=rule)
        methods = {
            modality: self.create_method(modality, self.resolve_matcher(choice, modality))
            for modality in self.modalities
        }
        name = self._reserve_name(methods[self.modalities[0]].matcher_name)
        trials = self.create_single_and_fused_trials(split, True, matcher=name)
        if len(self.modalities) == 3:  # paper A's pair, which then differs from "fused"
            trials.insert(-1, self.create_trial(split, ("visible", "thermal"), True, matcher=name))
        for trial in trials:
            yield replace(trial, methods=tuple(methods[modality] for modality in trial.modalities))

    def _create_score_file_trials(self, split: DatasetSplit) -> Iterator[Trial]:
        """Score each file alone, fused with the experiment's matcher, and with the other files."""
        stated = []
        for file in self.score_files:
            modality = file.modality or self.modalities[0]
            if modality not in self.modalities:
                raise UnsupportedExperimentError(
                    f"{file.path.name} states the modality {modality}, and the experiment has "
                    f"{' and '.join(self.modalities)}. Correct the file's modality."
                )
            method = self.create_method(modality, file)
            trial = self.create_trial(
                split, [modality], True, matcher=self._reserve_name(file.name)
            )
            trial = replace(trial, methods=(method,))
            yield trial if file.modality else replace(trial, name="outside")
            if file.modality:
                stated.append(method)
                other_modalities = [name for name in self.modalities if name != modality]
                others = tuple(map(self.create_method, other_modalities or [modality]))
                label = f"{trial.labels['matcher']} + {others[0].matcher_name}"
                yield replace(
                    trial, name="fused", methods=(method, *others), labels={"matcher": label}
                )
        if len(stated) > 1:
            label = " + ".join(method.matcher_name for method in stated)
            yield replace(trial, name="fused", methods=tuple(stated), labels={"matcher": label})
