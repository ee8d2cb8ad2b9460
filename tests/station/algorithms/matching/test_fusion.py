import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import rankdata

from station.algorithms.matching.fusion import (
    RULES,
    DistanceScale,
    average_by_label,
    compute_confidence_weights,
    fuse_distances,
)

VISIBLE = [[2.0, 4.0, 10.0]]  # as 0–100: 0, 25, 100; its weight is 0.25
THERMAL = [[0.5, 0.1, 0.6]]  # 80, 0, 100; 0.8


def normalise_logarithmic(score):
    return 100 * math.log(1 + score) / math.log(101)


def normalise_exponential(score):
    return 100 * (math.exp(score / 100) - 1) / (math.e - 1)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("score_sum", [80, 25, 200]),
        ("rank_sum", [3, 3, 6]),
        ("log_rank_sum", [math.log(2), math.log(2), math.log(9)]),
        ("linear_product", [81, 26, 101**2]),
        ("linear_minimum", [0, 0, 100]),
        ("logarithmic_sum", [normalise_logarithmic(80), normalise_logarithmic(25), 200]),
        ("exponential_sum", [normalise_exponential(80), normalise_exponential(25), 200]),
        (
            "exponential_product",
            [1 + normalise_exponential(80), 1 + normalise_exponential(25), 101**2],
        ),
        ("weighted_sum", [2 * 0.8 * 80 / 1.05, 2 * 0.25 * 25 / 1.05, 200]),
        ("weighted_product", [81 ** (1.6 / 1.05), 26 ** (0.5 / 1.05), 101**2]),
        ("weighted_minimum", [1 / 0.25 - 1, 1 / 0.8 - 1, 101 / 0.8 - 1]),
    ],
)
def test_fuse_distances_matches_worked_example(rule, expected):
    assert fuse_distances([VISIBLE, THERMAL], rule)[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("rule", ["rank_sum", "log_rank_sum"])
def test_rank_rule_tie_follows_first_modality(rule):
    assert fuse_distances([VISIBLE, THERMAL], rule).argmin() == 0
    assert fuse_distances([THERMAL, VISIBLE], rule).argmin() == 1


@given(arrays(float, (3, 6), elements=st.integers(0, 4)))
def test_rank_sum_tied_distances_share_mean_rank(distances):
    assert fuse_distances([distances], "rank_sum") == pytest.approx(rankdata(distances, axis=1))


def test_fixed_scale_non_mated_probe_keeps_high_distance():
    non_mated = [[0.8, 0.9, 1.0]]
    assert fuse_distances([non_mated]).min() == 0
    assert fuse_distances(
        [non_mated], scales=[DistanceScale.from_distances([0, np.nan, 1])]
    ).min() == pytest.approx(80)


def test_missing_modality_counts_as_mean_of_others():
    assert fuse_distances([VISIBLE, THERMAL, np.full((1, 3), np.nan)])[0] == pytest.approx(
        [120, 37.5, 300]
    )


def test_confidence_weight_is_defined_for_degenerate_rows():
    assert compute_confidence_weights(np.array([[5.0, 5, 5], [1, 3, np.nan]])).tolist() == [
        0.001,
        1,
    ]
    assert compute_confidence_weights(np.array([[1.0, 2]])).tolist() == [1]


@given(
    arrays(
        float,
        array_shapes(min_dims=3, max_dims=3, max_side=4),
        elements=st.sampled_from([-1, 0, 0.5, 3, np.nan, np.inf]),
    ),
    st.booleans(),
)
def test_fuse_distances_is_infinite_only_without_inputs(stack, fixed):
    for rule in RULES:
        fused = fuse_distances(stack, rule, [DistanceScale(0, 1)] * len(stack) if fixed else None)
        assert (np.isfinite(fused) == np.isfinite(stack).any(axis=0)).all()
        assert not np.isnan(fused).any()


def test_average_by_label_skips_missing_distances():
    labels, fused = average_by_label([[1, 5, 3, np.nan], [2, np.nan, 2, 4]], ["7", "007", "7", "x"])
    assert labels == ["007", "7", "x"]
    assert fused.tolist() == [[5, 2, np.inf], [np.inf, 2, 4]]
    assert average_by_label([[1, np.nan, 3]], ["c", "a", "b"])[1].tolist() == [[np.inf, 3, 1]]
    assert average_by_label([[1, 2], [3, 6]], ["a", "a"], axis=0)[1].tolist() == [[2, 4]]


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule.endswith("minimum")])
def test_minimum_rule_tie_follows_other_scores(rule):
    first, second = [[0.0, 9, 18, 90]], [[18.0, 0, 9, 90]]
    fused = fuse_distances([first, second], rule)[0]
    assert fused[1] < fused[0] < fused[2]
