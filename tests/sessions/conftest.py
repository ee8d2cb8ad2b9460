from contextlib import ExitStack

import pytest

from sessions.record import Record


@pytest.fixture
def new_record(tmp_path):
    """Return a function that creates an empty record by name. All are closed afterwards."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Record.create(tmp_path / name))


@pytest.fixture
def record(new_record):
    return new_record("study")
