"""The one path by which experiments are planned, scored and presented."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from sessions.model import Progress, Scope
from sessions.parallel import ProgressRange
from station.algorithms.imaging.types import Floats
from station.context import StudyContext
from station.evaluation.breakdown import create_breakdown_tables
from station.evaluation.comparators import create_comparator
from station.evaluation.designs import combining, conditions, curves, delays, matchers, training
from station.evaluation.designs.base import Design
from station.evaluation.disclosure import Disclosure
from station.evaluation.engine import DistanceEngine, MemoryBudget
from station.evaluation.experiment import (
    EIGENFACE_DESIGNS,
    DesignName,
    Experiment,
    UnsupportedExperimentError,
)
from station.evaluation.published import create_published_table
from station.evaluation.results import Evaluation, Exhibit, Result
from station.evaluation.score_export import export_scores
from station.evaluation.scoring import score_trial
from station.evaluation.selection import ShotDataset, Shots, get_subjects
from station.evaluation.splits import Fold
from station.evaluation.threshold_transfer import create_threshold_table
from station.evaluation.trial import Comparator, Method, Trial
from station.evaluation.trial_scores import TrialScores
from station.recognition.faces import Failure

_DESIGNS: dict[DesignName, type[Design]] = {
    "single": curves.Single,
    "conditions": conditions.Conditions,
    "session_against_lapse": delays.SessionAgainstLapse,
    "delays": delays.Delays,
    "eye_error": conditions.EyeError,
    "training_set": training.TrainingSet,
    "eigenvectors": training.Eigenvectors,
    "tuning": training.Tuning,
    "condition_tests": conditions.ConditionTests,
    "fusion_rules": conditions.FusionRules,
    "samples": combining.Samples,
    "modality_sets": combining.ModalitySets,
    "verification": curves.Verification,
    "matchers": matchers.Matchers,
    "open_set": curves.OpenSet,
}
_FEATURE_PROGRESS_FRACTION = 0.5


@dataclass(frozen=True)
class _Plan:
    design: Design
    trials: Sequence[Trial]


class ExperimentRunner:
    """Runs experiments on a snapshot of a study. They share features, models and results.

    Args:
        context: The open study.
        disclosure: What results may reveal about subjects. The default is everything.
        budget: Memory limits.
    """

    def __init__(
        self,
        context: StudyContext,
        disclosure: Disclosure | None = None,
        budget: MemoryBudget | None = None,
    ) -> None:
        self._record = record = context.record
        self._epoch = record.cache.get_epoch()
        self.dataset = ShotDataset.from_record(record, disclosure)
        budget = budget or MemoryBudget()
        self._engine = DistanceEngine(context, self.dataset, self._epoch, budget)
        self._comparators: dict[Hashable, Comparator] = {}
        self._last_probes: Shots = ()
        self._results: dict[Hashable, Result | Failure] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.close()

    @property
    def is_stale(self) -> bool:
        """Whether data was erased, or consent narrowed, after the snapshot."""
        return self._record.cache.get_epoch() != self._epoch

    def run_experiments(
        self,
        experiments: Sequence[Experiment],
        progress: Progress | None = None,
        *,
        scores_path: Path | None = None,
    ) -> list[Evaluation | Failure]:
        """Return each experiment's evaluation, or why the data cannot support it.

        `scores_path` receives the scores of a single experiment; see `export_scores`.
        """
        plans: dict[int, _Plan | Failure] = {}
        trials: list[Trial] = []
        # Eigenface designs fit a face space to plan, so they wait until the images are decoded.
        for is_eigenface, start in ((False, 0), (True, _FEATURE_PROGRESS_FRACTION)):
            for index, experiment in enumerate(experiments):
                if (experiment.design in EIGENFACE_DESIGNS) == is_eigenface:
                    plan = plans[index] = self._plan_experiment(experiment)
                    trials += plan.trials if isinstance(plan, _Plan) else ()
            stage = ProgressRange(progress, start, _FEATURE_PROGRESS_FRACTION)
            self._engine.prepare_features(trials, stage)
        self._score_trials(trials, ProgressRange(progress, _FEATURE_PROGRESS_FRACTION, 1))

        outcomes: list[Evaluation | Failure] = []
        for _, plan in sorted(plans.items()):
            try:
                outcomes.append(
                    self._evaluate_plan(plan, scores_path) if isinstance(plan, _Plan) else plan
                )
            except UnsupportedExperimentError as error:
                outcomes.append(Failure(str(error)))
        self._engine.distance_cache.save_tables()
        return outcomes

    def get_normalised_faces(self, modality: str, shots: Shots) -> tuple[Shots, Floats | None]:
        """Return the shots that have a face, and their masked pixels, or None if none has."""
        options = Experiment(matcher="csu").get_matcher_options(modality)
        spec = self._engine.get_feature_spec(options, modality)
        if usable := self._engine.select_usable(spec, shots):
            return usable, self._engine.get_features(spec, self._engine.get_shot_indices(usable))
        return (), None

    def get_notes(self) -> list[str]:
        """Return notes on the subjects and visits that every experiment leaves out or restricts."""
        visits = [visit for visit in self._record.visits.list_visits() if visit.accepted]
        consenting = {subject.id for subject in self._record.subjects.list_subjects(Scope.MATCHING)}
        notes = []
        if excluded := {visit.subject for visit in visits} - consenting:
            notes.append(
                f"{len(excluded)} subject(s) take no part: their consent does not cover matching."
            )
        included, disclosure = get_subjects(self.dataset.shots), self.dataset.disclosure
        disputed = sorted(
            (disclosure.format_subject(visit.subject), visit.week)
            for visit in visits
            if visit.disputed and visit.subject in included
        )
        if disputed:
            notes.append(
                f"{len(disputed)} visit(s) are disputed, and so in no gallery or training set. "
                "They count as probes, since dropping them would inflate the rates: "
                f"{'; '.join(f'{subject}, week {week}' for subject, week in disputed)}."
            )
        return notes

    def _plan_experiment(self, experiment: Experiment) -> _Plan | Failure:
        if not self.dataset.shots:
            return Failure(
                f"{self._record.path.name} has no accepted shot of a subject whose consent covers "
                "matching. Capture or import some first."
            )
        try:
            for covariate in experiment.breakdown:
                self.dataset.get_covariate(covariate)
            design = _DESIGNS[experiment.design](experiment, self.dataset, self._engine)
            return _Plan(design, list(design.create_trials()))
        except UnsupportedExperimentError as error:
            return Failure(str(error))

    def _score_trials(self, trials: Iterable[Trial], progress: Progress) -> None:
        pending = {trial.key: trial for trial in trials if trial.key not in self._results}
        done, total = 0, sum(map(_count_probes, pending.values()))
        for trial in sorted(pending.values(), key=_get_locality_key):
            self._engine.progress_callback = partial(progress, done, total)
            try:
                self._results[trial.key] = self._score_trial(trial)
            except UnsupportedExperimentError as error:
                self._results[trial.key] = Failure(str(error))
            done += _count_probes(trial)
            progress(done, total)
        self._engine.progress_callback = None

    def _score_trial(self, trial: Trial) -> Result:
        scores = self._get_scores(trial)
        # Consecutive results mostly have the same probes, and share one tuple of them.
        if scores.probes == self._last_probes:
            scores.probes = self._last_probes
        self._last_probes = scores.probes
        return score_trial(scores)

    def _get_scores(self, trial: Trial) -> TrialScores:
        return TrialScores(trial, self._get_comparator)

    def _get_comparator(self, method: Method, fold: Fold) -> Comparator:
        key = method, *fold.key[:2]
        if key not in self._comparators:
            self._comparators[key] = create_comparator(self._engine, method, fold)
        return self._comparators[key]

    def _evaluate_plan(self, plan: _Plan, scores_path: Path | None) -> Evaluation:
        design, experiment = plan.design, plan.design.experiment
        scored: list[tuple[Trial, Result]] = []
        failures: Counter[str] = Counter()
        for trial in plan.trials:
            if isinstance(result := self._results[trial.key], Failure):
                failures[result.reason] += 1
            else:
                training = trial.split.training if result.training_images else "nothing"
                result = replace(
                    result, modality=trial.name, labels=trial.labels, training=training
                )
                scored.append((trial, result))
        if not scored:
            default = "No probe is of a subject in the gallery."
            raise UnsupportedExperimentError([*failures, *design.skip_reasons, default][0])

        results = [result for _, result in scored]
        exhibits: list[Exhibit] = list(design.create_exhibits(results))
        exhibits += create_breakdown_tables(design, scored, self._score_trial)
        if experiment.threshold:
            verified = [self._get_scores(trial) for trial, result in scored if result.distributions]
            exhibits.append(create_threshold_table(design, experiment.threshold, verified))
        if experiment.published and design.follows_papers:
            exhibits.append(create_published_table(experiment.published, results, design.findings))
        score_files = []
        if scores_path:
            scores = [self._get_scores(trial) for trial, _ in scored]
            score_files = export_scores(self._record, scores, scores_path)
        return Evaluation(
            title=experiment.title,
            description=experiment.description,
            results=results,
            exhibits=[design.complete_caption(exhibit, results) for exhibit in exhibits],
            notes=[
                *design.notes,
                *(f"Not run: {count} of the trials. {text}" for text, count in failures.items()),
            ],
            left_out=self.dataset.disclosure.redact_exceptions(design.collect_exceptions(results)),
            simulated=bool(self._record.shots.simulated),
            same_session=design.is_same_session,
            score_files=score_files,
        )


def _count_probes(trial: Trial) -> int:
    return sum(len(fold.probes) for fold in trial.split.folds)


def _get_locality_key(trial: Trial) -> tuple[str, bool, str, str]:
    """Order trials so that each finds its features, templates and distances still in memory."""
    train, gallery, probes = trial.split.folds[0].key
    return probes, trial.methods[0].eye_seed is not None, train, gallery
