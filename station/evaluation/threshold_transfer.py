"""Chooses a verification threshold on one set of probes, and measures it on another."""

from collections.abc import Iterator, Sequence

import numpy as np

from station.evaluation import intervals, metrics
from station.evaluation.designs.base import Design
from station.evaluation.designs.exhibits import format_label, format_percent
from station.evaluation.experiment import ThresholdSettings, UnsupportedExperimentError
from station.evaluation.metrics import Bools
from station.evaluation.results import Cell, Number, Table
from station.evaluation.selector import Selector
from station.evaluation.trial_scores import TrialScores


def create_threshold_table(
    design: Design, settings: ThresholdSettings, trials: Sequence[TrialScores]
) -> Table:
    """Return a row for each trial and each division into development and test probes."""
    if not trials:
        raise UnsupportedExperimentError(
            f"The design {design.experiment.design} measures no verification errors, so it takes "
            "no 'threshold'. Use the design single or verification."
        )
    rate = settings.false_accept_rate
    rows: list[list[Cell]] = [
        [
            format_label(scores.trial.labels, scores.trial.name),
            name,
            *_transfer_threshold(scores, mask, rate),
        ]
        for scores in trials
        for name, mask in _iter_development_masks(design, settings, scores)
    ]
    return Table(
        "threshold",
        f"A threshold chosen for a false accept rate (FAR) of {100 * rate:g}% on development "
        "probes, and the FAR and false reject rate (FRR) that it gives on the other probes, with "
        "95% intervals in brackets. A dash marks too few development comparisons.",
        ["Result", "Chosen on", "Test probes", "Distance below", "FAR %", "FRR %"],
        rows,
    )


def _iter_development_masks(
    design: Design, settings: ThresholdSettings, scores: TrialScores
) -> Iterator[tuple[str, Bools]]:
    if design.experiment.folds and not settings.development:
        for number, subjects in enumerate(design.splits.fold_subjects, 1):
            is_development = [shot.subject not in subjects for shot in scores.probes]
            if not all(is_development):
                yield f"all but fold {number}", np.array(is_development)
        return
    selector = settings.development or Selector(share=0.5, seed=design.experiment.seed)
    uuids = {shot.uuid for shot in design.dataset.require_shots("development", selector)}
    is_development = [shot.uuid in uuids for shot in scores.probes]
    if all(is_development) or not any(is_development):
        raise UnsupportedExperimentError(
            f"The development selector {selector} matches {'all' if is_development[0] else 'none'} "
            "of the probes. Choose one that divides them."
        )
    yield str(selector), np.array(is_development)


def _transfer_threshold(scores: TrialScores, is_development: Bools, rate: float) -> list[Cell]:
    """Return the test probe count, the threshold, and the test FAR and FRR."""
    is_test = ~is_development
    allowed_count = metrics.count_allowed_errors(
        rate, scores.non_mated_counts[is_development].sum()
    )
    if not allowed_count:
        return [int(is_test.sum()), None, None, None]
    smallest = np.full(allowed_count + 1, np.inf)
    for block in scores.iter_blocks():
        candidates = np.append(smallest, block.non_mated[is_development[block.rows]])
        smallest = np.partition(candidates, allowed_count)[: allowed_count + 1]
    threshold = smallest[-1]

    false_accepts, false_rejects = np.empty((2, len(scores.probes)))
    for block in scores.iter_blocks():
        false_accepts[block.rows] = np.count_nonzero(block.non_mated < threshold, axis=1)
        false_rejects[block.rows] = block.mated >= threshold
    subjects = np.array([shot.subject for shot in scores.probes])[is_test]
    subject_indices = np.unique(subjects, return_inverse=True)[1]
    cells: list[Cell] = [len(subjects), Number(float(threshold), ".4g")]
    for errors, attempts in (
        (false_accepts, scores.non_mated_counts),
        (false_rejects, np.ones(len(is_test))),
    ):
        events, totals = (np.bincount(subject_indices, x[is_test]) for x in (errors, attempts))
        interval = intervals.compute_ratio_interval(events, totals)
        cells.append(format_percent(events.sum() / totals.sum(), interval))
    return cells
