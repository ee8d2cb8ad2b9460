import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate

from station.algorithms.inference.inputs import normalise_patch
from station.algorithms.inference.network import WEIGHTS_DIRECTORY, Ensemble, Layer


@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 3))
def test_predict_matches_scipy_correlation(kernel_size, stride, member_count):
    rng = np.random.default_rng(kernel_size)
    image = rng.standard_normal((9, 11, 2), np.float32)
    kernels = rng.standard_normal((member_count, kernel_size, kernel_size, 2), np.float32)
    hidden = Layer(
        kernels.reshape(member_count, -1, 1), np.ones((member_count, 1, 1)), kernel_size, stride
    )
    output = Layer(np.full((member_count, 1, 1), 2.0), np.zeros((member_count, 1, 1)), 1, 1)
    responses = [correlate(image, kernel, "valid")[::stride, ::stride] + 1 for kernel in kernels]
    expected = 2 * np.maximum(responses, 0).mean(axis=0)
    assert Ensemble((hidden, output)).predict(image[None])[0] == pytest.approx(expected, abs=1e-4)


@given(st.floats(0.1, 100), st.floats(0, 1000))
def test_normalise_patch_invariant_to_gain_and_offset(gain, offset):
    pixels = np.random.default_rng(0).uniform(0, 255, (32, 32)).astype(np.float32)
    changed = pixels * np.float32(gain) + np.float32(offset)
    assert np.abs(normalise_patch(changed) - normalise_patch(pixels)).max() < 1e-2


def test_shipped_weights_fit_in_one_megabyte():
    assert 0 < sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.iterdir()) <= 1_000_000
