import shutil
from dataclasses import replace
from datetime import date

import pytest

from sessions.errors import StudyError
from sessions.operations.corrections import join_subjects, relabel_visit, separate_subject
from sessions.operations.withdrawal import withdraw_subject
from sessions.record import Record
from sessions.replication.backup import create_backup
from sessions.replication.restore import restore_backup
from sessions.storage.backups import list_known_backups
from tests.support.records import (
    FULL_CONSENT,
    dump_record,
    enrol_subject,
    find_files_containing,
    list_image_hashes,
    save_captured_shot,
)
from tests.support.replication import cancel_operation, get_image_path


def test_restore_new_directory_equals_original(two_subject_record, backup_path, tmp_path):
    two_subject_record.calibrations.add_calibration({"k": 1})
    create_backup(two_subject_record)
    assert restore_backup(backup_path, tmp_path / "new").verification.ok
    with Record.open(tmp_path / "new") as restored:
        assert dump_record(restored) | {"audit": []} == dump_record(two_subject_record) | {
            "audit": []
        }
        assert restored.audit_log.list_events()[:-1] == two_subject_record.audit_log.list_events()
        assert (
            restored.calibrations.list_calibrations()
            == two_subject_record.calibrations.list_calibrations()
        )
        save_captured_shot(restored, "a", 2)
    assert (tmp_path / "new" / "study.yaml").read_text() == "models: null\n"


def test_restore_own_study_keeps_newer_work_and_withdrawals(
    two_subject_record, backup_path, tmp_path
):
    stale_backup_path = shutil.copytree(backup_path, tmp_path / "old")
    traces = ("Díaz", *list_image_hashes(two_subject_record.shots.list_shots(subject="a")))
    withdraw_subject(two_subject_record, "a")
    save_captured_shot(two_subject_record, "b", 2)
    get_image_path(two_subject_record, "b").unlink()
    result = restore_backup(stale_backup_path, two_subject_record.path)
    assert (result.verification.ok, result.verification.shots, result.left_out) == (True, 2, ("a",))
    assert find_files_containing(two_subject_record.path, *traces) == []


def test_restore_stale_backup_applies_later_withdrawal(two_subject_record, backup_path, tmp_path):
    stale_backup_path = shutil.copytree(backup_path, tmp_path / "old")
    traces = (
        "Díaz",
        *list_image_hashes(two_subject_record.shots.list_shots(subject="a")),
        get_image_path(two_subject_record, "a").read_bytes(),
    )
    withdraw_subject(two_subject_record, "a")
    assert restore_backup(stale_backup_path, tmp_path / "new").left_out == ("a",)
    assert find_files_containing(tmp_path / "new", *traces) == []


def test_restore_lost_catalogue_omits_withdrawn_and_keeps_newer_images(
    two_subject_record, backup_path, tmp_path
):
    stale_backup_path = shutil.copytree(backup_path, tmp_path / "old")
    withdraw_subject(two_subject_record, "a")
    shutil.rmtree(backup_path)
    newer = save_captured_shot(two_subject_record, "b", 2)
    two_subject_record.close()
    (two_subject_record.path / "catalogue.sqlite").write_bytes(b"ruined" * 999)
    result = restore_backup(stale_backup_path, two_subject_record.path)
    assert (result.verification.ok, result.verification.shots, result.left_out) == (True, 1, ("a",))
    assert all(each.path.exists() for each in newer.images.values())
    assert len(result.verification.strays) == 2
    assert (result.set_aside / "catalogue.sqlite").read_bytes() == b"ruined" * 999


def test_restore_cancelled_is_no_study_until_repeated(backup_path, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        restore_backup(backup_path, tmp_path / "new", progress=cancel_operation)
    with pytest.raises(StudyError):
        Record.open(tmp_path / "new")
    assert restore_backup(backup_path, tmp_path / "new").verification.shots == 2


NO_SHARING = replace(FULL_CONSENT, scopes=frozenset({"capture", "matching"}))


def narrow_consent(record, change):
    """Take subject a's shot out of the `sharing` scope in one of five ways."""
    if change in ("scope", "retention"):
        expired = replace(FULL_CONSENT, retain_until=date(2001, 1, 1))
        record.subjects.update_subject("a", consent=NO_SHARING if change == "scope" else expired)
        return
    enrol_subject(record, "c", consent=NO_SHARING)
    if change == "join":
        join_subjects(record, "c", "a", reason="one person")
    elif change == "join alias":
        join_subjects(record, "a", "c", reason="one person")
    else:
        relabel_visit(record, "a", 1, to="c", reason="wrong card")


def list_shareable_subjects(study_path):
    with Record.open(study_path) as record:
        return [shot.subject for shot in record.shots.list_shots(scope="sharing")]


@pytest.mark.parametrize("change", ["scope", "retention", "join", "join alias", "relabel"])
def test_restore_after_loss_of_study_keeps_narrowed_consent(
    two_subject_record, backup_path, tmp_path, change
):
    narrow_consent(two_subject_record, change)
    two_subject_record.close()
    shutil.rmtree(two_subject_record.path)
    restore_backup(backup_path, tmp_path / "new")
    assert list_shareable_subjects(tmp_path / "new") == ["b"]


@pytest.mark.parametrize("change", ["scope", "retention", "join", "join alias", "relabel"])
def test_restore_stale_backup_keeps_narrowed_consent(
    two_subject_record, backup_path, tmp_path, change
):
    restore_backup(backup_path, tmp_path / "earlier copy")
    stale_backup_path = backup_path.rename(tmp_path / "detached")
    narrow_consent(two_subject_record, change)
    assert not list_known_backups(two_subject_record.catalogue)[0].purged
    two_subject_record.close()
    (two_subject_record.path / "catalogue.sqlite").unlink()
    for name in ("new", "earlier copy", "study"):
        restore_backup(
            shutil.copytree(stale_backup_path, tmp_path / f"{name} source"), tmp_path / name
        )
        assert list_shareable_subjects(tmp_path / name) == ["b"]


@pytest.mark.parametrize("mistake", ["label", "join"])
def test_restore_backup_with_since_corrected_mistake_erases_only_withdrawn_subject(
    two_subject_record, tmp_path, mistake
):
    record = two_subject_record
    if mistake == "label":
        relabel_visit(record, "b", 1, to="a", to_week=2, reason="mistake")
    else:
        join_subjects(record, "b", "a", reason="mistake")
    stale_backup_path = create_backup(record, tmp_path / "backup").path.rename(tmp_path / "away")
    if mistake == "label":
        relabel_visit(record, "a", 2, to="b", to_week=1, reason="correction")
    else:
        separate_subject(record, "a", reason="correction")
    withdraw_subject(record, "a")
    for target in (tmp_path / "new", record.path):
        source = shutil.copytree(stale_backup_path, tmp_path / f"{target.name} source")
        assert restore_backup(source, target).left_out == ("a",)
        assert list_shareable_subjects(target) == ["b"]


def test_restore_withdrawal_of_other_person_with_same_id_quarantines(
    two_subject_record, backup_path, tmp_path
):
    restore_backup(backup_path, tmp_path / "second")
    enrol_subject(two_subject_record, "c", "Cy Young")
    withdraw_subject(two_subject_record, "c")
    with Record.open(tmp_path / "second") as second:
        enrol_subject(second, "c", "Dee Adams")
        path = save_captured_shot(second, "c").images["visible"].path
    assert restore_backup(backup_path, tmp_path / "second").quarantined == ("c",)
    assert path.exists() and list_shareable_subjects(tmp_path / "second") == ["a", "b"]
