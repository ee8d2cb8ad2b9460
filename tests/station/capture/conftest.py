import pytest

from station import Study


@pytest.fixture
def week_one_study(first_week):
    """Return an open simulated study in which subjects 001 to 008 were captured last week."""
    with Study.open(first_week) as study:
        yield study
