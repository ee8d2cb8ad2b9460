import shutil

import pytest

from station import Study
from tests.support.exports import capture_shot
from tests.support.records import enrol_subject


@pytest.fixture
def empty_study(tmp_path):
    with Study.create(tmp_path / "study") as study:
        yield study


@pytest.fixture
def recipient_study(tmp_path):
    with Study.create(tmp_path / "recipient") as study:
        yield study


@pytest.fixture(scope="session")
def two_week_template_path(tmp_path_factory):
    with Study.create(tmp_path_factory.mktemp("template") / "study") as study:
        for subject in ("a", "b"):
            enrol_subject(study.record, subject, f"Quintessa {subject}", age="31")
            for week in (1, 2):
                for condition in ("FA-LF", "FB-LM"):
                    capture_shot(study.record, subject, week, condition)
    return study.path


@pytest.fixture
def two_week_study(two_week_template_path, tmp_path):
    """Return a study of subjects a and b, with two conditions in each of two weeks."""
    with Study.open(shutil.copytree(two_week_template_path, tmp_path / "study")) as study:
        yield study


@pytest.fixture
def export_path(tmp_path):
    return tmp_path / "exports" / "out"
