import csv
from datetime import date

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions.errors import StudyError
from sessions.formats.tables import (
    EncodingGuess,
    TableError,
    TableSchema,
    format_csv,
    read_table,
    save_csv,
)

SCHEMA = TableSchema("roster", ("id", "name"), {"subject": "id"}, max_rows=5, max_bytes=20_000)
EXPECTED_ROWS = [{"id": "007", "name": "José Núñez"}, {"id": "12", "name": "Lee, Ann"}]


def read_cells(path, data=None, **options):
    if data is not None:
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return [row.cells for row in read_table(path, SCHEMA, **options).rows]


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return workbook


@pytest.mark.parametrize(
    "text",
    [
        'id,name\n007,José Núñez\n12,"Lee, Ann"',
        "sep=;\r\nID;Name;\r\n007;José Núñez;\r\n;;\r\n12;Lee, Ann;\r\n",
        "Spring, week 1\n\n Name \tSubject\nJosé Núñez\t007\n   \nLee, Ann\t12\n",
        '"id";"name"\r"007";"José Núñez"\r"id";"name"\r"12";"Lee, Ann"\r',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_table_any_separator_and_encoding_gives_same_rows(tmp_path, text, encoding):
    assert read_cells(tmp_path / "t.csv", text.encode(encoding)) == EXPECTED_ROWS


@pytest.mark.parametrize(("name", "encoding"), [("Иван Петров", "cp1251"), ("山田太郎", "cp932")])
def test_read_table_detected_encoding_is_reported(tmp_path, name, encoding):
    path = tmp_path / "t.csv"
    assert read_cells(path, f"id,name\n1,{name}\n".encode(encoding))[0]["name"] == name
    assert read_table(path, SCHEMA).encoding_guess == EncodingGuess(encoding, name)


@pytest.mark.parametrize("encoding", ["windows-1250", "utf-8-sig", "UTF16"])
def test_read_table_stated_encoding_is_used(tmp_path, encoding):
    data = "id,name\n1,Wałęsa\n".encode(encoding)
    assert read_cells(tmp_path / "t.csv", data, encoding=encoding)[0]["name"] == "Wałęsa"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("id,name\n", "no rows"),
        ("who,name\n1,A\n", "columns id, name"),
        ("id,name,Name\n1,A,B\n", "two columns called name"),
        ("id,name\n1,Lee, Ann\n", "row 2: more cells"),
        ('id,name\n1,A\n2,"B\n3,C\n', "row 3: .* quotation mark"),
        ("id,name\n" + "1,A\n" * 6, "more than 5 rows"),
        ("x" * 20_001, "too large"),
        ("PK\x03\x04 but no more", "not an xlsx"),
        ("<html><table><tr><td>id", "HTML or XML"),
    ],
    ids=range(10),
)
def test_read_table_invalid_file_is_rejected_with_cause(tmp_path, text, cause):
    with pytest.raises(StudyError, match=cause):
        read_cells(tmp_path / "t.csv", text)


def test_read_table_workbook_gives_displayed_values(tmp_path):
    path = tmp_path / "t.xlsx"
    rows = [["Roster"], [None, "id", "name", "day"], [None, 7, "A", date(2026, 3, 4)]]
    workbook = write_workbook(
        path, notes=[["Read me"]], people=[*rows, [None, 8, "B"], [None, 9.0, "C"]]
    )
    workbook["people"]["B3"].number_format = "000"
    workbook["people"]["B4"].number_format = '"S"00'
    workbook["people"]["XFD1000"] = "stray"
    workbook.save(path)
    rows = read_cells(path)
    assert [row["id"] for row in rows] == ["007", "S08", "9"]
    assert rows[0]["day"] == "2026-03-04"


def test_read_table_two_matching_sheets_need_sheet_option(tmp_path):
    path = tmp_path / "t.xlsx"
    write_workbook(path, spring=[["id", "name"], ["1", "A"]], autumn=[["id", "name"], ["2", "B"]])
    with pytest.raises(StudyError, match="--sheet"):
        read_cells(path)
    assert read_cells(path, sheet="autumn") == [{"id": "2", "name": "B"}]


@given(st.text("'=+-@ 0a,;\"é\n", max_size=6).filter(lambda text: text == text.strip()))
def test_save_csv_escapes_formulas_reversibly(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    save_csv(path, ("id", "name"), [("1", text)])
    with path.open(newline="", encoding="utf-8") as file:
        assert not list(csv.reader(file))[1][1].startswith(("=", "+", "-", "@"))
    assert read_cells(path) == [{"id": "1", "name": text}]


def test_format_csv_leaves_numbers_and_ids_unescaped():
    assert format_csv(("a", "b", "c"), [(-3.5, "007", "-3")]) == "a,b,c\n-3.5,007,'-3\n"


def test_save_csv_overwrites_only_tables(tmp_path):
    scores, catalogue = tmp_path / "scores-dev", tmp_path / "catalogue.sqlite"
    for value in (1, 2):
        save_csv(scores, ("score",), [(value,)])
    assert scores.read_text("utf-8") == "score\n2\n"
    catalogue.write_bytes(b"SQLite format 3")
    with pytest.raises(TableError, match="another name"):
        save_csv(catalogue, ("score",), [(1,)])
    assert catalogue.read_bytes() == b"SQLite format 3"


@pytest.mark.parametrize(
    ("extra_rows", "skipped_rows"),
    [
        ('Your number,Full name\n"{""ImportId"":""QID1""}",x\n{rows}', {2: "header", 3: "header"}),
        ("What is your id?,And your name?\n{rows}", {2: "header"}),
        ("{rows}Total,2\n", {4: "total"}),
        ("{rows}2,Total\nN = 2,\n", {4: "total", 5: "total"}),
    ],
)
def test_read_table_survey_headers_and_totals_are_skipped(tmp_path, extra_rows, skipped_rows):
    text = "id,name\n" + extra_rows.replace("{rows}", "007,Sum\n12,Count Basie\n")
    assert [row["id"] for row in read_cells(tmp_path / "t.csv", text)] == ["007", "12"]
    assert read_table(tmp_path / "t.csv", SCHEMA).skipped_rows == skipped_rows
