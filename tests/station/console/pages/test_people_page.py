from datetime import date, datetime, timedelta

import pytest

from station import Study
from tests.support.console_driver import (
    ConsoleDriver,
    list_column_texts,
    list_item_texts,
    wait_until,
)


@pytest.fixture
def people_console(tmp_path):
    with Study.create(tmp_path / "study") as study:
        study.add_subject("001", "José Ñúñez", scopes="all", email="jose@example.org")
        study.add_subject("002", "Jose Nunez", scopes="capture")
        study.add_subject("003", "Łukasz & <b>Co", scopes="")
    with ConsoleDriver(tmp_path / "study") as console:
        console.run_command("F9")
        yield console


def test_roster_with_unclear_column_imports_after_choosing_meaning(people_console, tmp_path):
    console, roster_path = people_console, tmp_path / "roster.csv"
    roster_path.write_text("Student ID,Name,Consent to the photos\n010,Ada,yes\n011,Ben,no\n")
    console.press_keys("Alt+I")
    dialog = wait_until(lambda: console.dialog)
    console.scan_barcode(str(roster_path))  # The first Enter shows the preview.
    wait_until(lambda: dialog.field_boxes)
    assert [box.currentText() for box in dialog.field_boxes.values()] == ["id", "name", ""]
    assert "Consent to the photos" in list_item_texts(dialog.message_list)[0]
    console.submit_dialog()
    assert len(console.study.subjects()) == 3

    console.select_option(dialog.field_boxes["Consent to the photos"], "capture")
    console.wait_until_idle()
    assert list_item_texts(dialog.message_list)[0].startswith("✓ Ready to import: 2 new")
    console.click_button("Import")
    wait_until(lambda: console.dialog not in (dialog, None))
    scopes = [console.study.subject(subject).consent.scopes for subject in ("010", "011")]
    assert scopes == [{"capture"}, set()]


def test_edit_and_consent_are_stored_and_shown_in_audit_log(people_console):
    console, detail = people_console, people_console.window.people.detail
    assert "Email: jose@example.org" in detail.details_label.text()
    console.type_text("lukasz")
    console.run_command("Alt+E")
    console.submit_dialog(["Tab", "Tab"], "+48 12 345 67 89", ["Tab"], "someday")
    assert "someday" in console.dialog.error_label.text()
    console.submit_dialog(["Ctrl+A"], "Tue 14:30", ["Tab"], "handedness", ["Tab"], "left")
    console.press_keys("Ctrl+O")
    console.submit_dialog(["Space", "Tab", "Tab", "Tab", "Tab"], "soon")
    assert "Keep until" in console.dialog.error_label.text()
    console.submit_dialog(["Ctrl+A"], "2099-01-31")
    subject = console.study.subject("003")
    assert (subject.phone, str(subject.slot)) == ("+48 12 345 67 89", "Tue 14:30")
    assert subject.covariates == {"handedness": "left"}
    assert (subject.consent.scopes, subject.consent.retain_until) == (
        {"capture"},
        date(2099, 1, 31),
    )
    wait_until(lambda: "consent" in list_column_texts(detail.audit_table, 2))


def test_join_shows_duplicate_before_joining(people_console):
    console = people_console
    console.run_command("Alt+J")
    console.submit_dialog("002", ["Tab"], "enrolled twice")
    assert len(console.study.subjects()) == 3
    console.submit_dialog()
    assert console.dialog is None, console.dialog.error_label.text()
    assert console.study.subject("002").id == "001"


def test_semester_plan_skips_holiday_week_and_absence_can_be_moved(people_console):
    console, today = people_console, datetime.now().astimezone().date()
    console.run_command("Alt+P")
    console.submit_dialog(
        ["Tab", "Tab", "Tab", "Ctrl+A"], "3", ["Tab"], str(today + timedelta(weeks=1))
    )
    assert [session.days for session in console.study.sessions()] == [
        (today + timedelta(weeks=count),) for count in (0, 2, 3)
    ]
    week_table = console.window.people.detail.week_table
    wait_until(lambda: list_column_texts(week_table, 0) == ["1", "2", "3"])
    console.run_command("Alt+X")
    console.submit_dialog("ill")
    wait_until(lambda: (week_table.get_text(0, 2), week_table.get_text(0, 3)) == ("excused", "ill"))
    console.run_command("Alt+X")
    console.click_button("Move to")
    console.submit_dialog()
    wait_until(lambda: str(today + timedelta(days=1)) in week_table.get_text(0, 1))


@pytest.mark.parametrize(
    ("shortcut", "name", "signature"),
    [("Alt+B", "study-cards.pdf", b"%PDF"), ("Alt+T", "study-attendance.xlsx", b"PK")],
)
def test_printed_list_is_written_beside_study(people_console, tmp_path, shortcut, name, signature):
    people_console.press_keys(shortcut)
    people_console.submit_dialog()
    assert name in people_console.dialog.text_label.text()
    assert (tmp_path / name).read_bytes().startswith(signature)
