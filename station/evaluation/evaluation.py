"""Entry points: one experiment, and the rank-1 rate of each week."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sessions.model import Progress
from station.context import StudyContext
from station.errors import StationError
from station.evaluation.experiment import (
    Experiment,
    ExperimentLike,
    UnsupportedExperimentError,
    resolve_experiment,
)
from station.evaluation.intervals import compute_rate_interval
from station.evaluation.metrics import Interval
from station.evaluation.results import Evaluation
from station.evaluation.runner import ExperimentRunner
from station.evaluation.selector import Selector
from station.recognition.faces import Failure


def evaluate_experiment(
    context: StudyContext,
    experiment: ExperimentLike,
    *,
    matcher: object = None,
    breakdown: object = None,
    scores: Path | str | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Run one experiment. `Study.evaluate` documents the arguments."""
    experiment = resolve_experiment(experiment, matcher, breakdown)
    scores_path = None if scores is None else Path(scores)
    if scores_path and (scores_path.is_dir() or not scores_path.parent.is_dir()):
        raise StationError(
            f"Cannot write the scores to {scores_path}. Name a file in a directory that exists."
        )
    with ExperimentRunner(context) as runner:
        (outcome,) = runner.run_experiments([experiment], progress, scores_path=scores_path)
        if isinstance(outcome, Failure):
            raise UnsupportedExperimentError(outcome.reason)
        return replace(outcome, notes=[*runner.get_notes(), *outcome.notes])


@dataclass(frozen=True)
class WeeklyRank1:
    week: int
    modality: str
    probes: int
    rank1: float
    interval: Interval


def compute_weekly_rank1(
    context: StudyContext, progress: Progress | None = None
) -> list[WeeklyRank1]:
    """Return each week's rank-1 rate against everyone's first shot, with the study's matcher.

    A week without a returning subject has no rate.
    """
    experiment = Experiment(
        matcher=context.settings.matching.matcher, gallery=Selector(visit="first", per_subject=1)
    )
    with ExperimentRunner(context) as runner:
        (outcome,) = runner.run_experiments([experiment], progress)
    rates = []
    for result in () if isinstance(outcome, Failure) else outcome.results:
        weeks = np.array([shot.week for shot in result.outcomes.probes])
        subjects = np.array([shot.subject for shot in result.outcomes.probes])
        for week in np.unique(weeks).tolist():
            correct = result.outcomes.correct[weeks == week]
            interval = compute_rate_interval(correct, subjects[weeks == week])
            rank1 = float(correct.mean())
            rates.append(WeeklyRank1(week, result.modality, len(correct), rank1, interval))
    return sorted(rates, key=lambda rate: rate.week)
