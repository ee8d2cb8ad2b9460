"""Decoding image files to upright arrays with their stored values.

Each format's library is imported when a file first needs it. `decoding` interprets the values.
"""

import importlib
import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from sessions.errors import StudyError
from sessions.formats.png import decode_own_png
from sessions.formats.signatures import (
    SUPPORTED_FORMAT_NAMES,
    describe_unsupported_format,
    find_supported_suffix,
)

Pixels = NDArray[Any]

MAX_BYTES = 400_000_000
MAX_PIXELS = 120_000_000  # above any medium-format camera
MAX_MATRIX_PIXELS = 25_000_000  # for single-channel samples of over 16 bits

# Pillow reads only the headers of these: it rescales 12-bit PGM and cuts 16-bit colour to 8 bits.
_PILLOW_PLUGINS = {
    ".png": "Png",
    ".jpg": "Jpeg",
    ".pgm": "Ppm",
    ".ppm": "Ppm",
    ".bmp": "Bmp",
    ".gif": "Gif",
    ".webp": "WebP",
    ".jp2": "Jpeg2K",
    ".avif": "Avif",
}
_REDUCED_JPEG_FLAGS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    1: cv2.IMREAD_GRAYSCALE,
}
_HEIF_SIZE_BOX = re.compile(rb"\0\0\0\x14ispe\0{4}(.{8})", re.DOTALL)
_TEXT_PNM_MAXIMUM = re.compile(rb"(P[23](?:(?:\s|#[^\n]*\n)++\d++){2}(?:\s|#[^\n]*\n)++)(\d+)")
_PARSER_ERRORS = (
    *(OSError, SyntaxError, ValueError, EOFError, RuntimeError, LookupError, TypeError),
    *(struct.error, cv2.error),
)

# Both libraries would print their own account of a damaged file, or of a camera's private tags.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class ImageError(StudyError):
    """A file is not an image that a study can hold."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of an image file.

    Attributes:
        values: Upright grey (H, W) or RGB (H, W, 3) samples of any numeric type.
        frame_count: Number of frames in the file.
        unit: The temperature unit that the file states, or "".
        black_level: If the file shows 0 as white, the value that it shows as black; otherwise 0.
    """

    values: Pixels
    frame_count: int = 1
    unit: str = ""
    black_level: int = 0


def read_image_bytes(path: Path) -> bytes:
    """Return the content of `path`, or raise `ImageError` if it is missing or over `MAX_BYTES`."""
    try:
        if not path.is_file():
            raise ImageError(f"{path}: there is no such file. Check the path.")
        if path.stat().st_size > MAX_BYTES:
            check_format_supported(b"", str(path))
            raise ImageError(f"{path} is too large: the limit is {MAX_BYTES // 10**6} MB.")
        return path.read_bytes()
    except OSError as error:
        raise ImageError(f"{path} cannot be read: {error.strerror}.") from error


def read_source(source: bytes | Path, name: str) -> tuple[bytes, str]:
    """Return the bytes of `source`, and its name for error messages: its path, or else `name`."""
    return (read_image_bytes(source), str(source)) if isinstance(source, Path) else (source, name)


def check_format_supported(data: bytes, name: str) -> None:
    """Raise `ImageError`, with a way to convert the file, for a known unsupported format."""
    if description := describe_unsupported_format(data, name):
        raise ImageError(f"{name} is {description}.")


def detect_suffix(data: bytes, name: str = "The image") -> str:
    """Return the file name ending of the actual format of `data`, whatever its `name` says."""
    if suffix := find_supported_suffix(data):
        return suffix
    if not data:
        raise ImageError(f"{name} is empty. Replace it with a good copy.")
    check_format_supported(data, name)
    raise ImageError(
        f"{name} is not a {SUPPORTED_FORMAT_NAMES} image, or a matrix in .npy or CSV. "
        "Save it as one."
    )


def get_frame_index(name: str, frame: int, frame_count: int) -> int:
    """Return the index of the frame numbered `frame`, which a single-frame file ignores."""
    if frame > frame_count > 1:
        raise ImageError(f"{name} has no frame {frame}: its frames are 1 to {frame_count}.")
    return max(min(frame, frame_count) - 1, 0)


