import os
import shutil
import sys

import pytest

from sessions.errors import StudyError
from sessions.model import Consent
from sessions.operations.corrections import join_subjects, separate_subject
from sessions.operations.withdrawal import withdraw_subject
from sessions.record import Record
from sessions.replication import backup
from sessions.replication.backup import (
    create_backup,
    forget_backup,
    get_backup_status,
    update_reachable_backups,
)
from sessions.replication.merge import merge_studies
from sessions.replication.restore import restore_backup
from sessions.replication.verify import verify_study
from sessions.storage.backups import list_known_backups
from tests.support.records import (
    enrol_subject,
    find_files_containing,
    list_image_hashes,
    save_captured_shot,
)
from tests.support.replication import cancel_operation, flip_bit, get_image_path


def test_backup_repeated_copies_only_new_or_changed_files(two_subject_record, backup_path):
    save_captured_shot(two_subject_record, "a", 2)
    flip_bit(
        backup_path / get_image_path(two_subject_record, "b").relative_to(two_subject_record.path)
    )
    assert [create_backup(two_subject_record).files_copied for _ in range(2)] == [3, 0]


def test_backup_full_finds_corruption_with_unchanged_size_and_time(two_subject_record, backup_path):
    copy = backup_path / get_image_path(two_subject_record, "b").relative_to(
        two_subject_record.path
    )
    flip_bit(copy)
    os.utime(copy, (0, 0))
    assert create_backup(two_subject_record, full=True).files_copied == 1


def test_backup_corrupt_study_file_is_not_copied(two_subject_record, backup_path):
    flip_bit(get_image_path(two_subject_record, "a"))
    assert create_backup(two_subject_record, full=True).ok
    with Record.open(backup_path) as copy:
        assert verify_study(copy).ok
    corrupt_path = save_captured_shot(two_subject_record, "a", 2).images["thermal"].path
    flip_bit(corrupt_path)
    assert create_backup(two_subject_record).failed == (
        corrupt_path.relative_to(two_subject_record.path).as_posix(),
    )


def test_backup_corrupt_catalogue_is_refused(two_subject_record, backup_path):
    with two_subject_record.catalogue.write() as db:
        db.execute("UPDATE shots SET subject = 'b'")
    (problem,) = verify_study(two_subject_record).catalogue_problems
    assert "shot" in problem
    with pytest.raises(StudyError, match="corrupt"):
        create_backup(two_subject_record)
    two_subject_record.close()
    assert restore_backup(backup_path, two_subject_record.path).verification.ok


def test_backup_during_capture_is_consistent(two_subject_record, tmp_path):
    with two_subject_record.lock_study("capture"):
        result = create_backup(
            two_subject_record,
            tmp_path / "backup",
            progress=lambda *_: save_captured_shot(two_subject_record, "b", 2),
        )
    with Record.open(result.path) as copy:
        assert (verify_study(copy).ok, verify_study(copy).shots) == (True, 2)


def test_backup_concurrent_withdrawal_leaves_no_trace(two_subject_record, tmp_path):
    traces = (
        "Díaz",
        *list_image_hashes(two_subject_record.shots.list_shots(subject="a")),
        get_image_path(two_subject_record, "a").read_bytes(),
    )

    def withdraw_at_end(done, total):
        if done == total:
            withdraw_subject(two_subject_record, "a")

    assert create_backup(two_subject_record, tmp_path / "backup", progress=withdraw_at_end).ok
    assert find_files_containing(tmp_path, *traces) == []


def test_backup_cancelled_first_run_is_still_purged(two_subject_record, tmp_path):
    image_bytes = [
        get_image_path(two_subject_record, subject, "visible").read_bytes() for subject in "ab"
    ]
    with pytest.raises(KeyboardInterrupt):
        create_backup(two_subject_record, tmp_path / "backup", progress=cancel_operation)
    for subject in "ab":
        withdraw_subject(two_subject_record, subject)
    assert find_files_containing(tmp_path, *image_bytes) == []


def test_backup_opened_as_study_is_read_only(backup_path):
    with Record.open(backup_path) as copy, pytest.raises(StudyError, match="is a backup"):
        enrol_subject(copy, "c")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_backup_permissions_allow_only_owner(backup_path, tmp_path):
    restore_backup(backup_path, tmp_path / "new")
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == [
        tmp_path / "study" / "study.yaml"  # written by this test
    ]


