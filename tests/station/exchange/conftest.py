import pytest

from station.context import StudyContext
from tests.support.exports import capture_shot
from tests.support.records import enrol_subject


@pytest.fixture
def context(tmp_path):
    with StudyContext.create(tmp_path / "study") as context:
        yield context


@pytest.fixture
def record(context):
    return context.record


@pytest.fixture
def semester(record):
    for subject in ("a", "b"):
        enrol_subject(record, subject, f"Quintessa {subject}", age="31")
        for week in (1, 2):
            for condition in ("FA-LF", "FB-LM"):
                capture_shot(record, subject, week, condition)
    return record
