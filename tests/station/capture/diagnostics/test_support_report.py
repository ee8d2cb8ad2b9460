import json
import zipfile

import pytest
import yaml

from station import Study
from tests.support.fakes.cameras import TEST_PRODUCER
from tests.support.fakes.dslr import FakeDslr


def write_report(directory, rig):
    """Run the doctor on a study under a personal directory, and return the report's documents."""
    (directory / "rig.yaml").write_text("# Built by Ann Lee\n" + yaml.safe_dump(rig))
    with Study.create(directory / "Ann Lee" / "study", rig=directory / "rig.yaml") as study:
        study.add_subject("007", name="Zoe Quill", scopes="all")
        study.doctor(report=directory / "report.zip")
    with zipfile.ZipFile(directory / "report.zip") as archive:
        return {name: json.loads(archive.read(name)) for name in archive.namelist()}


def test_report_lists_features_without_personal_data(tmp_path, monkeypatch):
    fake = FakeDslr(monkeypatch, raw_delay_s=0)
    fake.values["lensname"] = "lent by annlee to lab-pc7"
    monkeypatch.setattr("platform.node", lambda: "lab-pc7.example.invalid")
    monkeypatch.setattr("getpass.getuser", lambda: "annlee")
    monkeypatch.setattr("station.capture.diagnostics.doctor._MIN_MONITOR_S", 0.25)
    thermal = TEST_PRODUCER | {"producer": str(tmp_path / "Ann Lee" / "SDK" / "vendor.cti")}
    documents = write_report(
        tmp_path,
        {"thermal": thermal, "visible": {"driver": "dslr"}, "lights": {"driver": "replay"}},
    )
    assert documents["versions.json"]["packages"].keys() >= {"numpy", "harvesters"}
    assert documents["rig.json"]["thermal"]["producer"] == "[redacted]/vendor.cti"
    assert documents["cameras.json"]["visible"]["features"]["iso"] == "100"
    assert documents["cameras.json"]["visible"]["info"]["width"] == 160
    assert documents["timings.json"]["open_s"]["visible camera"] > 0
    assert "no GenTL producer at [redacted]/vendor.cti" in documents["errors.json"][0]["message"]
    text = json.dumps(documents)
    assert all(name.endswith(".json") for name in documents)
    assert not [
        term for term in ("Ann Lee", "annlee", "lab-pc7", "Quill", tmp_path.name) if term in text
    ]


def test_report_lists_features_of_camera_that_failed_to_open(tmp_path):
    visible = TEST_PRODUCER | {"features": {"Wdth": 320}}
    documents = write_report(tmp_path, {"visible": visible, "lights": {"driver": "replay"}})
    assert documents["errors.json"][0]["message"] == "has no feature Wdth"
    assert documents["cameras.json"]["visible"]["features"]["Width"] > 0


@pytest.mark.parametrize(
    ("path", "message"),
    [("study/catalogue.sqlite", "must be a .zip file"), ("absent/r.zip", "not a directory")],
)
def test_doctor_command_invalid_report_path_fails(command, path, message):
    command("init study --rig simulated-small")
    assert message in command(f"doctor study --report {path}", code=1)
