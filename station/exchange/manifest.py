"""The manifest: a table with a row for each shot, naming its files and their labels."""

import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from sessions import validation
from sessions.formats.cells import parse_boolean, parse_integer
from sessions.formats.consent_columns import (
    BOOLEAN_FIELDS,
    CONSENT_ALIASES,
    CONSENT_FIELDS,
    ConsentReader,
    StatedConsent,
    classify_consent_column,
    find_column_problem,
)
from sessions.formats.decoding import DecodedFile, DecodingHints, inspect_file
from sessions.formats.headers import COVARIATE, COVARIATE_PREFIX, IGNORE
from sessions.formats.image_columns import (
    DECODING_FIELDS,
    Transform,
    read_eye_fields,
    read_frame,
    read_scan_fields,
    read_thermal_hints,
    read_transform,
)
from sessions.formats.images import read_source
from sessions.formats.paths import PathResolver
from sessions.formats.roster import read_id
from sessions.formats.roster_columns import ID_HEADINGS
from sessions.formats.tables import (
    Row,
    RowErrorCollector,
    Table,
    TableError,
    TableSchema,
    read_table,
)
from sessions.model import (
    MODALITIES,
    Analysis,
    CaptureMetadata,
    Check,
    Consent,
    Eyes,
    Progress,
    Status,
    Verdict,
)
from sessions.parallel import iter_with_progress

__all__ = [
    "ANALYSIS_JSON", "CAPTURE_JSON", "CHECKS_JSON", "COVARIATE_PREFIX", "DEFAULT_CONDITION",
    "KNOWN_COLUMNS", "Manifest", "ManifestImage", "ManifestRow", "Transform", "read_manifest",
]  # fmt: skip

DEFAULT_CONDITION = "FA-LM"
KNOWN_COLUMNS = (
    *("subject", "week", "condition", *MODALITIES, "visible_eyes", "thermal_eyes", "aligned"),
    *("tags", "time", "range_landmarks", "range_mm_per_count", "range_mm_per_pixel"),
    *("shot_id", "eyes_by", "visible_original_eyes", "thermal_original_eyes", "simulated"),
    *("scopes", "consent_form", "consent_date", "retain_until", "session_days"),
    *("status", "override", "disputed", "settled", "faults", "coregistered", "transform"),
    *("residual_px", "calibration", "kelvin_per_count", "kelvin_offset", "planck"),
    *(f"{modality}_{digest}" for modality in MODALITIES for digest in ("sha256", "source_sha256")),
    *("capture_facts", "analysis", "checks"),
)
"""The columns of a folder export, in order."""
CAPTURE_JSON = TypeAdapter(CaptureMetadata)
ANALYSIS_JSON = TypeAdapter(Analysis)
CHECKS_JSON = TypeAdapter(tuple[Check, ...])

# An export derives these from its analysis column, which is read in their place.
_DERIVED_COLUMNS = ("faults", "coregistered", "residual_px", "calibration")
_SCHEMA = TableSchema(
    kind="manifest",
    required=("subject",),
    aliases={
        **dict.fromkeys(("subject_id", *ID_HEADINGS), "subject"),
        "session": "week",
        "tag": "tags",
        **CONSENT_ALIASES,
    },
    max_rows=500_000,
    max_bytes=600_000_000,  # an export holds up to 4 kB of metadata a shot
    optional=(*KNOWN_COLUMNS, *CONSENT_FIELDS, *DECODING_FIELDS, "date", "registered"),
    repeatable=BOOLEAN_FIELDS,
    classify=classify_consent_column,
)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")

_T = TypeVar("_T")


