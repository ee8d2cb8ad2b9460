import shutil

import pytest

from station import Study
from tests.support.console_driver import (
    TYPING_INTERVAL_MS,
    ConsoleDriver,
    list_column_texts,
    wait_until,
)
from tests.support.records import find_files_containing


@pytest.fixture
def review_console(console):
    console.run_command("F4")
    return console


def test_eye_editor_arrow_keys_store_correction(review_console):
    console = review_console
    shot = console.window.review.detail.shot
    console.press_keys("Alt+E")
    console.submit_dialog(["Alt+2", "Right", "Right", "Down"])
    x1, y1, x2, y2 = shot.eyes("visible")
    assert console.study.record.shots.get_shot(shot.uuid).corrected_eyes == {
        "visible": pytest.approx((x1, y1, x2 + 0.5, y2 + 0.25))
    }


def test_exclude_relabel_and_resolve_update_grid_and_flags(review_console):
    console, page = review_console, review_console.window.review
    assert page.grid.get_text(0, 0) == "✓ 4"
    console.press_keys("Alt+X")
    console.submit_dialog("hair in the way")
    wait_until(lambda: page.grid.get_text(0, 0) == "▲ 3")

    console.run_command("Down", "Alt+L")
    console.submit_dialog("003", ["Tab", "Up", "Tab", "Tab"], "a mistake")
    assert "Check the name and photograph" in console.dialog.error_label.text()
    console.submit_dialog()
    wait_until(lambda: page.flag_table.get_text(0, 2) == "✕ disputed")
    console.run_command("Alt+F", "Alt+S")
    console.submit_dialog(["Down"])
    assert not any(visit.disputed for visit in console.study.visits())


def test_withdrawal_lists_subject_and_needs_typed_id(week_one_study):
    with ConsoleDriver(week_one_study) as console:
        console.run_command("F4", "Down", "Down", "Alt+Del")
        assert "003  Volunteer 3  1 visit" in console.dialog.text_label.text()
        console.submit_dialog("someone else")
        assert "Nothing was erased" in console.dialog.error_label.text()
        console.submit_dialog(["Ctrl+A"], "003")
        assert "Erased subject 003" in wait_until(lambda: console.dialog).text_label.text()
    assert not find_files_containing(week_one_study, "Volunteer 3")


@pytest.mark.parametrize(("keys", "expected_count"), [([], 0), (["Down"], 3)])
def test_erase_removes_visit_or_selected_shot(review_console, keys, expected_count):
    console = review_console
    path = console.window.review.detail.shot.images["visible"].path
    console.press_keys("Alt+D")
    console.submit_dialog(keys)
    console.submit_dialog("001")
    assert not path.exists()
    assert len(console.study.shots(subjects="001")) == expected_count
    assert console.study.subject("001").name == "Volunteer 1"


def test_stray_files_are_flagged_and_can_be_deleted(console):
    raw_path = console.study.record.shots.list_shots()[0].images["visible"].path
    stray_path = shutil.copy(raw_path, raw_path.with_name("stray.png"))
    console.run_command("F4", "Alt+F", "Alt+S")
    assert "stray.png" in console.dialog.text_label.text()
    console.submit_dialog("delete")
    assert raw_path.exists() and not stray_path.exists()


@pytest.mark.parametrize("is_same_person", [False, True])
def test_quarantine_can_be_dismissed_or_confirmed(console, tmp_path, is_same_person):
    with Study.create(tmp_path / "pilot") as pilot:
        pilot.add_subject("001", "Someone Else", scopes="all")
        pilot.withdraw("001")
    console.study.merge(tmp_path / "pilot")
    console.run_command("F4", "Alt+F")
    assert list_column_texts(console.window.review.flag_table, 2) == ["✕ quarantined"]
    console.press_keys("Alt+S")
    if is_same_person:
        console.click_button("Same person")
        console.wait_until_idle()
    console.submit_dialog("001" if is_same_person else "another name")
    assert not console.study.flags().quarantined
    assert ("001" in [subject.id for subject in console.study.subjects()]) is not is_same_person


def test_withdrawal_of_id_with_two_names_asks_which_person(console, tmp_path):
    with Study.create(tmp_path / "pilot") as pilot:
        pilot.add_subject("001", "Someone Else", scopes="all")
    console.study.merge(tmp_path / "pilot")
    console.run_command("F4", "Alt+Del")
    console.submit_dialog()
    assert "Tick the person" in console.dialog.error_label.text()
    console.click_button("Someone Else")
    console.submit_dialog()
    console.submit_dialog("001")
    assert console.study.subject("001").name == "Volunteer 1"
    assert len(console.study.shots(subjects="001")) == 4


def test_typed_or_scanned_id_selects_subject_and_runs_no_command(console):
    console.study.add_subject("EX-1", "Xavier Lévy", scopes="all")
    for page_key in ("F4", "F5", "F9"):
        console.run_command(page_key)
        console.scan_barcode("EX-1")
        console.type_text("EX-1", TYPING_INTERVAL_MS)
        console.run_command("Return")
        assert console.dialog is None
    page = console.window.review
    assert page.detail.name_label.text() == "EX-1  Xavier Lévy"
    console.run_command("F4")
    console.type_text("levy")
    assert page.grid.model().row_names == ["EX-1  Xavier Lévy"]


def test_grid_in_late_week_opens_on_that_week(week_one_study):
    with Study.open(week_one_study) as study:
        shots = study.record.shots.list_shots()[:20]
        for week, shot in enumerate(shots, start=2):
            study.relabel(shot.subject, 1, to_week=week, shots=[shot.uuid], reason="test")
    with ConsoleDriver(week_one_study) as console:
        console.wait_until_idle()
        console.controller.week = 21
        console.run_command("F4")
        grid = console.window.review.grid
        assert grid.model().column_names[grid.currentIndex().column()] == "21"
        assert grid.viewport().rect().contains(grid.visualRect(grid.currentIndex()))
