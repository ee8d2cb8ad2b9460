"""Finding a table's header, and deciding which field each column holds."""

import re
import unicodedata
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from sessions.errors import StudyError
from sessions.formats.sheets import NumberedRow

COVARIATE = "covariate"
"""The field of a column that is kept as text under its own heading."""
IGNORE = "ignore"
"""The field of a column that is not read."""
COVARIATE_PREFIX = "covariate_"
HEADER_SEARCH_ROW_COUNT = 50

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")  # the last header row of a Qualtrics export


@dataclass(frozen=True)
class TableSchema:
    """The columns and size limits of one kind of table.

    Attributes:
        kind: Name of the table in messages, such as "roster".
        required: Fields that the header must have. The first one identifies a row.
        aliases: Field for each alternative heading, in order of preference.
        max_rows: Largest number of data rows.
        max_bytes: Largest file size.
        optional: Further fields.
        repeatable: Fields that several columns may hold.
        classify: Returns a column's field, given its normalised heading, the field that the
            heading or an alias names (or ""), and its first non-empty values.
    """

    kind: str
    required: tuple[str, ...]
    aliases: Mapping[str, str]
    max_rows: int
    max_bytes: int
    optional: tuple[str, ...] = ()
    repeatable: tuple[str, ...] = ()
    classify: Callable[[str, str, Sequence[str]], str] | None = None

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.required, *self.optional, *self.aliases.values())))


@dataclass(frozen=True)
class Column:
    """One column of a table.

    Attributes:
        heading: The heading as written, or "column N" if it has none.
        key: Its key in `Row.cells`.
        field: The schema's field, `COVARIATE`, `IGNORE`, or "" if it was not recognised.
        description: Text of other header rows, such as a survey question or a group heading.
        has_heading: False if the header cell is empty.
        is_explicit: Whether the caller chose `field`.
        is_hidden: Whether the workbook hides the column.
    """

    heading: str
    key: str
    field: str = ""
    description: str = ""
    has_heading: bool = True
    is_explicit: bool = False
    is_hidden: bool = False


@dataclass(frozen=True)
class Header:
    """A header's cells, and its span `start:stop` within the rows that were searched."""

    headings: list[str]
    descriptions: list[str]
    start: int
    stop: int
    score: tuple[bool, int, int]
    """Whether the required fields are present, the field count, and the heading count."""