@dataclass(frozen=True)
class ManifestImage:
    """One file of a row.

    Attributes:
        path: The file.
        eyes: Manually placed eyes. Those that an export lists as detected are in the analysis.
        eyes_by: Who placed `eyes`: "manifest" or "operator".
        original_eyes: The eyes that came with the image, if `eyes` corrects them.
        aligned: Whether the image is a face crop.
        landmarks: A scan's four landmarks.
        mm_per_count: A depth image's depth scale.
        mm_per_pixel: A depth image's pixel pitch.
        sha256: The expected hash of the file, or "".
        source_sha256: The hash of the file that an export derived it from, or "".
        hints: How to decode it.
    """

    path: Path
    eyes: Eyes | None = None
    eyes_by: str = "manifest"
    original_eyes: Eyes | None = None
    aligned: bool = False
    landmarks: tuple[float, ...] | None = None
    mm_per_count: float | None = None
    mm_per_pixel: float | None = None
    sha256: str = ""
    source_sha256: str = ""
    hints: DecodingHints = field(default_factory=DecodingHints)

    def decode_file(self, modality: str) -> DecodedFile:
        """Read and decode the file as an image of `modality`."""
        return inspect_file(modality, *read_source(self.path, ""), self.hints)


@dataclass(frozen=True)
class ManifestRow:
    """One shot to import. Most attributes are the column of the same name.

    Attributes:
        number: The row number, for messages.
        has_week: False if `week` is only the default, which the row's date replaces.
        has_tags: Whether the source has tags at all, so that empty `tags` means none.
        day: The `date` column.
        stated: The consent columns.
        settled: Whether an operator resolved the visit's dispute.
        transform: 3×3 from visible to thermal pixels, unless it only repeats `analysis`.
    """

    number: int
    subject: str
    week: int
    condition: str
    images: Mapping[str, ManifestImage]
    tags: tuple[str, ...] = ()
    has_tags: bool = False
    has_week: bool = True
    time: datetime | None = None
    day: date | None = None
    stated: StatedConsent = field(default_factory=lambda: StatedConsent(Consent()))
    simulated: bool = False
    shot_id: str | None = None
    session_days: tuple[date, ...] = ()
    status: Status = Status.ACCEPTED
    override: str = ""
    capture: CaptureMetadata = field(default_factory=CaptureMetadata)
    analysis: Analysis | None = None
    checks: tuple[Check, ...] = ()
    settled: bool = False
    covariates: Mapping[str, str] = field(default_factory=dict)
    transform: Transform | None = None
    registered: bool = False

    @property
    def frame(self) -> int:
        """The number of the frame to read from its multi-frame files."""
        return max(1, *(image.hints.frame for image in self.images.values()))


@dataclass(frozen=True)
class Manifest:
    """The shots to import from `path`, and what was not read there.

    Attributes:
        ignored_columns: Columns that have no effect.
        skipped_rows: As `Table.skipped_rows`.
        unmatched_files: For a directory, the files that are not in any row.
        row_labels: For a directory, a file of each row by row number, for messages.
    """

    path: Path
    rows: tuple[ManifestRow, ...]
    ignored_columns: tuple[str, ...] = ()
    skipped_rows: Mapping[int, str] = field(default_factory=dict)
    unmatched_files: tuple[str, ...] = ()
    row_labels: Mapping[int, str] = field(default_factory=dict)


def read_manifest(
    path: Path,
    *,
    columns: Mapping[str, str] | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    progress: Progress | None = None,
) -> Manifest:
    """Read the manifest at `path` without opening its images.

    Raises:
        StudyError: The file is unreadable, or has invalid columns or rows, which are all listed.
    """
    table = read_table(path, _SCHEMA, encoding=encoding, sheet=sheet, columns=columns)
    if not set(MODALITIES) & set(table.columns):
        raise TableError(
            f"{path} names no images. Add a column visible, thermal or range, or give "
            '--column "HEADING=thermal".'
        )
    errors = RowErrorCollector(path)
    ignored_columns = _find_ignored_columns(table, errors)
    reader = _RowReader(table, day_first)
    rows = [reader.read_row(row, errors) for row in iter_with_progress(table.rows, progress)]
    errors.raise_if_any()
    return Manifest(path, tuple(filter(None, rows)), ignored_columns, table.skipped_rows)


