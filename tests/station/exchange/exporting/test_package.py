import errno
import hashlib
import os
import re

import pytest

from sessions.errors import StudyError
from sessions.model import (
    Check,
    Consent,
    Verdict,
)
from sessions.operations import corrections
from sessions.operations.withdrawal import withdraw_subject
from station.errors import StationError
from tests.support.exports import FORMATS, UNUSUAL_IDS, capture_shot
from tests.support.records import enrol_subject
from tests.support.sheets import encode_with_pillow, generate_noise, read_directory_files, read_rows


@pytest.mark.parametrize("export_format", FORMATS)
def test_export_files_are_synced_before_rename(
    two_week_study, export_path, export_format, monkeypatch
):
    synced = {}

    def record_fsync(descriptor):
        if not export_path.exists():
            status = os.fstat(descriptor)
            synced[status.st_ino] = status.st_size

    monkeypatch.setattr(os, "fsync", record_fsync)
    two_week_study.export(export_path, export_format)
    files = [(export_path / name).stat() for name in read_directory_files(export_path)]
    assert [synced.get(each.st_ino) for each in files] == [each.st_size for each in files]


@pytest.mark.parametrize("export_format", FORMATS)
def test_export_unusual_ids_give_safe_paths_and_cells(empty_study, export_path, export_format):
    for subject in UNUSUAL_IDS:
        enrol_subject(empty_study.record, subject)
        capture_shot(empty_study.record, subject, 1, "FA-LF")
    capture_shot(empty_study.record, "=1+1", 2)
    assert empty_study.export(export_path, export_format).subjects == len(UNUSUAL_IDS)
    assert list(export_path.parent.iterdir()) == [export_path]
    for name in read_directory_files(export_path):
        assert re.fullmatch(r"[\w./-]+", name, re.ASCII) and not re.search(r"\.\.|/CON\b", name)
        cells = (
            [c for r in read_rows(export_path / name) for c in r.values()] if ".csv" in name else []
        )
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


@pytest.mark.parametrize("export_format", FORMATS)
def test_export_repeated_gives_identical_checksummed_and_logged_files(
    two_week_study, export_path, export_format
):
    second_path = export_path.with_name("again")
    two_week_study.export(export_path, export_format, operator="op")
    two_week_study.export(second_path, export_format)
    files = read_directory_files(export_path)
    assert files == read_directory_files(second_path)
    listed = dict(line.split("  ")[::-1] for line in files.pop("SHA256SUMS").decode().splitlines())
    assert listed == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    logged = two_week_study.record.exports.list_exports()[0]
    assert (logged.path, logged.format, logged.shots, logged.operator) == (
        str(export_path),
        export_format,
        8,
        "op",
    )


@pytest.mark.parametrize(
    "event", ["cancel", "disk", "withdraw", "narrow", "relabel", "dispute", "damage"]
)
def test_export_interrupted_leaves_no_directory_or_log_entry(two_week_study, export_path, event):
    def cancel_export():
        raise StudyError("cancelled")

    def fill_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    enrol_subject(two_week_study.record, "c", consent=Consent(frozenset({"capture"})))
    interrupt = {
        "disk": fill_disk,
        "cancel": cancel_export,
        "withdraw": lambda: withdraw_subject(two_week_study.record, "a"),
        "narrow": lambda: two_week_study.record.subjects.update_subject("a", consent=Consent()),
        "relabel": lambda: corrections.relabel_visit(
            two_week_study.record, "a", 1, to="c", reason="wrong id"
        ),
        "dispute": lambda: two_week_study.record.shots.set_checks(
            two_week_study.record.shots.list_shots()[0].uuid, [Check("k", Verdict.ALARM, "")]
        ),
    }.get(event, lambda: None)
    if event == "damage":
        two_week_study.record.shots.list_shots()[-1].images["thermal"].path.write_bytes(
            encode_with_pillow(generate_noise(0))
        )
    with pytest.raises(StudyError):
        two_week_study.export(
            export_path, progress=lambda done, total: done == total and interrupt()
        )
    assert (
        list(export_path.parent.iterdir()) == []
        and two_week_study.record.exports.list_exports() == []
    )


def test_export_in_progress_logs_staging_directory(two_week_study, export_path):
    observed = set()

    def record_paths(done, total):
        observed.add(
            (
                *(each.path for each in two_week_study.record.exports.list_exports()),
                *map(str, export_path.parent.iterdir()),
            )
        )

    two_week_study.export(export_path, progress=record_paths)
    ((logged, on_disk),) = observed
    assert logged == on_disk != str(export_path)
    assert [each.path for each in two_week_study.record.exports.list_exports()] == [
        str(export_path)
    ]


def test_export_deletes_abandoned_staging_but_no_other_files(two_week_study, export_path):
    (export_path.parent / ".out.abc123.partial" / "raw").mkdir(parents=True)
    two_week_study.export(export_path)
    assert list(export_path.parent.iterdir()) == [export_path]
    with pytest.raises(StationError, match="exists already"):
        two_week_study.export(export_path)
    with pytest.raises(StationError, match="inside the study"):
        two_week_study.export(two_week_study.record.path / "copy")
