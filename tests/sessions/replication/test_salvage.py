import random
import shutil
from dataclasses import replace

import pytest

from sessions.errors import DiskFullError
from sessions.operations.corrections import relabel_visit
from sessions.operations.withdrawal import withdraw_subject
from sessions.record import Record
from sessions.replication.backup import create_backup
from sessions.replication.restore import restore_backup
from sessions.replication.verify import verify_study
from tests.support.records import (
    CONDITIONS,
    FULL_CONSENT,
    enrol_subject,
    find_files_containing,
    save_captured_shot,
)

PAGE_BYTES = 4096


@pytest.fixture(scope="module")
def template_path(tmp_path_factory):
    """Return a directory with a study whose week 1 is backed up and week 2 is not."""
    root = tmp_path_factory.mktemp("original")
    record = Record.create(root / "study")
    for subject in "abc":
        enrol_subject(record, subject, f"Person {subject * 3}")
        save_captured_shot(record, subject)
    detached_path = create_backup(record, root / "backup").path.rename(root / "detached")
    enrol_subject(record, "walk-in", "Wanda West")
    for subject in ("a", "b", "walk-in"):
        for condition in CONDITIONS:
            save_captured_shot(record, subject, 2, condition)
    relabel_visit(record, "b", 1, to_week=3, reason="a make-up day")
    record.subjects.update_subject(
        "a", consent=replace(FULL_CONSENT, scopes=frozenset({"capture", "matching"}))
    )
    detached_path.rename(root / "backup")
    record.close()
    return root.rename(root.with_suffix(".template"))  # so that no stored path leads to it


@pytest.fixture
def partly_backed_up_record(template_path, tmp_path):
    shutil.copytree(template_path, tmp_path, dirs_exist_ok=True)
    with Record.open(tmp_path / "study") as record:
        yield record


def get_labels(record):
    return {
        s.uuid: (s.subject, s.week, s.condition, s.status)
        for s in record.shots.list_shots(status=None)
    }


