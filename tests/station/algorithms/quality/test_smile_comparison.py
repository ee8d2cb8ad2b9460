import pytest
from hypothesis import given
from hypothesis import strategies as st

from station.algorithms.quality.smile_comparison import (
    SmileSample,
    find_wrong_expressions,
    is_expression_shown,
)


def create_samples(neutral_score, smiling_score, **options):
    return [
        SmileSample(neutral_score, False, **options),
        SmileSample(smiling_score, True, **options),
    ]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        pytest.param((-3, 4), [], id="good"),
        pytest.param((1.5, 6), [], id="cheerful resting face"),
        pytest.param((-5, -3), [], id="faint smile"),
        pytest.param((4, -3), [0, 1], id="swapped"),
        pytest.param((-3, -3), [1], id="no smile"),
        pytest.param((4, 4), [0], id="two smiles"),
        pytest.param((0, 0), [0, 1], id="alike and ambiguous"),
    ],
)
def test_pair_names_wrong_shots(scores, expected):
    assert find_wrong_expressions(create_samples(*scores)) == expected


@pytest.mark.parametrize(("history", "expected"), [((0, 7), [1]), ((-6, 0), [0])])
def test_earlier_weeks_resolve_ambiguous_pair(history, expected):
    earlier = create_samples(*history, is_current=False, is_earlier_week=True)
    assert find_wrong_expressions([*create_samples(0, 0), *earlier]) == expected


@given(neutral=st.floats(-6, 1), amplitude=st.floats(3, 10))
def test_clear_smile_passes_for_any_resting_face(neutral, amplitude):
    assert find_wrong_expressions(create_samples(neutral, neutral + amplitude) * 2) == []


def test_preview_waits_for_smile():
    shown = [is_expression_shown(score, "smiling", [("neutral", -3)]) for score in (-3, 2)]
    assert shown == [False, True]
