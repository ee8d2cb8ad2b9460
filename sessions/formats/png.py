"""The PNG layout that the station writes: one IDAT chunk, with the Up filter on every row.

It is standard PNG. Whole-array filtering with ISA-L and libdeflate encodes and decodes it about
three times as fast as libpng does, which the operator waits for in every lossless shot.
"""

import math
import struct
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from sessions.parallel import map_parallel

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by channel count
_UP_FILTER = 2
_ZLIB_HEADER = b"\x78\x01"
_SEGMENT_BYTES = 2 << 20
_CHUNK_OVERHEAD_BYTES = 12


def encode_png(pixels: NDArray[Any]) -> bytes:
    """Return a lossless PNG of grey (H, W) or RGB (H, W, 3) `pixels` of 8 or 16 bits."""
    if pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"PNG holds uint8 or uint16 pixels, not {pixels.dtype}")
    height, width = pixels.shape[:2]
    big_endian = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    rows = big_endian.view(np.uint8).reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _UP_FILTER, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = _build_header(width, height, pixels.size // (height * width), pixels.itemsize)
    content = _compress_in_parallel(filtered.reshape(-1).data)
    return b"".join([header, *_list_chunk_parts(b"IDAT", content), build_png_chunk(b"IEND", b"")])


def decode_own_png(data: bytes, width: int, height: int) -> NDArray[Any] | None:
    """Return the pixels of an intact file from `encode_png`, or None for any other PNG."""
    import imagecodecs

    sample_bytes, is_colour = data[24] // 8, data[25] == _COLOUR_TYPES[3]
    channel_count = 3 if is_colour else 1
    header = _build_header(width, height, channel_count, sample_bytes)
    content = data[len(header) + 8 : -4 - _CHUNK_OVERHEAD_BYTES]
    if not (sample_bytes and data.startswith(header + struct.pack(">I4s", len(content), b"IDAT"))):
        return None
    filtered = np.empty((height, 1 + width * channel_count * sample_bytes), np.uint8)
    try:
        inflated = imagecodecs.deflate_decode(content, out=filtered.reshape(-1).data)
    except imagecodecs.DeflateError:
        return None
    if len(inflated) != filtered.size or (filtered[:, 0] != _UP_FILTER).any():
        return None
    samples = _accumulate_rows(filtered[:, 1:].copy()).view(f">u{sample_bytes}")
    pixels = samples.astype(f"u{sample_bytes}", copy=False)
    return pixels.reshape(height, width, 3) if is_colour else pixels


def build_png_chunk(chunk_type: bytes, body: bytes) -> bytes:
    """Return a PNG chunk: the length of `body`, `chunk_type`, `body` and their checksum."""
    return b"".join(_list_chunk_parts(chunk_type, [body]))


def _list_chunk_parts(chunk_type: bytes, body_parts: list[bytes]) -> list[bytes]:
    checksum = 0
    for part in (chunk_type, *body_parts):
        checksum = isal_zlib.crc32(part, checksum)
    length = sum(map(len, body_parts))
    return [struct.pack(">I4s", length, chunk_type), *body_parts, checksum.to_bytes(4)]


def _compress_in_parallel(data: memoryview) -> list[bytes]:
    """Return the parts of one zlib stream. A flushed deflate segment needs none before it."""

    def compress_segment(start: int) -> bytes:
        stop = start + _SEGMENT_BYTES
        compressor = isal_zlib.compressobj(2, wbits=-isal_zlib.MAX_WBITS)
        mode = isal_zlib.Z_FULL_FLUSH if stop < len(data) else isal_zlib.Z_FINISH
        return compressor.compress(data[start:stop]) + compressor.flush(mode)

    segments = map_parallel(compress_segment, range(0, len(data), _SEGMENT_BYTES))
    return [_ZLIB_HEADER, *segments, isal_zlib.adler32(data).to_bytes(4)]


def _build_header(width: int, height: int, channel_count: int, sample_bytes: int) -> bytes:
    body = struct.pack(">IIBB3x", width, height, 8 * sample_bytes, _COLOUR_TYPES[channel_count])
    return _SIGNATURE + build_png_chunk(b"IHDR", body)


def _accumulate_rows(rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Replace `rows` with their running sum. In blocks, since `cumsum` is not vectorised."""
    block_size = math.isqrt(len(rows))
    for index in range(1, block_size):
        rows[index::block_size] += rows[index - 1 : -1 : block_size]
    for start in range(block_size, len(rows), block_size):
        rows[start : start + block_size] += rows[start - 1]
    return rows
