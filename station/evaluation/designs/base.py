"""The base class of the designs."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from typing import ClassVar

from station.algorithms.matching.settings import MatcherOptions
from station.evaluation.engine import DistanceEngine
from station.evaluation.experiment import Experiment, TrainingSource, UnsupportedExperimentError
from station.evaluation.matcher_settings import BUILTIN_MATCHERS, MatcherChoice
from station.evaluation.messages import format_training
from station.evaluation.results import Exhibit, Result, ShotException
from station.evaluation.score_file import ScoreFile
from station.evaluation.selection import ShotDataset, Shots, exclude_shots
from station.evaluation.selector import Selector
from station.evaluation.splits import DatasetSplit, SplitFactory
from station.evaluation.trial import AnyMatcher, Fusion, Method, Trial


class Design(ABC):
    """Turns one experiment into trials, and their results into tables and charts.

    Attributes:
        experiment: The experiment, with any substituted conditions.
        dataset: The shots that may be gallery images or probes.
        modalities: The probe modalities to test.
        skip_reasons: Why the parts that were skipped could not run.
        findings: Outcomes other than rates, by the `measure` of the experiment's `published` rows.
        is_same_session: Whether the same-session fallback is in use.
        follows_papers: False if a fallback makes the papers' figures incomparable.
    """

    default_training: ClassVar[TrainingSource] = "gallery"

    def __init__(
        self, experiment: Experiment, dataset: ShotDataset, engine: DistanceEngine
    ) -> None:
        self.experiment, self.engine = experiment, engine
        self.notes: list[str] = []
        self.skip_reasons: list[str] = []
        self.findings: dict[str, str] = {}
        self.modalities = self._choose_modalities(dataset)
        self.splits = SplitFactory(experiment, dataset, self.default_training)
        self.dataset = self.splits.dataset
        self.is_same_session = (
            experiment.same_session_fallback
            and experiment.probe.visit == "later"
            and not self.dataset.has_later_visits
        )
        self.follows_papers = not (self.is_same_session or self.splits.is_fallback)
        if self.splits.is_fallback:
            self.notes.append(
                "Disjoint training needs 4 subjects, so the gallery is the training set. That "
                "inflates the rates, and the papers' figures are not shown."
            )
        if self.is_same_session:
            self._use_same_session()
        elif experiment.any_condition:
            self._replace_selectors(*map(self._substitute_condition, self._selectors))
        self.score_files = [engine.get_score_file(*item) for item in experiment.score_files.items()]
        self._substitutes = self._index_score_files()

    @abstractmethod
    def create_trials(self) -> Iterable[Trial]:
        """Raise `UnsupportedExperimentError` if the study lacks what the design needs."""

    @abstractmethod
    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        """Present the results of the trials that could be scored."""

    def collect_exceptions(self, results: Sequence[Result]) -> list[ShotException]:
        return list(dict.fromkeys(item for result in results for item in result.left_out))

    def complete_caption(self, exhibit: Exhibit, results: Sequence[Result]) -> Exhibit:
        """Return `exhibit` with the training method, and any fallback, in its caption."""
        fallback = "Gallery and probes are from the same session." * self.is_same_session
        sentences = filter(None, (exhibit.caption, fallback, format_training(results)))
        return replace(exhibit, caption=" ".join(sentences))

    def select_gallery(self, **keys: object) -> Shots:
        return self.dataset.require_shots("gallery", self.experiment.gallery.replace_keys(**keys))

    def select_probes(self, **keys: object) -> Shots:
        probes = self.dataset.require_shots("probe", self.experiment.probe.replace_keys(**keys))
        if self.is_same_session and not (probes := exclude_shots(probes, self.select_gallery())):
            raise UnsupportedExperimentError(
                "Each subject has one shot, and no subject has come back for a second week."
            )
        return probes

    def list_conditions(self, role: str, selector: Selector) -> list[str]:
        """Return the conditions that `selector` matches, in its own order or else sorted."""
        shots = self.dataset.require_shots(role, selector.replace_keys(per_subject=None))
        present = {shot.condition for shot in shots}
        return [name for name in selector.conditions or sorted(present) if name in present]

    def create_default_split(self) -> DatasetSplit:
        return self.splits.create_split(self.select_gallery(), self.select_probes())

    def resolve_matcher(self, choice: MatcherChoice, modality: str) -> AnyMatcher:
        """Return `choice` as a matcher. Only the experiment's own takes its options."""
        if choice not in BUILTIN_MATCHERS:
            return self.engine.get_custom_matcher(choice)
        if choice == self.experiment.matcher:
            return self.experiment.get_matcher_options(modality)
        return MatcherOptions(matcher=choice)

    def create_method(self, modality: str, matcher: AnyMatcher | None = None) -> Method:
        """Create a method with `matcher`, or else the modality's score file or the experiment's."""
        matcher = (
            matcher
            or self._substitutes.get(modality)
            or self.resolve_matcher(self.experiment.matcher, modality)
        )
        gallery_modality = self.experiment.gallery.modality or modality
        projection = None if gallery_modality == modality else self.experiment.projection
        return Method(modality, gallery_modality, matcher, projection=projection)

    def create_trial(
        self,
        split: DatasetSplit,
        modalities: Sequence[str],
        detailed: bool = False,
        /,
        **labels: str,
    ) -> Trial:
        name = "fused" if len(modalities) == len(self.modalities) > 1 else " + ".join(modalities)
        if self.experiment.is_cross_spectral:
            name += f" against {self.experiment.gallery.modality}"
        fusion = Fusion(self.experiment.fusion, self.experiment.scaling == "probe")
        methods = tuple(map(self.create_method, modalities))
        return Trial(name, split, methods, fusion, labels, detailed)

    def create_single_and_fused_trials(
        self, split: DatasetSplit, detailed: bool = False, /, **labels: str
    ) -> list[Trial]:
        subsets = dict.fromkeys([*((name,) for name in self.modalities), self.modalities])
        return [self.create_trial(split, subset, detailed, **labels) for subset in subsets]

    def create_combination_trials(self, split: DatasetSplit) -> list[Trial]:
        return [
            self.create_trial(split, subset, True)
            for size in range(1, len(self.modalities) + 1)
            for subset in combinations(self.modalities, size)
        ]

    @contextmanager
    def skip_if_unsupported(self, part: str) -> Iterator[None]:
        """Skip the block, with a note about `part`, if the data cannot support it."""
        try:
            yield
        except UnsupportedExperimentError as error:
            self.skip_reasons.append(str(error))
            self.notes.append(f"Not run: {part}. {error}")

    @property
    def _selectors(self) -> tuple[Selector, Selector]:
        return self.experiment.gallery, self.experiment.probe

    def _replace_selectors(self, gallery: Selector, probe: Selector) -> None:
        self.experiment = self.experiment.model_copy(update={"gallery": gallery, "probe": probe})

    def _choose_modalities(self, dataset: ShotDataset) -> tuple[str, ...]:
        stated = [selector.modality for selector in self._selectors if selector.modality]
        required = stated or self.experiment.modalities or dataset.modalities
        if missing := [name for name in required if name not in dataset.modalities]:
            raise UnsupportedExperimentError(
                f"This needs {' and '.join(missing)} images, and the study has only "
                f"{' and '.join(dataset.modalities)} ones."
            )
        return tuple(stated[-1:] or required)

    def _index_score_files(self) -> dict[str, ScoreFile]:
        """Return the score files that replace the experiment's matcher, by modality."""
        files: dict[str, ScoreFile] = {file.modality or "": file for file in self.score_files}
        if len(files) < len(self.score_files) or not files.keys() <= set(self.modalities):
            raise UnsupportedExperimentError(
                f"Each of 'score_files' needs its own modality, one of {', '.join(self.modalities)}"
                ": write MODALITY:FILE. To compare score files, use 'design: matchers'."
            )
        return files

    def _substitute_condition(self, selector: Selector) -> Selector:
        counts = Counter(shot.condition for shot in self.dataset.shots)
        if not selector.conditions or counts.keys() & selector.conditions:
            return selector
        substitute = counts.most_common(1)[0][0]
        note = f"The study has no {', '.join(selector.conditions)} shots, so {substitute} is used."
        if note not in self.notes:
            self.notes.append(note)
        return selector.replace_keys(conditions=(substitute,))

    def _use_same_session(self) -> None:
        """Enrol FA and probe with FB of the first visit, or else with its other shots."""
        present = sorted({shot.condition for shot in self.dataset.shots})

        def choose_conditions(selector: Selector, candidates: list[str]) -> tuple[str, ...]:
            if selector.conditions is None:
                return tuple(candidates)
            lightings = {name.partition("-")[2] for name in selector.conditions}
            return (min(candidates, key=lambda name: name.partition("-")[2] not in lightings),)

        gallery, probe = self._selectors
        neutral = [name for name in present if name.partition("-")[0] == "FA"] or present[:1]
        enrolled = choose_conditions(gallery, neutral)
        others = [name for name in present if name not in enrolled] or present
        smiling = [name for name in others if name.partition("-")[0] == "FB"] or others
        probed = choose_conditions(probe, smiling)
        self._replace_selectors(
            gallery.replace_keys(conditions=enrolled),
            probe.replace_keys(visit="first", conditions=probed),
        )
        self.notes.append(
            f"No subject has come back for a second week, so the gallery is {', '.join(enrolled)} "
            f"and the probes are {', '.join(probed)} of the same visit. That is easier than a time "
            "lapse"
            + (", and the papers' figures are not shown." if self.experiment.published else ".")
        )