def normalise_heading(heading: str) -> str:
    """Return the key that `Consent Date`, `consent-date` and `consent_date` share."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", heading).casefold()))


def parse_overrides(columns: Mapping[str, str], schema: TableSchema) -> dict[str, str]:
    """Return `columns` (field by heading) with each field validated against `schema`."""
    fields = (*schema.fields, COVARIATE, IGNORE)
    for heading, field in columns.items():
        if normalise_heading(field) not in fields:
            raise StudyError(
                f"Column {heading!r} cannot be read as {field!r}. "
                f"The fields of a {schema.kind} are: {', '.join(fields)}."
            )
    return {heading: normalise_heading(field) for heading, field in columns.items()}


class ColumnResolver:
    """Maps headings to the fields of `schema`; `overrides` (field by heading) take precedence."""

    def __init__(self, schema: TableSchema, overrides: Mapping[str, str]) -> None:
        self._schema = schema
        self._overrides = {normalise_heading(key): field for key, field in overrides.items()}
        self._fields_by_spelling: dict[str, str] = {}
        for heading, field in (*((each, each) for each in schema.fields), *schema.aliases.items()):
            self._fields_by_spelling.setdefault(heading.replace("_", ""), field)
        self._ranks = {spelling: rank for rank, spelling in enumerate(self._fields_by_spelling)}

    def is_id_heading(self, text: str) -> bool:
        """Return whether `text` is a known heading of the schema's identifying field."""
        spelling = normalise_heading(text).replace("_", "")
        return self._fields_by_spelling.get(spelling) == self._schema.required[0]

    def find_header(self, rows: Sequence[NumberedRow]) -> Header | None:
        """Return the row that names the most fields, joined with any further header rows."""
        scores = [self._score_row(cells) for _, cells in rows[:HEADER_SEARCH_ROW_COUNT]]
        if not scores:
            return None
        start = max(range(len(scores)), key=lambda i: scores[i][:2] if scores[i][0] else scores[i])
        headings, stop = rows[start][1], start + 1
        above, extra_rows = rows[start - 1][1] if start else [], []
        if above and not _is_title(above, headings):
            headings = [own or upper for own, upper in zip_longest(headings, above, fillvalue="")]
            extra_rows.append(_fill_group_headings(above))
        following = [cells for _, cells in rows[stop : stop + 2]]
        id_indices = [
            index
            for index, field in enumerate(self._resolve_fields(headings))
            if field == self._schema.required[0]
        ]
        for offset, cells in enumerate(following):
            if any(map(_IMPORT_ID.match, cells)):
                extra_rows += following[:offset]
                stop += offset + 1
                break
        else:
            if following and id_indices:
                cells, index = following[0], id_indices[0]
                id_text = cells[index] if index < len(cells) else ""
                if id_text in ("", headings[index]) and _is_subheader(headings, cells):
                    headings, stop = _join_headings(headings, cells), stop + 1
                elif cells != headings and self._is_id_label(id_text):
                    extra_rows.append(cells)
                    stop += 1
        descriptions = [" ".join(texts).strip() for texts in zip_longest(*extra_rows, fillvalue="")]
        return Header(headings, descriptions, start, stop, scores[start])

    def resolve_columns(
        self, header: Header, sample: Sequence[NumberedRow], width: int, hidden: Container[int]
    ) -> list[Column]:
        """Return the first `width` columns. `sample` holds data rows, for `schema.classify`."""
        padding = [""] * width
        headings = (header.headings + padding)[:width]
        descriptions = header.descriptions + padding
        columns: list[Column] = []
        for index, field in enumerate(self._resolve_fields(headings, sample)):
            name = normalise_heading(headings[index])
            key = field or name or f"column_{index + 1}"
            if field == COVARIATE:
                key = COVARIATE_PREFIX + (name or f"column_{index + 1}")
            elif field in (IGNORE, *self._schema.repeatable) and any(c.key == key for c in columns):
                key = f"{field}#{index + 1}"
            heading = " ".join(headings[index].split()) if name else f"column {index + 1}"
            is_explicit = bool(self._get_override(name, index))
            details = descriptions[index], bool(name), is_explicit, index in hidden
            columns.append(Column(heading, key, field, *details))
        return columns

    def _get_override(self, name: str, index: int) -> str:
        return self._overrides.get(f"column_{index + 1}") or self._overrides.get(name, "")

    def _is_id_label(self, text: str) -> bool:
        return self.is_id_heading(text) or (" " in text and text.endswith(("?", ":")))

    def _score_row(self, cells: Sequence[str]) -> tuple[bool, int, int]:
        fields = set(self._resolve_fields(cells)) - {""}
        return fields.issuperset(self._schema.required), len(fields), len(set(cells) - {""})

    def _resolve_fields(
        self, headings: Sequence[str], sample: Sequence[NumberedRow] = ()
    ) -> list[str]:
        names = [normalise_heading(heading) for heading in headings]
        spellings = [name.replace("_", "") for name in names]
        fields = [self._get_override(name, index) for index, name in enumerate(names)]
        indices = [index for index, name in enumerate(names) if name and not fields[index]]
        for index in sorted(indices, key=lambda i: self._ranks.get(spellings[i], len(self._ranks))):
            field = self._fields_by_spelling.get(spellings[index], "")
            if self._schema.classify:
                values = [text for _, cells in sample for text in cells[index : index + 1] if text]
                field = self._schema.classify(names[index], field, values)
            if field in self._schema.repeatable or field not in fields:
                fields[index] = field
            elif names[index] == field:  # its key would collide, which the caller reports
                fields[index] = field if names.count(field) > 1 else COVARIATE
        return fields


def _fill_group_headings(cells: Sequence[str]) -> list[str]:
    """Repeat each heading over the empty cells to its right, as CSV stores a merged cell."""
    filled: list[str] = []
    for text in cells:
        filled.append(text or (filled[-1] if filled else ""))
    return filled


def _is_title(cells: Sequence[str], headings: Sequence[str]) -> bool:
    """Return whether `cells` holds one text, which starts no further right than `headings`."""
    first_index = next(index for index, heading in enumerate(headings) if heading)
    return len(set(cells) - {""}) == 1 and any(cells[: first_index + 1])


def _is_subheader(headings: Sequence[str], cells: Sequence[str]) -> bool:
    """Return whether `cells` names a column that `headings` leaves empty or groups with others."""
    return any(
        text and text != heading and (not heading or headings.count(heading) > 1)
        for heading, text in zip_longest(headings, cells, fillvalue="")
    )


def _join_headings(headings: Sequence[str], cells: Sequence[str]) -> list[str]:
    pairs = list(zip_longest(headings, cells, fillvalue=""))
    groups = _fill_group_headings([heading for heading, _ in pairs])
    return [
        heading if text in ("", heading) else f"{group} {text}".strip()
        for group, (heading, text) in zip(groups, pairs, strict=True)
    ]


def check_columns(columns: Sequence[Column], overrides: Mapping[str, str], path: Path) -> None:
    """Raise `StudyError` if two columns share a key, or an override names no column."""
    headings_by_key: dict[str, str] = {}
    for column in columns:
        if column.key in headings_by_key:
            raise StudyError(
                f"{path} has two columns called {column.key}: {headings_by_key[column.key]!r} and "
                f"{column.heading!r}. Rename or remove one."
            )
        headings_by_key[column.key] = column.heading
    names = {normalise_heading(column.heading) for column in columns}
    for heading in overrides:
        name = normalise_heading(heading)
        if name not in names and not re.fullmatch(r"column_\d+", name):
            raise StudyError(
                f"{path} has no column {heading!r}. It has: {', '.join(headings_by_key.values())}."
            )
