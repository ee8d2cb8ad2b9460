import struct
import zlib
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image, ImageOps

from sessions.formats.images import (
    ImageError,
    choose_reduction,
    decode_frame,
    decode_image,
    detect_suffix,
    read_capture_time,
)
from sessions.formats.png import encode_png
from tests.support.sheets import encode_with_pillow, generate_noise


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "GIF", "PPM", "JPEG2000"])
def test_decode_image_lossless_grey_is_unchanged(kind):
    pixels = generate_noise(1)
    assert np.array_equal(decode_image(encode_with_pillow(pixels, kind)), pixels)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "PPM"])
def test_decode_image_colour_is_rgb(kind):
    pixels = generate_noise(2, (8, 6, 3))
    assert np.array_equal(decode_image(encode_with_pillow(pixels, kind)), pixels)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_decode_image_16_bit_is_unchanged(kind):
    pixels = generate_noise(3, dtype=np.uint16, top=65536)
    assert np.array_equal(decode_image(encode_with_pillow(pixels, kind)), pixels)


def test_decode_image_pgm_is_not_rescaled():
    counts = np.arange(4096, dtype=">u2").reshape(64, 64)
    assert np.array_equal(decode_image(b"P5\n# camera\n64 64\n4095\n" + counts.tobytes()), counts)
    assert decode_image(b"P2\n3 1\n63\n1 2 63\n").tolist() == [[1, 2, 63]]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_decode_image_applies_exif_orientation(kind, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / "turned"
    path.write_bytes(encode_with_pillow(generate_noise(4, (16, 24)), kind, exif=exif))
    with path.open("rb") as file:
        upright = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert np.abs(decode_image(path).astype(int) - upright).max() <= (kind == "JPEG")


@pytest.mark.parametrize("shape", [(64, 64), (32, 32, 3)])
def test_encode_png_12_bit_values_round_trip(shape):
    counts = np.resize(np.arange(4096, dtype=np.uint16), shape)
    assert np.array_equal(decode_image(encode_png(counts)), counts)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG", "BMP", "GIF", "PPM"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")  # pytest sets aside the product's filter
@pytest.mark.parametrize("byte_count", [12, 2000])
def test_decode_image_truncated_file_is_rejected(kind, byte_count):
    with pytest.raises(ImageError, match=r"face\.x is damaged"):
        decode_image(encode_with_pillow(generate_noise(6), kind)[:byte_count], "face.x")


def test_decode_image_oversized_file_is_rejected_from_header():
    data = bytearray(encode_with_pillow(generate_noise(7)))
    data[16:24] = struct.pack(">II", 50_000, 50_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ImageError, match="50000×50000 is over 120 megapixels"):
        decode_image(bytes(data))


def test_decode_image_non_picture_is_rejected_with_cause(tmp_path):
    with pytest.raises(ImageError, match="not a PNG, TIFF"):
        detect_suffix(b"<html>")
    with pytest.raises(ImageError, match="no such file"):
        decode_image(tmp_path)
    with pytest.raises(ImageError, match="float32"):
        decode_image(encode_with_pillow(generate_noise(8, dtype=np.float32) + 0.5, "TIFF"))


@pytest.mark.parametrize("kind", ["WEBP", "AVIF"])
def test_decode_image_lossy_web_format_gives_rgb(kind):
    data = encode_with_pillow(np.full((16, 24, 3), (200, 140, 110), np.uint8), kind)
    assert decode_image(data)[8, 20].tolist() == pytest.approx((200, 140, 110), abs=4)


@pytest.mark.parametrize(("kind", "expected"), [("JPEG", 4), ("PNG", 1)])
def test_decode_frame_reduces_only_jpeg(kind, expected):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode_with_pillow(np.full((32, 64, 3), (200, 140, 110), np.uint8), kind, exif=exif)
    pixels = decode_frame(data, "photo", reduction=choose_reduction(7.5)).values
    assert pixels.shape == (64 // expected, 32 // expected, 3)
    assert pixels[0, 0].tolist() == pytest.approx((200, 140, 110), abs=2)


def test_decode_frame_without_colour_gives_upright_jpeg_luminance():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode_with_pillow(np.full((32, 64, 3), (200, 140, 110), np.uint8), "JPEG", exif=exif)
    pixels = decode_frame(data, "photo", needs_colour=False).values
    assert pixels == pytest.approx(
        np.full((64, 32), 0.299 * 200 + 0.587 * 140 + 0.114 * 110), abs=1
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026:03:02 10:15:00", datetime(2026, 3, 2, 9, 15, tzinfo=UTC)),
        ("0000:00:00 00:00:00", None),
    ],
)
def test_read_capture_time_parses_exif(kind, text, expected):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: text, 0x9011: "+01:00"}
    assert (
        read_capture_time(encode_with_pillow(generate_noise(1), kind, exif=exif.tobytes()))
        == expected
    )
