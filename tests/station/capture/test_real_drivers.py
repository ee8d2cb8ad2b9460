"""Complete visits through the real drivers, with injected faults."""

import hashlib
import threading
from itertools import islice

import numpy as np
import pytest
import yaml
from PIL import Image

from drivers.clock import SystemClock, VirtualClock
from drivers.simulated import truth
from sessions.formats import images
from station import Study
from station.capture.events import DeviceDisconnected
from station.settings.shipped import find_shipped_file
from tests.support.custom_rigs import capture_visit, list_reconnected_devices, open_capture_run
from tests.support.fakes import cameras, genicam
from tests.support.fakes.dslr import FakeDslr, install_virtual_dslr
from tests.support.fakes.serial_devices import FAKE_CONTROLLERS

CONDITIONS = ("FA-LM", "FB-LM", "FA-LF", "FB-LF")
SIMULATED = {"driver": "simulated"}
SMALL_VISIBLE = {"driver": "simulated", "width": 320, "height": 240}
FAKE_THERMAL = cameras.TEST_PRODUCER | {"features": {}, "shutter_command": "NUCAction"}
LIT_LAMPS = {"LM": {"left", "centre", "right"}, "LF": {"left", "right"}}


def test_visit_gentl_test_producer_stores_simulated_frames(tmp_path):
    rig = yaml.safe_load(find_shipped_file("rigs", "genicam-test").read_text())
    with open_capture_run(tmp_path, rig | {"visible": SMALL_VISIBLE}, SystemClock()) as run:
        shots = capture_visit(run)
        counts = [images.decode_image(shot.images["thermal"].path) for shot in shots]
    assert {(image.shape, image.dtype.name) for image in counts} == {((240, 320), "uint8")}
    assert all(shot.simulated and "Viky" in shot.capture.frames["thermal"].model for shot in shots)


@pytest.mark.parametrize(
    ("pixel_format", "padding", "spare_bits"),
    [
        ("Mono12", 0, 0),
        ("Mono12p", 4, 0),
        ("Mono12Packed", 0, 0),
        ("Mono14", 2, 0),
        ("Mono16", 0, 0xC000),
    ],
)
def test_shot_preserves_every_12_bit_value(
    tmp_path, monkeypatch, pixel_format, padding, spare_bits
):
    genicam.FakeGenICamCamera(tmp_path, pixel_format, padding, spare_bits).install(monkeypatch)
    thermal = FAKE_THERMAL | {"mask": 0x3FFF if spare_bits else None, "shutter_command": None}
    with (
        open_capture_run(tmp_path, {"thermal": thermal}, SystemClock()) as run,
        run.visit("007", override="no face here") as visit,
    ):
        stored = images.decode_image(visit.trigger().images["thermal"].path)
    assert stored.dtype == np.uint16
    assert stored.ravel()[:4096].tolist() == list(range(4096))


def test_visit_survives_producer_crash_hang_and_freeze(tmp_path, monkeypatch):
    fake = genicam.FakeGenICamCamera(tmp_path).install(monkeypatch)
    monkeypatch.setattr("drivers.cameras.genicam.child_process._EXIT_TIMEOUT_S", 0.3)
    rig = {
        "thermal": FAKE_THERMAL | {"silence_s": 1},
        "visible": SMALL_VISIBLE,
        "registered": False,
    }
    events = []
    with open_capture_run(tmp_path, rig, SystemClock(), listener=events.append) as run:

        def inject_fault(fault):
            fake.inject_fault(fault)
            while (tmp_path / fault).exists():
                threading.Event().wait(0.005)

        faults = zip(CONDITIONS[1:], ("crash", "hang", "freeze"), strict=True)
        shots = capture_visit(
            run, {c: lambda fault=fault: inject_fault(fault) for c, fault in faults}
        )
        thermal, visible = run.rig.thermal.statistics, run.rig.visible.statistics
    assert list_reconnected_devices(events) == ["thermal camera"] * 2
    assert (thermal.reconnect_count, visible.reconnect_count) == (2, 0)
    assert shots[-1].capture.since_correction_s is not None


