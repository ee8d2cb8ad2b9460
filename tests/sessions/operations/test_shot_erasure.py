import os
import shutil

import pytest

from sessions.errors import NotFoundError, StudyError, SubjectWithdrawnError
from sessions.model import NewImage, Status
from sessions.operations.shot_erasure import erase_strays, erase_visit, preview_visit_erasure
from sessions.operations.summary import get_flags
from sessions.replication.backup import create_backup
from sessions.replication.merge import merge_studies
from sessions.replication.verify import verify_study
from sessions.storage.staging import StagingDirectory
from tests.support.records import (
    build_new_shot,
    enrol_subject,
    find_files_containing,
    list_image_hashes,
    read_image_bytes,
    save_captured_shot,
)


@pytest.fixture
def record(record):
    enrol_subject(record, "009", "Ana Diaz")
    for week in (1, 2):
        save_captured_shot(record, "009", week)
    return record


def test_erase_visit_removes_it_from_every_copy(record, new_record, tmp_path):
    sidecar = NewImage(b"jpeg", ".jpg", (64, 48), sidecar=(b"camera raw data", ".NEF"))
    save_captured_shot(record, "009", 2, status=Status.REFUSED, images={"visible": sidecar})
    record.visits.annotate_visit("009", 2, note="wore a red scarf")
    shots = record.shots.list_shots(week=2, status=None)
    traces = (
        *read_image_bytes(shots[:1]),
        *list_image_hashes(shots),
        "scarf",
        "template",
        "raw data",
    )
    record.cache.write_shot(shots[0].uuid, {"face": b"template"})
    record.exports.log_export("shared", "folder", shots=[shots[0].uuid])
    create_backup(record, tmp_path / "backup")
    other = new_record("other")
    merge_studies(other, [record.path])
    assert len(find_files_containing(tmp_path, "camera raw data")) == 3

    result = erase_visit(record, "009", 2, reason="someone else")
    merge_studies(record, [other.path])
    merge_studies(other, [record.path])

    assert (result.shots, [export.format for export in result.exports]) == (2, ["folder"])
    assert find_files_containing(tmp_path, *traces) == []
    for each in (record, other):
        assert [(v.subject, v.week) for v in each.visits.list_visits()] == [("009", 1)]
        assert verify_study(each).ok
    with pytest.raises(SubjectWithdrawnError), record.shots.open_import_batch() as batch:
        batch.add_shot(build_new_shot("009", images={"visible": sidecar}))
    assert save_captured_shot(record, "009", 2).week == 2


def test_erase_visit_with_shot_prefix_keeps_other_shots(record):
    first_week, kept = record.shots.list_shots()
    erased = save_captured_shot(record, "009", 2, "FB-LM")
    for shots in ([first_week.uuid], []):
        with pytest.raises(StudyError):
            erase_visit(record, "009", 2, shots=shots)
    assert preview_visit_erasure(record, "009", 2, shots=[erased.uuid[:8]]).shots == 1
    erase_visit(record, "009", 2, shots=[erased.uuid[:8]])
    assert [shot.uuid for shot in record.shots.list_shots(week=2)] == [kept.uuid]
    assert record.visits.get_visit("009", 2).confirmed_at


def test_erase_retake_reinstates_superseded_shot(record):
    own = record.shots.list_shots(week=2)[0]
    erase_visit(record, "009", 2, shots=[save_captured_shot(record, "009", 2).uuid])
    assert [shot.uuid for shot in record.shots.list_shots(week=2)] == [own.uuid]


def test_erase_strays_deletes_chosen_files_from_study_and_backup(record, tmp_path):
    create_backup(record, tmp_path / "backup")
    for name in ("first", "second"):
        (record.path / f"raw/{name}.png").write_text(f"{name} face")
    shutil.copy(record.path / "raw/first.png", tmp_path / "backup/raw")
    assert get_flags(record).strays == ("raw/first.png", "raw/second.png")
    with pytest.raises(NotFoundError, match="not a stray"):
        erase_strays(record, [record.shots.list_shots()[0].images["visible"].path])
    assert erase_strays(record, [record.path / "raw/first.png"]).strays == ("raw/second.png",)
    assert find_files_containing(tmp_path, "first face") == []
    erase_strays(record)
    assert (get_flags(record).strays, verify_study(record).files) == ((), 4)
    with record.shots.open_import_batch() as batch:  # the image itself is not barred
        batch.add_shot(
            build_new_shot("009", images={"visible": NewImage(b"first face", ".png", (1, 1))})
        )


def test_flags_during_save_report_no_stray(record, monkeypatch):
    strays, commit_files = [], StagingDirectory.commit_files

    def commit_then_list_strays(staging, paths):
        commit_files(staging, paths)
        strays.append(get_flags(record).strays)

    monkeypatch.setattr(StagingDirectory, "commit_files", commit_then_list_strays)
    save_captured_shot(record, "009", 3)
    assert strays == [()]


def test_flags_find_stray_added_after_cached_scan(record):
    directories = list((record.path / "raw").iterdir())
    for directory in directories:
        os.utime(directory, (1e9, 1e9))
    assert get_flags(record).strays == ()
    assert (record.path / "cache/raw-scan.json").exists()
    (directories[0] / "unknown.png").write_bytes(b"face")
    for _ in range(2):
        assert get_flags(record).strays == (f"raw/{directories[0].name}/unknown.png",)
        os.utime(directories[0], (1e9 + 9, 1e9 + 9))
