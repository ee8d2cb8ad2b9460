import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from sessions.formats.images import decode_image, detect_suffix
from sessions.model import ImageFile
from station.exchange.exporting.image_files import encode_raw_image
from tests.support.sheets import encode_with_pillow, generate_noise

SECRET = "Quintessa"


def strip_file(data, name):
    """Return `data` as a `folder` export writes it, and its suffix."""
    path = Path(name + (".abs.gz" if name == "scan" else detect_suffix(data)))
    return encode_raw_image(ImageFile(path, "", (0, 0), len(data)), "visible", data)


def build_exif(orientation):
    tags = Image.Exif()
    tags[0x013B] = SECRET  # Artist
    tags[0x0112] = orientation
    return tags


def build_png_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", SECRET)
    return text


PIXELS = generate_noise(1, (24, 40, 3))
TRAILER = SECRET.encode()
FILES = {
    "jpeg": encode_with_pillow(PIXELS, "JPEG", exif=build_exif(6), comment=SECRET, xmp=TRAILER)
    + TRAILER,
    "upright jpeg": encode_with_pillow(PIXELS, "JPEG", exif=build_exif(1), restart_marker_blocks=1),
    "progressive jpeg": encode_with_pillow(PIXELS, "JPEG", exif=build_exif(3), progressive=True),
    "png": encode_with_pillow(PIXELS, "PNG", exif=build_exif(8), pnginfo=build_png_text()),
    "png with a trailer": encode_with_pillow(PIXELS) + TRAILER,
    "tiff": encode_with_pillow(
        generate_noise(2, dtype=np.uint16, top=65536), "TIFF", exif=build_exif(6)
    ),
    "gif": encode_with_pillow(generate_noise(3), "GIF", comment=SECRET),
    "pgm": b"P5\n# " + TRAILER + b"\n2 1\n4095\n\x0f\xff#\n"[:-2] + b"\x00#",
}


@pytest.mark.parametrize("name", FILES)
def test_encode_raw_image_keeps_only_upright_pixels(name):
    stripped, _ = strip_file(FILES[name], name)
    assert TRAILER in FILES[name] and TRAILER not in stripped
    assert np.array_equal(decode_image(stripped), decode_image(FILES[name]))
    assert strip_file(stripped, name)[0] is stripped


def test_encode_raw_image_jpeg_keeps_orientation_and_compressed_data():
    stripped, suffix = strip_file(FILES["jpeg"], "photo")
    assert (suffix, dict(Image.open(io.BytesIO(stripped)).getexif())) == (".jpg", {0x0112: 6})
    assert stripped[stripped.index(b"\xff\xdb") :] in FILES["jpeg"]


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "JPEG", "BMP", "PPM"])
def test_encode_raw_image_file_without_metadata_is_unchanged(image_format):
    data = encode_with_pillow(PIXELS, image_format)
    assert strip_file(data, "plain")[0] is data


def test_encode_raw_image_gzip_removes_original_filename():
    file = io.BytesIO()
    with gzip.GzipFile(SECRET, "wb", fileobj=file) as archive:
        archive.write(b"1 rows")
    stripped, suffix = strip_file(file.getvalue(), "scan")
    assert (suffix, gzip.decompress(stripped), TRAILER in stripped) == (".abs.gz", b"1 rows", False)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
def test_encode_raw_image_keeps_icc_profile(image_format):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = encode_with_pillow(PIXELS, image_format, icc_profile=profile, exif=build_exif(1))
    stripped, _ = strip_file(data, "photo")
    assert TRAILER not in stripped
    assert Image.open(io.BytesIO(stripped)).info["icc_profile"] == profile
