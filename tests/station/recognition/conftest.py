import shutil

import pytest

from station.context import StudyContext
from station.recognition.service import RecognitionService
from tests.support.enrolled import create_study


@pytest.fixture(scope="session")
def trained_directory(tmp_path_factory):
    with create_study(tmp_path_factory.mktemp("recognition") / "study") as context:
        RecognitionService(context).train_gallery()
    return context.path


@pytest.fixture
def trained_context(trained_directory, tmp_path):
    """Return a trained study in which eight subjects have one week."""
    with StudyContext.open(shutil.copytree(trained_directory, tmp_path / "study")) as context:
        yield context


@pytest.fixture
def other_process_record(trained_context):
    """Return a second connection to the study's record, as another process has."""
    with StudyContext.open(trained_context.path) as context:
        yield context.record


@pytest.fixture
def service(trained_context):
    with RecognitionService(trained_context) as opened:
        opened.prepare_gallery()
        yield opened
