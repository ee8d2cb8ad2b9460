"""Notre Dame's `.abs` range scans, plain or gzipped.

The file is text: `480 rows`, `640 columns`, `pixels (flag X Y Z):`, then every pixel's validity
flag, then all X, all Y and all Z in millimetres, each by rows. A hole holds -999999.
"""

import gzip
import io
import re
import zlib

import numpy as np
from numpy.typing import NDArray

from sessions.formats.images import MAX_BYTES, ImageError

_GZIP = b"\x1f\x8b"
_HEADER = re.compile(
    rb"\s*(\d{1,6})\s+rows\s+(\d{1,6})\s+columns\s+pixels\s*\(\s*flag\s+X\s+Y\s+Z\s*\):?", re.I
)
_HOLE_MM = -999_999
_MAX_POINTS = 8_000_000  # a scan of the papers has 307,200


def detect_abs_suffix(data: bytes) -> str | None:
    """Return the file name ending of a scan, or None for other data, such as a depth image."""
    if data.startswith(_GZIP):
        return ".abs.gz"
    return ".abs" if re.match(rb"\s*\d+\s+rows", data) else None


def decode_abs(data: bytes, name: str) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the points (H, W, 3) as X, Y, Z in millimetres, and their validity mask (H, W)."""
    text = decompress_scan(data, name)
    header = _HEADER.match(text)
    if header is None:
        raise ImageError(
            f"{name} is not an .abs scan: it must begin with the lines "
            "'480 rows', '640 columns' and 'pixels (flag X Y Z):', or the like."
        )
    rows, columns = int(header[1]), int(header[2])
    if not 0 < rows * columns <= _MAX_POINTS:
        raise ImageError(f"{name} is {columns}×{rows}: a scan has 1 to {_MAX_POINTS:,} points.")
    try:
        line = text[header.end() :].translate(bytes.maketrans(b"\r\n", b"  "))
        values = np.loadtxt([line + b" 0"], np.float32, ndmin=1)[:-1]  # never empty, which warns
    except ValueError as error:
        raise ImageError(f"{name} holds something that is not a number. Copy it again.") from error
    if values.size != 4 * rows * columns:
        raise ImageError(
            f"{name} is cut short or damaged: it has {values.size:,} values where its header "
            f"promises {4 * rows * columns:,}. Copy it again."
        )
    planes = values.reshape(4, rows, columns)
    points = np.ascontiguousarray(planes[1:].transpose(1, 2, 0))
    valid = (planes[0] != 0) & (np.isfinite(points) & (points != _HOLE_MM)).all(axis=2)
    points[~valid] = 0
    return points, valid


def decompress_scan(data: bytes, name: str) -> bytes:
    """Return `data` without gzip compression, if it has any."""
    if not data.startswith(_GZIP):
        return data
    try:
        text = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ImageError(f"{name} is a damaged gzip file. Copy it again.") from error
    if len(text) > MAX_BYTES:
        raise ImageError(f"{name} unpacks to more than {MAX_BYTES // 10**6} MB, the size limit.")
    return text
