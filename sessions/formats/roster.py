"""Reading a roster: the subjects, their consent and their covariates."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from sessions import validation
from sessions.contacts import classify_contact
from sessions.errors import StudyError
from sessions.formats.consent_columns import ConsentReader, StatedConsent, find_column_problem
from sessions.formats.headers import COVARIATE, IGNORE, Column, normalise_heading
from sessions.formats.roster_columns import CONTACT_FIELDS, NAME_FIELDS, ROSTER_SCHEMA, read_slot
from sessions.formats.tables import Row, RowErrorCollector, Table, read_table
from sessions.model import Subject

_SAMPLE_COUNT = 8
_FULL_NAME = re.compile(r"[^\W\d_][^\d_]*[^\W\d_],? [^\W\d_]{2}[^\d_]*")


@dataclass(frozen=True)
class ColumnReading:
    """How one column of a roster is read.

    Attributes:
        heading: The heading as written, or "column N" if it has none.
        field: One of `ROSTER_FIELDS`.
        samples: Its first distinct values.
        problem: Why it stops the import, or "".
        is_hidden: Whether the workbook hides it. It is read regardless.
    """

    heading: str
    field: str
    samples: tuple[str, ...]
    problem: str = ""
    is_hidden: bool = False


@dataclass(frozen=True)
class RosterRow:
    """A subject as row `number` describes them."""

    number: int
    subject: Subject
    stated: StatedConsent


@dataclass(frozen=True)
class Roster:
    """The valid rows of a roster, each subject once, and the rows that its workbook hides."""

    table: Table
    columns: tuple[ColumnReading, ...]
    rows: tuple[RosterRow, ...] = ()
    hidden_rows: tuple[RosterRow, ...] = ()


def read_roster(
    path: Path,
    errors: RowErrorCollector,
    *,
    columns: Mapping[str, str] | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Roster:
    """Read the roster at `path`, adding the errors of its columns and rows to `errors`."""
    table = read_table(
        path,
        ROSTER_SCHEMA,
        encoding=encoding,
        sheet=sheet,
        columns=columns,
        allow_missing_fields=True,
    )
    readings = tuple(_describe_column(table, column) for column in table.column_details)
    for problem in filter(None, (reading.problem for reading in readings)):
        errors.add_error(0, problem)
    if "id" not in table.columns:
        headings = ", ".join(reading.heading[:40] for reading in readings[:20])
        errors.add_error(
            0, f'no column is headed id (found: {headings}). Give --column "HEADING=id"'
        )
        return Roster(table, readings)

    reader = _RowReader(table, day_first)
    rows: dict[str, RosterRow] = {}
    for row in table.rows:
        if (entry := reader.read_row(row, errors)) is None:
            continue
        subject_id = entry.subject.id
        first = rows.setdefault(validation.fold_subject_id(subject_id), entry)
        if first.subject.id != subject_id:
            errors.add_error(row.number, format_case_conflict(subject_id, first.subject.id))
        elif (first.subject, first.stated) != (entry.subject, entry.stated):
            errors.add_error(
                row.number, f"{subject_id} is also in row {first.number}, differently. Keep one"
            )
    hidden_rows = (reader.read_hidden_row(row) for row in table.hidden_rows)
    return Roster(table, readings, tuple(rows.values()), tuple(filter(None, hidden_rows)))


def read_id(row: Row, column: str) -> str:
    """Return the subject id in `column`, rejecting one that a spreadsheet has reformatted."""
    text = row[column]
    if not text:
        raise ValueError(f"{column} is empty. Fill it in, or remove the row")
    if re.fullmatch(r"\d(?:[.,]\d+)?E\+\d\d|\d+\.0", text):
        raise ValueError(f"{column} {text} was turned into a number. Type it again, as text")
    return validation.validate_subject_id(text)


def format_case_conflict(first_id: str, second_id: str) -> str:
    """Return the error message for two ids that differ only by case."""
    return (
        f"the ids {first_id} and {second_id} differ only by case. Spell them alike, or change one"
    )


def _get_field(column: Column) -> str:
    if column.field or not column.has_heading:
        return column.field or IGNORE
    return classify_contact(column.heading, "") or COVARIATE


def _get_attribute_name(column: Column) -> str:
    """Return the name of a covariate or a contact; the record tells a contact by its name."""
    name, field = normalise_heading(column.heading), _get_field(column)
    return name if field in (COVARIATE, classify_contact(name, "")) else f"{field}_{name}"


def _describe_column(table: Table, column: Column) -> ColumnReading:
    values = list(dict.fromkeys(filter(None, (row.cells.get(column.key) for row in table.rows))))
    problem = find_column_problem(table, column)
    could_be_names = column.field == "id" and not set(NAME_FIELDS) & set(table.columns)
    if could_be_names and not column.is_explicit and all(map(_FULL_NAME.fullmatch, values or [""])):
        problem = (
            f"column {column.heading!r} seems to hold names, and ids appear in every export. "
            f'Give --column "{column.heading}=name" and add an id column, or "{column.heading}=id"'
        )
    samples = tuple(map(str, islice(values, _SAMPLE_COUNT)))
    return ColumnReading(column.heading, _get_field(column), samples, problem, column.is_hidden)


class _RowReader:
    """Converts the rows of one table to subjects."""

    def __init__(self, table: Table, day_first: bool | None) -> None:
        self._consent_reader = ConsentReader(table, day_first)
        self._attribute_keys = {
            _get_attribute_name(column): column.key
            for column in table.column_details
            if _get_field(column) in (COVARIATE, *CONTACT_FIELDS)
        }
        self._slot_keys = [each.key for each in table.column_details if each.field == "slot"]
        self._headings = {normalise_heading(column.heading) for column in table.column_details}
        ids = [row.cells.get("id", "") for row in table.rows]
        self._ids_have_spaces = 2 * sum(" " in text for text in ids) > len(ids)

    def read_row(self, row: Row, errors: RowErrorCollector) -> RosterRow | None:
        subject_id = stated = subject = None
        with errors.catch_row_errors(row.number):
            subject_id = self._read_subject_id(row)
        with errors.catch_row_errors(row.number):
            stated = self._consent_reader.read_consent(row)
        with errors.catch_row_errors(row.number):
            subject = self._read_attributes(row)
        if subject_id is None or stated is None or subject is None:
            return None
        return RosterRow(
            row.number, replace(subject, id=subject_id, consent=stated.consent), stated
        )

    def read_hidden_row(self, row: Row) -> RosterRow | None:
        with suppress(ValueError, StudyError):
            stated = self._consent_reader.read_consent(row)
            return RosterRow(row.number, Subject(read_id(row, "id")), stated)
        return None

    def _read_attributes(self, row: Row) -> Subject:
        covariates: dict[str, str] = {}
        contacts: dict[str, str] = {}
        for name, key in self._attribute_keys.items():
            if text := validation.validate_text(row.get_displayed_text(key)):
                (contacts if classify_contact(name, text) else covariates)[name] = text
        slot = read_slot([row[key] for key in self._slot_keys])
        return Subject("", _read_name(row), covariates=covariates, contacts=contacts, slot=slot)

    def _read_subject_id(self, row: Row) -> str:
        text = row["id"]
        others = [cell for key, cell in row.cells.items() if key != "id"]
        is_merged = bool(others) and set(others) == {text} and not re.search(r"^\S*\d\S*$", text)
        is_prose = (" " in text and not self._ids_have_spaces) or not any(map(str.isalnum, text))
        is_remark = is_prose and not any(others)
        is_heading = normalise_heading(text) in self._headings
        if text and (is_merged or is_remark or is_heading):
            raise ValueError(f"{text[:60]!r} is a heading or a note, not a subject. Remove the row")
        return read_id(row, "id")


def _read_name(row: Row) -> str:
    """Join the name columns, omitting a part that the `name` column already contains."""
    parts = {field: " ".join(row[field].split()) for field in NAME_FIELDS}
    words = f" {parts['name'].replace(',', ' ')} "
    kept = [text for field, text in parts.items() if field == "name" or f" {text} " not in words]
    return validation.validate_name(" ".join(kept))
