import shutil
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path

import pytest

from sessions.errors import SubjectWithdrawnError
from sessions.model import CaptureMetadata, Check, NewImage, Status, Subject, Verdict
from sessions.operations import withdrawal
from sessions.operations.corrections import add_note, join_subjects, relabel_visit, resolve_dispute
from sessions.operations.schedule import excuse_absence
from sessions.operations.summary import get_flags
from sessions.operations.withdrawal import erase_expired_subjects, withdraw_subject
from sessions.record import Record
from sessions.replication.backup import create_backup
from sessions.replication.merge import merge_studies
from sessions.replication.restore import restore_backup
from sessions.replication.verify import verify_study
from sessions.storage import cache
from tests.support.records import (
    FULL_CONSENT,
    build_new_shot,
    enrol_subject,
    find_files_containing,
    list_image_hashes,
    read_image_bytes,
    save_captured_shot,
)

NAME = "Zoë Quixote-Brandt"
TRACES = ("Zoë", "Zoe", "Quixote", "quixote", "Brandt", "left-handed")


@pytest.fixture
def record(record):
    enrol_subject(record, "S01", NAME, hand="left-handed")
    enrol_subject(record, "S02", "Otto Other")
    for subject in ("S01", "S02"):
        for week in (1, 2):
            save_captured_shot(record, subject, week)
    return record


def list_traces(record, subject="S01"):
    shots = record.shots.list_shots(subject=subject, status=None)
    faces = [image.path.read_bytes() for shot in shots for image in shot.images.values()]
    return (*TRACES, *list_image_hashes(shots), *faces)


def test_withdraw_leaves_no_bytes_in_study_or_backup(record, tmp_path):
    for number in range(150):  # enough to split pages, which leaves copies of rows behind
        enrol_subject(record, f"R{number}", f"Person Number {number}", twin=NAME * (number == 7))
    save_captured_shot(record, "S01", status=Status.REFUSED)
    other = save_captured_shot(record, "S02", 3, capture=CaptureMetadata(operator=NAME))
    record.visits.begin_visit("S02", 4, operator=NAME)
    record.shots.set_status(
        other.uuid, Status.ACCEPTED, override="Zoe output it was fine", operator=NAME
    )
    add_note(record, "Ms quixote came with S02, then S01 left", subject="S02")
    record.shots.set_checks(
        other.uuid, [Check("time-lapse", Verdict.ALARM, "like S01", other="S01")]
    )
    own = record.shots.list_shots(subject="S01")[0]
    record.cache.write_shot(own.uuid, {"face": b"her template"})
    record.cache.write_shot(other.uuid, {"face": b"his template"})
    record.cache.write_shared("space", b"her eigenface", record.cache.get_epoch())
    traces = (*list_traces(record), "her template", "her eigenface", "like S01")
    create_backup(record, tmp_path / "backup")
    assert find_files_containing(tmp_path / "backup", NAME)

    with Record.open(record.path):  # as the console would have it open
        result = withdraw_subject(record, "S01", reason=f"{NAME} asked")
        assert find_files_containing(tmp_path, *traces) == []

    assert (result.shots, result.lookalikes) == (3, (("S02", 3),))
    assert result.backups_purged == (tmp_path / "backup",)
    assert (
        record.audit_log.list_events(action="note")[0].reason
        == "Ms [erased] came with S02, then [erased] left"
    )
    assert [event.action for event in record.audit_log.list_events(subject="S01")] == ["withdraw"]
    assert record.cache.read_shot(other.uuid, "face") == b"his template"
    with Record.open(tmp_path / "backup") as backup:
        assert [(each.ok, each.shots) for each in map(verify_study, (record, backup))] == [
            (True, 3)
        ] * 2


def test_withdraw_flags_unreachable_backup_until_next_backup(record, tmp_path):
    traces = list_traces(record)
    create_backup(record, tmp_path / "backup")
    (tmp_path / "backup").rename(tmp_path / "unplugged")
    assert withdraw_subject(record, "S01").backups_waiting[0][0] == tmp_path / "backup"
    assert len(get_flags(record).unpurged) == 1
    (tmp_path / "unplugged").rename(tmp_path / "backup")
    create_backup(record)
    assert (find_files_containing(tmp_path, *traces), get_flags(record).unpurged) == ([], ())


