"""The columns of a manifest that describe its image files: their decoding and their geometry."""

import re
from typing import Any

import numpy as np

from sessions.formats.cells import parse_integer, parse_numbers
from sessions.formats.decoding import DecodingHints
from sessions.formats.palettes import parse_palette
from sessions.formats.tables import Row
from sessions.formats.thermal import (
    COUNTS,
    UNIT_SCALES,
    LinearScale,
    PlanckScale,
    TemperatureScale,
    get_temperature_scale,
    parse_thermal_unit,
)
from sessions.model import Analysis, CaptureMetadata

Transform = tuple[tuple[float, ...], ...]

DECODING_FIELDS = (
    "frame",
    "palette",
    "thermal_unit",
    "kelvin_per_count",
    "kelvin_offset",
    "planck",
)


def read_frame(row: Row) -> int:
    """Return the row's frame number, or 0 if it states none."""
    frame = parse_integer(row["frame"], "frame") if row["frame"] else 0
    if row["frame"] and frame == 0:
        raise ValueError("frame is 0, but frames are numbered from 1. Add 1 to each")
    return frame


def read_thermal_hints(
    row: Row, capture: CaptureMetadata | None, *, is_exported: bool
) -> DecodingHints:
    """Return what `row` states about its thermal image.

    Args:
        row: A row of a manifest.
        capture: Its capture metadata, whose scale applies if the row's own columns state none.
        is_exported: Whether a study exported the row, so that nothing needs detecting.
    """
    unit, scale = parse_thermal_unit(row["thermal_unit"]), _read_scale(row)
    palette = parse_palette(row["palette"])
    if unit in UNIT_SCALES and scale not in (None, UNIT_SCALES[unit]):
        raise ValueError(f"thermal_unit is {unit}, but the row has a kelvin scale too. Empty one")
    if not unit and not scale and capture:
        scale = get_temperature_scale(capture.frames.get("thermal"))
    if is_exported and not (unit or scale or palette):
        unit = COUNTS
    return DecodingHints(
        read_frame(row), unit, palette=palette, scale=scale, is_exported=is_exported
    )


def _read_scale(row: Row) -> TemperatureScale | None:
    if row["planck"]:
        if row["kelvin_per_count"]:
            raise ValueError("planck and kelvin_per_count are both filled in. Empty one")
        scale = PlanckScale(*parse_numbers(row["planck"], "planck", 4, "R B F O"))
        if scale.r <= 0 or not 0 < scale.b < 100_000:
            raise ValueError(f"planck is {row['planck']!r}. Write R B F O, with B about 1400")
        return scale
    if not row["kelvin_per_count"]:
        if row["kelvin_offset"]:
            raise ValueError("kelvin_offset needs kelvin_per_count. Fill in both, or neither")
        return None
    (slope,) = parse_numbers(row["kelvin_per_count"], "kelvin_per_count", 1, "kelvin")
    (offset,) = parse_numbers(row["kelvin_offset"] or "0", "kelvin_offset", 1, "kelvin")
    if slope <= 0:
        raise ValueError("kelvin_per_count must be above zero")
    return LinearScale(slope, offset)


def read_eye_fields(row: Row, modality: str, analysis: Analysis | None) -> dict[str, Any]:
    """Return the manually placed eyes of `modality`, as keywords of `ManifestImage`."""
    eyes = _read_numbers(row, f"{modality}_eyes", 4, "x1 y1 x2 y2")
    source = re.search(rf"(?:^|{modality}: )(operator|manifest)(?:;|$)", row["eyes_by"])
    if not source and analysis and analysis.eyes.get(modality) == eyes:
        return {}
    original = _read_numbers(row, f"{modality}_original_eyes", 4, "x1 y1 x2 y2")
    return {"eyes": eyes, "eyes_by": source[1] if source else "manifest", "original_eyes": original}


def read_scan_fields(row: Row) -> dict[str, Any]:
    """Return the landmarks and scales of a range file, as keywords of `ManifestImage`."""
    order = "x y of the left and right outer eye corners, the chin and the nose tip"
    fields: dict[str, Any] = {"landmarks": _read_numbers(row, "range_landmarks", 8, order)}
    for name in ("mm_per_count", "mm_per_pixel"):
        if scale := _read_numbers(row, f"range_{name}", 1, "millimetres"):
            if scale[0] <= 0:
                raise ValueError(f"range_{name} must be above zero")
            fields[name] = scale[0]
    return fields


def _read_numbers(row: Row, column: str, count: int, meaning: str) -> tuple[float, ...] | None:
    return parse_numbers(row[column], column, count, meaning) if row[column] else None


def read_transform(row: Row, analysis: Analysis | None) -> Transform | None:
    """Return the row's 3×3 transform; None if it has none, or only repeats `analysis`."""
    if not row["transform"]:
        return None
    values = parse_numbers(row["transform"], "transform")
    values = (*values, 0.0, 0.0, 1.0) if len(values) == 6 else values
    if len(values) != 9 or np.linalg.matrix_rank(np.reshape(values, (3, 3))) < 3:
        raise ValueError(
            "transform must be an invertible 3×3 or 2×3 matrix from visible to thermal pixels, "
            "written by rows"
        )
    transform = values[:3], values[3:6], values[6:]
    return None if analysis and analysis.transform == transform else transform
