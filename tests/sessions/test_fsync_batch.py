import os
from pathlib import Path

import pytest

from sessions import fsync_batch
from sessions.errors import StudyError
from sessions.replication.backup import create_backup
from sessions.replication.merge import merge_studies
from sessions.replication.restore import restore_backup
from tests.support.records import build_new_shot, enrol_subject, save_captured_shot


@pytest.fixture
def record(record):
    for subject in "abcde":
        enrol_subject(record, subject)
        save_captured_shot(record, subject)
    return record


@pytest.mark.parametrize("batch", [3, 1000])
def test_raw_file_is_synced_before_rename(record, new_record, tmp_path, monkeypatch, batch):
    synced, named, rename = set(), [], os.replace

    def get_file_state(file):
        status = os.stat(file)  # noqa: PTH116
        return status.st_ino, status.st_size, status.st_mtime_ns

    def record_rename(source, target):
        if "raw" in Path(target).parts:
            named.append(get_file_state(source) in synced)
        rename(source, target)

    monkeypatch.setattr(fsync_batch, "_MAX_FILE_COUNT", batch)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(get_file_state(descriptor)))
    monkeypatch.setattr(os, "replace", record_rename)
    create_backup(record, tmp_path / "backup")
    restore_backup(tmp_path / "backup", tmp_path / "restored")
    merge_studies(new_record("other"), [record.path])
    save_captured_shot(record, "a", 2)
    with record.shots.open_import_batch() as shots:
        shots.add_shot(build_new_shot("b", 2))
    assert named == [True] * (3 * 10 + 2 + 2)


def test_backup_on_corrupting_disk_raises(record, tmp_path, monkeypatch):
    def corrupt_file(descriptor):
        if any(os.path.samestat(os.fstat(descriptor), f.stat()) for f in tmp_path.glob(copies)):
            os.write(descriptor, b"rot")

    copies = "backup/unfinished/*.png"
    monkeypatch.setattr(fsync_batch, "_WORKER_COUNT", 1)
    monkeypatch.setattr(os, "fsync", corrupt_file)
    with pytest.raises(StudyError, match="does not read back"):
        create_backup(record, tmp_path / "backup")
    assert not list(tmp_path.glob("backup/raw/*/*"))


def test_failed_background_sync_falls_back_to_fsync_of_each_file(tmp_path, monkeypatch):
    synced, installed = [], []
    monkeypatch.setattr(fsync_batch, "_MAX_FILE_COUNT", 2)
    monkeypatch.setattr(fsync_batch, "_MIN_SYNCFS_FILE_COUNT", 2)
    monkeypatch.setattr(fsync_batch, "_sync_filesystem", lambda _: False)
    monkeypatch.setattr(fsync_batch, "_fsync_path", synced.append)
    batch = fsync_batch.FsyncBatch(on_synced=lambda path: installed.append(path in synced))
    for index in range(7):
        (tmp_path / str(index)).write_bytes(b"x")
        batch.add_file(str(tmp_path / str(index)), 1)
    batch.sync_files()
    assert installed == [True] * 7


@pytest.mark.parametrize("has_syncfs", [False, True])
def test_large_batch_is_synced_once_before_callbacks(tmp_path, monkeypatch, has_syncfs):
    calls = []
    monkeypatch.setattr(
        fsync_batch, "_sync_filesystem", lambda _: calls.append("syncfs") or has_syncfs
    )
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    batch = fsync_batch.FsyncBatch(on_synced=lambda _: calls.append("callback"))
    for index in range(300):
        (tmp_path / str(index)).write_bytes(b"x")
        batch.add_file(str(tmp_path / str(index)), 1)
    batch.sync_files()
    assert calls == ["syncfs", *["fsync"] * (0 if has_syncfs else 300), *["callback"] * 300]
