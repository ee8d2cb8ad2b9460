"""Reads a shot's stored images, and encodes them for an export."""

import hashlib
import io

from sessions.formats import images
from sessions.formats.decoding import encode_portable, load_pixels
from sessions.formats.images import Pixels
from sessions.formats.png import encode_png
from sessions.formats.scans import detect_abs_suffix
from sessions.formats.thermal import COUNTS
from sessions.model import ImageFile, Shot
from station.exchange.exporting.stripping import embed_icc_profile, is_bare_tiff, strip_metadata


def read_verified_image(shot: Shot, modality: str) -> bytes:
    """Return the bytes of a raw file.

    Raises:
        ImageError: The file is missing, or does not match its SHA-256.
    """
    image = shot.images[modality]
    try:
        with io.FileIO(image.path) as file:  # fewer system calls than `read_bytes`
            data = file.readall()
    except FileNotFoundError:
        data = b""
    if hashlib.sha256(data).hexdigest() != image.sha256:
        raise images.ImageError(
            f"{image.path} (subject {shot.subject}, week {shot.week}) is missing or damaged. "
            "Run `station verify`, which can repair it from a backup."
        )
    return data


def encode_raw_image(image: ImageFile, modality: str, data: bytes) -> tuple[bytes, str]:
    """Return a file with the values of `image` and no camera metadata, and its suffix.

    Args:
        image: The stored image.
        modality: Its modality.
        data: Its contents, which are returned as the same object if there is nothing to remove.
    """
    keeps_format = detect_abs_suffix(data) or (_is_plain(image) and is_bare_tiff(data))
    portable = None if keeps_format else encode_portable(image, modality, data)
    if portable is None:
        return strip_metadata(data, str(image.path))
    if portable[1] == ".png" and _has_own_colours(image, modality):
        return embed_icc_profile(portable[0], images.read_icc_profile(data)), ".png"
    return portable


def encode_plain_png(image: ImageFile, modality: str, data: bytes) -> bytes:
    """Return the pixels of `image` as an upright PNG, for readers that ignore EXIF orientation."""
    if _is_plain(image) and image.path.suffix == ".png" and b"eXIf" not in data:
        return strip_metadata(data, str(image.path))[0]
    return encode_derived_png(load_pixels(image, modality, data), image, modality, data)


def encode_derived_png(pixels: Pixels, image: ImageFile, modality: str, data: bytes) -> bytes:
    """Encode `pixels`, which were derived from `image`, with the ICC profile in its `data`."""
    profile = images.read_icc_profile(data) if _has_own_colours(image, modality) else None
    return embed_icc_profile(encode_png(pixels), profile)


def _is_plain(image: ImageFile) -> bool:
    """Return whether any decoder reads the same values from the file as the study does."""
    return image.encoding in ("", COUNTS) and not image.frame


def _has_own_colours(image: ImageFile, modality: str) -> bool:
    """Return False for measurements, and for a photograph that is embedded in another image."""
    return modality == "visible" and not image.encoding
