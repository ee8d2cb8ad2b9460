import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, rankdata
from sklearn.metrics import roc_curve, top_k_accuracy_score

from station.evaluation import metrics

tied = st.lists(st.integers(0, 8).map(float), min_size=1, max_size=30)
untied = st.lists(st.floats(-5, 5, width=32), min_size=1, max_size=30)


def compute_roc(mated, non_mated):
    thresholds = np.unique(mated)
    return metrics.Roc.from_counts(
        metrics.count_below_thresholds(np.array(mated), thresholds),
        len(mated),
        metrics.count_below_thresholds(np.array(non_mated), thresholds),
        len(non_mated),
    )


def compute_reference_roc(mated, non_mated):
    labels = [1] * len(mated) + [0] * len(non_mated)
    accepts, hits, _ = roc_curve(labels, -np.array(mated + non_mated), drop_intermediate=False)
    return accepts, 1 - hits


def test_cmc_matches_scikit_learn():
    random = np.random.default_rng(0)
    distances, mated_column = random.random((200, 12)), random.integers(12, size=200)
    expected = [top_k_accuracy_score(mated_column, -distances, k=k) for k in range(1, 12)]
    assert metrics.compute_cmc(metrics.compute_ranks(distances, mated_column), 12) == pytest.approx(
        [*expected, 1]
    )


@given(tied, st.integers(0, 29))
def test_tied_rank_is_worst_rank(row, column):
    mated_column = column % len(row)
    assert (
        metrics.compute_ranks(np.array([row]), np.array([mated_column]))
        == rankdata(row, "max")[mated_column]
    )


def test_constant_matcher_performs_at_chance():
    assert not (metrics.compute_ranks(np.zeros((5, 5)), np.arange(5)) == 1).any()
    assert compute_roc([0.0] * 5, [0.0] * 20).eer == 0.5


def test_failed_comparison_has_no_rank():
    ranks = metrics.compute_ranks(np.array([[np.inf, np.inf], [2.0, 1.0]]), np.array([0, 1]))
    assert metrics.compute_cmc(ranks, 2).tolist() == [0.5, 0.5]


@given(st.one_of(st.tuples(tied, tied), st.tuples(untied, untied)))
def test_eer_matches_scikit_learn(scores):
    accepts, rejects = compute_reference_roc(*scores)
    assert compute_roc(*scores).eer == pytest.approx(np.interp(0, accepts - rejects, accepts))


@given(tied, tied, st.sampled_from([0, 0.01, 0.1, 0.5]))
def test_false_reject_rate_matches_scikit_learn(mated, non_mated, limit):
    accepts, rejects = compute_reference_roc(mated, non_mated)
    expected = rejects[accepts <= limit].min()
    assert compute_roc(mated, non_mated).get_false_reject_rate(limit) == pytest.approx(expected)


@given(st.integers(0, 600), st.integers(0, 600), st.integers(0, 20))
def test_mcnemar_matches_binomial_test(first, second, agreeing):
    test = metrics.run_mcnemar_test(
        np.array([True] * first + [False] * second + [True] * agreeing, bool),
        np.array([False] * first + [True] * second + [True] * agreeing, bool),
    )
    expected = binomtest(first, first + second).pvalue if first + second else 1
    assert (test.only_first, test.only_second) == (first, second)
    assert test.p == pytest.approx(expected, rel=1e-6, abs=1e-300)


@pytest.mark.parametrize(("fpir", "tpir"), [(0, 0.25), (0.25, 0.5), (0.5, 0.5), (1, 0.75)])
def test_open_set_rate_respects_fpir_with_ties(fpir, tpir):
    rank1_distances, non_mated_minima = np.array([1, 2, 4, np.inf]), np.array([2.0, 4, 4, 9])
    assert metrics.compute_open_set_rate(rank1_distances, non_mated_minima, fpir) == tpir


@given(tied, tied)
def test_simplified_roc_keeps_every_error_rate(mated, non_mated):
    full = compute_roc(mated, non_mated)
    simplified = full.simplify_curve()
    assert simplified.eer == pytest.approx(full.eer)
    for limit in np.linspace(0, 1, 11):
        assert simplified.get_false_reject_rate(limit) == full.get_false_reject_rate(limit)
