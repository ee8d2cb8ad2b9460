import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap, linregress

from station.evaluation import intervals
from tests.support.coverage import measure_eer_coverage, measure_rate_coverage


@pytest.mark.parametrize(("successes", "total"), [(11, 12), (30, 30), (0, 5), (1, 2), (240, 500)])
def test_rate_interval_of_independent_probes_is_clopper_pearson(successes, total):
    actual = intervals.compute_rate_interval(np.arange(total) < successes, np.arange(total))
    assert actual == pytest.approx(tuple(binomtest(successes, total).proportion_ci()))


def test_rate_interval_gains_nothing_from_duplicate_probes():
    correct = np.random.default_rng(1).random(60) < 0.7
    reference = bootstrap((correct,), np.mean, method="percentile", rng=np.random.default_rng(2))
    actual = intervals.compute_rate_interval(correct.repeat(10), np.arange(60).repeat(10))
    assert actual == pytest.approx(intervals.compute_rate_interval(correct, np.arange(60)))
    assert actual == pytest.approx(tuple(reference.confidence_interval), abs=0.03)


def test_rate_interval_narrows_with_independent_probes_per_subject():
    correct = np.random.default_rng(1).random(1000) < 0.7
    low, high = intervals.compute_rate_interval(correct, np.arange(100).repeat(10))
    assert high - low < 1.25 * np.ptp(binomtest(correct.sum(), 1000).proportion_ci())


@pytest.mark.parametrize("subject_count", [10, 40, 500])
@pytest.mark.parametrize(("rate", "correlation"), [(0.99, 0.1), (0.9, 0.9), (0.6, 0.4)])
def test_rate_interval_covers_with_clustered_probes(subject_count, rate, correlation):
    assert measure_rate_coverage(subject_count, rate, correlation, study_count=400) >= 0.93


@pytest.mark.parametrize("eer", [0.02, 0.2])
def test_eer_interval_covers_with_clustered_probes(eer):
    assert measure_eer_coverage(10, eer, correlation=0.7, study_count=40) >= 0.93


def test_slope_matches_linear_regression():
    delays = np.tile(np.arange(6.0), 80)
    correct = np.random.default_rng(3).random(480) < 0.9 - 0.05 * delays
    slope, (low, high) = intervals.compute_slope(correct, delays, np.arange(80).repeat(6))
    reference = linregress(delays, correct)
    assert slope == pytest.approx(reference.slope)
    assert high - low == pytest.approx(2 * 1.96 * reference.stderr, rel=0.25)


def test_slope_interval_without_errors_has_positive_width():
    delays = np.tile(np.arange(3.0), 10)
    _, (low, high) = intervals.compute_slope(np.ones(30, bool), delays, np.arange(10).repeat(3))
    assert low < -0.05 and high > 0.05
