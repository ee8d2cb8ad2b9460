"""format_2/ is a simulated study as version 0.3.0 wrote it. Never regenerate it."""

import shutil
from pathlib import Path

import pytest

from sessions.errors import SubjectWithdrawnError
from sessions.formats.images import decode_image
from sessions.record import Record
from sessions.replication.merge import merge_studies
from sessions.replication.verify import verify_study
from tests.support.records import dump_record, enrol_subject


@pytest.fixture
def stored_record(tmp_path):
    path = shutil.copytree(Path(__file__).with_name("format_2"), tmp_path / "stored")
    with Record.open(path) as record:
        yield record


def test_format_2_study_opens_with_all_data(stored_record):
    ada, other = stored_record.subjects.list_subjects()
    assert (ada.name, ada.email, str(ada.slot)) == ("Ada Example", "ada@example.org", "Wed 14:30")
    assert other.consent.scopes == {"capture", "matching"}
    visit = stored_record.visits.get_visit("007", 1)
    assert (visit.note, visit.covariates) == ("Arrived by bicycle.", {"coffee": "yes"})
    shots = stored_record.shots.list_shots(status=None)
    assert [(shot.subject, shot.week) for shot in shots] == [("007", 1), ("008", 1)]
    assert [decode_image(shot.images["thermal"].path).max() for shot in shots] == [1000, 1002]
    with pytest.raises(SubjectWithdrawnError):
        enrol_subject(stored_record, "009")
    assert verify_study(stored_record).ok


def test_format_2_study_merges_into_new_study(stored_record, record):
    merge_studies(record, [stored_record.path])
    assert dump_record(record) == dump_record(stored_record)