def test_withdraw_purges_reattached_backup_on_open(record, tmp_path):
    traces = list_traces(record)
    create_backup(record, tmp_path / "backup").path.rename(tmp_path / "unplugged")
    withdraw_subject(record, "S01")
    (tmp_path / "unplugged").rename(tmp_path / "backup")
    Record.open(record.path).close()
    assert find_files_containing(tmp_path, *traces) == []


def test_withdraw_during_cache_write_leaves_no_file(record, monkeypatch):
    uuid, write_file = record.shots.list_shots(subject="S01")[0].uuid, cache.write_private_file

    def withdraw_then_write(path, data):
        monkeypatch.undo()
        withdraw_subject(record, "S01")
        write_file(path, data)

    monkeypatch.setattr(cache, "write_private_file", withdraw_then_write)
    assert not record.cache.write_shot(uuid, {"face": b"her template"})
    assert find_files_containing(record.path, "her template") == []


def test_withdraw_purges_each_disk_sharing_one_path(record, tmp_path):
    traces, mount_point = list_traces(record), tmp_path / "slot"
    create_backup(record, mount_point).path.rename(tmp_path / "drawer")
    create_backup(record, mount_point)
    result = withdraw_subject(record, "S01")
    assert (len(result.backups_purged), len(result.backups_waiting)) == (1, 1)
    create_backup(record, tmp_path / "drawer")  # mounted somewhere else this time
    assert (find_files_containing(tmp_path, *traces), get_flags(record).unpurged) == ([], ())


def test_withdraw_invalidates_check_naming_subject_in_message(record):
    other = record.shots.list_shots(subject="S02")[0]
    record.shots.set_checks(other.uuid, [Check("time-lapse", Verdict.UNSURE, "a little like S01")])
    withdraw_subject(record, "S01")
    assert (record.shots.list_stale_shots(), find_files_containing(record.path, "little like")) == (
        [other.uuid],
        [],
    )


def test_withdraw_leaves_outdated_backup_valid(record, tmp_path):
    create_backup(record, tmp_path / "backup")
    relabel_visit(record, "S01", 2, to="S02", to_week=5, reason="wrong id")
    save_captured_shot(record, "S02", 3)
    withdraw_subject(record, "S01")
    with Record.open(tmp_path / "backup") as backup:
        assert verify_study(backup).ok
        assert [shot.week for shot in backup.shots.list_shots()] == [1, 2, 5]
    assert create_backup(record).files_copied == 2


