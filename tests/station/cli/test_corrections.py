import shutil

import pytest

from sessions.record import Record
from tests.support.records import FORMAT_1_STUDY


@pytest.fixture(autouse=True)
def format_1_study(tmp_path):
    return shutil.copytree(FORMAT_1_STUDY, tmp_path / "study")


def test_swap_recomputes_checks(command):
    command("swap study 007 008 --week 1 --reason cards")
    shots = command("shots study --status accepted --json")
    assert all(shot["checks"] and not shot["checks_stale"] for shot in shots)
    assert "from the fixture" not in str(shots)


def test_relabel_during_capture_leaves_checks_stale(command):
    with Record.open("study") as record, record.lock_study("capture"):
        output = command("relabel study 007 --week 2 --to 008 --reason barcode")
        assert "Another capture" in command(
            f"merge study {shutil.copytree(FORMAT_1_STUDY, 'x')}", code=1
        )
    assert "capture that is running" in output
    shots = command("shots study --status accepted --json")
    assert [(shot["checks"], shot["checks_stale"]) for shot in shots] == [([], True)] * len(shots)


def test_eyes_accepts_uuid_prefix(command):
    start = command("shots study --status accepted --json")[0]["uuid"][:8]
    shot = command(f"eyes study {start} --visible 60 50 90 50 --reason off --json")
    assert (shot["eyes"]["visible"], shot["eyes_by"]["visible"]) == ([60, 50, 90, 50], "operator")
    assert "outside" in command(f"eyes study {start} --visible 60 50 900 50 --reason off", code=1)
    assert command(f"exclude study {start} --reason blurred --json")["status"] == "excluded"
