import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.cameras.genicam.counters import FrameIdUnwrapper, TimestampValidator
from drivers.cameras.genicam.pixels import PixelDecoder
from drivers.cameras.genicam.transport import BufferLayout
from tests.support.fakes.genicam import PIXEL_FORMAT_CODES, pack_buffer


def decode_bytes(data, *layout):
    decoder = PixelDecoder(BufferLayout(*layout))
    assert decoder.size_bytes <= len(data)
    return decoder.decode_buffer(memoryview(data))


@pytest.mark.parametrize("name", [name for name in PIXEL_FORMAT_CODES if name != "Mono8"])
@given(width=st.integers(1, 70), height=st.integers(1, 5), padding=st.integers(0, 7))
def test_decode_any_size_and_padding_round_trips(name, width, height, padding):
    counts = np.random.default_rng(width).integers(0, 4096, (height, width), np.uint16)
    decoded = decode_bytes(
        pack_buffer(counts, name, padding), PIXEL_FORMAT_CODES[name], width, height, padding
    )
    assert decoded.dtype == np.uint16
    assert np.array_equal(decoded, counts)


@pytest.mark.parametrize(("name", "data"), [("Mono12p", "BC 3A 12"), ("Mono12Packed", "AB 3C 12")])
def test_decode_12_bit_packings_match_standard(name, data):
    assert decode_bytes(bytes.fromhex(data), PIXEL_FORMAT_CODES[name], 2, 1, 0).tolist() == [
        [0xABC, 0x123]
    ]


def test_decode_big_endian_swaps_bytes():
    assert decode_bytes(b"\x0a\xbc", PIXEL_FORMAT_CODES["Mono16"], 1, 1, 0, True).tolist() == [
        [0xABC]
    ]


@pytest.mark.parametrize(
    ("code", "tile"),
    [
        (0x01080008, [[100, 200], [50, 100]]),  # BayerGR8
        (0x01080009, [[200, 100], [100, 50]]),  # BayerRG8
        (0x0108000A, [[100, 50], [200, 100]]),  # BayerGB8
        (0x0108000B, [[50, 100], [100, 200]]),  # BayerBG8
        (0x01100011, [[3200, 1600], [1600, 800]]),  # BayerRG12
        (0x02180014, [[200, 100, 50] * 2] * 2),  # RGB8
        (0x02180015, [[50, 100, 200] * 2] * 2),  # BGR8
        (0x02200016, [[200, 100, 50, 9] * 2] * 2),  # RGBa8
    ],
)
def test_decode_colour_formats_returns_rgb(code, tile):
    rows = np.tile(np.array(tile, np.uint16 if np.max(tile) > 255 else np.uint8), (4, 4))
    pixels = decode_bytes(b"".join(row.tobytes() + b"\xff\xff" for row in rows), code, 8, 8, 2)
    assert (pixels.shape, pixels.dtype) == ((8, 8, 3), np.uint8)
    assert (pixels == (200, 100, 50)).all()


def test_decoder_unsupported_format_raises_with_name():
    with pytest.raises(ValueError, match="YUV422"):
        PixelDecoder(BufferLayout(0x02100032, 8, 8, 0))


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([7, 8, 11], [1, 2, 5]),
        ([65534, 65535, 1, 2], [1, 2, 3, 4]),
        ([65534, 2], [1, 4]),
        ([65535, 65536], [1, 2]),
        ([500, 1, 2], [1, 2, 3]),
        ([0, 0, 0], [1, 2, 3]),
    ],
)
def test_unwrap_id_preserves_gaps_across_wrap(ids, expected):
    assert list(map(FrameIdUnwrapper().unwrap_id, ids)) == expected


@pytest.mark.parametrize(
    ("ticks_per_s", "is_valid"), [(10**9, True), (125_000_000, False), (0, False)]
)
def test_validate_timestamp_requires_host_rate(ticks_per_s, is_valid):
    validator = TimestampValidator()
    validated = [
        validator.validate_timestamp_ns((5 + second) * ticks_per_s, float(second))
        for second in range(3)
    ]
    assert validated == ([0, 6 * 10**9, 7 * 10**9] if is_valid else [0, 0, 0])
