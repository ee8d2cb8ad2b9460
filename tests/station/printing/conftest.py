import pytest

from station import Study


@pytest.fixture
def empty_study(tmp_path):
    with Study.create(tmp_path / "study") as study:
        yield study
