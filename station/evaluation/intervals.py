"""95% confidence intervals for probes that are clustered by subject.

The subject is the sampling unit. Each bound comes from the Bayesian bootstrap of the subjects plus
one pseudo-subject with the most extreme outcome on that side, which stands for the subjects that a
small sample missed. With one probe per subject, a rate's interval is Clopper and Pearson's.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from station.algorithms.imaging.types import RealArray
from station.evaluation.metrics import Bools, Interval, Ints, Roc

RESAMPLE_COUNT = 1000
_TAIL_PROBABILITY = 0.025
_RESAMPLED_THRESHOLD_COUNT = 100


def compute_rate_interval(correct: Bools, subjects: Sequence[str] | Ints) -> Interval:
    """Return the interval of the success rate, given each probe's outcome and subject."""
    indices = np.unique(subjects, return_inverse=True)[1]
    return compute_ratio_interval(np.bincount(indices, correct), np.bincount(indices))


def compute_ratio_interval(
    event_counts: RealArray | Ints, trial_counts: RealArray | Ints
) -> Interval:
    """Return the interval of `sum(event_counts) / sum(trial_counts)`, given per subject."""
    return (
        _compute_lower_bound(event_counts, trial_counts),
        1 - _compute_lower_bound(trial_counts - event_counts, trial_counts),
    )


def _compute_lower_bound(event_counts: RealArray | Ints, trial_counts: RealArray | Ints) -> float:
    """Return the lower quantile of the beta distribution that has the bootstrap's two moments."""
    from scipy.special import betaincinv

    if not event_counts.any():
        return 0.0
    # The pseudo-subject has the trial count of the subject of a randomly drawn trial.
    trials = np.append(trial_counts, np.average(trial_counts, weights=trial_counts))
    events = np.append(event_counts, 0)
    mean = events.sum() / trials.sum()
    variance = np.mean((events - mean * trials) ** 2) / trials.mean() ** 2 / (len(trials) + 1)
    concentration = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * concentration, (1 - mean) * concentration, _TAIL_PROBABILITY))


def choose_resampling_thresholds(sorted_mated: RealArray) -> RealArray:
    """Return few enough thresholds to resample, densest among the largest mated distances.

    The ROC curve is needed only near its crossing, which lies there. The last accepts everything.
    """
    offsets = np.geomspace(1, len(sorted_mated), _RESAMPLED_THRESHOLD_COUNT).astype(int)
    return np.unique([*sorted_mated[-offsets], np.finfo(np.float32).max])


def compute_eer_interval(eer: float, accept_counts: RealArray, claim_counts: Ints) -> Interval:
    """Return the interval of an equal error rate.

    Args:
        eer: The point estimate, which the interval always contains.
        accept_counts: (2, subjects, thresholds, 2), from `count_below_thresholds`: the mated and
            then the non-mated comparisons of each subject's probes.
        claim_counts: (2, subjects): the number of those comparisons.
    """
    weights, pseudo_weights = _draw_weights(claim_counts.shape[1])
    mated, non_mated = (np.tensordot(weights, counts, 1) for counts in accept_counts)
    mated_totals, non_mated_totals = claim_counts @ weights.T
    # A subject enters the non-mated comparisons as a reference too. For a symmetric matcher, that
    # doubles their influence on the false accept rate.
    observed_rates = accept_counts[1].sum(axis=0) / claim_counts[1].sum()
    non_mated = 2 * non_mated - np.multiply.outer(non_mated_totals, observed_rates)
    resampled = Roc.from_counts(mated, mated_totals, non_mated, non_mated_totals).eer.clip(0, 1)
    share = pseudo_weights / (pseudo_weights + weights.sum(axis=1))
    low, high = _get_bounds((1 - share) * resampled, (1 - share) * resampled + share)
    return min(low, eer), max(high, eer)


def compute_slope(correct: Bools, x: RealArray, subjects: Sequence[str]) -> tuple[float, Interval]:
    """Return the least-squares change in the success rate per unit of `x`, and its interval."""
    indices = np.unique(subjects, return_inverse=True)[1]
    weights, pseudo_weights = _draw_weights(indices.max() + 1)

    def resample_slopes(pseudo_correct: Bools) -> RealArray:
        terms = [(1.0 + 0 * x,) * 2, (x, x), (x * x,) * 2, (correct, pseudo_correct)]
        count, sum_x, sum_xx, sum_y, sum_xy = (
            weights @ np.bincount(indices, real) + pseudo_weights * pseudo.sum() / weights.shape[1]
            for real, pseudo in (*terms, (x * correct, x * pseudo_correct))
        )
        return np.asarray((count * sum_xy - sum_x * sum_y) / (count * sum_xx - sum_x**2))

    bounds = _get_bounds(resample_slopes(x < x.mean()), resample_slopes(x > x.mean()))
    return float(np.polyfit(x, correct, 1)[0]), bounds


@lru_cache(maxsize=8)
def _draw_weights(subject_count: int) -> tuple[RealArray, RealArray]:
    """Return seeded weights of the subjects (resamples, subjects) and of the pseudo-subject."""
    shape = RESAMPLE_COUNT, subject_count + 1
    weights = np.random.default_rng(subject_count).standard_exponential(shape, np.float32)
    return weights[:, 1:], weights[:, 0]


def _get_bounds(for_lower: RealArray, for_upper: RealArray) -> Interval:
    return (
        float(np.quantile(for_lower, _TAIL_PROBABILITY)),
        float(np.quantile(for_upper, 1 - _TAIL_PROBABILITY)),
    )
