import csv

import openpyxl
import pytest

from station import StationError
from tests.support.records import CONDITIONS, get_session_time, save_captured_shot


@pytest.fixture
def attended_study(empty_study):
    empty_study.add_subject("007", "José Díaz", scopes="capture", email="jd@example.org")
    empty_study.add_subject("008", "=HYPERLINK(1)", scopes="capture")
    for condition in CONDITIONS:
        save_captured_shot(empty_study.record, "007", 1, condition)
    save_captured_shot(empty_study.record, "008", 1)
    empty_study.set_session_days(2, add=[get_session_time(2).date()])
    empty_study.excuse_absence("007", 2)
    return empty_study


def test_workbook_lists_names_with_attendance_as_text(attended_study, tmp_path):
    attended_study.write_attendance_sheet(tmp_path / "pay.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "pay.xlsx").active
    day = f"{get_session_time(1).astimezone():%Y-%m-%d}"
    assert list(sheet.values) == [
        ("id", "name", "week 1", "week 2", "visits", "signature"),
        ("007", "José Díaz", day, "excused", 1, None),
        ("008", "=HYPERLINK(1)", f"{day} (partial)", "absent", 1, None),
    ]
    assert sheet["B3"].data_type == "s"
    assert [each.format for each in attended_study.withdraw("007").exports] == ["attendance sheet"]


def test_csv_has_selected_weeks_with_escaped_formula(attended_study, tmp_path):
    attended_study.write_attendance_sheet(tmp_path / "pay.csv", weeks=2)
    with (tmp_path / "pay.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [
            ["007", "José Díaz", "excused", "0", ""],
            ["008", "'=HYPERLINK(1)", "absent", "0", ""],
        ]


@pytest.mark.parametrize("path", ["pay.txt", "study/pay.csv", "absent/pay.csv"])
def test_invalid_path_raises_without_log_entry(empty_study, tmp_path, path):
    with pytest.raises(StationError):
        empty_study.write_attendance_sheet(tmp_path / path)
    assert empty_study.record.exports.list_exports() == []
