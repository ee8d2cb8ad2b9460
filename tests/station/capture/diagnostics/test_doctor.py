import re
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from drivers.clock import VirtualClock
from sessions.errors import StudyError
from station.calibration import store
from station.capture.devices import create_rig
from station.capture.diagnostics.doctor import diagnose_rig, run_diagnostics
from station.context import StudyContext
from tests.support.fakes import cameras
from tests.support.fakes.dslr import install_virtual_dslr

# Small frames are quick to render. At this distance a face is still large enough in them.
SMALL_RIG = {
    "thermal": {"driver": "simulated", "width": 80, "height": 60},
    "visible": {"driver": "simulated", "width": 200, "height": 150},
    "lights": {"driver": "simulated"},
    "optics": {"subject_distance_m": 0.9, "visible_fov_deg": 22},
}


@contextmanager
def create_context(directory, protocol="default", **rig):
    file = directory / "my-rig.yaml"
    file.write_text(yaml.safe_dump(SMALL_RIG | rig))
    with StudyContext.create(directory / "study", file, protocol) as context:
        yield context


@pytest.fixture
def context_and_rig(tmp_path):
    with create_context(tmp_path) as context, create_rig(context, VirtualClock()) as rig:
        yield context, rig


def get_problem_levels(results):
    problems = [finding for finding in results.findings if finding.level != "ok"]
    assert all(finding.remedy for finding in problems)
    ignored = ("calibration", "disk")
    return {finding.topic: finding.level for finding in problems if finding.topic not in ignored}


def get_finding(results, topic):
    return next(finding for finding in results.findings if finding.topic == topic)


def diagnose_with_events(context, rig, soak_s, events):
    """Run a soak that calls `events[second]()` once at each given second."""
    return diagnose_rig(
        context, rig, soak_s=soak_s, progress=lambda done, total: events.pop(done, lambda: None)()
    )


def test_diagnose_working_rig_passes_with_lamps_off(context_and_rig):
    context, rig = context_and_rig
    results = diagnose_rig(context, rig)
    assert results.ok
    assert get_problem_levels(results) == {}
    thermal = results.cameras["thermal"]
    assert (round(thermal.rate_hz), thermal.bit_depth, thermal.dropped) == (60, 12, 0)
    assert not any(rig.lights.levels.values())


@pytest.mark.parametrize("lamp", ["left", "centre"])
@pytest.mark.parametrize("has_subject", [False, True])
def test_diagnose_dead_bulb_fails_that_lamp(context_and_rig, lamp, has_subject):
    context, rig = context_and_rig
    if has_subject:
        rig.scene.seat("007", 1)
        rig.scene.act("motion")
    rig.scene.kill_lamp(lamp)
    results = diagnose_rig(context, rig)
    assert not results.ok
    failed = [topic for topic, level in get_problem_levels(results).items() if level == "failed"]
    assert failed == [f"{lamp} lamp"]


@pytest.mark.parametrize("true_ms", [15, 130, 220])
def test_diagnose_measures_visible_latency(tmp_path, true_ms):
    with create_context(tmp_path, simulation={"visible_latency_ms": true_ms}) as context:
        results = run_diagnostics(context)
    assert results.visible_latency_ms == pytest.approx(true_ms, abs=1000 / 120)
    assert "Set latency_ms" in get_finding(results, "visible latency").remedy


def test_soak_counts_drops_and_survives_disconnection(context_and_rig):
    context, rig = context_and_rig
    events = {
        2: lambda: rig.scene.drop_frames("thermal", 30),
        4: lambda: rig.scene.unplug("visible", 1),
    }
    results = diagnose_with_events(context, rig, 8, events)
    thermal = results.cameras["thermal"]
    assert (thermal.dropped, results.cameras["visible"].reopened) == (30, 1)
    assert thermal.frames == pytest.approx(8 * 60 - 30, abs=5)
    assert thermal.longest_gap_ms == pytest.approx(31 * 1000 / 60, abs=10)
    assert get_problem_levels(results) == {"thermal camera": "failed", "visible camera": "failed"}


def test_soak_shutter_correction_is_not_drift(context_and_rig):
    context, rig = context_and_rig
    results = diagnose_with_events(context, rig, 10, {5: rig.scene.cameras["thermal"].correct})
    assert get_problem_levels(results) == {}
    assert results.cameras["thermal"].frozen == pytest.approx(30, abs=1)


def test_diagnose_drifting_camera_warns(context_and_rig, monkeypatch):
    context, rig = context_and_rig
    camera = rig.scene.cameras["thermal"]
    read_steady_frame = camera.read

    def read_drifting_frame(timeout_s):  # 3 counts of 0.02 K a second.
        frame = read_steady_frame(timeout_s)
        return replace(frame, pixels=frame.pixels + round(3 * frame.host_time_s))

    monkeypatch.setattr(camera, "read", read_drifting_frame)
    assert get_problem_levels(diagnose_rig(context, rig)) == {"warm-up": "warning"}


