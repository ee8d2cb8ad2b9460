"""Excel 97-2003 workbooks (.xls), read with xlrd, which reports hidden rows and number formats."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import xlrd

from sessions.formats.sheets import MergedRange, NumberedRow, Sheet, fill_merged_cells, format_cell
from sessions.formats.workbooks import SheetIndex


def index_xls_sheets(data: bytes) -> SheetIndex:
    """List the worksheets of the workbook `data`."""
    workbook = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    return {
        worksheet.name: (worksheet.visibility == 0, partial(_open_sheet, worksheet))
        for worksheet in workbook.sheets()
    }


def _open_sheet(worksheet: Any) -> Sheet:
    merged_ranges = [
        MergedRange(top + 1, bottom, left, right - 1)
        for top, bottom, left, right in worksheet.merged_cells
    ]
    return Sheet(
        fill_merged_cells(_iter_rows(worksheet), merged_ranges),
        {index + 1 for index, row in worksheet.rowinfo_map.items() if row.hidden},
        {index for index, column in worksheet.colinfo_map.items() if column.hidden},
        uses_1904_dates=worksheet.book.datemode == 1,
    )


def _iter_rows(worksheet: Any) -> Iterator[NumberedRow]:
    for number, row in enumerate(worksheet.get_rows(), 1):
        yield number, [_read_cell(cell, worksheet.book) for cell in row]


def _read_cell(cell: Any, workbook: Any) -> str:
    value = cell.value
    if cell.ctype in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
        return ""
    if cell.ctype == xlrd.XL_CELL_DATE:
        timestamp = xlrd.xldate_as_datetime(value, workbook.datemode)
        value = timestamp.time() if value < 1 else timestamp
    elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
        value = bool(value)
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        value = xlrd.error_text_from_code[value]
    style = workbook.xf_list[cell.xf_index]
    number_format = workbook.format_map[style.format_key].format_str or ""
    is_struck = bool(workbook.font_list[style.font_index].struck_out)
    return format_cell(value, number_format, is_struck=is_struck)
