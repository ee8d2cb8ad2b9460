import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.support.records import FORMAT_1_STUDY


@pytest.fixture(autouse=True)
def format_1_study(tmp_path):
    return shutil.copytree(FORMAT_1_STUDY, tmp_path / "study")


@pytest.mark.parametrize("listing", ["status", "sessions", "visits", "shots", "flags", "audit"])
def test_listing_prints_no_name(command, listing):
    output = command(f"{listing} study") + str(command(f"{listing} study --json"))
    assert len(output) > 100
    assert "Ada" not in output


def test_status_imports_no_heavy_library(command):
    script = (
        "import sys; from station.cli.main import create_app; "
        "create_app()(['status', 'study'], standalone_mode=False); "
        "sys.exit(bool({'numpy', 'cv2', 'yaml', 'filelock'} & set(sys.modules)))"
    )
    command("status study")
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_session_lists_no_shows_with_added_day(command):
    result = command("session study 2 --add-day 2026-01-16 --json")
    assert (result["partial"], result["no_shows"]) == (["007"], ["008"])
    assert "2026-01-16" in result["days"]


def test_version_option_prints_installed_version(command):
    assert command("--version").strip() == f"station {version('face-station')}"


def test_flags_count_shots_until_backed_up(command):
    assert "5 shots are not backed up" in command("flags study")
    command("backup study backup")
    assert "not backed up" not in command("flags study")
    assert "own disk" in command("flags study")
