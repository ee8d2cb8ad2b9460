"""Ranks, error rates and paired tests, computed from distances.

An infinite distance is a comparison that could not be made: it is never accepted or ranked.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.types import RealArray

Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Interval = tuple[float, float]


def compute_ranks(distances: RealArray, mated_columns: Ints) -> RealArray:
    """Return the rank of each row's mated column, or infinity where that distance is infinite.

    A tie counts against the probe, so a constant matcher identifies nobody.
    """
    mated = distances[np.arange(len(mated_columns)), mated_columns]
    ranks = np.count_nonzero(distances <= mated[:, None], axis=1)
    return np.where(np.isfinite(mated), ranks, np.inf)


def compute_cmc(ranks: RealArray, subject_count: int) -> RealArray:
    """Return the fraction of probes with rank at most 1, 2, … `subject_count`."""
    counts = np.searchsorted(np.sort(ranks), np.arange(1, subject_count + 1), side="right")
    return counts / len(ranks)


def count_below_thresholds(values: RealArray, thresholds: RealArray) -> Ints:
    """Return (thresholds, 2): the counts of values below, and at or below, each threshold.

    The counts of several batches add up, so a large set never has to be in memory at once.
    """
    ordered = np.sort(values, axis=None)
    return np.stack(
        [ordered.searchsorted(thresholds, "left"), ordered.searchsorted(thresholds, "right")], 1
    )


@dataclass(frozen=True)
class Roc:
    """The vertices of a ROC curve, from accepting nothing to accepting everything."""

    false_accept: RealArray
    false_reject: RealArray

    @classmethod
    def from_counts(
        cls, mated: NDArray[Any], mated_total: Any, non_mated: NDArray[Any], non_mated_total: Any
    ) -> "Roc":
        """Build from `count_below_thresholds` at ascending thresholds. Leading axes are curves.

        The curve is exact if every mated distance is a threshold: between two of them only the
        false accepts change, and equal distances make one straight segment.
        """

        def compute_rates(counts: NDArray[Any], total: Any) -> RealArray:
            rates = counts.reshape(*counts.shape[:-2], -1) / np.asarray(total)[..., None]
            zeros = np.zeros((*rates.shape[:-1], 1))
            return np.concatenate([zeros, rates, zeros + 1], axis=-1)

        return cls(compute_rates(non_mated, non_mated_total), 1 - compute_rates(mated, mated_total))

    @property
    def eer(self) -> RealArray:
        """The rate at which the curve crosses the diagonal."""
        difference = self.false_accept - self.false_reject
        crossing = np.argmax(difference >= 0, axis=-1)[..., None]
        differences, rates = (
            np.take_along_axis(values, np.concatenate([crossing - 1, crossing], -1), -1)
            for values in (difference, self.false_accept)
        )
        fraction = differences[..., 0] / (differences[..., 0] - differences[..., 1])
        return np.asarray(rates[..., 0] + fraction * (rates[..., 1] - rates[..., 0]))

    def get_false_reject_rate(self, max_false_accept_rate: float) -> float:
        """Return the lowest false reject rate of any threshold within the false accept rate."""
        return float(self.false_reject[self.false_accept <= max_false_accept_rate].min())

    def simplify_curve(self, max_point_count: int | None = None) -> "Roc":
        """Drop vertices inside horizontal and vertical runs, then thin to `max_point_count`."""
        points = np.stack([self.false_accept, self.false_reject])
        points = points[:, np.r_[True, np.diff(points).any(axis=0)]]
        points = points[:, np.r_[True, (points[:, 2:] != points[:, :-2]).all(axis=0), True]]
        if max_point_count and points.shape[1] > max_point_count:
            points = points[:, np.linspace(0, points.shape[1] - 1, max_point_count).astype(int)]
        return Roc(points[0], points[1])


def count_allowed_errors(rate: float, total: int) -> int:
    """Return the largest number of errors in `total` attempts that stays within `rate`."""
    return math.floor(rate * total + 1e-9)


def compute_open_set_rate(
    rank1_distances: RealArray, non_mated_minima: RealArray, fpir: float
) -> float:
    """Return the true-positive identification rate at a false-positive identification rate.

    Args:
        rank1_distances: Each mated probe's mated distance if it has rank 1, and else infinity.
        non_mated_minima: Each non-mated probe's smallest distance.
        fpir: The largest fraction of non-mated probes that the threshold may accept.
    """
    allowed_count = count_allowed_errors(fpir, len(non_mated_minima))
    threshold = np.append(np.sort(non_mated_minima), np.inf)[allowed_count]
    return float(np.mean(rank1_distances < threshold))


@dataclass(frozen=True)
class McNemarResult:
    """The discordant counts of two methods on the same probes, and the p-value."""

    pairs: int
    only_first: int
    only_second: int
    p: float


def run_mcnemar_test(first: Bools, second: Bools) -> McNemarResult:
    """Run the exact two-sided test that both methods are correct equally often."""
    only_first, only_second = int(np.sum(first & ~second)), int(np.sum(second & ~first))
    discordant_count = only_first + only_second
    tail, coefficient = 0, 1
    for successes in range(min(only_first, only_second) + 1):
        tail += coefficient
        coefficient = coefficient * (discordant_count - successes) // (successes + 1)
    p = min(1.0, 2 * tail / 2**discordant_count)
    return McNemarResult(len(first), only_first, only_second, p)
