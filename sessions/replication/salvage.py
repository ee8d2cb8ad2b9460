"""Recovers from a corrupt catalogue the shots and decisions that are newer than its backup.

Corruption seldom reaches more than a few pages. Each row that is readable and valid is merged into
the backup's catalogue, as another station's would be. Tombstones are not recovered: markers.json
has them, and a corrupt one could erase the wrong person.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any

from sessions.errors import DiskFullError, StudyError
from sessions.filesystem import CATALOGUE_FILENAME
from sessions.model import Analysis, CaptureMetadata, Status
from sessions.record import Record
from sessions.replication.union import merge_catalogues
from sessions.replication.verify import CORRUPTION_ERRORS, find_catalogue_problems
from sessions.storage import facts
from sessions.storage.catalogue import (
    Catalogue,
    Db,
    build_sqlite_uri,
    create_catalogue,
    fetch_column,
    fetch_scalar,
    parse_timestamp,
)
from sessions.storage.consent import parse_stored_consent
from sessions.storage.derived_tables import refresh_shots
from sessions.storage.mirror import create_work_directory
from sessions.storage.raw_files import list_raw_files
from sessions.validation import parse_condition, parse_scopes, validate_subject_id, validate_week

Row = dict[str, Any]
"""By column name. A catalogue of an older format has fewer columns."""

_FACT_KEY = ("kind", "key", "field", "id")


def salvage_catalogue(study: Path, snapshot: Catalogue) -> int:
    """Add the valid rows of the catalogue in `study` to `snapshot`, a copy of its backup's.

    Returns:
        The number of shots that `snapshot` gained.
    """
    with create_work_directory(snapshot.directory) as directory:
        with snapshot.read() as db:
            known_shots = set(fetch_column(db, "SELECT uuid FROM shots"))
        new_shots = _extract_valid_rows(directory, study, known_shots)
        # A corrupt row that passed validation rolls the salvage back, and leaves the backup's data.
        with (
            _suppress_corruption_errors(),
            snapshot.write(attach=directory / CATALOGUE_FILENAME) as db,
        ):
            merge_catalogues(db, new_shots, restoring=True)
            refresh_shots(db, new_shots)
            if problems := find_catalogue_problems(Record(snapshot)):
                raise StudyError(problems[0])
            return len(new_shots)
    return 0


@contextmanager
def _suppress_corruption_errors() -> Iterator[None]:
    """Skip unreadable data. A full disk still raises, so that the restore can be run again."""
    try:
        yield
    except CORRUPTION_ERRORS as error:
        code = getattr(error, "sqlite_errorcode", None)
        if isinstance(error, DiskFullError) or code == sqlite3.SQLITE_FULL:
            raise


def _extract_valid_rows(directory: Path, study: Path, known_shots: set[str]) -> set[str]:
    """Create a catalogue of the valid rows in `directory`, and return its new shots' UUIDs."""
    create_catalogue(directory)
    uri = f"{build_sqlite_uri(study / CATALOGUE_FILENAME)}?mode=ro"
    with (
        closing(sqlite3.connect(uri, uri=True)) as corrupt_db,
        closing(Catalogue(directory)) as salvaged,
        salvaged.write() as db,
    ):
        corrupt_db.text_factory = lambda data: data.decode(errors="replace")
        with _suppress_corruption_errors():  # otherwise SQLite rejects a truncated file entirely
            corrupt_db.execute("PRAGMA writable_schema = ON")
        new_shots = _copy_shots(corrupt_db, db, known_shots)
        _copy_facts(corrupt_db, db, known_shots | new_shots)
        _copy_valid_rows(corrupt_db, db, "audit", lambda row: datetime.fromisoformat(row["at"]))
        _copy_valid_rows(corrupt_db, db, "exports", _is_valid_export)
        _copy_valid_rows(
            corrupt_db,
            db,
            "calibrations",
            lambda row: (parse_timestamp(row["created_at"]), json.loads(row["data"])),
        )
        _copy_valid_rows(
            corrupt_db,
            db,
            "subject_numbers",
            lambda row: row["number"] > 0,
            ("namespace", "subject"),
        )
    return new_shots


def _copy_valid_rows(
    corrupt_db: Db,
    db: Db,
    table: str,
    is_valid: Callable[[Row], object],
    key_columns: tuple[str, ...] = ("rowid",),
) -> None:
    """Copy the rows for which `is_valid` returns a true value and does not raise."""
    columns = fetch_column(db, "SELECT name FROM pragma_table_info(?)", table)
    for row in _iter_readable_rows(corrupt_db, table, key_columns):
        with _suppress_corruption_errors():
            if is_valid(row):
                names = [name for name in columns if name in row]
                parameters = ", ".join(f":{name}" for name in names)
                db.execute(f"INSERT INTO {table} ({', '.join(names)}) VALUES ({parameters})", row)