def test_visit_virtual_dslr_stores_native_files(tmp_path, monkeypatch):
    jpeg = install_virtual_dslr(tmp_path / "card", monkeypatch)
    rig = {"thermal": SIMULATED, "visible": {"driver": "dslr"}}
    events = []
    with open_capture_run(tmp_path, rig, VirtualClock(), listener=events.append) as run:
        camera = run.rig.visible.driver

        def assert_preview(shot):
            assert run.rig.visible.get_latest_frame().pixels.shape == (120, 160, 3)

        shots = capture_visit(run, {"FA-LF": camera.close}, assert_preview)
    assert list_reconnected_devices(events) == ["visible camera"]
    assert {shot.images["visible"].sha256 for shot in shots} == {hashlib.sha256(jpeg).hexdigest()}
    assert max(shot.capture.pair_gap_ms for shot in shots) <= 1000 / 120 + 0.01


def test_visit_raw_and_jpeg_dslr_stores_both_files(tmp_path, monkeypatch):
    fake = FakeDslr(monkeypatch, raw_delay_s=0.03)
    with open_capture_run(tmp_path, {"visible": {"driver": "dslr"}}, VirtualClock()) as run:
        files = [shot.images["visible"] for shot in capture_visit(run)]
    assert {(file.path.suffix, file.sidecar.suffix) for file in files} == {(".jpg", ".nef")}
    assert [file.sidecar.read_text() for file in files] == [f"raw data {n}" for n in range(2, 6)]
    assert fake.card == {}


def test_live_identification_uses_dslr_live_view(first_week, tmp_path, monkeypatch):
    with Study.open(first_week) as study:
        seed = study.rig.simulation.seed
        still = truth.pair("003", week=2, seed=seed, size=(1280, 960)).visible
        fake = FakeDslr(monkeypatch, still, raw_delay_s=0)
        rig = {"visible": {"driver": "dslr"}, "lights": {"driver": "replay"}}
        (tmp_path / "rig.yaml").write_text(yaml.safe_dump(rig))
        study.set_rig(tmp_path / "rig.yaml")
        with study.watch(clock=VirtualClock()) as live:
            identities = [answer.identity for answer in islice(live, 3)]
    assert identities[-1].candidates[0].subject == "003"
    assert fake.shot_count == 1  # Only the test shot at opening.


def test_replayed_jpeg_is_stored_unchanged(tmp_path):
    Image.linear_gradient("L").convert("RGB").save(tmp_path / "face.jpg")
    (tmp_path / "list.csv").write_text("subject,week,condition,visible\n007,1,FA-LM,face.jpg\n")
    rig = {"visible": {"driver": "replay", "manifest": "list.csv"}, "lights": {"driver": "replay"}}
    with open_capture_run(tmp_path, rig, VirtualClock()) as run, run.visit("007") as visit:
        stored = visit.trigger().images["visible"].path
    assert stored.read_bytes() == (tmp_path / "face.jpg").read_bytes()


def test_webcam_preset_takes_real_visit_without_editing(tmp_path, monkeypatch):
    clock, random = VirtualClock(), np.random.default_rng(0)
    device = cameras.FakeVideoCapture(
        cameras.write_video(tmp_path / "video.avi"), clock, monkeypatch
    )
    faces = {
        expression: truth.pair("007", week=1, condition=f"{expression}-LM").visible[..., ::-1]
        for expression in ("FA", "FB")
    }
    face = faces["FA"]
    device.create_frame = lambda: face | random.integers(0, 2, face.shape, np.uint8)
    with Study.create(tmp_path / "study", rig="webcam") as study:
        study.add_subject("007", scopes="all")
        with study.sitting(operator="test", clock=clock) as run, run.visit("007") as visit:
            for face in faces.values():  # noqa: B007 (create_frame reads it)
                visit.prepare()
                visit.trigger()
            assert visit.prepare() is None
        shots = study.record.shots.list_shots(status=None)
    assert [(shot.condition, shot.status, shot.simulated) for shot in shots] == [
        ("FA-LA", "accepted", False),
        ("FB-LA", "accepted", False),
    ]


