"""The cell grid that every table reader produces, whatever the file format."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from typing import NamedTuple, Self

MAX_COLUMN_COUNT = 500
MAX_ROW_COUNT = 1_048_576  # Excel's limit

UNCOMPUTED_FORMULA = (
    "is a formula with no stored result. Open the workbook in a spreadsheet program and save it"
)
STRUCK_THROUGH = "is struck through. Delete it, or remove the strikethrough"

NumberedRow = tuple[int, list[str]]
"""A row's number, counted from 1, and the text of its cells."""

_FORMAT_TOKEN = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[[^\]]*\]|(.)', re.DOTALL)
_FORMAT_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])*')
_FORMAT_CONDITION = re.compile(r"\[=(-?\d+)\]")
_SUMMARY_LABEL = re.compile(
    r"(?:(?:grand |sub-?)?totals?(?: [^\W\d]+)*|sum|count|average|gesamt|summe|n(?= ?=))"
    r" ?[:=]? ?(?:\(?\d+\)?(?: [^\W\d]+)?)?",
    re.IGNORECASE,
)
_SUMMARY_VALUE = re.compile(r"=|\d[\d.,/]* ?(?:%| [^\W\d]+)?")


class UnreadableCell(str):
    """The text of a cell that must not be taken at face value; `cause` says why."""

    cause: str

    def __new__(cls, text: str, cause: str) -> Self:
        cell = super().__new__(cls, text)
        cell.cause = cause
        return cell


class MergedRange(NamedTuple):
    """Inclusive bounds: row numbers count from 1, column indices from 0."""

    first_row: int
    last_row: int
    first_column: int
    last_column: int


@dataclass(frozen=True)
class Sheet:
    """A worksheet, or a CSV file as split by one separator."""

    rows: Iterator[NumberedRow]
    hidden_rows: Container[int] = ()
    hidden_columns: Container[int] = ()
    uses_1904_dates: bool = False


def fill_merged_cells(
    rows: Iterable[NumberedRow], merged_ranges: Sequence[MergedRange]
) -> Iterator[NumberedRow]:
    """Yield `rows` with the top-left value of each merged range in all of its cells."""
    pending = sorted(merged_ranges, reverse=True)
    active: list[tuple[MergedRange, str]] = []
    for number, cells in rows:
        active = [entry for entry in active if entry[0].last_row >= number]
        while pending and pending[-1].first_row <= number:
            merged = pending.pop()
            has_value = merged.first_row == number and merged.first_column < len(cells)
            active.append((merged, cells[merged.first_column] if has_value else ""))
        for merged, text in active:
            stop = min(merged.last_column + 1, MAX_COLUMN_COUNT)
            if merged.last_row >= number and merged.first_column < stop:
                cells = cells + [""] * (stop - len(cells))
                cells[merged.first_column : stop] = [text] * (stop - merged.first_column)
        yield number, cells


def is_summary_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` holds a label such as "Total", and nothing else but counts."""
    texts = [text for text in cells if text]
    label = texts[1] if len(texts) > 1 and texts[1].casefold() == "total" else texts[0]
    return _SUMMARY_LABEL.fullmatch(label) is not None and all(
        text == label or _SUMMARY_VALUE.fullmatch(text) for text in texts
    )


def format_cell(value: object, number_format: str = "", *, is_struck: bool = False) -> str:
    """Return a stored value as the sheet shows it, but with ISO dates and unrounded fractions."""
    if value is None:
        return ""
    if isinstance(value, datetime):
        text = value.date().isoformat() if value.time() == time() else value.isoformat()
    elif isinstance(value, bool) or not isinstance(value, int | float):
        text = str(value)
    elif number_format.endswith("%"):
        text = f"{100 * value:g}%"
    elif float(value).is_integer():
        text = _format_integer(int(value), number_format)
    else:
        text = str(value)
    return UnreadableCell(text, STRUCK_THROUGH) if is_struck and text.strip() else text


def _format_integer(value: int, number_format: str) -> str:
    """Apply the padding and literals of an Excel format, such as `"S-"000` or `"Yes";;"No"`."""
    tokens = _FORMAT_TOKEN.findall(_select_format_section(value, number_format))
    codes = "".join(code for _, _, code in tokens)
    if value < 0 or not re.fullmatch(r"[0#\-+()/ ]*", codes):
        return str(value)
    parts = [quoted or escaped or code for quoted, escaped, code in tokens]
    if indices := [index for index, (_, _, code) in enumerate(tokens) if code in ("0", "#")]:
        digits = list(str(value).zfill(codes.count("0")))
        for index in reversed(indices[1:]):
            parts[index] = digits.pop() if digits else ""
        parts[indices[0]] = "".join(digits)
    return "".join(parts).strip() or str(value)


def _select_format_section(value: int, number_format: str) -> str:
    if ";" not in number_format and "[" not in number_format:
        return number_format
    sections, start = [], 0
    while start <= len(number_format) and (match := _FORMAT_SECTION.match(number_format, start)):
        sections.append(match[0])
        start = match.end() + 1
    if re.search(r"\[[<>]", number_format):
        return ""
    if not _FORMAT_CONDITION.search(number_format):
        return sections[2 if value == 0 and len(sections) > 2 else 0]
    for section in sections:
        condition = _FORMAT_CONDITION.search(section)
        if condition is None or int(condition[1]) == value:
            return section
    return ""
