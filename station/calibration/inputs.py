"""Calibration from user input: a directory of pairs, or points clicked in both images."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sessions.formats.cells import parse_numbers
from sessions.formats.decoding import DecodingHints, decode_file, inspect_file
from sessions.formats.images import ImageError, read_source
from sessions.formats.palettes import BRIGHTNESS
from sessions.formats.tables import Row, RowErrorCollector, TableSchema, read_table
from sessions.model import Progress
from sessions.parallel import map_parallel
from station.algorithms.geometry.calibration import Size, get_image_size
from station.algorithms.geometry.calibration_fit import CalibrationView
from station.algorithms.geometry.calibration_solver import (
    MIN_CLICK_COUNT,
    MIN_VIEW_COUNT,
    solve_clicks,
    solve_target,
)
from station.algorithms.geometry.target_finder import (
    TargetNotFoundError,
    TargetObservation,
    find_target,
)
from station.algorithms.imaging.types import Image
from station.calibration.store import CalibrationCandidate, create_nominal_calibration
from station.context import StudyContext
from station.errors import StationError

MAX_PAIR_COUNT = 200
MAX_CLICK_COUNT = 2000

_PAIR_FILE = re.compile(
    r"(?P<pair>[^.].*?)[_\- ](?P<camera>thermal|visible)\."
    r"(png|tiff?|p[gp]m|jpe?g|bmp|gif|hei[cf]|webp|csv|npy)",
    re.I,
)
_COORDINATES = ("visible_x", "visible_y", "thermal_x", "thermal_y")
_POINTS = TableSchema("table of points", _COORDINATES, {}, MAX_CLICK_COUNT, 5_000_000)


@dataclass(frozen=True)
class PointCorrespondence:
    """One point of the scene, as clicked in both images of a pair."""

    visible_px: tuple[float, float]
    thermal_px: tuple[float, float]
    pair: str = "1"
    distance_m: float | None = None
    """The distance from the thermal camera. None means the nominal subject distance."""


def calibrate_from_observations(
    context: StudyContext,
    observations: Mapping[str, TargetObservation],
    *,
    source: str,
    skipped: Mapping[str, str],
    side_mm: float | None = None,
    progress: Progress | None = None,
) -> CalibrationCandidate:
    """Calibrate from the `observations` that have the most common target type and image sizes."""
    kinds = {name: (item.sizes, item.dictionary) for name, item in observations.items()}
    common_kind = next((kind for kind, _ in Counter(kinds.values()).most_common(1)), None)
    used = {name: item for name, item in observations.items() if kinds[name] == common_kind}
    mismatch_reason = "its target, or the size of its images, differs from the other pairs'"
    skipped = dict(
        sorted({**skipped, **dict.fromkeys(kinds.keys() - used.keys(), mismatch_reason)}.items())
    )
    if common_kind is None or len(used) < MIN_VIEW_COUNT:
        reasons = "".join(f"\n  pair {name}: {reason}" for name, reason in skipped.items())
        raise StationError(
            f"A calibration needs the target in at least {MIN_VIEW_COUNT} pairs, and it was found "
            f"in {len(used)}. Take more views of it.{reasons}"
        )
    solution = solve_target(
        used,
        create_nominal_calibration(context, *common_kind[0]),
        context.settings.registration,
        side_mm=side_mm,
        is_distance_known=context.rig is not None,
        progress=progress,
    )
    return CalibrationCandidate(solution, source, skipped)


def calibrate_from_pairs(
    context: StudyContext,
    directory: Path,
    *,
    side_mm: float | None = None,
    progress: Progress | None = None,
) -> CalibrationCandidate:
    """Calibrate from images of a target named `NN_thermal.*` and `NN_visible.*`."""
    pairs = _find_pair_files(directory)

    def observe_pair(name: str) -> TargetObservation | str:
        files = pairs[name]
        if missing := {"thermal", "visible"} - files.keys():
            return f"it has no {missing.pop()} image"
        try:
            return find_target(*_decode_pair(files))
        except (TargetNotFoundError, ImageError) as error:
            return str(error)

    results = dict(zip(pairs, map_parallel(observe_pair, list(pairs), progress), strict=True))
    return calibrate_from_observations(
        context,
        {name: item for name, item in results.items() if isinstance(item, TargetObservation)},
        source="pairs",
        skipped={name: item for name, item in results.items() if isinstance(item, str)},
        side_mm=side_mm,
    )


def calibrate_from_clicks(
    context: StudyContext,
    clicks: Sequence[PointCorrespondence],
    visible_size: Size,
    thermal_size: Size,
) -> CalibrationCandidate:
    """Calibrate from clicked points, without a target."""
    # A duplicate point would predict itself in cross-validation.
    clicks = list(dict.fromkeys(clicks))
    if not MIN_CLICK_COUNT <= len(clicks) <= MAX_CLICK_COUNT:
        raise StationError(
            f"A calibration needs {MIN_CLICK_COUNT} to {MAX_CLICK_COUNT} different points, and "
            f"there are {len(clicks)}. Click points across the whole area of the subject's head."
        )
    groups = defaultdict(list)
    for number, click in enumerate(clicks, 1):
        try:
            _validate_click(click, visible_size, thermal_size)
        except ValueError as error:
            raise StationError(f"Point {number}: {error}.") from error
        groups[click.pair].append(click)
    nominal = create_nominal_calibration(context, visible_size, thermal_size)
    views = [
        CalibrationView(
            pair,
            np.array([click.visible_px for click in group], np.float64),
            np.array([click.thermal_px for click in group], np.float64),
            distances_m=np.array(
                [click.distance_m or nominal.subject_distance_m for click in group]
            ),
        )
        for pair, group in groups.items()
    ]
    return CalibrationCandidate(
        solve_clicks(views, nominal, context.settings.registration), "points"
    )


def calibrate_from_points_file(
    context: StudyContext, path: Path, directory: Path
) -> CalibrationCandidate:
    """Calibrate from the table at `path`, whose points were clicked in the pairs in `directory`."""
    files = next((item for item in _find_pair_files(directory).values() if len(item) == 2), None)
    if files is None:
        raise StationError(f"{directory} holds no thermal and visible image with the same number.")
    sizes = [get_image_size(image) for image in _decode_pair(files)]
    clicks, problems = [], RowErrorCollector(path)
    for row in read_table(path, _POINTS).rows:
        with problems.catch_row_errors(row.number):
            x1, y1, x2, y2 = (_parse_number(row, column) for column in _COORDINATES)
            distance_m = _parse_number(row, "distance_m") if row["distance_m"] else None
            clicks.append(PointCorrespondence((x1, y1), (x2, y2), row["pair"] or "1", distance_m))
            _validate_click(clicks[-1], *sizes)
    problems.raise_if_any()
    return calibrate_from_clicks(context, clicks, *sizes)


def _decode_pair(files: Mapping[str, Path]) -> tuple[Image, Image]:
    """Decode both images. Brightness serves for an unknown palette: only the pattern matters."""
    visible = decode_file("visible", files["visible"])
    try:
        return visible, decode_file("thermal", files["thermal"])
    except ImageError:
        hints = DecodingHints(palette=BRIGHTNESS, matrix_unit="counts")
        return visible, inspect_file("thermal", *read_source(files["thermal"], ""), hints).pixels


def _parse_number(row: Row, column: str) -> float:
    values = parse_numbers(row[column], column)
    if len(values) != 1:
        raise ValueError(f"{column} is {row[column]!r}. Write one number there")
    return values[0]


def _validate_click(click: PointCorrespondence, visible_size: Size, thermal_size: Size) -> None:
    images = (
        ("visible", click.visible_px, visible_size),
        ("thermal", click.thermal_px, thermal_size),
    )
    for camera, (x, y), (width, height) in images:
        if not (-0.5 <= x <= width and -0.5 <= y <= height):
            raise ValueError(f"({x:g}, {y:g}) lies outside the {width}×{height} {camera} image")
    if click.distance_m is not None and not 0.2 <= click.distance_m <= 20:
        raise ValueError(f"distance_m is {click.distance_m:g}. Give it in metres, from 0.2 to 20")


def _find_pair_files(directory: Path) -> dict[str, dict[str, Path]]:
    """Return each pair's files by modality, sorted by name."""
    pairs: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in sorted(_list_files(directory)):
        if match := _PAIR_FILE.fullmatch(path.name):
            other = pairs[match["pair"]].setdefault(match["camera"].lower(), path)
            if other != path:
                raise StationError(f"{other} and {path.name} are the same image. Remove one.")
    if not pairs:
        raise StationError(
            f"{directory} holds no pairs. Name the images 01_thermal.png, 01_visible.png and so on."
        )
    if len(pairs) > MAX_PAIR_COUNT:
        raise StationError(
            f"{directory} holds over {MAX_PAIR_COUNT} pairs. Keep about 20 varied ones."
        )
    return pairs


def _list_files(directory: Path) -> Iterable[Path]:
    if not directory.is_dir():
        raise StationError(
            f"{directory} is not a directory. Give the directory that contains the pairs."
        )
    return directory.iterdir()