def test_diagnose_persistent_ghost_fails(tmp_path, monkeypatch):
    with (
        create_context(
            tmp_path, thermal={"driver": "simulated"}, visible=None, optics={}
        ) as context,
        create_rig(context, VirtualClock()) as rig,
    ):
        rig.scene.act("ghost")
        monkeypatch.setattr(rig.thermal.driver, "correct", lambda: False)
        failed = [
            finding for finding in diagnose_rig(context, rig).findings if finding.level == "failed"
        ]
    assert [(finding.topic, "ghost" in finding.message) for finding in failed] == [
        ("thermal camera", True)
    ]


def test_diagnose_reports_old_calibration_and_full_disk(context_and_rig, monkeypatch):
    context, rig = context_and_rig
    assert "not been calibrated" in get_finding(diagnose_rig(context, rig), "calibration").message
    model = store.create_nominal_calibration(context, (200, 150), (80, 60)).to_dict()
    context.record.calibrations.add_calibration(
        {"model": model, "simulated": True}, created_at=datetime.now(UTC) - timedelta(days=45)
    )
    monkeypatch.setattr(context.record.visits, "estimate_remaining_visits", lambda shots: 0)
    results = diagnose_rig(context, rig)
    calibration = get_finding(results, "calibration")
    assert (calibration.level, calibration.message) == ("warning", "45 days old")
    assert (get_finding(results, "disk").level, results.ok) == ("failed", False)


@pytest.mark.parametrize(
    ("distance_m", "level", "expected"),
    [
        # At a focal length of 147 px, 63 mm is 6.2 px at 1.5 m, and 55 mm is 10 px at 0.8 m.
        (1.5, "failed", "6.2 px apart .* most faces will be too small .* within 0.8 m"),
        (0.9, "warning", "some faces will be too small"),
        (0.6, "ok", "15.5 px apart"),
        (0.2, "failed", "does not fit in the frame"),
    ],
)
def test_diagnose_optics_predicts_face_size(tmp_path, distance_m, level, expected):
    lepton = {"driver": "simulated", "width": 160, "height": 120, "rate_hz": 9}
    optics = {"thermal_fov_deg": 57, "subject_distance_m": distance_m}
    with create_context(tmp_path, thermal=lepton, visible=None, optics=optics) as context:
        finding = get_finding(run_diagnostics(context), "thermal optics")
    assert finding.level == level
    assert re.search(expected, f"{finding.message} {finding.remedy}")


@pytest.mark.parametrize(("levels", "expected"), [({}, {}), ({"left": 1}, {"lights": "failed"})])
def test_diagnose_rig_without_lamps_checks_protocol(tmp_path, levels, expected):
    protocol = {"lightings": {"LA": levels}, "prompts": {"FA": "Relax"}, "shots": ["FA-LA"]}
    (file := tmp_path / "my-protocol.yaml").write_text(yaml.safe_dump(protocol))
    with create_context(tmp_path, file, thermal=None, lights={"driver": "none"}) as context:
        assert get_problem_levels(run_diagnostics(context)) == expected


def test_run_diagnostics_real_rig_during_capture_raises(tmp_path):
    with (
        create_context(tmp_path, lights={"driver": "manual"}) as context,
        context.record.lock_study("capture"),
        pytest.raises(StudyError, match="capture"),
    ):
        run_diagnostics(context)


def test_doctor_command_lists_every_failed_device(command):
    command("init study --rig boson")
    results = command("doctor study --json", code=1)
    failed = [finding["topic"] for finding in results["findings"] if finding["level"] == "failed"]
    assert not results["ok"]
    assert failed == ["thermal camera", "visible camera", "lights"]


def test_doctor_command_soaks_test_producer(command, tmp_path):
    thermal = cameras.TEST_PRODUCER | {"bit_depth": 8}
    with create_context(tmp_path, thermal=thermal, visible=None):
        pass
    results = command("doctor study --soak 2 --json")
    assert results["simulated"]
    assert results["thermal"]["frames"] > 0
    assert results["thermal"]["dropped"] == 0


def test_devices_command_loads_only_named_producers(command, monkeypatch):
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
    assert list_serials(command, "genicam") == []
    assert list_serials(command, "genicam", "--producer test") == ["0", "1", "2"]


def test_devices_command_lists_dslr(command, tmp_path, monkeypatch):
    install_virtual_dslr(tmp_path / "card", monkeypatch)
    assert list_serials(command, "dslr") == ["0.1"]


def list_serials(command, kind, options=""):
    devices = command(f"devices --json {options}")["devices"]
    return [device["serial"] for device in devices if device["kind"] == kind]
