"""The `imagefolder` export, which Hugging Face's and torchvision's loaders read by default."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sessions.formats.decoding import load_pixels, load_thermal
from sessions.formats.images import Pixels
from sessions.formats.png import encode_png
from sessions.formats.thermal import ZERO_CELSIUS_K
from sessions.model import Shot
from sessions.parallel import ProgressRange, map_parallel
from station.algorithms.geometry.warping import warp_image
from station.algorithms.imaging.defects import correct_bad_pixels
from station.errors import StationError
from station.exchange.exporting.context import LABEL_COLUMNS, ExportContext, WriteResult
from station.exchange.exporting.image_files import encode_derived_png, read_verified_image
from station.exchange.exporting.options import DEFAULT_TEMPERATURE_RANGE_C, SPLIT_NAMES
from station.exchange.exporting.temperatures import (
    get_exact_count_scale,
    get_shot_scale,
    write_temperatures,
)
from station.exchange.manifest import COVARIATE_PREFIX

_GUIDE = """\
```python
datasets.load_dataset("imagefolder", data_dir="THIS_DIRECTORY")
torchvision.datasets.ImageFolder("THIS_DIRECTORY/{split}/{modality}")  # a class is a subject
```

- `SPLIT/MODALITY/SUBJECT/` holds upright 8-bit PNG files. No subject is in two splits.
- `SPLIT/metadata.jsonl` has a line for each shot. Hugging Face's loader gives `visible`, `thermal`
  and `image`, which is the thermal image if the shot has one. `label` numbers the subjects.
- Where `coregistered` is true, the two images have the same size and correspond pixel for pixel.
- A thermal value v stands for `thermal_min` + v × (`thermal_max` − `thermal_min`) / 255, in
  `thermal_unit`. Bad pixels are corrected, and values outside the range are clipped.
