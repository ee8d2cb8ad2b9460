"""Fusion of distances across modalities, and across several images of one subject.

A matrix has a row for each probe and a column for each gallery subject. NaN or infinity marks a
comparison that could not be made. A result has no NaN: it is infinite where every input is missing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from station.algorithms.matching.settings import FusionRule

RULES: tuple[FusionRule, ...] = get_args(FusionRule)

DistanceMatrix = NDArray[np.float64]

_OFFSET = 1.0
"""Added to each score of 0 to 100 in a product or logarithm, so that one zero cannot decide it."""
_TIE_BREAK_WEIGHT = 1e-9


@dataclass(frozen=True)
class DistanceScale:
    """A mapping of one modality's distances to 0–100 that is fixed before any probe is seen."""

    low: float
    high: float

    @classmethod
    def from_distances(cls, distances: ArrayLike) -> Self:
        """Return the scale that spans the finite `distances`."""
        values = np.asarray(distances)
        finite = values[np.isfinite(values)]
        return cls(float(finite.min()), float(finite.max())) if finite.size else cls(0.0, 1.0)


def fuse_distances(
    distances: Sequence[ArrayLike],
    rule: FusionRule = "score_sum",
    scales: Sequence[DistanceScale] | None = None,
) -> DistanceMatrix:
    """Fuse one distance matrix per modality into one. The first breaks ties of the rank rules.

    Without `scales`, each probe's distances are stretched over 0–100, as in the papers. That gives
    every non-mated probe a perfect best score, so it is valid for closed-set ranks only. A missing
    modality counts as the mean of the others. The sum of the scores breaks ties of the minimum.
    """
    stack = np.array(distances, np.float64)
    stack[np.isinf(stack)] = np.nan
    if rule in ("rank_sum", "log_rank_sum"):
        return _fuse_ranks(stack, logarithm=rule == "log_rank_sum")

    normalisation, combination = ("linear_sum" if rule == "score_sum" else rule).split("_")
    scores = _scale_linearly(stack, scales)
    weights = np.ones((*scores.shape[:2], 1))
    if normalisation == "logarithmic":
        scores = 100 * np.log1p(np.maximum(scores, 0) / _OFFSET) / np.log1p(100 / _OFFSET)
    elif normalisation == "exponential":
        scores = 100 * np.expm1(np.minimum(scores, 1e4) / 100) / np.expm1(1)
    elif normalisation == "weighted":
        weights = compute_confidence_weights(scores)[..., None]

    if combination == "sum":
        return _compute_weighted_sum(scores, weights)
    if combination == "product":
        return np.exp(_compute_weighted_sum(np.log(np.maximum(scores, 0) + _OFFSET), weights))
    # Dividing by the weight keeps a low-confidence modality from supplying the minimum.
    weighted = (scores + _OFFSET) / weights - _OFFSET
    # Per-probe scaling gives each modality's best subject the same score, so ties are common.
    tie_breaker = _TIE_BREAK_WEIGHT * _compute_weighted_sum(scores, weights)
    return np.asarray(np.fmin.reduce(weighted, axis=0, initial=np.inf) + tie_breaker)


def compute_confidence_weights(scores: DistanceMatrix) -> DistanceMatrix:
    """Return paper B's weight of each row: (s₂ − s₁) / (s₃ − s₁) of its three best distances.

    It is 1 with fewer than three distances. It is at least 0.001, so that modalities whose best
    distances all tie have equal weights.
    """
    if scores.shape[-1] < 3:
        return np.ones(scores.shape[:-1])
    first, second, third = np.moveaxis(np.partition(scores, (0, 1, 2))[..., :3], -1, 0)
    weights = np.divide(second - first, third - first, np.zeros_like(first), where=third > first)
    return np.where(np.isnan(third), 1.0, np.maximum(weights, 1e-3))