def test_withdraw_interrupted_finishes_on_next_open(record, tmp_path, monkeypatch):
    traces = list_traces(record)
    create_backup(record, tmp_path / "backup")

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(withdrawal, "run_cleanup", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        withdraw_subject(record, "S01")
    assert find_files_containing(tmp_path, *traces)
    Record.open(record.path).close()
    assert find_files_containing(tmp_path, *traces) == []


def test_withdraw_lists_exports_by_current_label(record):
    record.exports.log_export(
        "first", "folder", shots=[record.shots.list_shots(subject="S02", week=1)[0].uuid]
    )
    record.exports.log_export(
        "second", "npz", shots=[record.shots.list_shots(subject="S02", week=2)[0].uuid]
    )
    relabel_visit(record, "S02", 2, to="S01", to_week=3, reason="it was S01")
    for _ in range(2):
        assert [export.format for export in withdraw_subject(record, "S01").exports] == ["npz"]


def test_withdraw_blocks_reuse_of_id_or_images(record):
    shot = record.shots.list_shots(subject="S01")[0]
    image = NewImage(shot.images["thermal"].path.read_bytes(), ".png", (64, 48))
    withdraw_subject(record, "S01")
    with pytest.raises(SubjectWithdrawnError):
        record.subjects.add_subject(Subject("s01"))
    for returning in ({"images": {"thermal": image}}, {"uuid": shot.uuid}):
        with pytest.raises(SubjectWithdrawnError), record.shots.open_import_batch() as batch:
            batch.add_shot(build_new_shot("S02", **returning))


def test_withdraw_rejects_concurrent_writes(record, tmp_path):
    own, other = (record.shots.list_shots(subject=subject)[0] for subject in ("S01", "S02"))
    epoch, late = record.cache.get_epoch(), build_new_shot("S01")
    with pytest.raises(SubjectWithdrawnError), record.shots.open_import_batch() as batch:
        batch.add_shot(late)
        withdraw_subject(record, "S01")
    assert not record.cache.write_shot(own.uuid, {"face": b"her template"})
    assert not record.cache.write_shared("space", b"her eigenface", epoch)
    record.shots.set_checks(
        other.uuid, [Check("time-lapse", Verdict.ALARM, "like her", other="S01")]
    )
    with pytest.raises(SubjectWithdrawnError):
        record.exports.log_export("out", "folder", shots=[own.uuid])
    assert (
        find_files_containing(tmp_path, "her template", "like her", late.images["visible"].data)
        == []
    )


def test_withdraw_deletes_known_copy_but_reports_stray(record):
    shutil.copy(
        record.shots.list_shots(subject="S01")[0].images["visible"].path,
        record.path / "raw/copy.png",
    )
    (record.path / "raw/unknown.png").write_bytes(b"someone")
    assert withdraw_subject(record, "S01").strays == ("raw/unknown.png",)
    assert [path.name for path in (record.path / "raw").glob("*.png")] == ["unknown.png"]


def test_withdraw_erases_joined_ids(record):
    join_subjects(record, "S01", "S02", reason="one person")
    assert withdraw_subject(record, "S02").subjects == ("S01", "S02")
    assert (record.subjects.list_subjects(), record.shots.list_shots(status=None)) == ([], [])


def test_withdraw_short_numeric_id_keeps_other_numbers(record):
    enrol_subject(record, "25")
    record.subjects.update_subject("S02", covariates={"age": "25"})
    add_note(record, "subject 25 waited 25 minutes")
    withdraw_subject(record, "25")
    assert record.subjects.get_subject("S02").covariates == {"age": "25"}
    assert record.audit_log.list_events(action="note")[0].reason == "[erased] waited 25 minutes"


def test_erase_expired_removes_only_expired_subjects(record):
    traces = list_traces(record)
    record.subjects.update_subject(
        "S01", consent=replace(FULL_CONSENT, retain_until=date(2020, 1, 1))
    )
    record.subjects.update_subject("S02", consent=replace(FULL_CONSENT, retain_until=date.today()))  # noqa: DTZ011
    assert get_flags(record).expired == ("S01",)
    assert {shot.subject for shot in record.shots.list_shots(scope="sharing")} == {"S02"}
    assert erase_expired_subjects(record).subjects == ("S01",)
    assert find_files_containing(record.path, *traces) == []
    assert erase_expired_subjects(record).subjects == ()


def test_withdraw_redacts_former_names_with_contact_details(record):
    record.subjects.update_subject("S01", email="zq@example.org", phone="+44 7700 900123")
    add_note(record, "Ms Brandt rang from 447700 900123, and wrote from ZQ@example.org")
    record.visits.annotate_visit("S02", 1, note="Came with Quixote")
    excuse_absence(record, "S02", 3, reason="Visiting Brandt")
    record.subjects.update_subject("S01", name="Zoë Perez", email="zp@example.org")
    add_note(record, f"{NAME} has married")
    assert record.audit_log.list_events(action="note")[1].reason == "S01 has married"
    withdraw_subject(record, "S01")
    assert find_files_containing(record.path, *TRACES, "Perez", "900123", "example.org") == []


@pytest.mark.parametrize("name", ["White", "Bob White"])
def test_withdraw_keeps_data_values_equal_to_name_word(record, name):
    enrol_subject(record, "A12", name)
    record.subjects.update_subject("S02", covariates={"ethnicity": "White", "room": "A12"})
    record.visits.annotate_visit("S02", 1, answers={"shirt": "white"})
    shot = record.shots.set_tags(record.shots.list_shots(subject="S02")[0].uuid, ["white"])
    withdraw_subject(record, "A12")
    assert record.subjects.get_subject("S02").covariates == {"ethnicity": "White", "room": "A12"}
    assert record.visits.get_covariates() == {("S02", 1): {"shirt": "white"}}
    assert record.shots.get_shot(shot.uuid).tags == ("white",)


def test_withdraw_with_locked_file_deletes_others_then_retries(record, tmp_path, monkeypatch):
    create_backup(record, tmp_path / "backup")
    shots = record.shots.list_shots(subject="S01")
    images, locked, unlink = read_image_bytes(shots), shots[0].images["visible"].path, Path.unlink

    def unlink_unless_locked(path, **options):
        if path == locked:
            raise PermissionError(13, "In use by another process", str(path))
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unlink_unless_locked)
    assert "In use by another process" in withdraw_subject(record, "S01").unfinished
    assert find_files_containing(tmp_path, *images, NAME) == [locked.name]
    assert get_flags(record).erasure_unfinished
    monkeypatch.undo()
    Record.open(record.path).close()
    assert (locked.exists(), get_flags(record).erasure_unfinished) == (False, False)


