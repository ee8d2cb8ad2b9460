"""Removes camera metadata from an image file without changing a pixel.

Each format keeps only the parts that are known to describe pixels, which include the orientation
and the ICC profile. Whatever a maker adds (owner, location, serial number, previews) is removed.
"""

import io
import re
import struct
import zlib

from PIL import TiffImagePlugin

from sessions.formats import images
from sessions.formats.png import build_png_chunk
from sessions.formats.scans import detect_abs_suffix

_ORIENTATION_TAG = 0x0112
_PNG_SIGNATURE_BYTES = 8
_PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
_PNG_PIXEL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"sBIT", b"IDAT", b"IEND"}
_PNG_PIXEL_CHUNKS |= {b"sRGB", b"gAMA", b"cHRM", b"cICP"}
_PNG_PROFILE_NAME = b"ICC Profile\0"
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
# Size, depth, compression, layout, orientation, resolution, palette and ICC profile.
_TIFF_PIXEL_TAGS = {254, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 282, 283, 284}
_TIFF_PIXEL_TAGS |= {296, 317, 320, 322, 323, 324, 325, 338, 339, 34675}
_PNM_HEADER = re.compile(rb"P\d(?:(?:\s|#[^\r\n]*+)++\d++){3}")


def strip_metadata(data: bytes, name: str) -> tuple[bytes, str]:
    """Return the file without metadata, and its suffix.

    Args:
        data: A PNG, JPEG, PNM, BMP, bare TIFF or scan. Without metadata it is returned itself.
        name: The file's name, for error messages.
    """
    suffix = detect_abs_suffix(data) or images.detect_suffix(data, name)
    strip = {
        ".png": _strip_png,
        ".jpg": _strip_jpeg,
        ".pgm": _strip_pnm,
        ".ppm": _strip_pnm,
        ".abs.gz": _strip_gzip,
    }.get(suffix)
    stripped = strip(data) if strip else data
    return (data if stripped == data else stripped), suffix


def is_bare_tiff(data: bytes) -> bool:
    """Return whether `data` is a classic single-page TIFF with no tags but those of its pixels."""
    if not data.startswith((b"II*\0", b"MM\0*")):
        return False
    try:
        tags = TiffImagePlugin.TiffImageFile(io.BytesIO(data)).tag_v2
    except (OSError, SyntaxError, ValueError):  # a layout that Pillow does not read
        return False
    return set(tags) <= _TIFF_PIXEL_TAGS and not tags.next


def embed_icc_profile(png: bytes, profile: bytes | None) -> bytes:
    """Add `profile` to a PNG that has none, if it is for the PNG's colour space."""
    is_colour = png[25] & 2  # a bit of IHDR's colour type
    if not profile or profile[16:20] != (b"RGB " if is_colour else b"GRAY"):
        return png
    chunk = build_png_chunk(b"iCCP", _PNG_PROFILE_NAME + b"\0" + zlib.compress(profile))
    return png[:_PNG_HEADER_BYTES] + chunk + png[_PNG_HEADER_BYTES:]


def _extract_orientation(exif: bytes) -> bytes:
    """Return an EXIF block with only the orientation, or nothing if the image is stored upright."""
    byte_order = "<" if exif.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(f"{byte_order}I", exif, 4)
        (entry_count,) = struct.unpack_from(f"{byte_order}H", exif, start)
        for offset in range(start + 2, start + 2 + 12 * entry_count, 12):
            tag, value = struct.unpack_from(f"{byte_order}H6xH", exif, offset)
            if tag == _ORIENTATION_TAG and 2 <= value <= 8:
                return struct.pack(">2sHIHHHIHHI", b"MM", 42, 8, 1, tag, 3, 1, value, 0, 0)
    except struct.error:
        pass  # decoders read no orientation from a truncated block either
    return b""


def _strip_png(data: bytes) -> bytes:
    view, offset = memoryview(data), _PNG_SIGNATURE_BYTES
    parts: list[bytes | memoryview] = [view[:offset]]
    is_changed = False
    while offset + 12 <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        chunk = view[offset : offset + length + 12]
        offset += len(chunk)
        if chunk_type in _PNG_PIXEL_CHUNKS:
            parts.append(chunk)
        else:
            is_changed = True
        if chunk_type == b"eXIf" and (exif := _extract_orientation(bytes(chunk[8:-4]))):
            parts.append(build_png_chunk(chunk_type, exif))
        elif chunk_type == b"iCCP":  # its name is free text
            compressed = bytes(chunk[8:-4]).partition(b"\0")[2]
            parts.append(build_png_chunk(chunk_type, _PNG_PROFILE_NAME + compressed))
        elif chunk_type == b"IEND":
            break
    return b"".join(parts) if is_changed or offset < len(data) else data


def _strip_jpeg(data: bytes) -> bytes:
    parts = [data[:2]]
    offset, is_in_scan, has_exif = 2, False, False
    while marker := _JPEG_MARKER.search(data, offset):
        start, code = marker.start(), marker[0][1]
        if is_in_scan:
            parts.append(data[offset:start])
        if code == 0xD9:  # previews and videos may follow the end of the image
            return b"".join([*parts, marker[0]])
        offset = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        body, is_in_scan = data[start + 4 : offset], code == 0xDA
        if code == 0xE0 and body.startswith(b"JFIF\0"):
            body = body[:12] + b"\0\0"  # with no thumbnail
        elif code == 0xE1 and body.startswith(b"Exif\0\0") and not has_exif:
            exif, has_exif = _extract_orientation(body[6:]), True
            body = exif and body[:6] + exif
        elif code == 0xEE and body.startswith(b"Adobe"):
            body = body[:12]  # states the colour space of the samples
        elif code >= 0xE0 and not (code == 0xE2 and body.startswith(b"ICC_PROFILE\0")):
            body = b""
        if body:
            parts.append(marker[0] + (len(body) + 2).to_bytes(2) + body)
    return b"".join([*parts, data[offset:] if is_in_scan else b""])


def _strip_pnm(data: bytes) -> bytes:
    header = _PNM_HEADER.match(data)
    if header is None or b"#" not in header[0]:
        return data
    return re.sub(rb"#[^\r\n]*", b"", header[0]) + data[header.end() :]


def _strip_gzip(data: bytes) -> bytes:
    """Clear the gzip header, which may hold the original file name, a comment and a time."""
    flags, offset = data[3], 10
    if flags & 4:
        offset += 2 + int.from_bytes(data[offset : offset + 2], "little")
    for text_flag in (8, 16):
        if flags & text_flag:
            offset = data.index(0, offset) + 1
    if flags & 2:
        offset += 2
    return data[:3] + bytes(5) + data[8:10] + data[offset:]
