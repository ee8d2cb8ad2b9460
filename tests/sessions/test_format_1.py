"""format_1/ is a simulated study as the first release wrote it. It must always open.

Never regenerate it: a change to the catalogue is a migration, and this study tests it.
"""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date

import pytest

from sessions.errors import SubjectWithdrawnError
from sessions.operations.summary import get_flags
from sessions.operations.withdrawal import withdraw_subject
from sessions.record import Record
from sessions.replication.merge import merge_studies
from sessions.replication.restore import restore_backup
from sessions.replication.verify import verify_study
from sessions.storage.tombstones import Tombstones
from tests.support.records import (
    FORMAT_1_STUDY,
    dump_record,
    enrol_subject,
    find_files_containing,
    save_captured_shot,
)


@pytest.fixture
def format_1_study(tmp_path):
    return shutil.copytree(FORMAT_1_STUDY, tmp_path / "old")


def test_format_1_study_opens_with_all_data(format_1_study):
    with Record.open(format_1_study) as record:
        ada = record.subjects.get_subject("W-1")
        assert (ada.id, ada.name, ada.covariates) == ("007", "Ada Example", {"age": "36"})
        assert ada.consent.retain_until == date(2999, 12, 31)
        shots = record.shots.list_shots(status=None)
        assert [(s.subject, s.week, s.condition, s.status, s.disputed) for s in shots] == [
            ("007", 1, "FA-LM", "accepted", False),
            ("007", 1, "FB-LM", "accepted", False),
            ("007", 2, "FA-LM", "accepted", True),
            ("008", 1, "FA-LM", "accepted", False),
            ("008", 1, "FB-LM", "excluded", False),
        ]
        assert (shots[1].override, shots[1].eyes("thermal")) == (
            "would not smile",
            (33, 26, 46, 26),
        )
        assert (shots[2].checks[0].other, shots[2].capture.operator) == ("008", "kim")
        with pytest.raises(SubjectWithdrawnError):
            enrol_subject(record, "009")
        save_captured_shot(record, "008", 2, simulated=True)
        assert (verify_study(record).ok, verify_study(record).shots) == (True, 5)


def test_format_1_study_merges_into_new_study(format_1_study, record):
    merge_studies(record, [format_1_study])
    with Record.open(format_1_study) as old:
        assert dump_record(record) == dump_record(old)


def test_migrated_schema_equals_new_schema(format_1_study, record):
    def read_schema(study):
        with closing(sqlite3.connect(study / "catalogue.sqlite")) as db:
            return sorted(db.execute("SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL"))

    Record.open(format_1_study).close()
    assert read_schema(format_1_study) == read_schema(record.path)


def execute_sql(study, script):
    with closing(sqlite3.connect(study / "catalogue.sqlite")) as db:
        db.executescript(script)


def test_format_1_contact_covariates_become_contacts(format_1_study):
    execute_sql(
        format_1_study,
        """INSERT INTO facts VALUES ('subject', '008', 'covariate:E-mail', '1', '"b@example.org"');
        UPDATE subjects SET covariates = '{"E-mail":"b@example.org"}' WHERE id = '008'""",
    )
    with Record.open(format_1_study) as record:
        subject = record.subjects.get_subject("008")
        assert (subject.email, subject.covariates) == ("b@example.org", {})
        withdraw_subject(record, "008")
    assert find_files_containing(format_1_study, "example.org") == []


def test_format_1_name_is_redacted_after_rename(format_1_study):
    with Record.open(format_1_study) as record:
        record.audit_log.log_event("note", reason="Ms Example was late")
        record.subjects.update_subject("007", name="Ada Other")
        withdraw_subject(record, "007")
    assert find_files_containing(format_1_study, "Example") == []


def test_format_1_copies_share_enrolments(format_1_study, tmp_path):
    with (
        Record.open(format_1_study) as record,
        Record.open(shutil.copytree(FORMAT_1_STUDY, tmp_path / "copy")) as copy,
    ):
        withdraw_subject(record, "008")
        assert merge_studies(copy, [record.path]).erased == ["008"]


def test_format_1_backup_is_read_without_being_migrated(format_1_study, tmp_path):
    execute_sql(format_1_study, "UPDATE state SET backup_of = '/lost/study'")
    tombstones = Tombstones.read_file(format_1_study)
    replace(tombstones, backup="backup-id").write_file(format_1_study)
    before = (format_1_study / "catalogue.sqlite").read_bytes()
    with Record.open(format_1_study) as backup:
        assert (verify_study(backup).ok, get_flags(backup).quarantined) == (True, ())
    assert (format_1_study / "catalogue.sqlite").read_bytes() == before
    assert restore_backup(format_1_study, tmp_path / "restored").verification.shots == 4


@pytest.mark.parametrize(("backup_time", "unbacked_count"), [("2099-01-01", 0), ("2026-01-10", 5)])
def test_migration_counts_shots_before_last_backup(format_1_study, backup_time, unbacked_count):
    execute_sql(
        format_1_study, f"REPLACE INTO backups VALUES ('b', '/absent', '{backup_time}', 99)"
    )
    with Record.open(format_1_study) as record:
        assert record.shots.count_unbacked_shots() == unbacked_count