def test_visit_survives_webcam_disconnection(tmp_path, monkeypatch):
    clock, events = VirtualClock(), []
    device = cameras.FakeVideoCapture(
        cameras.write_video(tmp_path / "video.avi"), clock, monkeypatch
    )

    def handle_event(event):
        events.append(event)
        device.is_connected = True

    with open_capture_run(
        tmp_path, {"visible": cameras.WEBCAM}, clock, listener=handle_event
    ) as run:
        shots = capture_visit(run, {"FB-LM": lambda: setattr(device, "is_connected", False)})
    assert list_reconnected_devices(events) == ["visible camera"]
    assert shots[1].capture.frames["visible"].settings["white_balance_k"] == 5000


@pytest.mark.parametrize("fake_class", FAKE_CONTROLLERS.values())
def test_visit_survives_corrupt_reply_and_serial_disconnection(tmp_path, fake_class):
    events = []
    with fake_class(tmp_path / "port") as device:

        def handle_event(event):
            events.append(event)
            if isinstance(event, DeviceDisconnected):
                device.connect_port()

        def assert_lamps(shot):
            assert device.get_lit_lamps() == LIT_LAMPS[shot.condition[-2:]]

        rig = {"thermal": SIMULATED, "lights": device.create_settings().model_dump()}
        faults = {
            "FB-LM": lambda: setattr(device, "corrupt_reply_count", 1),
            "FB-LF": device.disconnect_port,
        }
        with open_capture_run(tmp_path, rig, VirtualClock(), listener=handle_event) as run:
            capture_visit(run, faults, assert_lamps)
            assert device.get_lit_lamps() == set()
    assert list_reconnected_devices(events) == ["lights"]
    assert device.corrupt_reply_count == (
        fake_class is FAKE_CONTROLLERS["lcus"]
    )  # That board never replies.


def test_visit_manual_lights_prompt_once_per_lighting(tmp_path):
    prompts = []
    rig = {"thermal": SIMULATED, "lights": {"driver": "manual"}}
    with open_capture_run(tmp_path, rig, VirtualClock(), ask=prompts.append) as run:
        capture_visit(run)
    assert ["centre ON" in prompt for prompt in prompts] == [True, False]


def test_visit_pairs_are_synchronous_and_follow_trigger(tmp_path):
    rig = {
        "thermal": SIMULATED | {"latency_ms": 35, "correction_interval_s": 2},
        "visible": SMALL_VISIBLE | {"latency_ms": 140, "rate_hz": 25},
        "lights": SIMULATED,
        "simulation": {"thermal_latency_ms": 35, "visible_latency_ms": 140},
    }
    with open_capture_run(tmp_path, rig, VirtualClock()) as run:
        scene = run.rig.scene

        def assert_pair_timing(shot):
            frames, extra = shot.capture.frames, shot.capture.extra
            true_s = [truth.of_frame(scene, m, frames[m].frame_id).exposed_s for m in frames]
            assert max(true_s) - min(true_s) <= 1 / 120 + 1e-6
            assert min(true_s) > max(extra["trigger_s"], extra["lamps_settled_s"])
            assert (
                scene.cameras["thermal"]._get_time_since_correction_s(frames["thermal"].frame_id)
                > 0.499
            )

        faults = {
            "FB-LM": lambda: scene.drop_frames("thermal", 9),
            "FA-LF": lambda: scene.unplug("thermal", seconds=5),
            "FB-LF": scene.cameras["thermal"].correct,
        }
        capture_visit(run, faults, assert_pair_timing)
        assert run.rig.thermal.statistics.frozen_count > 30
