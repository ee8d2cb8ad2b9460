"""FLIR radiometric JPEGs: the sensor's counts and calibration, parsed with flyr."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from flyr import FlyrThermogram
from flyr.embedded_image import parse_embedded_image
from flyr.records import RecordIndex, extract_flir_app1, parse_flir_record_metadata
from flyr.thermal import parse_camera_info, parse_raw_data
from PIL import ExifTags

from sessions.formats.images import ImageError, Pixels, apply_orientation, check_size, read_exif
from sessions.formats.thermal import PlanckScale

_MAX_SENSOR_PIXELS = 8_000_000
_RECORD_HEADER_BYTES = 32
_DIRECTORY_POINTER_OFFSET = 24
_PNG_SIZE_OFFSET = 16


def decode_flir_counts(data: bytes, name: str) -> tuple[Pixels, PlanckScale]:
    """Return the upright counts, and their conversion with the file's object parameters applied."""
    with _translate_parser_errors(name):
        stream, records = _parse_records(data)
        record = records[RecordIndex.RAW_DATA.value]
        _check_record_size(stream.getvalue(), record[2], name)
        counts = parse_raw_data(stream, record)[2].astype(np.uint16)
        # flyr swaps the bytes of every embedded PNG, but some cameras write them in PNG's order.
        if 4 * _measure_roughness(counts.byteswap()) < _measure_roughness(counts):
            counts = counts.byteswap()
        parameters = parse_camera_info(stream, records[RecordIndex.CAMERA_INFO.value])
        scale = _fit_scale(parameters, float(np.median(counts)))
    return _turn_upright(counts, data), scale


def decode_flir_photo(data: bytes, name: str) -> Pixels | None:
    """Return the visible camera's photograph embedded in the file, or None if it has none."""
    with _translate_parser_errors(name):
        stream, records = _parse_records(data)
        if (record := records.get(RecordIndex.EMBEDDED_IMAGE.value)) is None:
            return None
        return _turn_upright(np.asarray(parse_embedded_image(stream, record)[2]), data)


def has_flir_counts(data: bytes, name: str) -> bool:
    """Return whether the file holds sensor data; a FLIR camera's plain photograph does not."""
    with _translate_parser_errors(name):
        return RecordIndex.RAW_DATA.value in _parse_records(data)[1]


@contextmanager
def _translate_parser_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except Exception as error:  # flyr validates nothing, so any exception can occur
        raise ImageError(
            f"{name} is a FLIR JPEG whose radiometric data is missing or cannot be parsed. Export "
            "its temperatures as CSV or TIFF with FLIR's software, or name its palette to import "
            "the display picture."
        ) from error


def _parse_records(data: bytes) -> tuple[io.BytesIO, dict[int, Any]]:
    stream = extract_flir_app1(io.BytesIO(data))
    offset, record_count = struct.unpack_from(">II", stream.getvalue(), _DIRECTORY_POINTER_OFFSET)
    if record_count * _RECORD_HEADER_BYTES > len(stream.getvalue()):
        raise ValueError(f"{record_count} records do not fit in the FLIR segments")
    # flyr's own loop starts at the file header, and so misses the directory's last two entries.
    first = offset // _RECORD_HEADER_BYTES
    entries = (parse_flir_record_metadata(stream, first + index) for index in range(record_count))
    return stream, {entry[1]: entry for entry in entries if entry}


def _check_record_size(content: bytes, offset: int, name: str) -> None:
    start = offset + _RECORD_HEADER_BYTES
    if content.startswith(b"\x89PNG", start):
        width, height = struct.unpack_from(">II", content, start + _PNG_SIZE_OFFSET)
        check_size(name, width, height, _MAX_SENSOR_PIXELS)


def _measure_roughness(counts: Pixels) -> float:
    return float(np.abs(np.diff(counts.astype(np.int32))).mean())


def _fit_scale(parameters: dict[str, float], typical_count: float) -> PlanckScale:
    """Fold emissivity, reflection and atmosphere into the Planck curve.

    They act linearly on the count, so flyr's temperatures at two counts fix R and O exactly.
    """
    counts = np.array([[typical_count, typical_count + 1000]])
    b, f = parameters["planck_b"], parameters["planck_f"]
    with np.errstate(all="raise"):
        signals = 1 / (np.exp(b / FlyrThermogram(counts, parameters).kelvin[0]) - f)
        r = 1000 / (signals[1] - signals[0])
    scale = PlanckScale(float(r), b, f, float(r * signals[0] - typical_count))
    if not np.isfinite(scale).all():
        raise ValueError(f"the calibration {scale} is not finite")
    return scale


def _turn_upright(values: Pixels, data: bytes) -> Pixels:
    return apply_orientation(values, read_exif(data).get(ExifTags.Base.Orientation, 1))
