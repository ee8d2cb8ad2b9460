import numpy as np
import pytest

from drivers.simulated import truth
from sessions.formats.decoding import decode_file
from station.algorithms.imaging.defects import correct_bad_pixels, find_bad_pixels


@pytest.fixture
def ramp():
    noise = np.random.default_rng(0).normal(0, 2, (40, 60))
    return (1500 + 3 * np.arange(60) + noise).astype(np.uint16)


@pytest.mark.parametrize("stuck_at", [0, 4095])
@pytest.mark.parametrize(
    "index",
    [np.s_[9, 9], np.s_[0, 0], np.s_[39, 20], np.s_[5:7, 5:7], np.s_[:, 30]],
    ids=["pixel", "corner", "edge", "cluster", "column"],
)
def test_correct_bad_pixels_changes_only_stuck_pixels(ramp, index, stuck_at):
    stuck = np.zeros(ramp.shape, bool)
    stuck[index] = True
    raw = np.where(stuck, stuck_at, ramp).astype(np.uint16)
    corrected = correct_bad_pixels(raw)
    assert np.array_equal(find_bad_pixels(raw), stuck)
    assert np.abs(corrected.astype(int) - ramp).max() < 15
    assert np.array_equal(corrected[~stuck], ramp[~stuck])
    assert (raw[stuck] == stuck_at).all()


def test_find_bad_pixels_ignores_face_edges():
    pair = truth.pair("S0001", faults=["glasses"])
    detected = set(zip(*np.nonzero(find_bad_pixels(pair.thermal)), strict=True))
    expected = set(zip(*pair.bad_pixels, strict=True))
    assert detected <= expected
    assert len(detected) >= 0.8 * len(expected)


def test_find_bad_pixels_ignores_real_hair(real_data):
    assert (
        find_bad_pixels(decode_file("thermal", real_data / "thermal-raw" / "face.png")).sum() <= 5
    )
