from contextlib import ExitStack

import pytest

from sessions.record import Record
from sessions.replication.backup import create_backup
from tests.support.records import enrol_subject, save_captured_shot


@pytest.fixture
def create_record(tmp_path):
    """Create empty records by directory name, and close them after the test."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Record.create(tmp_path / name))


@pytest.fixture
def two_subject_record(create_record):
    record = create_record("study")
    (record.path / "study.yaml").write_text("models: null\n")
    for subject, name in (("a", "Ana Díaz"), ("b", "Bo Li")):
        enrol_subject(record, subject, name)
        save_captured_shot(record, subject)
    return record


@pytest.fixture
def backup_path(two_subject_record, tmp_path):
    return create_backup(two_subject_record, tmp_path / "backup").path