def zero_root_page(record, table):
    with record.catalogue.read() as db:
        (page,) = db.execute(
            "SELECT rootpage FROM sqlite_schema WHERE name = ?", (table,)
        ).fetchone()
    record.close()
    with (record.path / "catalogue.sqlite").open("r+b") as file:
        file.seek((page - 1) * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


@pytest.mark.parametrize("table", ["visits", "subjects", "audit", "shots_by_visit", "state"])
def test_salvage_corrupt_table_keeps_work_since_backup(partly_backed_up_record, tmp_path, table):
    before, subjects = (
        get_labels(partly_backed_up_record),
        partly_backed_up_record.subjects.list_subjects(),
    )
    zero_root_page(partly_backed_up_record, table)
    result = restore_backup(tmp_path / "backup", partly_backed_up_record.path)
    assert (result.verification.ok, result.verification.strays, result.salvaged) == (True, (), 12)
    with Record.open(partly_backed_up_record.path) as restored:
        assert (get_labels(restored), restored.subjects.list_subjects()) == (before, subjects)


def test_salvage_lost_facts_keep_labels_and_grant_no_consent(partly_backed_up_record, tmp_path):
    newer = {
        uuid: label for uuid, label in get_labels(partly_backed_up_record).items() if label[1] == 2
    }
    zero_root_page(partly_backed_up_record, "facts")
    assert restore_backup(tmp_path / "backup", partly_backed_up_record.path).salvaged == 12
    with Record.open(partly_backed_up_record.path) as restored:
        assert get_labels(restored).items() >= newer.items()
        assert restored.subjects.get_subject("walk-in").consent.scopes == frozenset()


def test_salvage_unreadable_shots_keep_their_files(partly_backed_up_record, tmp_path):
    zero_root_page(partly_backed_up_record, "details")
    result = restore_backup(tmp_path / "backup", partly_backed_up_record.path)
    assert (result.verification.ok, result.salvaged, len(result.verification.strays)) == (
        True,
        0,
        24,
    )
    with Record.open(partly_backed_up_record.path) as restored:
        withdraw_subject(
            restored, "c"
        )  # which deletes the files of every shot that it takes for erased
        assert len(verify_study(restored).strays) == 24


def test_salvage_full_disk_stops_restore_without_loss(
    partly_backed_up_record, tmp_path, monkeypatch
):
    def raise_disk_full(*_, **__):
        raise DiskFullError("no room")

    zero_root_page(partly_backed_up_record, "visits")
    with monkeypatch.context() as patch, pytest.raises(DiskFullError):
        patch.setattr("sessions.replication.salvage.merge_catalogues", raise_disk_full)
        restore_backup(tmp_path / "backup", partly_backed_up_record.path)
    assert restore_backup(tmp_path / "backup", partly_backed_up_record.path).salvaged == 12


def test_salvage_corrupt_label_disputes_visit(partly_backed_up_record, tmp_path):
    shot = partly_backed_up_record.shots.list_shots(subject="b", week=2)[0]
    with partly_backed_up_record.catalogue.write() as db:
        db.execute("UPDATE shots SET subject = 'c' WHERE uuid = ?", (shot.uuid,))
    partly_backed_up_record.close()
    assert restore_backup(tmp_path / "backup", partly_backed_up_record.path).verification.ok
    with Record.open(partly_backed_up_record.path) as restored:
        assert restored.shots.get_shot(shot.uuid).disputed


def test_salvage_withdrawn_subject_is_omitted(partly_backed_up_record, tmp_path):
    stale_backup_path = shutil.copytree(tmp_path / "backup", tmp_path / "old")
    withdraw_subject(partly_backed_up_record, "b")
    zero_root_page(partly_backed_up_record, "visits")
    assert restore_backup(stale_backup_path, partly_backed_up_record.path).left_out == ("b",)
    assert find_files_containing(partly_backed_up_record.path, "Person bbb") == []


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE shots SET status = 'excluded' WHERE subject = 'c'",
        "UPDATE shots SET condition = 'FB-LM' WHERE subject = 'c'",
        "UPDATE subjects SET retain_until = '2020-01-01' WHERE id = 'c'",
    ],
)
def test_verify_valid_but_wrong_value_fails(partly_backed_up_record, statement):
    with partly_backed_up_record.catalogue.write() as db:
        db.execute(statement)
    assert not verify_study(partly_backed_up_record).ok


@pytest.mark.parametrize("seed", range(20))
def test_salvage_random_corruption_loses_no_file_and_mislabels_no_shot(
    partly_backed_up_record, tmp_path, seed
):
    before, files = (
        get_labels(partly_backed_up_record),
        set(partly_backed_up_record.path.glob("raw/*/*")),
    )
    partly_backed_up_record.close()
    path, rng = partly_backed_up_record.path / "catalogue.sqlite", random.Random(seed)
    data = bytearray(path.read_bytes())
    size = rng.choice((1, 64, 512, PAGE_BYTES))
    offset = rng.choice(
        [offset for offset in range(0, len(data), size) if any(data[offset : offset + size])]
    )
    data[offset : offset + size] = rng.randbytes(size)
    path.write_bytes(data)
    result = restore_backup(tmp_path / "backup", partly_backed_up_record.path)
    assert not result.verification.catalogue_problems
    assert set(partly_backed_up_record.path.glob("raw/*/*")) == files
    with Record.open(partly_backed_up_record.path) as restored:
        for shot in restored.shots.list_shots(week=2, disputed=False):
            assert (shot.subject, shot.week, shot.condition) == before[shot.uuid][:3]


def test_restore_interrupted_after_install_is_logged(
    partly_backed_up_record, tmp_path, monkeypatch
):
    def interrupt_open(path):
        raise KeyboardInterrupt

    zero_root_page(partly_backed_up_record, "visits")
    monkeypatch.setattr(Record, "open", interrupt_open)
    with pytest.raises(KeyboardInterrupt):
        restore_backup(tmp_path / "backup", partly_backed_up_record.path)
    monkeypatch.undo()
    with Record.open(partly_backed_up_record.path) as restored:
        assert "restore" in [entry.action for entry in restored.audit_log.list_events()]
