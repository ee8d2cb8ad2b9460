"""Reading tables as people save them, and writing CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TextIO

from sessions.errors import StudyError
from sessions.filesystem import open_private_file, read_limited, replace_atomically
from sessions.formats.headers import (
    IGNORE,
    Column,
    ColumnResolver,
    Header,
    TableSchema,
    check_columns,
    normalise_heading,
    parse_overrides,
)
from sessions.formats.sheets import (
    MAX_COLUMN_COUNT,
    NumberedRow,
    Sheet,
    UnreadableCell,
    is_summary_row,
)
from sessions.formats.text import decode_text
from sessions.formats.workbooks import is_workbook, read_sheets
from sessions.text import format_truncated_list

__all__ = [
    "AmbiguousSheetError",
    "Row",
    "RowErrorCollector",
    "Table",
    "TableError",
    "TableSchema",
    "describe_skipped_rows",
    "format_csv",
    "normalise_heading",
    "read_table",
    "read_text",
    "save_csv",
    "write_csv",
]

_LOOKAHEAD_ROW_COUNT = 250
_MAX_REPORTED_ERRORS = 200
_BLANK_CHARACTERS = " \t\r\n\0\x1a\xa0\u3000\u200b\ufeff"
# Apostrophes are included so that escaping can be undone exactly.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?]|#+)|Err:\d+")


class TableError(StudyError):
    """A table cannot be used as it is."""


class AmbiguousSheetError(TableError):
    """Each of the worksheets `sheet_names` could be the table."""

    def __init__(self, path: Path, kind: str, sheet_names: Sequence[str]) -> None:
        listing = ", ".join(map(repr, sheet_names))
        super().__init__(
            f"{path} has a {kind} on each of the sheets {listing}. Choose one with --sheet."
        )
        self.sheet_names = sheet_names


@dataclass(frozen=True)
class Row:
    """The trimmed cells of a data row by column key; `number` counts as a spreadsheet does."""

    number: int
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        """Return the cell's text, or "" if the table has no such column.

        Raises:
            ValueError: The cell is unreadable, or holds a spreadsheet error such as #N/A.
        """
        text = self.get_displayed_text(column)
        if text.startswith(("#", "Err:")) and _SPREADSHEET_ERROR.fullmatch(text):
            raise ValueError(f"{column} holds the spreadsheet error {text}. Correct that cell")
        return text

    def get_displayed_text(self, column: str) -> str:
        """Return the cell's text like `row[column]`, but accept a spreadsheet error as text."""
        text = self.cells.get(column, "")
        if isinstance(text, UnreadableCell):
            raise ValueError(f"{column} {text.cause}")
        return text


@dataclass(frozen=True)
class EncodingGuess:
    """The code page detected for a file, and its first non-ASCII text as it was decoded."""

    name: str
    sample: str


@dataclass(frozen=True)
class Table:
    """The content of a table file.

    Attributes:
        path: The file.
        columns: Keys of the columns that have a heading and are not ignored.
        rows: The visible data rows.
        column_details: Every column that has a heading or a value.
        hidden_rows: Data rows that the workbook hides.
        skipped_rows: Why each hidden, header or summary row is not in `rows`, by row number.
        encoding_guess: None for a workbook, for Unicode, and for a stated encoding.
        uses_1904_dates: Whether the workbook's serial dates count from 1904.
        sheet_names: The visible sheets of a workbook.
    """

    path: Path
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    column_details: tuple[Column, ...]
    hidden_rows: tuple[Row, ...]
    skipped_rows: Mapping[int, str]
    encoding_guess: EncodingGuess | None = None
    uses_1904_dates: bool = False
    sheet_names: tuple[str, ...] = ()


class RowErrorCollector:
    """Collects the errors in the file at `path`, so that all of them are reported at once.

    `row_labels` names rows, by number, that are not those of a table.
    """

    def __init__(self, path: Path, row_labels: Mapping[int, str] | None = None) -> None:
        self._path = path
        self._row_labels = row_labels or {}
        self._errors: list[tuple[int, str]] = []

    def __bool__(self) -> bool:
        return bool(self._errors)

    def add_error(self, row_number: int, message: str) -> None:
        """Record `message` for a row; `row_number` 0 stands for the whole table."""
        self._errors.append((row_number, message))

    @contextmanager
    def catch_row_errors(self, row_number: int) -> Iterator[None]:
        """Record a `ValueError` or `StudyError` for `row_number` instead of raising it."""
        try:
            yield
        except (ValueError, StudyError) as error:
            self.add_error(row_number, str(error))

    def list_messages(self) -> list[str]:
        """Return the distinct messages in row order, each prefixed with its row number."""
        return [
            f"{self._row_labels.get(number, f'row {number}')}: {message}" if number else message
            for number, message in sorted(dict.fromkeys(self._errors), key=lambda error: error[0])
        ]

    def raise_if_any(self) -> None:
        """Raise a `TableError` that lists the recorded errors, if there are any."""
        if messages := self.list_messages():
            count = "1 problem" if len(messages) == 1 else f"{len(messages)} problems"
            listing = format_truncated_list(messages, _MAX_REPORTED_ERRORS, separator="\n  ")
            raise TableError(f"{self._path} has {count}. Nothing was changed.\n  {listing}")