def _find_ignored_columns(table: Table, errors: RowErrorCollector) -> tuple[str, ...]:
    """List the unused columns, rejecting any that may be misspelt or may state consent."""
    absent_fields = [each for each in _SCHEMA.fields if each not in table.columns]
    ignored = []
    for column in table.column_details:
        if column.field in (COVARIATE, IGNORE) or column.key.startswith(COVARIATE_PREFIX):
            continue
        if problem := find_column_problem(table, column):
            errors.add_error(0, problem)
        elif column.field in _DERIVED_COLUMNS:
            if any(
                row.cells.get(column.key) and not row.cells.get("analysis") for row in table.rows
            ):
                ignored.append(column.key)
        elif not column.field:
            ignored.append(column.key)
            if similar := difflib.get_close_matches(column.key, absent_fields, 1, cutoff=0.85):
                errors.add_error(
                    0,
                    f"there is a column {column.key}. Did you mean {similar[0]}? Rename it, or "
                    f'give --column "{column.heading}=ignore"',
                )
    return tuple(ignored)


class _RowReader:
    """Converts the rows of one table to `ManifestRow`."""

    def __init__(self, table: Table, day_first: bool | None) -> None:
        self._consent_reader = ConsentReader(table, day_first, ("time", "date"))
        self._dates = self._consent_reader.date_parser
        self._paths = PathResolver(table.path.parent)
        self._columns = set(table.columns)
        self._has_conditions = any(row.cells.get("condition") for row in table.rows)
        self._has_weeks = any(row.cells.get("week") for row in table.rows)

    def read_row(self, row: Row, errors: RowErrorCollector) -> ManifestRow | None:
        values: dict[str, Any] = {}
        readers: dict[str, Callable[[], object]] = {
            "subject": lambda: read_id(row, "subject"),
            "week": lambda: self._read_week(row),
            "has_week": lambda: bool(row["week"]),
            "condition": lambda: self._read_condition(row),
            "tags": lambda: _parse_tags(row["tags"]),
            "has_tags": lambda: "tags" in self._columns,
            "time": lambda: self._read_time(row),
            "day": lambda: self._parse_day(row["date"], "date") if row["date"] else None,
            "stated": lambda: self._consent_reader.read_consent(row),
            "simulated": lambda: parse_boolean(row["simulated"], "simulated"),
            "shot_id": lambda: validation.validate_uuid(row["shot_id"]) if row["shot_id"] else None,
            "session_days": lambda: tuple(
                self._dates.parse_date(day, "session_days") for day in row["session_days"].split()
            ),
            "status": lambda: _parse_status(row["status"]),
            "override": lambda: row["override"],
            "capture": lambda: _read_json(row, "capture_facts", CAPTURE_JSON) or CaptureMetadata(),
            "analysis": lambda: _read_analysis(row),
            "checks": lambda: _read_checks(row),
            "settled": lambda: _read_settled(row),
            "covariates": lambda: {
                column.removeprefix(COVARIATE_PREFIX): row.get_displayed_text(column)
                for column, text in row.cells.items()
                if text and column.startswith(COVARIATE_PREFIX)
            },
            "transform": lambda: read_transform(row, values.get("analysis")),
            "registered": lambda: parse_boolean(row["registered"], "registered"),
            "images": lambda: self._read_images(row, values.get("analysis"), values.get("capture")),
        }
        for name, read_value in readers.items():
            with errors.catch_row_errors(row.number):
                values[name] = read_value()
        return ManifestRow(row.number, **values) if len(values) == len(readers) else None

    def _parse_day(self, text: str, column: str) -> date:
        return self._dates.parse_date(text, column, is_deadline=False)

    def _read_week(self, row: Row) -> int:
        if row["week"]:
            return validation.validate_week(parse_integer(row["week"], "week"))
        if self._has_weeks and not row["date"] and not row["time"]:
            raise ValueError("week is empty. Fill it in, or give the row a date")
        return 1

    def _read_condition(self, row: Row) -> str:
        if self._has_conditions and not row["condition"]:
            raise ValueError("condition is empty, unlike in other rows. Fill it in")
        return validation.parse_condition(row["condition"] or DEFAULT_CONDITION)

    def _read_time(self, row: Row) -> datetime | None:
        if _TIME_OF_DAY.match(row["time"]) and row["date"]:
            day = self._parse_day(row["date"], "date")
            return self._dates.parse_datetime(f"{day} {row['time']}", "time")
        column = "date" if not row["time"] and _TIME_OF_DAY.search(row["date"]) else "time"
        return self._dates.parse_datetime(row[column], column) if row[column] else None

    def _read_images(
        self, row: Row, analysis: Analysis | None, capture: CaptureMetadata | None
    ) -> dict[str, ManifestImage]:
        modalities = [modality for modality in MODALITIES if row[modality]]
        if not modalities:
            raise ValueError("no image is named. Fill in visible, thermal or range")
        for column in ("visible_eyes", "thermal_eyes", "range_landmarks"):
            if row[column] and column.partition("_")[0] not in modalities:
                raise ValueError(f"{column} is filled in, but that image is not named")
        aligned = row["aligned"].casefold().split()
        if not set(aligned) <= set(MODALITIES):
            aligned = modalities if parse_boolean(row["aligned"], "aligned") else []

        images = {}
        for modality in modalities:
            if modality == "range":
                fields = read_scan_fields(row)
            elif modality == "thermal":
                hints = read_thermal_hints(row, capture, is_exported=analysis is not None)
                fields = read_eye_fields(row, modality, analysis) | {"hints": hints}
            else:
                hints = DecodingHints(read_frame(row))
                fields = read_eye_fields(row, modality, analysis) | {"hints": hints}
            images[modality] = ManifestImage(
                self._paths.resolve_path(row[modality]),
                aligned=modality in aligned,
                sha256=row[f"{modality}_sha256"].lower(),
                source_sha256=row[f"{modality}_source_sha256"].lower(),
                **fields,
            )
        return images