def test_backup_foreign_directory_is_not_written(
    two_subject_record, backup_path, create_record, tmp_path
):
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers" / "thesis.tex").write_text("mine")
    other = create_record("other")
    other_backup_path = create_backup(other, tmp_path / "others").path
    before = sorted(tmp_path.rglob("*"))
    for directory in (
        tmp_path / "papers",
        other.path,
        other_backup_path,
        tmp_path / "unmounted" / "x",
    ):
        with pytest.raises(StudyError):
            create_backup(two_subject_record, directory)
        with pytest.raises(StudyError):
            restore_backup(backup_path, directory)
    with pytest.raises(StudyError, match="inside the study"):
        create_backup(two_subject_record, two_subject_record.path / "backup")
    with pytest.raises(StudyError, match="The order is"):
        restore_backup(two_subject_record.path, backup_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_backup_from_older_copy_is_refused(two_subject_record, backup_path, tmp_path):
    restore_backup(backup_path, tmp_path / "second")
    save_captured_shot(two_subject_record, "a", 2)
    create_backup(two_subject_record)
    with Record.open(tmp_path / "second") as second, pytest.raises(StudyError, match="Merge it"):
        create_backup(second, backup_path)


def test_backup_purged_by_owner_is_not_taken_over_by_restored_copy(
    two_subject_record, backup_path, tmp_path
):
    restore_backup(backup_path, tmp_path / "second")
    withdraw_subject(two_subject_record, "a")
    with Record.open(tmp_path / "second") as second:
        enrol_subject(second, "c")
        merge_studies(second, [two_subject_record.path])
    assert create_backup(two_subject_record).ok


def test_forget_backup_requires_destroyed_backup(two_subject_record, backup_path):
    with pytest.raises(StudyError, match="still there"):
        forget_backup(two_subject_record, backup_path)
    shutil.rmtree(backup_path)
    forget_backup(two_subject_record, backup_path)
    assert list_known_backups(two_subject_record.catalogue) == []


def test_backup_status_counts_shots_in_no_backup(two_subject_record, tmp_path):
    record, path = two_subject_record, tmp_path / "backup"
    assert get_backup_status(record).unbacked_shots == 2
    create_backup(record, path)
    flip_bit(save_captured_shot(record, "a", 2).images["thermal"].path)
    save_captured_shot(record, "b", 2)
    assert get_backup_status(record).unbacked_shots == 2
    create_backup(record)
    assert get_backup_status(record).unbacked_shots == 1  # the one whose file is corrupt
    shutil.rmtree(path)
    forget_backup(record, path)
    assert get_backup_status(record).unbacked_shots == 4


def test_backup_on_own_disk_warns_until_another_disk_has_one(two_subject_record, tmp_path):
    result = create_backup(two_subject_record, tmp_path / "near")
    assert result.same_disk and "study's own disk" in result.warnings[0]
    assert get_backup_status(two_subject_record).same_disk == (result.path,)
    create_backup(two_subject_record, tmp_path / "removable").path.rename(tmp_path / "detached")
    assert get_backup_status(two_subject_record).warnings == []


def test_update_reachable_backups_skips_detached_and_foreign_backups(
    two_subject_record, backup_path, tmp_path
):
    create_backup(two_subject_record, tmp_path / "removable").path.rename(tmp_path / "detached")
    restore_backup(backup_path, tmp_path / "second")
    save_captured_shot(two_subject_record, "a", 2)
    with Record.open(tmp_path / "second") as second:
        assert update_reachable_backups(second) == []
    (result,) = update_reachable_backups(two_subject_record)
    assert (result.path, result.files_copied) == (backup_path, 2)


def test_backup_study_opened_read_only_is_still_reached_by_withdrawal(two_subject_record, tmp_path):
    with Record.open(two_subject_record.path, read_only=True) as record:
        assert create_backup(record, tmp_path / "backup").registered
    withdraw_subject(two_subject_record, "a")
    assert find_files_containing(tmp_path, "Díaz") == []


def test_backup_unwritable_study_succeeds_with_warning(two_subject_record, tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "_is_writable", lambda path: False)
    revision = two_subject_record.shots.get_revision()
    with Record.open(two_subject_record.path, read_only=True) as record:
        result = create_backup(record, tmp_path / "backup")
    assert (result.ok, result.shots, result.registered) == (True, 2, False)
    assert "read-only" in result.warnings[-1]
    assert two_subject_record.shots.get_revision() == revision
    assert restore_backup(result.path, tmp_path / "new").verification.shots == 2


def test_purge_by_restored_copy_erases_subject_and_keeps_owners_newer_work(
    two_subject_record, backup_path, tmp_path
):
    restore_backup(backup_path, tmp_path / "second")
    save_captured_shot(two_subject_record, "b", 2)
    create_backup(two_subject_record)
    with Record.open(tmp_path / "second") as second:
        assert withdraw_subject(second, "a").backups_waiting == ()
    assert find_files_containing(backup_path, "Díaz") == []
    with Record.open(backup_path) as copy:
        assert (verify_study(copy).ok, verify_study(copy).shots) == (True, 2)
    with pytest.raises(StudyError, match="Merge it"):
        create_backup(two_subject_record)
    assert merge_studies(two_subject_record, backup_path).erased == ["a"]
    assert create_backup(two_subject_record).ok


def test_purge_after_join_undone_on_restored_copy_keeps_other_subject(
    two_subject_record, backup_path, tmp_path
):
    restore_backup(backup_path, tmp_path / "second")
    with Record.open(tmp_path / "second") as second:
        second.subjects.update_subject("a", consent=Consent())
        join_subjects(second, "b", "a", reason="mistake")
        separate_subject(second, "a", reason="two people")
    withdraw_subject(two_subject_record, "a")
    with Record.open(backup_path) as copy:
        assert [shot.subject for shot in copy.shots.list_shots()] == ["b"]