def expire_subject(record, subject):
    record.subjects.set_consent(subject, retain_until=date(2020, 1, 1))


@pytest.mark.parametrize(
    "remove_from_gallery",
    [
        withdraw_subject,
        expire_subject,
        lambda record, subject: record.subjects.set_consent(subject, scopes="capture"),
    ],
    ids=["withdrawal", "expiry", "revoked matching"],
)
def test_alarm_naming_removed_subject_survives_recheck(record, remove_from_gallery):
    shot = record.shots.list_shots(subject="S02", week=2)[0]
    record.shots.set_checks(shot.uuid, [Check("time-lapse", Verdict.ALARM, "", other="S01")])
    remove_from_gallery(record, "S01")
    assert record.shots.set_checks(shot.uuid, [Check("time-lapse", Verdict.NO_DATA, "")]).disputed
    assert [(visit.subject, visit.week) for visit in get_flags(record).held] == [("S02", 2)]
    assert [each.week for each in record.shots.list_shots(subject="S02", scope="matching")] == [1]
    assert not resolve_dispute(record, "S02", 2, reason="compared with week 1").disputed
    assert get_flags(record).held == ()


def test_withdraw_holds_same_image_under_other_id(record):
    data = read_image_bytes(record.shots.list_shots(subject="S01"))[0]
    save_captured_shot(record, "S02", 3, images={"visible": NewImage(data, ".png", (64, 48))})
    assert withdraw_subject(record, "S01").lookalikes == (("S02", 3),)
    assert record.visits.get_visit("S02", 3).disputed


def test_preview_lists_each_joined_id_with_name_and_visit_count(record):
    save_captured_shot(record, "S02", 3)
    join_subjects(record, "S01", "S02", reason="one person")
    assert withdrawal.format_erasure_preview(withdrawal.preview_withdrawal(record, "S01")) == [
        "This permanently erases subject S01, S02 and 5 shots.",
        f"  S01  {NAME}  2 visits",
        "  S02  Otto Other  3 visits",
    ]
    assert "Otto" not in str(asdict(withdraw_subject(record, "S01")))


@pytest.mark.parametrize(("withdrawn", "remaining"), [("S02", "S03"), ("S03", "S02")])
def test_withdraw_holds_shot_with_conflicting_labels(record, tmp_path, withdrawn, remaining):
    enrol_subject(record, "S03", "Thea Third")
    (shot,) = record.shots.list_shots(subject="S01", week=1)
    create_backup(record, tmp_path / "backup")
    restore_backup(tmp_path / "backup", tmp_path / "remote")
    with Record.open(tmp_path / "remote") as remote:
        relabel_visit(record, "S01", 1, to="S02", to_week=3, reason="it is S02")
        relabel_visit(remote, "S01", 1, to="S03", to_week=3, reason="it is S03")
        merge_studies(record, [remote.path])
        result = withdraw_subject(record, withdrawn)
        merge_studies(remote, [record.path])
    restore_backup(tmp_path / "backup", tmp_path / "restored")

    assert result.lookalikes == ((remaining, 3),)
    for path in (record.path, tmp_path / "remote", tmp_path / "restored"):
        with Record.open(path) as copy:
            held = copy.shots.get_shot(shot.uuid)
            assert (held.subject, held.disputed) == (remaining, True)
            assert held.images["visible"].path.exists()
            assert copy.shots.list_shots(uuids=[shot.uuid], scope="sharing") == []