def read_text(path: Path, max_bytes: int, encoding: str | None = None) -> tuple[str, str]:
    """Return the content of a text file, and the name of its encoding."""
    return decode_text(_read_bytes(path, max_bytes), str(path), encoding)


def read_table(
    path: Path,
    schema: TableSchema,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    columns: Mapping[str, str] | None = None,
    allow_missing_fields: bool = False,
) -> Table:
    """Read a CSV, xlsx, xls or ods file.

    Args:
        path: The file.
        schema: Its fields and size limits.
        encoding: Encoding of a CSV file; detected by default.
        sheet: Name of the worksheet; by default the visible one that has the header.
        columns: Field by heading, overriding what the heading suggests.
        allow_missing_fields: Return the likeliest table even if it lacks a required field.

    Raises:
        StudyError: The file is unreadable or too large, or holds no single matching table.
    """
    overrides = parse_overrides(columns or {}, schema)
    resolver = ColumnResolver(schema, overrides)
    data = _read_bytes(path, schema.max_bytes)
    encoding_guess = None
    sheet_names: tuple[str, ...] = ()
    if is_workbook(data):
        sheets, sheet_names = read_sheets(data, path, sheet, max_bytes=10 * schema.max_bytes)
    else:
        text, detected = decode_text(data, str(path), encoding)
        if re.match(r"\s*<(?:\?xml|!doctype|html|table|meta)", text, re.IGNORECASE):
            raise TableError(f"{path} is an HTML or XML document. Save it as .xlsx or CSV.")
        if not encoding and not detected.startswith("utf") and not text.isascii():
            encoding_guess = EncodingGuess(detected, _find_non_ascii_sample(text))
        sheets = {separator: Sheet(_iter_csv_rows(text, separator, path)) for separator in ",;\t|"}

    candidates = {name: _find_table(each, resolver) for name, each in sheets.items()}
    found = {name: each for name, each in candidates.items() if each.has_required_fields}
    if is_workbook(data) and len(found) > 1:
        raise AmbiguousSheetError(path, schema.kind, list(found))
    best = max(candidates.values(), key=lambda each: each.header.score if each.header else ())
    if best.error:
        raise best.error
    if best.header is None or not (found or allow_missing_fields):
        raise TableError(
            f"{path} is not a {schema.kind}: it has no header row with the columns "
            f"{', '.join(schema.required)}. Add or rename them."
        )
    table = _read_body(best, best.header, resolver, path, schema, is_workbook(data))
    check_columns(table.column_details, overrides, path)
    return replace(table, encoding_guess=encoding_guess, sheet_names=sheet_names)


def describe_skipped_rows(skipped_rows: Mapping[int, str]) -> list[str]:
    """Return a notice for each kind of row in `Table.skipped_rows`."""
    return [
        f"These {kind} rows were not read: "
        f"{format_truncated_list([n for n, each in skipped_rows.items() if each == kind])}."
        + " Unhide them to import them."
        * (kind == "hidden")
        for kind in dict.fromkeys(skipped_rows.values())
    ]


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV in which no text can run as a formula. `read_table` restores the text.

    Pass numbers as numbers: the text "-3" is escaped with an apostrophe, the number -3 is not.
    """
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_escape_formula, header))
    writer.writerows(map(_escape_formula, row) for row in rows)


def format_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return what `write_csv` would write."""
    text = io.StringIO()
    write_csv(text, header, rows)
    return text.getvalue()


