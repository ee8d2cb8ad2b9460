import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sessions.errors import (
    StudyError,
    StudyLockedError,
)
from sessions.record import Record
from tests.support.records import (
    CONDITIONS,
    enrol_subject,
    save_captured_shot,
)


def test_concurrent_threads_save_all_shots(record):
    def capture_visit(subject):
        enrol_subject(record, subject)
        return [
            save_captured_shot(record, subject, condition=condition).uuid
            for condition in CONDITIONS
        ]

    with ThreadPoolExecutor(4) as pool:
        taken = [uuid for uuids in pool.map(capture_visit, "abcd") for uuid in uuids]
    assert [shot.uuid for shot in record.shots.list_shots()] == taken


def test_lock_study_excludes_second_holder_only(record):
    with record.lock_study("capture"), Record.open(record.path) as other:
        with pytest.raises(StudyLockedError, match="Another capture"), other.lock_study("merge"):
            pass
        enrol_subject(other, "a")
        assert other.get_lock_purpose() == "capture"
    assert record.get_lock_purpose() is None


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_study_files_are_owner_only(record):
    enrol_subject(record, "a")
    record.cache.write_shot(save_captured_shot(record, "a").uuid, {"face": b"x"})
    assert [p for p in (record.path, *record.path.rglob("*")) if p.stat().st_mode & 0o077] == []


def test_create_in_occupied_directory_raises(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(StudyError, match="holds other files"):
        Record.create(tmp_path)
    with pytest.raises(StudyError, match="not a study"):
        Record.open(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