def check_size(name: str, width: int, height: int, max_pixels: int = MAX_PIXELS) -> None:
    """Raise `ImageError` if the image `name` is empty or has over `max_pixels`."""
    if width * height > max_pixels:
        raise ImageError(
            f"{name} is too large: {width}×{height} is over {max_pixels // 10**6} megapixels."
        )
    if width * height <= 0:
        raise ImageError(f"{name} has no pixels: it is {width}×{height}. Export it again.")


def create_damage_error(name: str) -> ImageError:
    """Return the error for a file of a supported format that is corrupt."""
    return ImageError(f"{name} is damaged or cut short. Replace it with a good copy.")


def decode_frame(
    data: bytes, name: str, frame: int = 0, *, reduction: int = 1, needs_colour: bool = True
) -> Frame:
    """Decode one frame of a file without interpreting it.

    Args:
        data: The file's content.
        name: Its path, for error messages.
        frame: Number of the frame, from 1, or 0 for the default.
        reduction: 1, 2, 4 or 8. A JPEG is decoded at that fraction of its size, rounded up.
        needs_colour: If false, only the luminance of a JPEG is decoded, in half the time.
    """
    suffix = detect_suffix(data, name)
    if suffix == ".tif":
        from sessions.formats.tiff import decode_tiff

        return decode_tiff(data, name, frame)
    if suffix in (".npy", ".csv"):
        from sessions.formats.matrices import decode_npy, decode_text_matrix

        return (decode_npy if suffix == ".npy" else decode_text_matrix)(data, name, frame)
    for match in _HEIF_SIZE_BOX.finditer(data) if suffix in (".heic", ".avif") else ():
        check_size(name, *struct.unpack(">II", match[1]))  # before the library allocates for it
    with _translate_parser_errors(name):
        if suffix == ".heic":
            return _decode_heif(data, name, frame)
        header = _open_header(data, suffix)
        check_size(name, *header.size)
        frame_count = getattr(header, "n_frames", 1)
        if frame_count > 1 or suffix == ".avif":
            header.seek(get_frame_index(name, frame, frame_count))
            upright = ImageOps.exif_transpose(header)
            pixels = np.array(upright if upright.mode in ("L", "I;16") else upright.convert("RGB"))
        elif suffix == ".jpg":
            flags = _REDUCED_JPEG_FLAGS[reduction] | cv2.IMREAD_ANYCOLOR * needs_colour
            pixels = _decode_with_opencv(data, name, flags)
        elif suffix == ".png" and (own := decode_own_png(data, *header.size)) is not None:
            pixels = own
        else:
            pixels = _decode_with_opencv(data, name, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if suffix == ".gif" and pixels.ndim == 3 and (pixels == pixels[..., :1]).all():
        pixels = np.ascontiguousarray(pixels[..., 0])  # GIF has no grey mode
    return Frame(pixels, frame_count)


def decode_image(source: bytes | Path, name: str = "The image") -> Pixels:
    """Return a picture as upright grey (H, W) or RGB (H, W, 3) pixels of 8 or 16 bits."""
    data, name = read_source(source, name)
    return convert_to_picture(decode_frame(data, name), name)


def choose_reduction(max_reduction: float) -> int:
    """Return the largest `reduction` of `decode_frame` up to `max_reduction`."""
    return next((factor for factor in _REDUCED_JPEG_FLAGS if factor <= max_reduction), 1)


def convert_to_picture(frame: Frame, name: str) -> Pixels:
    """Return the samples of `frame` as they are displayed, in 8 or 16 bits."""
    values = frame.values
    if values.dtype.kind == "f" and np.isfinite(values).all():
        is_unit_range = values.min() >= 0 and values.max() <= 1
        if is_unit_range or (values.ndim == 3 and not (values == np.rint(values)).all()):
            peak = max(1.0, float(values.max()))
            values = np.rint(values.astype(np.float32).clip(0) * (65535 / peak)).astype(np.uint16)
    values = narrow_to_unsigned(values)
    if values.dtype not in (np.uint8, np.uint16):
        raise ImageError(
            f"{name} holds {values.dtype} values that are not 8-bit or 16-bit samples. If they are "
            "temperatures, import it as thermal; otherwise save it with unsigned integers."
        )
    return np.asarray(frame.black_level - values) if frame.black_level else values


def narrow_to_unsigned(values: Pixels) -> Pixels:
    """Return `values` as uint16 if that changes none of them, and otherwise as they are."""
    if values.dtype in (np.uint8, np.uint16) or not 0 <= values.min() <= values.max() <= 65535:
        return values
    narrowed = values.astype(np.uint16)
    return narrowed if np.array_equal(narrowed, values) else values


def apply_orientation(values: Pixels, orientation: int) -> Pixels:
    """Return `values` turned upright according to the EXIF `orientation` (1 to 8)."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return np.ascontiguousarray(values)


def read_exif(data: bytes) -> dict[int, Any]:
    """Return the main and EXIF tags of an image file by number; none if they are unreadable."""
    suffix = find_supported_suffix(data)
    exif = Image.Exif()
    with suppress(*_PARSER_ERRORS):
        if suffix == ".tif":
            exif.load_from_fp(io.BytesIO(data))
        else:
            exif.load(_read_header_info(data, suffix).get("exif") or b"")
        return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    return {}


def read_capture_time(data: bytes) -> datetime | None:
    """Return the EXIF time of exposure, in this computer's zone if the file states none."""
    tags = read_exif(data)
    text = str(tags.get(ExifTags.Base.DateTimeOriginal, "")).strip("\0 ")
    offset = str(tags.get(ExifTags.Base.OffsetTimeOriginal, "")).strip("\0: ")
    with suppress(ValueError, OverflowError, OSError):
        taken_at = datetime.fromisoformat(text.replace(":", "-", 2) + offset)
        return taken_at if taken_at.tzinfo else taken_at.astimezone()
    return None


def read_icc_profile(data: bytes) -> bytes | None:
    """Return the ICC profile embedded in an image file, or None."""
    suffix = find_supported_suffix(data)
    if suffix == ".tif":
        profile = read_exif(data).get(ExifTags.Base.InterColorProfile)
        return profile if isinstance(profile, bytes) else None
    with suppress(*_PARSER_ERRORS):
        return _read_header_info(data, suffix).get("icc_profile") or None
    return None


@contextmanager
def _translate_parser_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ImageError(f"{name} is too large: over {MAX_PIXELS // 10**6} megapixels.") from error
    except _PARSER_ERRORS as error:
        if re.search("unsupported|cannot handle", str(error), re.IGNORECASE):
            raise ImageError(
                f"{name} uses a variant of its format that cannot be decoded ({str(error).strip()})"
                ". Convert it to PNG or TIFF."
            ) from error
        raise create_damage_error(name) from error


def _open_header(data: bytes, suffix: str) -> Any:
    """Open `data` with its Pillow plugin directly, since `Image.open` has a lower size limit."""
    prefix = _PILLOW_PLUGINS[suffix]
    plugin = importlib.import_module(f"PIL.{prefix}ImagePlugin")
    return getattr(plugin, f"{prefix}ImageFile")(io.BytesIO(data))


def _read_header_info(data: bytes, suffix: str | None) -> dict[str, Any]:
    if suffix == ".heic":
        import pi_heif

        return dict(pi_heif.open_heif(io.BytesIO(data)).info)
    return dict(_open_header(data, suffix).info) if suffix in _PILLOW_PLUGINS else {}


def _decode_with_opencv(data: bytes, name: str, flags: int) -> Pixels:
    if (text := _TEXT_PNM_MAXIMUM.match(data)) and int(text[2]) < 255:
        data = text[1] + b"255" + data[text.end() :]  # or OpenCV would stretch it to 255
    # All flags but IMREAD_UNCHANGED apply the EXIF orientation.
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise create_damage_error(name)
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)


def _decode_heif(data: bytes, name: str, frame: int) -> Frame:
    import pi_heif

    file = pi_heif.open_heif(io.BytesIO(data))  # libheif turns the image upright
    image = file[get_frame_index(name, frame, len(file))]
    pixels = np.array(image)
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return Frame(np.ascontiguousarray(pixels), len(file))
