"""TIFF and BigTIFF in any sample layout and compression, decoded with tifffile."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import tifffile
from PIL import TiffImagePlugin
from tifffile import PHOTOMETRIC

from sessions.formats.images import (
    MAX_MATRIX_PIXELS,
    MAX_PIXELS,
    Frame,
    ImageError,
    Pixels,
    apply_orientation,
    check_size,
    create_damage_error,
    get_frame_index,
)

_MAX_FRAME_COUNT = 20_000
_MAX_DECODED_BYTES = 8 * MAX_PIXELS  # 16-bit RGBA at the pixel limit
_ORIENTATION_TAG = 274
_DNG_VERSION_TAG = 50706
_SENSOR_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_JPEG_COMPRESSIONS = (7, 33007, 34892)  # for which tifffile converts YCbCr to RGB

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs every nonstandard tag


def is_camera_raw(data: bytes, name: str) -> bool:
    """Return whether the TIFF `data` is the container of a camera's sensor data, such as a DNG."""
    with _open_tiff(data, name) as file:
        first = file.pages.first
        return _DNG_VERSION_TAG in first.tags or any(
            page.photometric in _SENSOR_PHOTOMETRICS for page in (first, *(first.pages or ()))
        )


def decode_tiff(data: bytes, name: str, frame: int) -> Frame:
    """Decode the frame numbered `frame` (0 for the first). Thumbnails and masks are not frames."""
    with _open_tiff(data, name) as file:
        pages = list(islice(file.pages, _MAX_FRAME_COUNT + 1))
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        depth = pages[0].imagedepth
        if (frame_count := len(pages) * depth) > _MAX_FRAME_COUNT:
            raise ImageError(f"{name} has over {_MAX_FRAME_COUNT:,} frames. Split it.")
        page_index, depth_index = divmod(get_frame_index(name, frame, frame_count), depth)
        page = pages[page_index]
        _check_page(page, len(data), name)
        if _needs_colour_conversion(page):
            picture = TiffImagePlugin.TiffImageFile(io.BytesIO(data))
            picture.seek(page.index)
            return Frame(np.array(picture.convert("RGB")), frame_count)  # Pillow turns it upright
        planes = page.asarray(squeeze=False, maxworkers=1)[:, depth_index]
        samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        values = _convert_samples(samples, page)
        black_level = 0
        if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            black_level = 255 if page.bitspersample == 1 else 2**page.bitspersample - 1
        orientation = page.tags.valueof(_ORIENTATION_TAG, 1)
        return Frame(apply_orientation(values, orientation), frame_count, black_level=black_level)


def encode_tiff(values: Pixels) -> bytes:
    """Return an uncompressed TIFF of the matrix `values`, with no metadata."""
    file = io.BytesIO()
    tifffile.imwrite(file, values, photometric="minisblack", metadata=None, software=False)
    return file.getvalue()


@contextmanager
def _open_tiff(data: bytes, name: str) -> Iterator[Any]:
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            yield file
    except ImageError:
        raise
    except NotImplementedError as error:
        raise _create_unsupported_error(name, str(error)) from error
    except Exception as error:  # tifffile passes on whatever each codec raises
        raise create_damage_error(name) from error


def _create_unsupported_error(name: str, feature: str) -> ImageError:
    return ImageError(
        f"{name} is a TIFF that cannot be decoded ({feature}). Save it as an uncompressed TIFF."
    )


def _check_page(page: Any, file_size: int, name: str) -> None:
    is_matrix = page.samplesperpixel == 1 and page.bitspersample > 16
    check_size(
        name, page.imagewidth, page.imagelength, MAX_MATRIX_PIXELS if is_matrix else MAX_PIXELS
    )
    if page.dtype is None or page.dtype.kind == "c":
        raise _create_unsupported_error(name, f"{page.bitspersample}-bit samples of that type")
    if max(page.size, math.prod(page.chunks)) * page.dtype.itemsize > _MAX_DECODED_BYTES:
        raise ImageError(
            f"{name} is too large: it decodes to over {_MAX_DECODED_BYTES // 10**6} MB."
        )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS and not _needs_colour_conversion(page):
        raise _create_unsupported_error(name, f"compression {int(page.compression)}")
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if max(ends, default=math.inf) > file_size:
        raise create_damage_error(name)


def _needs_colour_conversion(page: Any) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression not in _JPEG_COMPRESSIONS or page.planarconfig != 1
    return bool(page.photometric == PHOTOMETRIC.CIELAB)


def _convert_samples(samples: Pixels, page: Any) -> Pixels:
    """Reduce (H, W, samples) to grey or RGB, dropping alpha and other extra samples."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = page.colormap.T
        colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        is_grey = (colours == colours[:, :1]).all()
        return np.asarray((colours[:, 0] if is_grey else colours)[samples[..., 0].astype(np.intp)])
    if samples.dtype == bool:
        samples = samples.astype(np.uint8) * np.uint8(255)
    if page.photometric == PHOTOMETRIC.SEPARATED and samples.shape[2] >= 4:
        remainder = 1 - samples.astype(np.float32) / (maximum := 2**page.bitspersample - 1)
        return np.asarray(
            np.rint(maximum * remainder[..., :3] * remainder[..., 3:4]), samples.dtype
        )
    is_grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
    return samples[..., 0] if is_grey or samples.shape[2] < 3 else samples[..., :3]
