import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station.algorithms.imaging.patches import Region, extract_patch
from station.algorithms.imaging.types import Eyes


@given(st.floats(20, 170), st.floats(-0.6, 0.6), st.floats(-0.5, 0.5))
def test_extract_patch_samples_expected_coordinates(distance, roll, offset):
    half = distance / 2 * np.array([np.cos(roll), np.sin(roll)])
    eyes = Eyes.from_points(200 + offset + np.array([-half, half]))
    rows, columns = np.indices((400, 400), dtype=np.uint16)
    # Each image holds one of its own coordinates, times 100.
    x, y = (
        extract_patch(100 * axis, eyes, Region(-0.75, -0.25, 0.75, 0.25), 40)
        for axis in (columns, rows)
    )
    sampled = [patch.pixels[10, column] / 100 for column in (10, 50) for patch in (x, y)]
    assert sampled == pytest.approx(eyes, abs=0.25)
    assert x.to_image_eyes(np.array([[10, 10], [50, 10]])) == pytest.approx(eyes)