def _iter_readable_rows(corrupt_db: Db, table: str, key_columns: tuple[str, ...]) -> Iterator[Row]:
    """Yield rows from the start up to any corruption, and then from the end."""
    for direction in ("ASC", "DESC"):
        ordering = ", ".join(f"{name} {direction}" for name in key_columns)
        with _suppress_corruption_errors():
            cursor = corrupt_db.execute(f"SELECT * FROM {table} ORDER BY {ordering}")
            names = [description[0] for description in cursor.description]
            yield from (dict(zip(names, values, strict=True)) for values in cursor)
            return


def _copy_shots(corrupt_db: Db, db: Db, known_shots: set[str]) -> set[str]:
    """Copy the shots that are not in `known_shots`, and return the UUIDs of the valid ones."""
    _copy_valid_rows(corrupt_db, db, "shots", lambda row: row["uuid"] not in known_shots)
    for table in ("details", "checks"):  # a foreign key rejects the rows of other shots
        _copy_valid_rows(corrupt_db, db, table, lambda row: row["shot"] not in known_shots)
    new_shots = set()
    for uuid, condition, taken_at, capture, analysis in db.execute(
        "SELECT uuid, condition, taken_at, capture, analysis FROM shots JOIN details ON shot = uuid"
    ).fetchall():
        with _suppress_corruption_errors():
            parse_timestamp(taken_at)
            CaptureMetadata.from_dict(json.loads(capture))
            if analysis:
                Analysis.from_dict(json.loads(analysis))
            if list_raw_files(db, [uuid]) and parse_condition(condition) == condition:
                new_shots.add(uuid)
    return new_shots


def _copy_facts(corrupt_db: Db, db: Db, shots: set[str]) -> None:
    def should_copy(row: Row) -> bool:
        # Facts without a shot mark it as erased, which would delete its files.
        return (row["kind"] != "shot" or row["key"] in shots) and _is_valid_fact(row)

    for table in ("facts", "names"):
        _copy_valid_rows(corrupt_db, db, table, should_copy, _FACT_KEY)
    # A shot's row repeats its label and status. If the facts differ, the visit becomes disputed.
    for uuid, subject, week, status in db.execute(
        "SELECT uuid, subject, week, status FROM shots"
    ).fetchall():
        for field, value in (("label", [subject, week]), ("status", status)):
            with _suppress_corruption_errors():
                text = facts.build_initial_row("shot", uuid, field, value)[-1]
                row = {"kind": "shot", "key": uuid, "field": field, "id": "salvaged", "value": text}
                stored = facts.get_current_values(db, "shot", uuid).get(field, ())
                if should_copy(row) and value not in stored:
                    statement = f"INSERT INTO facts ({facts.COLUMNS}) VALUES (?, ?, ?, ?, ?)"
                    db.execute(statement, tuple(row.values()))
        for subject, _ in facts.get_current_values(db, "shot", uuid).get("label", ()):
            query = "SELECT 1 FROM facts WHERE kind = 'subject' AND key = ?"
            if not fetch_scalar(db, query, subject):
                facts.write_fact(db, "subject", subject, "enrolled", True)  # with no consent


def _is_valid_export(row: Row) -> bool:
    for column in row.keys() & {"shots", "subjects", "pseudonyms"}:
        json.loads(row[column])
    return parse_timestamp(row["at"]) is not None


def _is_valid_fact(row: Row) -> bool:
    kind, key, field, text = row["kind"], row["key"], row["field"], row["value"]
    if kind == "subject":
        validate_subject_id(key)
    elif kind == "visit":
        facts.split_visit_key(key)
    elif kind == "session":
        validate_week(int(key))
        date.fromisoformat(field)
    elif kind != "shot":
        return False
    match field, None if text is None else json.loads(text):
        case _, None:
            pass
        case "label", (subject, week):
            return bool(validate_subject_id(subject) == subject and validate_week(week) == week)
        case "status", status:
            Status(status)
        case "consent", consent:
            parse_scopes(parse_stored_consent(**consent).scopes)
        case ("arrived", timestamp) | ("confirmed", (timestamp, _)):
            parse_timestamp(timestamp)
        case "label" | "confirmed", _:
            return False
    return True