def _parse_tags(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"[^\s,;]+", validation.validate_text(text))))


def _read_analysis(row: Row) -> Analysis | None:
    analysis = _read_json(row, "analysis", ANALYSIS_JSON)
    if analysis and analysis.transform and list(map(len, analysis.transform)) != [3, 3, 3]:
        raise ValueError("analysis.transform is not 3×3. Empty that cell, or export again")
    return analysis


def _read_checks(row: Row) -> tuple[Check, ...]:
    """Return the row's checks, adding an alarm to a disputed row, since alarms define a dispute."""
    checks = _read_json(row, "checks", CHECKS_JSON) or ()
    has_alarm = any(check.verdict is Verdict.ALARM for check in checks)
    if has_alarm or not parse_boolean(row["disputed"], "disputed"):
        return checks
    return (*checks, Check("import", Verdict.ALARM, "The manifest marks this visit as disputed."))


def _read_settled(row: Row) -> bool:
    settled = parse_boolean(row["settled"], "settled")
    if settled and parse_boolean(row["disputed"], "disputed"):
        raise ValueError("disputed and settled are both yes. Set one of them to no")
    return settled


def _parse_status(text: str) -> Status:
    if text and text.casefold() not in tuple(Status):
        raise ValueError(f"status is {text!r}. Leave it empty, or use one of {', '.join(Status)}")
    return Status(text.casefold() or Status.ACCEPTED)


def _read_json(row: Row, column: str, adapter: TypeAdapter[_T]) -> _T | None:
    if not row[column]:
        return None
    try:
        return adapter.validate_json(row[column])
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, (column, *first["loc"])))
        raise ValueError(f"{location}: {first['msg']}. Empty that cell, or export again") from None
