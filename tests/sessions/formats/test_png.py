import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions.formats.images import ImageError, decode_image
from sessions.formats.png import decode_own_png, encode_png


@given(
    st.integers(1, 70),
    st.integers(1, 9),
    st.sampled_from([(), (3,)]),
    st.sampled_from([np.uint8, np.uint16]),
)
def test_own_png_round_trips_and_libpng_agrees(height, width, channels, dtype):
    rng = np.random.default_rng(height)
    pixels = rng.integers(0, np.iinfo(dtype).max, (height, width, *channels), dtype, endpoint=True)
    data = encode_png(pixels)
    decoded = decode_own_png(data, width, height)
    assert (decoded.dtype, decoded.tolist()) == (dtype, pixels.tolist())
    assert decoded.flags.c_contiguous and decoded.flags.writeable
    reference = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(reference[..., ::-1] if channels else reference, pixels)


@pytest.mark.parametrize("height", [4096, 4100])
def test_png_of_several_segments_is_one_valid_stream(height):
    pixels = np.random.default_rng(0).integers(0, 16, (height, 1023), np.uint8)
    data = encode_png(pixels)
    assert np.array_equal(decode_own_png(data, 1023, height), pixels)
    assert np.array_equal(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED), pixels)


def test_other_encoders_png_is_left_to_libpng():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
    data = cv2.imencode(".png", pixels)[1].tobytes()
    assert decode_own_png(data, 30, 20) is None
    assert np.array_equal(decode_image(data), pixels)


@given(st.integers(41, 600))
def test_corrupt_own_png_is_refused(offset):
    data = bytearray(encode_png(np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)))
    data[offset] ^= 0x10
    with pytest.raises(ImageError, match="damaged"):
        decode_image(bytes(data))
