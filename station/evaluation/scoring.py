"""Computes a trial's result from its distances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sessions.parallel import map_parallel
from station.algorithms.imaging.types import RealArray
from station.evaluation import intervals, metrics
from station.evaluation.metrics import Interval, Ints, Roc
from station.evaluation.results import ProbeOutcomes, Result, ScoreDistributions
from station.evaluation.trial_scores import TrialScores

OPEN_SET_FPIRS = (0.001, 0.01, 0.1)
_SORT_CELLS = 2_000_000
_MAX_ROC_POINT_COUNT = 2000
"""For a trial that is not detailed, of which a report holds hundreds."""


@dataclass(frozen=True, eq=False)
class _Verification:
    eer: float | None = None
    roc: Roc | None = None
    eer_interval: Interval | None = None
    distributions: ScoreDistributions | None = None


def score_trial(scores: TrialScores) -> Result:
    trial, probes = scores.trial, scores.probes
    ranks, mated = np.empty((2, len(probes)))
    best_non_mated: list[str] = []
    extremes: list[float] = []
    for block in scores.iter_blocks():
        ranks[block.rows], mated[block.rows] = block.ranks, block.mated
        distances = block.non_mated
        best_non_mated += map(block.subjects.__getitem__, distances.argmin(axis=1).tolist())
        if trial.detailed:
            extremes += (
                distances.min(),
                distances.max(where=np.isfinite(distances), initial=-np.inf),
            )

    subject_indices = np.unique([shot.subject for shot in probes], return_inverse=True)[1]
    verification = _Verification()
    if not trial.ranks_only:
        verification = _score_verification(scores, mated, ranks, subject_indices, extremes)
    distributions = verification.distributions
    non_mated_probe_count = len(distributions.non_mated_minima) if distributions else 0
    gallery = tuple(shot for fold in scores.folds for shot in fold.gallery)
    training_count = max(
        len(comparator.train) for fold in scores.folds for comparator in fold.comparators
    )
    return Result(
        modality=trial.name,
        labels=trial.labels,
        gallery=len(gallery),
        gallery_subjects=sum(len(fold.subjects) for fold in scores.folds),
        folds=len(scores.folds),
        ranked_subjects=max(len(fold.subjects) for fold in scores.folds),
        probes=len(probes),
        probe_subjects=int(subject_indices.max()) + 1,
        rank1=float(np.mean(ranks == 1)),
        rank1_interval=intervals.compute_rate_interval(ranks == 1, subject_indices),
        all_matched_rank=int(ranks.max()) if np.isfinite(ranks).all() else None,
        eer=verification.eer,
        eer_interval=verification.eer_interval,
        strangers=non_mated_probe_count,
        open_set={
            str(fpir): metrics.compute_open_set_rate(
                distributions.rank1_distances, distributions.non_mated_minima, fpir
            )
            for fpir in OPEN_SET_FPIRS
            if distributions and fpir * non_mated_probe_count >= 1
        },
        modalities=trial.modalities,
        settings=trial.get_settings(),
        training=trial.split.training,
        training_images=training_count,
        training_overlap=trial.split.overlap if training_count else "none",
        probes_seen=len(trial.split.seen_probes),
        roc=verification.roc,
        outcomes=ProbeOutcomes(probes, ranks, tuple(best_non_mated), gallery),
        distributions=distributions,
        left_out=list(scores.iter_exceptions(ranks)),
    )


def _score_verification(
    scores: TrialScores,
    mated: RealArray,
    ranks: RealArray,
    subject_indices: Ints,
    extremes: Sequence[float],
) -> _Verification:
    """Let every probe claim each gallery subject of its fold, in a second pass over the blocks."""
    finite = np.sort(mated[np.isfinite(mated)])
    is_detailed = scores.trial.detailed and len(finite) > 0
    edges = _choose_bin_edges(finite, extremes) if is_detailed else np.empty(0)
    thresholds = np.unique(np.concatenate([finite, edges, [np.finfo(np.float32).max]]))
    coarse = intervals.choose_resampling_thresholds(finite) if is_detailed else thresholds[:0]

    count_accepts = partial(metrics.count_below_thresholds, thresholds=thresholds)
    false_accepts = np.zeros((len(thresholds), 2), int)
    by_subject = np.zeros((2, subject_indices.max() + 1, len(coarse), 2), np.float32)
    for block in scores.iter_blocks():
        parts = np.array_split(block.non_mated, 1 + block.non_mated.size // _SORT_CELLS)
        false_accepts += sum(map_parallel(count_accepts, parts))
        for subject in np.unique(subject_indices[block.rows]) if is_detailed else ():
            rows = subject_indices[block.rows] == subject
            by_subject[0, subject] += metrics.count_below_thresholds(block.mated[rows], coarse)
            by_subject[1, subject] += metrics.count_below_thresholds(block.non_mated[rows], coarse)
    non_mated_count = int(scores.non_mated_counts.sum())
    roc = Roc.from_counts(count_accepts(mated), len(mated), false_accepts, non_mated_count)
    eer = float(roc.eer)
    if not is_detailed:
        return _Verification(eer, roc.simplify_curve(_MAX_ROC_POINT_COUNT))

    claim_counts = np.array(
        [np.bincount(subject_indices, weights) for weights in (None, scores.non_mated_counts)]
    )
    cumulative_counts = false_accepts[np.searchsorted(thresholds, edges), 1]
    cumulative_counts[0] = 0
    minima = [
        distances.min(axis=1)
        for fold in scores.folds
        for _, distances in fold.iter_distances(fold.non_mated_probes)
    ]
    distributions = ScoreDistributions(
        edges=edges,
        mated_fractions=np.histogram(finite, edges)[0] / len(mated),
        non_mated_fractions=np.diff(cumulative_counts) / non_mated_count,
        non_mated_count=non_mated_count,
        rank1_distances=np.where(ranks == 1, mated, np.inf),
        non_mated_minima=np.concatenate([np.empty(0), *minima]),
    )
    interval = intervals.compute_eer_interval(eer, by_subject, claim_counts)
    return _Verification(eer, roc.simplify_curve(), interval, distributions)


def _choose_bin_edges(sorted_mated: RealArray, non_mated_extremes: Sequence[float]) -> RealArray:
    bin_count = int(np.clip(3 * np.sqrt(len(sorted_mated)), 15, 60))
    values = [sorted_mated[0], sorted_mated[-1], *filter(np.isfinite, non_mated_extremes)]
    low, high = float(min(values)), float(max(values))
    return np.linspace(low, max(high, low + 1e-3), bin_count + 1)
