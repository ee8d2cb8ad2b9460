import shutil
import sys
from pathlib import Path

import pytest

from sessions.operations import withdrawal
from sessions.storage import erasure
from tests.support.records import FORMAT_1_STUDY, find_files_containing


@pytest.fixture(autouse=True)
def format_1_study(tmp_path):
    return shutil.copytree(FORMAT_1_STUDY, tmp_path / "study")


def test_verify_repairs_missing_file_from_backup(command):
    command("backup study backup")
    next(Path("study/raw").glob("*/*")).unlink()
    assert command("verify study --json", code=1)["bad_files"][0]["problem"] == "missing"
    assert command("verify study --repair --json")["ok"]
    Path("study/catalogue.sqlite").write_bytes(b"ruined" * 999)
    assert not command("verify study --json", code=1)["ok"]
    assert command("restore backup study --json")["shots"] == 4


def test_withdraw_erases_only_after_confirmation(command, monkeypatch):
    command("backup study backup")
    with Path("answers").open("w+") as empty_input:
        monkeypatch.setattr(sys, "stdin", empty_input)
        assert "Nothing was erased" in command("withdraw study 007", code=1)
    assert find_files_containing(Path("study"), "Ada Example")
    assert "RECALL the folder export" in command("withdraw study 007 --yes")
    assert find_files_containing(Path(), "Ada Example") == []
    assert "still holds" in command(f"merge study {shutil.copytree(FORMAT_1_STUDY, 'old')}")
    assert command("expire study --yes --json")["subjects"] == []


def test_withdraw_confirmation_lists_id_name_and_visits(command):
    output = command("withdraw study W-1", code=1, typed="n\n")
    assert "007  Ada Example  2 visits" in output
    assert "W-1" in output


@pytest.mark.parametrize(
    ("module", "function", "message", "subject_count"),
    [
        (erasure, "apply_tombstones", "Nothing was erased", 2),
        (withdrawal, "run_cleanup", "after the data was erased", 1),
    ],
)
def test_interrupted_withdraw_reports_outcome(
    command, monkeypatch, module, function, message, subject_count
):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(module, function, raise_interrupt)
    output = command("withdraw study 007 --yes", code=130)
    assert message in output
    assert ("RECALL" in output) == (subject_count == 1)
    assert command("status study --json")["subjects"] == subject_count


def test_erase_removes_visit_then_strays(command):
    assert "Nothing was erased" in command("erase study 007 --week 2", code=1)
    assert command("erase study 007 --week 2 --json", typed="y\n")["shots"] == 1
    assert [visit["week"] for visit in command("visits study --subject 007 --json")] == [1]
    Path("study/raw/unknown.png").write_bytes(b"face")
    assert "raw/unknown.png" in command("flags study")
    assert "raw/unknown.png" in command("erase study --strays", typed="y\n")
    assert command("flags study --json")["strays"] == []
    command("erase study 007", code=2)


def test_quarantine_is_dismissed_or_confirmed(command):
    command("init pilot")
    for subject in ("007", "008"):
        command(f"subject add pilot {subject} --scopes all")
        command(f"withdraw pilot {subject} --yes")
    command("merge study pilot")
    assert command("flags study --json")["quarantined"] == ["007", "008"]
    assert "reason" in command("quarantine study 008 --dismiss", code=1)
    command("quarantine study 008 --dismiss --reason 'another person'")
    assert "RECALL" in command("quarantine study 007 --confirm", typed="y\n")
    (export,) = command("recall study --json")
    assert command(f"recall study --done {export['uuid']} --json") == []
    assert command("status study --json")["subjects"] == 1
