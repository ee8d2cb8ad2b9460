"""Excel workbooks (.xlsx), streamed with openpyxl."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import openpyxl
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from sessions.errors import StudyError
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

_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_RECALCULATE_ON_LOAD = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


def index_xlsx_sheets(data: bytes, archive: zipfile.ZipFile, path: Path) -> SheetIndex:
    """List the worksheets of the workbook `data`, whose zip container is `archive`."""
    for member in archive.namelist():
        control = archive.read(member) if member.startswith("xl/ctrlProps/") else b""
        if b'"CheckBox"' in control and b"fmlaLink" not in control:
            raise StudyError(
                f"{path} has check boxes that are not linked to cells, so their states cannot be "
                "read. Replace them with yes or no."
            )
    workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    # Libraries that cannot calculate set this flag, and store 0 as the result of every formula.
    has_placeholders = any(
        _RECALCULATE_ON_LOAD.search(archive.read(member))
        for member in archive.namelist()
        if member.endswith("/workbook.xml")
    )
    return {
        worksheet.title: (
            worksheet.sheet_state == "visible",
            partial(_open_sheet, worksheet, archive, has_placeholders),
        )
        for worksheet in workbook.worksheets
    }


def _open_sheet(worksheet: Any, archive: zipfile.ZipFile, has_placeholders: bool) -> Sheet:
    """Scan the sheet's XML for the layout, which openpyxl's streaming mode does not report."""
    hidden_rows: set[int] = set()
    hidden_columns: set[int] = set()
    merged_ranges = []
    uncomputed: dict[int, list[int]] = defaultdict(list)
    row_number = 0
    with archive.open(worksheet._worksheet_path) as stream:
        for _, element in ElementTree.iterparse(stream):
            tag = element.tag.removeprefix(_NAMESPACE)
            if tag == "row":
                row_number = int(element.get("r", row_number + 1))
                if _is_hidden(element, "ht"):
                    hidden_rows.add(row_number)
                if indices := list(_iter_uncomputed_columns(element, has_placeholders)):
                    uncomputed[row_number] = indices
                element.clear()
            elif tag == "col" and _is_hidden(element, "width"):
                stop = min(int(element.attrib["max"]), MAX_COLUMN_COUNT)
                hidden_columns.update(range(int(element.attrib["min"]) - 1, stop))
            elif tag == "mergeCell":
                left, top, right, bottom = range_boundaries(element.attrib["ref"])
                columns = (left or 1) - 1, (right or MAX_COLUMN_COUNT) - 1
                merged_ranges.append(MergedRange(top or 1, bottom or MAX_ROW_COUNT, *columns))
    return Sheet(
        fill_merged_cells(_iter_rows(worksheet, uncomputed), merged_ranges),
        hidden_rows,
        hidden_columns,
        uses_1904_dates=worksheet.parent.epoch == CALENDAR_MAC_1904,
    )


def _is_hidden(element: ElementTree.Element, size_attribute: str) -> bool:
    return element.get("hidden") in ("1", "true") or float(element.get(size_attribute, 1)) == 0


def _iter_uncomputed_columns(row: ElementTree.Element, has_placeholders: bool) -> Iterator[int]:
    if row.find(f"*/{_NAMESPACE}f") is None:
        return
    index = -1
    for cell in row:
        index = coordinate_to_tuple(cell.attrib["r"])[1] - 1 if cell.get("r") else index + 1
        result = cell.findtext(f"{_NAMESPACE}v")
        is_missing = not result and cell.get("t") not in ("str", "inlineStr")
        is_placeholder = has_placeholders and result == "0"
        if cell.find(f"{_NAMESPACE}f") is not None and (is_missing or is_placeholder):
            yield index


def _iter_rows(worksheet: Any, uncomputed: dict[int, list[int]]) -> Iterator[NumberedRow]:
    worksheet.reset_dimensions()  # some programs state too small a size, which would cut the table
    for number, row in zip(range(1, MAX_ROW_COUNT + 1), worksheet.iter_rows(), strict=False):
        cells = [
            ""
            if cell.value is None
            else format_cell(cell.value, cell.number_format, is_struck=bool(cell.font.strike))
            for cell in row[:MAX_COLUMN_COUNT]
        ]
        for index in uncomputed.get(number, ()):
            if index < len(cells):
                cells[index] = UnreadableCell("=", UNCOMPUTED_FORMULA)
        yield number, cells