"""
_MODALITIES = ("thermal", "visible")

Row = dict[str, object]


@dataclass(frozen=True)
class _ThermalRange:
    """The values that the 8-bit levels 0 and 255 stand for."""

    minimum: float
    maximum: float
    unit: str

    def quantise_values(self, values: Pixels) -> Pixels:
        levels = (values.astype(np.float32) - self.minimum) * (255 / (self.maximum - self.minimum))
        return np.nan_to_num(levels).round().clip(0, 255).astype(np.uint8)


_UNCHANGED_RANGE = _ThermalRange(0.0, 255.0, "level")
_NO_RANGE = _ThermalRange(0.0, 0.0, "")


def write_imagefolder(context: ExportContext) -> WriteResult:
    """Write 8-bit visible and thermal images, in subject-disjoint splits."""
    omitted = [
        (shot, "range: an image folder has no format for scans")
        for shot in context.shots
        if "range" in shot.images
    ]
    shots = [shot for shot in context.shots if shot.images.keys() & _MODALITIES]
    if not shots:
        return WriteResult((), omitted, "")
    subject_ids = list(dict.fromkeys(map(context.disclosure.get_subject_id, shots)))
    splits = assign_splits(subject_ids, context.options.splits or {"train": 1})
    labels = {subject_id: index for index, subject_id in enumerate(subject_ids)}
    minimum_c, maximum_c = context.options.temperature_range_c or DEFAULT_TEMPERATURE_RANGE_C
    ranges = {
        "celsius": _ThermalRange(float(minimum_c), float(maximum_c), "celsius"),
        "count": _measure_count_range(shots, ProgressRange(context.progress, 0, 0.1)),
    }

    def write_shot(shot: Shot) -> Row:
        subject_id = context.disclosure.get_subject_id(shot)
        row = _write_images(context, shot, splits[subject_id], ranges)
        row |= dict(zip(LABEL_COLUMNS, context.get_labels(shot), strict=True))
        row |= {"simulated": shot.simulated, "label": labels[subject_id]}
        row["tags"] = " ".join(shot.tags)
        names = (COVARIATE_PREFIX + name for name in context.disclosure.covariates)
        return row | dict(zip(names, context.disclosure.get_covariates(shot), strict=True))

    rows = map_parallel(
        write_shot, shots, ProgressRange(context.progress, 0.1, 0.9), context.choose_worker_count()
    )
    _write_metadata(context, rows, splits)
    guide = _GUIDE.format(
        split=splits[str(rows[0]["subject"])],
        modality=next(name for name in _MODALITIES if name in shots[0].images),
    )
    guide += _describe_ranges(rows)
    guide += write_temperatures(context, shots, ProgressRange(context.progress, 0.9, 1))
    return WriteResult(shots, omitted, guide)


def assign_splits(subject_ids: Sequence[str], fractions: Mapping[str, float]) -> dict[str, str]:
    """Return the split of each subject. Every split gets at least one.

    Subjects are ordered by a hash of their ID, so adding or removing one moves only subjects at
    the boundary between two splits.

    Raises:
        StationError: There are fewer subjects than splits.
    """
    names = [name for name in SPLIT_NAMES if name in fractions]
    if len(subject_ids) < len(names):
        raise StationError(
            f"{len(subject_ids)} subjects cannot fill {len(names)} splits. Use fewer splits."
        )
    ordered = sorted(subject_ids, key=lambda each: hashlib.sha256(each.encode()).digest())
    splits: dict[str, str] = {}
    cumulative_fraction = 0.0
    for index, name in enumerate(names, 1):
        cumulative_fraction += fractions[name] / sum(fractions.values())
        end = max(round(cumulative_fraction * len(ordered)), len(splits) + 1)
        end = min(end, len(ordered) - (len(names) - index))
        splits |= dict.fromkeys(ordered[len(splits) : end], name)
    return splits


def _load_thermal(shot: Shot) -> Pixels:
    """Return the image with bad pixels corrected: in °C if its scale is known, or else counts."""
    thermal = load_thermal(shot, read_verified_image(shot, "thermal"))
    counts = correct_bad_pixels(thermal.counts)
    scale = get_exact_count_scale(thermal)
    return scale.convert_to_kelvin(counts) - ZERO_CELSIUS_K if scale else counts


def _measure_count_range(shots: Sequence[Shot], progress: ProgressRange) -> _ThermalRange:
    """Return one range for all the 16-bit thermal images that have no conversion to kelvin."""

    def measure_limits(shot: Shot) -> tuple[int, ...]:
        counts = _load_thermal(shot)
        return () if counts.dtype == np.uint8 else (int(counts.min()), int(counts.max()))

    unscaled = [s for s in shots if "thermal" in s.images and not get_shot_scale(s)]
    limits = [limit for pair in map_parallel(measure_limits, unscaled, progress) for limit in pair]
    minimum = min(limits, default=0)
    return _ThermalRange(float(minimum), float(max([minimum + 1, *limits])), "count")


def _write_images(
    context: ExportContext, shot: Shot, split: str, ranges: Mapping[str, _ThermalRange]
) -> Row:
    """Write the images of `shot`, and return the metadata that describes them."""
    files, thermal_range, transform = {}, _NO_RANGE, None
    if thermal := shot.images.get("thermal"):
        values = _load_thermal(shot)
        if get_shot_scale(shot):
            thermal_range = ranges["celsius"]
        else:
            thermal_range = _UNCHANGED_RANGE if values.dtype == np.uint8 else ranges["count"]
        files["thermal"] = encode_png(thermal_range.quantise_values(values))
    if visible := shot.images.get("visible"):
        data = read_verified_image(shot, "visible")
        pixels = load_pixels(visible, "visible", data)
        if thermal and (transform := context.get_transform(shot)):
            pixels = warp_image(pixels, transform, thermal.size)
        files["visible"] = encode_derived_png(
            _reduce_bit_depth(pixels, shot), visible, "visible", data
        )
    paths = {name: f"{name}/{context.get_file_stem(shot)}.png" for name in files}
    for name, path in paths.items():
        context.directory.write_file(f"{split}/{path}", files[name])
    return {
        # First, since the loader gives `file_name` to the first image column that it meets.
        "file_name": next(iter(paths.values())),
        **{f"{name}_file_name": paths.get(name) for name in _MODALITIES},
        "coregistered": transform is not None,
        "thermal_min": thermal_range.minimum,
        "thermal_max": thermal_range.maximum,
        "thermal_unit": thermal_range.unit,
    }


def _reduce_bit_depth(pixels: Pixels, shot: Shot) -> Pixels:
    """Return the 8 most significant bits of a visible image."""
    if pixels.dtype == np.uint8:
        return pixels
    frame = shot.capture.frames.get("visible")
    bit_depth = max((frame and frame.bit_depth) or 0, int(pixels.max()).bit_length(), 8)
    return (pixels >> (bit_depth - 8)).astype(np.uint8)


def _write_metadata(context: ExportContext, rows: Sequence[Row], splits: Mapping[str, str]) -> None:
    """Write JSON Lines, since the loader would read the ID 007 of a CSV file as the number 7."""
    groups = defaultdict(list)
    for row in rows:
        groups[splits[str(row["subject"])]].append(row)
    # The loader requires the same column types in every split, and an all-null column has none.
    columns = [
        column
        for column in rows[0]
        if all(any(row[column] is not None for row in group) for group in groups.values())
    ]
    for split, group in groups.items():
        lines = (json.dumps({column: row[column] for column in columns}) for row in group)
        context.directory.write_lines(f"{split}/metadata.jsonl", lines)


def _describe_ranges(rows: Sequence[Row]) -> str:
    templates = {
        "celsius": "Radiometric images span {:g} °C to {:g} °C.",
        "count": "16-bit images with no known temperature span the raw counts {:g} to {:g}.",
        "level": "8-bit images with no known temperature keep their levels, {:g} to {:g}.",
    }
    limits = {row["thermal_unit"]: (row["thermal_min"], row["thermal_max"]) for row in rows}
    return "".join(
        f"- {template.format(*limits[unit])}\n"
        for unit, template in templates.items()
        if unit in limits
    )
