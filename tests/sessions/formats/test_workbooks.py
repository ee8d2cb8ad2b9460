"""One sheet, written in each workbook format, must read the same."""

import zipfile
from datetime import date

import openpyxl
import pytest
import xlwt
from openpyxl.styles import Font
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from sessions.errors import StudyError
from sessions.formats.consent_columns import ConsentReader
from sessions.formats.roster_columns import ROSTER_SCHEMA
from sessions.formats.sheets import format_cell
from sessions.formats.tables import read_table

HEADER = ("id", "sharing", "retain_until")
DEADLINE = date(2031, 3, 2)


def write_xlsx(path):
    workbook = openpyxl.Workbook()
    workbook.epoch = CALENDAR_MAC_1904
    sheet = workbook.active
    for cells in (HEADER, (7, "no", DEADLINE), ("8",), ("9", "yes"), ("10", "yes")):
        sheet.append(cells)
    sheet["A2"].number_format = "000"
    sheet.merge_cells("B2:B3")
    sheet.merge_cells("C2:C3")
    sheet.row_dimensions[4].hidden = True
    sheet.column_dimensions["C"].hidden = True
    sheet["B5"].font = Font(strike=True)
    workbook.save(path)


def write_xls(path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Roster")
    for index, heading in enumerate(HEADER):
        sheet.write(0, index, heading)
    sheet.write(1, 0, 7, xlwt.easyxf(num_format_str="000"))
    sheet.write_merge(1, 2, 1, 1, "no")
    sheet.write_merge(1, 2, 2, 2, DEADLINE, xlwt.easyxf(num_format_str="DD/MM/YY"))
    for index, text in enumerate(("8", "9", "10"), 2):
        sheet.write(index, 0, text)
    sheet.write(3, 1, "yes")
    sheet.write(4, 1, "yes", xlwt.easyxf("font: struck_out on"))
    sheet.row(3).hidden = sheet.col(2).hidden = True
    workbook.save(path)


def write_ods(path):
    def format_ods_cell(text, attributes=""):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    merged = 'table:number-rows-spanned="2" '
    rows = [
        "".join(map(format_ods_cell, HEADER)),
        format_ods_cell("007", 'office:value-type="float" office:value="7"')
        + format_ods_cell("no", merged)
        + format_ods_cell(
            "03/02/31", merged + f'office:value-type="date" office:date-value="{DEADLINE}"'
        ),
        format_ods_cell("8") + '<table:covered-table-cell table:number-columns-repeated="2"/>',
        format_ods_cell("9") + format_ods_cell("yes"),
        format_ods_cell("10") + format_ods_cell("yes", 'table:style-name="struck"'),
    ]
    attributes = ["", "", "", 'table:visibility="filter"', ""]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "style", "table", "text")
    )
    content = (
        f'<office:document-content {namespaces}><style:style style:name="struck">'
        '<style:text-properties style:text-line-through-style="solid"/></style:style>'
        '<table:table table:name="Roster"><table:table-column table:number-columns-repeated="2"/>'
        '<table:table-column table:visibility="collapse"/>'
        + "".join(map("<table:table-row {}>{}</table:table-row>".format, attributes, rows))
        + '<table:table-row table:number-rows-repeated="1048571"><table:table-cell '
        'table:number-columns-repeated="16384"/></table:table-row></table:table>'
        "</office:document-content>"
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)


@pytest.mark.parametrize("write_workbook", [write_xlsx, write_xls, write_ods])
def test_read_table_workbook_layout_is_read_as_displayed(tmp_path, write_workbook):
    write_workbook(path := tmp_path / "roster")
    table = read_table(path, ROSTER_SCHEMA)
    assert [list(row.cells.values()) for row in table.rows[:2]] == [
        ["007", "no", "2031-03-02"],
        ["8", "no", "2031-03-02"],
    ]
    assert table.skipped_rows == {4: "hidden"}
    assert [column.is_hidden for column in table.column_details] == [False, False, True]
    with pytest.raises(ValueError, match="sharing is struck through"):
        table.rows[2]["sharing"]


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        ("=DATE(2031,3,2)", "General", "formula with no stored result"),
        ("#REF!", "General", "spreadsheet error"),
        (2031, "dd/mm/yyyy", "not a date"),
        (46000, "General", "not a date"),
    ],
)
def test_read_consent_unreliable_retention_cell_is_rejected(tmp_path, value, number_format, cause):
    workbook = openpyxl.Workbook()
    workbook.epoch = CALENDAR_MAC_1904
    workbook.active.append(HEADER)
    workbook.active.append(("1", "yes", value))
    workbook.active["C2"].number_format = number_format
    workbook.save(path := tmp_path / "roster.xlsx")
    table = read_table(path, ROSTER_SCHEMA)
    with pytest.raises(ValueError, match=cause):
        ConsentReader(table, None).read_consent(table.rows[0])


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (7, "General", "7"),
        (7, r"\S\-000", "S-007"),
        (1234, "000-000;@", "001-234"),
        (12345, '"P"000', "P12345"),
        (1234, "#,##0", "1234"),
        (1, '"No";;"Yes"', "No"),
        (0, '"No";;"Yes"', "Yes"),
        (2, '[=1]"Yes";[=2]"No";General', "No"),
        (0.25, "0%", "25%"),
        (0.004, "0.00", "0.004"),
    ],
)
def test_format_cell_applies_number_format(value, number_format, expected):
    assert format_cell(value, number_format) == expected


@pytest.mark.parametrize(
    ("member", "content", "cause"),
    [
        ("xl/workbook.bin", "", "xlsb"),
        ("Index/Document.iwa", "", "Numbers"),
        ("META-INF/manifest.xml", "<encryption-data/>", "encrypted"),
        ("xl/ctrlProps/ctrlProp1.xml", '<formControlPr objectType="CheckBox"/>', "check boxes"),
    ],
)
def test_read_table_unsupported_workbook_is_rejected_by_name(tmp_path, member, content, cause):
    with zipfile.ZipFile(path := tmp_path / "roster", "w") as archive:
        archive.writestr(member, content)
    with pytest.raises(StudyError, match=cause):
        read_table(path, ROSTER_SCHEMA)
