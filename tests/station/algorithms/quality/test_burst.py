import pytest

from drivers.simulated import truth
from station.algorithms.quality.burst import select_best_pair


def render_burst(subject, *faults):
    pairs = [truth.pair(subject, faults=shot_faults) for shot_faults in faults]
    return [(pair.visible, pair.thermal) for pair in pairs]


@pytest.mark.parametrize("tone", [0, 4])
def test_select_best_pair_skips_blink_and_blur(tone):
    (subject,) = truth.subjects(1, tone=tone)
    blink, blurred, good = render_burst(subject, ["blink"], ["motion"], [])
    assert select_best_pair([blink, blurred, good]) == 2
    assert select_best_pair([blurred, good, blink]) == 1


def test_select_best_pair_prefers_face():
    assert select_best_pair(render_burst("S0001", ["empty-chair"], [])) == 1


def test_select_best_pair_without_face_returns_first():
    assert select_best_pair(render_burst("S0001", ["empty-chair"]) * 3) == 0