def save_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file atomically, and never over a file of another kind."""
    try:
        if path.exists() and path.suffix.lower() != ".csv" and not _has_header(path, header):
            raise TableError(f"{path} exists, and is not a CSV file. Choose another name.")
        with (
            replace_atomically(path) as temporary_path,
            io.TextIOWrapper(open_private_file(temporary_path), "utf-8", newline="") as file,
        ):
            write_csv(file, header, rows)
    except OSError as error:
        raise TableError(
            f"{path} cannot be written: {error.strerror}. "
            "Check its directory, and close it in other programs."
        ) from error


def _has_header(path: Path, header: Sequence[str]) -> bool:
    if not path.is_file():
        return False
    expected = format_csv(header, ()).encode()
    with path.open("rb") as file:
        return file.read(len(expected)) == expected


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _clean_cell(cell: str) -> str:
    if isinstance(cell, UnreadableCell):
        return cell
    text = cell.strip(_BLANK_CHARACTERS)
    if text.startswith('="') and text.endswith('"') and text.count('"') == 2:
        return text[2:-1]  # how CSV exporters stop Excel from dropping leading zeros
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        data = read_limited(path, max_bytes)
    except OSError as error:
        raise TableError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if data is None:
        raise TableError(f"{path} is too large: the limit is {max_bytes // 10**6} MB. Split it.")
    if not data.strip():
        raise TableError(f"{path} is empty. Save it again.")
    return data


def _find_non_ascii_sample(text: str) -> str:
    match = re.search(r'[^,;\t|"\r\n]{0,40}[^\0-\x7f][^,;\t|"\r\n]{0,40}', text)
    return match[0].strip() if match else ""


def _iter_csv_rows(text: str, separator: str, path: Path) -> Iterator[NumberedRow]:
    lines = (line[0] for line in _LINE.finditer(text))  # StringIO would copy at 4 bytes a character
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"{path}, row {number}: {error}. Look there for a stray quotation mark."
        ) from error


@dataclass(frozen=True)
class _TableCandidate:
    """A sheet whose first non-empty rows have been searched for a header."""

    sheet: Sheet
    first_rows: list[NumberedRow]
    remaining_rows: Iterator[NumberedRow]
    header: Header | None
    error: TableError | None

    @property
    def has_required_fields(self) -> bool:
        return self.header is not None and self.header.score[0]


def _find_table(sheet: Sheet, resolver: ColumnResolver) -> _TableCandidate:
    cleaned = ((number, list(map(_clean_cell, cells))) for number, cells in sheet.rows)
    rows = (row for row in cleaned if any(row[1]))
    first_rows, error = [], None
    try:
        for row in rows:
            first_rows.append(row)
            if len(first_rows) == _LOOKAHEAD_ROW_COUNT:
                break
    except TableError as caught:  # quoting that is invalid for one separator may suit another
        error = caught
    return _TableCandidate(sheet, first_rows, rows, resolver.find_header(first_rows), error)


def _read_body(
    candidate: _TableCandidate,
    header: Header,
    resolver: ColumnResolver,
    path: Path,
    schema: TableSchema,
    allow_extra_cells: bool,
) -> Table:
    sheet, first_rows = candidate.sheet, candidate.first_rows
    sample = first_rows[header.stop :]
    header_width = max(index for index, text in enumerate(header.headings) if text) + 1
    width = MAX_COLUMN_COUNT if allow_extra_cells else header_width
    columns = resolver.resolve_columns(header, sample, width, sheet.hidden_columns)
    skipped = {number: "header" for number, _ in first_rows[header.start + 1 : header.stop]}
    errors = RowErrorCollector(path)
    rows: list[Row] = []
    hidden_rows: list[Row] = []
    for number, cells in chain(sample, candidate.remaining_rows):
        if any(cells[width:]):
            errors.add_error(number, "more cells than headings. Quote text that holds a separator")
        pairs = zip(columns, cells, strict=False)
        row = Row(number, {each.key: text for each, text in pairs if text or each.has_heading})
        if cells[:header_width] == first_rows[header.start][1][:header_width]:
            skipped[number] = "header"
        elif is_summary_row(cells):
            skipped[number] = "total"
        elif number in sheet.hidden_rows:
            skipped[number] = "hidden"
            hidden_rows.append(row)
        else:
            rows.append(row)
        if len(rows) + len(skipped) > schema.max_rows:
            raise TableError(f"{path} has more than {schema.max_rows:,} rows. Split it.")
    errors.raise_if_any()
    if not rows:
        raise TableError(f"{path} has a header but no rows{' in view' * bool(hidden_rows)}.")
    used_keys = set().union(*(row.cells for row in rows))
    details = tuple(each for each in columns if each.has_heading or each.key in used_keys)
    keys = tuple(c.key for c in details if (c.has_heading or c.field) and c.field != IGNORE)
    return Table(
        path, keys, (*rows,), details, (*hidden_rows,), skipped, None, sheet.uses_1904_dates
    )
