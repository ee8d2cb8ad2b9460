import gc
import io
import json
import os
import shlex
import shutil
import sys
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
if sys.platform == "win32":
    # The offscreen platform finds no system font there, and would measure empty boxes.
    matplotlib_directory = Path(find_spec("matplotlib").origin).parent
    os.environ.setdefault("QT_QPA_FONTDIR", str(matplotlib_directory / "mpl-data/fonts/ttf"))
# Idle BLAS and OpenCV threads spin, which starves the other test processes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")

with suppress(ImportError):
    import PySide6.QtWidgets  # noqa: F401

    pytest_plugins = ["pytestqt.plugin"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker("real_data")


def pytest_collection_finish():
    """Exclude the imported libraries from garbage collection, and collect less often."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _cache_rendering():
    """Render each small simulated image once in a process: many tests seat the same people."""
    from drivers.simulated import render

    def add_cache(function):
        cached_function = lru_cache(256)(function)

        def render_image(state, size, *arguments):
            is_small = size[0] <= 640
            return (cached_function if is_small else function)(state, size, *arguments).copy()

        return render_image

    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in ("render_visible_image", "render_thermal_image"):
            monkeypatch.setattr(render, name, add_cache(getattr(render, name)))
        yield


@pytest.fixture(scope="session")
def real_data():
    """Return the directory of real images, which is beside the checkout and never in it."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real image sets (../shared/data) are not here")
    return directory


@pytest.fixture(scope="session")
def dlib_models():
    """Return the directory of dlib's model files, from a development dependency."""
    return Path(find_spec("face_recognition_models").origin).parent / "models"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Return a function that runs `station ...` in `tmp_path`, and returns its JSON or its output.

    It asserts exit status `code`, unless that is None. `typed` is the standard input, and
    `command.messages` is the standard error of the last run.
    """
    from station.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run_command(line, code=0, typed=""):
        monkeypatch.setattr(sys, "argv", ["station", *shlex.split(line)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        run_command.messages = err
        assert code in (None, exit_info.value.code), out + err
        return json.loads(out) if "--json" in line and out else out + err

    return run_command


@pytest.fixture
def virtual_rig_clock(monkeypatch):
    """Run the rig of every command on a virtual clock, which never waits for the simulator."""
    from drivers.clock import VirtualClock

    monkeypatch.setattr("station.capture.devices.SystemClock", VirtualClock)


@pytest.fixture(scope="session")
def _first_week(tmp_path_factory):
    from station.demo import semester

    path = tmp_path_factory.mktemp("first-week") / "study"
    with semester.create_demo_study(path, subjects=8, seed=3) as study:
        semester.run_weeks(study, 1)
    return path


@pytest.fixture
def first_week(_first_week, tmp_path):
    """Return the path of a calibrated, simulated study with last week's visits of 001 to 008."""
    return shutil.copytree(_first_week, tmp_path / "study")
