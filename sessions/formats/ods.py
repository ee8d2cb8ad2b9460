"""OpenDocument spreadsheets (.ods), whose XML holds each cell's text as displayed.

The XML is read directly because no maintained library reports merged cells and hidden rows.
"""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from xml.etree import ElementTree

from sessions.formats.sheets import (
    MAX_COLUMN_COUNT,
    MAX_ROW_COUNT,
    UNCOMPUTED_FORMULA,
    MergedRange,
    NumberedRow,
    Sheet,
    UnreadableCell,
    fill_merged_cells,
    format_cell,
)
from sessions.formats.workbooks import SheetIndex

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)


@dataclass
class _SheetBuilder:
    """Accumulates one `table:table` element, keeping repeated rows compressed."""

    struck_styles: set[str]
    uses_1904_dates: bool
    row_count: int = 0
    column_styles: list[str] = field(default_factory=list)
    row_groups: list[tuple[range, list[str]]] = field(default_factory=list)
    merged_ranges: list[MergedRange] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)

    def add_column(self, element: ElementTree.Element) -> None:
        start = len(self.column_styles)
        count = min(_get_count(element, "columns-repeated"), MAX_COLUMN_COUNT - start)
        self.column_styles += [element.get(f"{_TABLE}default-cell-style-name", "")] * count
        if _is_hidden(element):
            self.hidden_columns.update(range(start, start + count))

    def add_row(self, element: ElementTree.Element) -> None:
        first_row = self.row_count + 1
        self.row_count = min(self.row_count + _get_count(element, "rows-repeated"), MAX_ROW_COUNT)
        cells: list[str] = []
        for cell in element:
            index = len(cells)
            height, width = _get_count(cell, "rows-spanned"), _get_count(cell, "columns-spanned")
            if height * width > 1:
                bounds = first_row, first_row + height - 1, index, index + width - 1
                self.merged_ranges.append(MergedRange(*bounds))
            styles = {each.get(f"{_TEXT}style-name") for each in cell.iterfind(f"{_TEXT}p/*")}
            own_style = cell.get(f"{_TABLE}style-name")
            styles.update([own_style] if own_style else self.column_styles[index : index + 1])
            count = min(_get_count(cell, "columns-repeated"), MAX_COLUMN_COUNT - index)
            cells += [_read_cell(cell, is_struck=bool(styles & self.struck_styles))] * count
        while cells and not cells[-1]:
            cells.pop()
        numbers = range(first_row, self.row_count + 1)
        if cells:
            self.row_groups.append((numbers, cells))
            self.hidden_rows.update(numbers if _is_hidden(element) else ())

    def build_sheet(self) -> Sheet:
        rows = fill_merged_cells(self._iter_rows(), self.merged_ranges)
        return Sheet(rows, self.hidden_rows, self.hidden_columns, self.uses_1904_dates)

    def _iter_rows(self) -> Iterator[NumberedRow]:
        for numbers, cells in self.row_groups:
            for number in numbers:
                yield number, cells


def index_ods_sheets(archive: zipfile.ZipFile) -> SheetIndex:
    """List the sheets of the document whose zip container is `archive`."""
    struck_styles: set[str] = set()
    hidden_styles: set[str] = set()
    builder = _SheetBuilder(struck_styles, uses_1904_dates=False)
    index = {}
    with archive.open("content.xml") as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag == f"{_TABLE}table-row":
                builder.add_row(element)
                element.clear()
            elif element.tag == f"{_TABLE}table-column":
                builder.add_column(element)
            elif element.tag == f"{_TABLE}table":
                is_visible = element.get(f"{_TABLE}style-name") not in hidden_styles
                index[element.get(f"{_TABLE}name", "")] = is_visible, builder.build_sheet
                builder = _SheetBuilder(struck_styles, builder.uses_1904_dates)
            elif element.tag == f"{_TABLE}null-date":
                builder.uses_1904_dates = element.get(f"{_TABLE}date-value", "").startswith("1904")
            elif element.tag == f"{_STYLE}style":
                name = element.attrib[f"{_STYLE}name"]
                for properties in element:
                    if properties.get(f"{_STYLE}text-line-through-style", "none") != "none":
                        struck_styles.add(name)
                    if properties.get(f"{_TABLE}display") == "false":
                        hidden_styles.add(name)
    return index


def _get_count(element: ElementTree.Element, name: str) -> int:
    return int(element.get(f"{_TABLE}number-{name}", 1))


def _is_hidden(element: ElementTree.Element) -> bool:
    return element.get(f"{_TABLE}visibility", "visible") != "visible"


def _read_cell(cell: ElementTree.Element, *, is_struck: bool) -> str:
    paragraphs = cell.findall(f"{_TEXT}p")
    text = "\n".join(map(_read_paragraph, paragraphs))
    value_type = cell.get(f"{_OFFICE}value-type")
    value: object = text or cell.get(f"{_OFFICE}string-value")
    if value_type is None and not paragraphs and cell.get(f"{_TABLE}formula"):
        return UnreadableCell("=", UNCOMPUTED_FORMULA)
    if value_type == "date":
        value = datetime.fromisoformat(cell.attrib[f"{_OFFICE}date-value"])
    elif value_type == "boolean":  # the displayed text is in the author's language
        value = cell.attrib[f"{_OFFICE}boolean-value"].lower() == "true"
    elif value_type in ("float", "percentage", "currency"):
        number = float(cell.attrib[f"{_OFFICE}value"])
        is_rounded = value_type == "float" and (not number.is_integer() or "E+" in text)
        if is_rounded or not text:
            value = number
    return format_cell(value, is_struck=is_struck)


def _read_paragraph(element: ElementTree.Element) -> str:
    is_space = element.tag in (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break")
    children = "".join(_read_paragraph(child) + (child.tail or "") for child in element)
    return " " if is_space else (element.text or "") + children
