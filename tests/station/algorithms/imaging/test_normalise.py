import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station.algorithms.imaging.normalise import (
    crop_face,
    equalise_histogram,
    get_face_mask,
    normalise_face,
    to_face_image,
)

X_RAMP = np.tile(np.arange(400, dtype=np.uint16), (300, 1))
Y_RAMP = np.tile(np.arange(300, dtype=np.uint16)[:, None], (1, 400))


def test_face_mask_has_csu_pixel_count():
    assert get_face_mask().sum() == 17244
    assert (to_face_image(np.ones((2, 17244))) == get_face_mask()).all()


@given(
    st.floats(150, 180),
    st.floats(100, 130),
    st.floats(210, 260),
    st.floats(100, 130),
    st.booleans(),
)
def test_crop_face_maps_eyes_to_target(x1, y1, x2, y2, smooth):
    xs, ys = (crop_face(ramp, (x1, y1, x2, y2), smooth=smooth) for ramp in (X_RAMP, Y_RAMP))
    assert [xs[45, 30], ys[45, 30], xs[45, 100], ys[45, 100]] == pytest.approx(
        [x1, y1, x2, y2], abs=0.05
    )


def test_crop_face_outside_image_is_zero():
    face = crop_face(np.full((60, 60), 200, np.uint8), (5, 5, 40, 5))
    assert (face[0, 0], face[45, 30]) == (0, 200)


def test_equalise_histogram_returns_cumulative_fraction():
    values = np.random.default_rng(0).standard_normal(20000).astype(np.float32)
    assert equalise_histogram(values) == pytest.approx(
        values.argsort().argsort() / 20000, abs=0.003
    )


@pytest.mark.parametrize("equalise", [True, False])
def test_normalise_face_standardises_values(equalise):
    eyes = (150.3, 100.7, 221.9, 108.2)
    face = normalise_face(X_RAMP + 30000, eyes, equalise=equalise)
    assert (face.mean(), face.std()) == pytest.approx((0, 1), abs=1e-3)
    assert not normalise_face(np.full((300, 400), 7123, np.uint16), eyes, equalise=equalise).any()
