from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.experiments import create_shots, write_study


@pytest.fixture
def create_study(tmp_path):
    """Return a function that takes the arguments of `write_study` and returns an open study."""
    numbers = count()
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(
            write_study(tmp_path / f"study{next(numbers)}", *args, **kwargs)
        )


@pytest.fixture(scope="session")
def trimodal_study(tmp_path_factory):
    """Return ten subjects over three weeks in three modalities. Tests must not change it."""
    shots = create_shots(10, 3, modalities=("visible", "thermal", "range"))
    covariates = {
        f"s{number}": {"Hand": "left" if number < 3 else "right", "age": str(20 + number)}
        for number in range(10)
    }
    path = tmp_path_factory.mktemp("trimodal") / "study"
    with write_study(path, shots, covariates=covariates) as context:
        yield context