def average_by_label(
    distances: ArrayLike, labels: Sequence[str], axis: int = 1
) -> tuple[list[str], DistanceMatrix]:
    """Return the sorted unique `labels`, and the mean of the finite distances for each.

    The mean ranks as the papers' sum does, and is unbiased by unequal image counts. `axis` 1
    averages gallery images, and 0 averages probes.
    """
    values = np.moveaxis(np.asarray(distances), axis, 0)
    unique_labels, groups, sizes = np.unique(
        np.asarray(labels, object), return_inverse=True, return_counts=True
    )
    order, starts = np.argsort(groups, kind="stable"), np.cumsum(sizes) - sizes
    totals = np.zeros((len(unique_labels), *values.shape[1:]))
    counts = np.zeros(totals.shape, np.int32)
    # One member of every group per iteration: `reduceat` is slow on small groups.
    for member_index in range(sizes.max(initial=0)):
        active = slice(None) if member_index < sizes.min() else sizes > member_index
        member_values = values[order[starts[active] + member_index]]
        finite = np.isfinite(member_values)
        totals[active] += member_values if finite.all() else np.where(finite, member_values, 0)
        counts[active] += finite
    means = np.divide(totals, counts, np.full(totals.shape, np.inf), where=counts > 0)
    return unique_labels.tolist(), np.moveaxis(means, 0, axis)


def _scale_linearly(
    stack: DistanceMatrix, scales: Sequence[DistanceScale] | None
) -> DistanceMatrix:
    """Map distances to 0–100, in place."""
    if scales is None:
        low = np.fmin.reduce(stack, axis=2, keepdims=True, initial=np.nan)
        high = np.fmax.reduce(stack, axis=2, keepdims=True, initial=np.nan)
    else:
        low, high = np.array([(scale.low, scale.high) for scale in scales]).T[..., None, None]
    stack -= low
    stack /= np.where(high > low, high - low, 1) / 100
    return stack


def _fuse_ranks(stack: DistanceMatrix, logarithm: bool) -> DistanceMatrix:
    missing = np.isnan(stack)
    stack[missing] = np.inf  # NumPy's vectorised sort falls back to a slow one on NaN
    ranks = _compute_ranks(stack)
    ranks[missing] = np.nan
    total = _compute_weighted_sum(
        np.log(ranks) if logarithm else ranks, np.ones((len(ranks), 1, 1))
    )
    # Rounding makes equal sums of logarithms equal; the tie-break is far below any real step.
    return np.asarray(total.round(8) + np.fmax(ranks[0], 0) * (1e-9 / max(stack.shape[2], 1)))


def _compute_ranks(values: DistanceMatrix) -> DistanceMatrix:
    """Return 1-based ranks along the last axis. Tied values share their mean rank."""
    width = max(values.shape[-1], 1)
    starts = np.arange(0, values.size, width)
    order = (np.argsort(values).reshape(-1, width) + starts[:, None]).ravel()
    ordered = values.take(order)
    repeats = np.zeros(values.size + 1, bool)
    repeats[1:-1], repeats[starts] = ordered[1:] == ordered[:-1], False
    first, last = np.flatnonzero(repeats[1:] != repeats[:-1]).reshape(-1, 2).T
    positions = np.tile(np.arange(1.0, width + 1), len(starts))
    means = (positions[first] + positions[last]) / 2
    positions[repeats[1:] | repeats[:-1]] = np.repeat(means, last - first + 1)
    ranks = np.empty(values.size)
    ranks[order] = positions
    return ranks.reshape(values.shape)


def _compute_weighted_sum(scores: DistanceMatrix, weights: DistanceMatrix) -> DistanceMatrix:
    """Return the weighted mean of the present modalities, times the number of modalities."""
    if (missing := np.isnan(scores)).any():
        scores, weights = np.where(missing, 0, scores), np.where(missing, 0, weights)
    present = weights.sum(axis=0)
    factors = weights * (len(scores) / np.where(present > 0, present, 1))
    return np.asarray(np.einsum("m...,m...->...", scores, factors) + np.where(present, 0, np.inf))
