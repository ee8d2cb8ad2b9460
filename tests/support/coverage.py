"""Simulated coverage of the confidence intervals, with probes clustered by subject."""

import numpy as np
from scipy.stats import norm

from station.evaluation import intervals, metrics

_MEAN_PROBE_COUNT = 6


def measure_rate_coverage(subject_count, rate, correlation, study_count):
    """Return the fraction of studies whose rank-1 interval contains the true `rate`.

    Subjects' rates are beta-distributed with intraclass `correlation`. Probe counts are geometric.
    """
    random = np.random.default_rng(subject_count)
    shape, concentration = (study_count, subject_count), 1 / correlation - 1
    probe_counts = random.geometric(1 / _MEAN_PROBE_COUNT, shape)
    rates = random.beta(rate * concentration, (1 - rate) * concentration, shape)
    bounds = map(
        intervals.compute_ratio_interval, random.binomial(probe_counts, rates), probe_counts
    )
    return np.mean([low <= rate <= high for low, high in bounds])


def measure_eer_coverage(subject_count, eer, correlation, study_count):
    """Return the fraction of studies whose EER interval contains the true `eer`.

    Distances are normal with unit variance. `correlation` of a mated distance's variance belongs
    to its subject; of a non-mated one's, a quarter of that each to the probe and gallery subjects.
    """
    random, covered_count = np.random.default_rng(subject_count), 0
    shape = subject_count, _MEAN_PROBE_COUNT, subject_count - 1
    claim_counts = np.tile([[shape[1]], [shape[1] * shape[2]]], subject_count)
    for _ in range(study_count):
        mated = random.normal(0, np.sqrt(1 - correlation), shape[:2]) + random.normal(
            2 * norm.ppf(eer), np.sqrt(correlation), (subject_count, 1)
        )
        non_mated = random.normal(0, np.sqrt(1 - correlation / 2), shape)
        for effect_shape in ((subject_count, 1, 1), shape[2]):
            non_mated += random.normal(0, np.sqrt(correlation / 4), effect_shape)
        thresholds = intervals.choose_resampling_thresholds(np.sort(mated, axis=None))
        counts = np.array(
            [
                [metrics.count_below_thresholds(rows, thresholds) for rows in distances]
                for distances in (mated, non_mated)
            ],
            np.float32,
        )
        totals = counts.sum(axis=1)
        estimate = metrics.Roc.from_counts(totals[0], mated.size, totals[1], non_mated.size).eer
        low, high = intervals.compute_eer_interval(float(estimate), counts, claim_counts)
        covered_count += low <= eer <= high
    return covered_count / study_count
