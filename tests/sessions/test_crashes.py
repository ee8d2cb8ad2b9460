import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Windows and Wine have no fork or mount")
def test_commands_seeded_kills_and_full_disks_lose_nothing():
    command = [sys.executable, "-m", "tests.support.crashes", "--kills", "6", "--full-disks", "1"]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.count("1 of 1 lost nothing") >= 6
