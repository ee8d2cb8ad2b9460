import subprocess
import sys

import pytest

from drivers.simulated.scene import Scene
from station import Study, VirtualClock
from station.settings.shipped import list_shipped_names


@pytest.fixture(autouse=True)
def use_virtual_clock(monkeypatch):
    """Render only the frames that a command in this process reads."""
    monkeypatch.setattr("station.capture.devices.SystemClock", VirtualClock)


def test_headless_demo_saves_verifiable_study(command):
    result = command("demo --headless --dir d --subjects 5 --weeks 2 --json")
    assert result["shots"] == 40
    assert result["checks"]["time-lapse"]["confirmed"] >= 16
    assert {each["modality"] for each in result["results"]} == {"visible", "thermal", "fused"}
    assert command("verify d --json")["shots"] == 40
    assert "is a study already" in command("demo --headless --dir d", code=1)


@pytest.mark.parametrize("rig", list_shipped_names("rigs"))
def test_init_accepts_each_shipped_rig(command, rig):
    command(f"init study --rig {rig}")
    assert "driver" in command("settings study --json")["rig.yaml"]["lights"]


def test_init_with_misspelt_rig_creates_nothing(command, tmp_path):
    (tmp_path / "rig.yaml").write_text("thermal: {driver: simulated, widht: 3}\nlights: {}")
    assert "Did you mean 'width'" in command("init study --rig rig.yaml", code=1)
    assert "simulated-small" in command("init study --rig simulatd", code=1)
    assert not (tmp_path / "study").exists()


def test_rig_command_equips_study_without_rig(command):
    command("init study")
    command("subject add study 7 --scopes all")
    assert "station rig" in command("capture study 7 --yes", code=1)
    command("rig study simulated")
    assert command("settings study --json")["rig.yaml"]["visible"]["width"] == 1600


def test_refused_capture_changes_nothing(command, first_week):
    command("subject add study shy --scopes matching")
    with Study.open(first_week) as study:
        revision = study.record.shots.get_revision()
        assert "Did you mean 001" in command("capture study 1 --yes", code=1)
        assert "does not cover capture" in command("capture study shy --yes", code=1)
        assert "no FX-LM" in command("capture study 001 --retake FX-LM --yes", code=1)
        assert "not confirmed" in command("capture study 001", code=1, typed="n\n")
        (first_week / "study.yaml").write_text("qualty: {}")
        assert "Did you mean 'quality'" in command("capture study 001 --yes", code=1)
        assert study.record.shots.get_revision() == revision


def test_attended_capture_handles_take_skip_retake(command, first_week):
    keys = ["y", "", "s", "r", "fa lm", "", "x", "q"]
    output = command("capture study 001 --week 2", code=1, typed="\n".join(keys) + "\n")
    assert output.count("\nsaved 001 week 2 FA-LM") == 2
    assert "Still missing: FB-LM, FA-LF, FB-LF" in output
    assert "Volunteer" not in output  # standard error is a log here


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_killed_capture_keeps_reported_shots(command, first_week, stop):
    command_line = [
        sys.executable,
        "-m",
        "station",
        "capture",
        first_week,
        "001",
        "--week=2",
        "--yes",
    ]
    with subprocess.Popen(command_line, stderr=subprocess.PIPE, text=True) as process:
        reports = (text.split()[-1] for text in process.stderr if text.startswith("saved"))
        saved = [next(reports), next(reports)]
        getattr(process, stop)()
        saved += reports
    assert command("verify study --json")["ok"]
    shots = command("capture study 001 --week 2 --yes --json")["shots"]
    assert [shot["shot_id"] for shot in shots][: len(saved)] == saved
    assert command("verify study --json")["shots"] == 32 + 4


def test_help_and_listings_import_no_array_library(first_week):
    for arguments in (["--help"], ["roster", "list", first_week], ["status", first_week]):
        command_line = [sys.executable, "-X", "importtime", "-m", "station", *arguments]
        imported = subprocess.run(command_line, capture_output=True, text=True, check=True).stderr
        assert " typer\n" in imported
        assert not {"numpy", "cv2", "PySide6"} & set(imported.split())


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_console_without_display_reports_it(command, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert "needs a display" in command("console", code=1)


def test_attended_capture_waits_for_answer_to_identity_alarm(command, first_week, monkeypatch):
    seat = Scene.seat
    monkeypatch.setattr(Scene, "seat", lambda scene, subject, week: seat(scene, "005", week))
    keys = ["y", "", "", "i", "005", "y", "q"]
    output = command("capture study 001 --week 2", code=1, typed="\n".join(keys) + "\n")
    assert (output.count("\nsaved "), output.count("IDENTITY ALARM")) == (1, 2)
    assert "Subject 005, week 2: 1 of 4 shots" in output
