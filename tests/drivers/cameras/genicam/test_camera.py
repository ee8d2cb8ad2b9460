import multiprocessing
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from drivers.cameras.genicam.camera import GenICamCamera
from drivers.cameras.genicam.producers import find_producers
from drivers.cameras.settings import GenTLSettings, GenTLThermalSettings
from drivers.clock import SystemClock
from drivers.errors import DeviceError, RigError
from drivers.rig import Rig, RigSettings
from tests.support.fakes.cameras import TEST_PRODUCER
from tests.support.fakes.genicam import FakeGenICamCamera


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"serial": "9"}, r"no camera has serial 9 \(found: .*Viky 0"),
        ({"serial": None}, "Give its serial"),
        ({"features": {"Wdth": 320}}, "has no feature Wdth"),
        ({"features": {"PixelFormat": "Mono12"}}, "it offers RGBa8, Mono8"),
        ({"producer": "absent.cti"}, "no GenTL producer at"),
        ({"producer": __file__}, "cannot be loaded"),
    ],
)
def test_open_invalid_settings_raises_without_leaking_process(changes, message):
    before = multiprocessing.active_children()
    settings = GenTLSettings(**TEST_PRODUCER | changes)
    with pytest.raises(DeviceError, match=f"^visible camera: .*{message}"):
        GenICamCamera("visible camera", settings, SystemClock(), Path()).open()
    assert set(multiprocessing.active_children()) <= set(before)


@pytest.mark.parametrize("message", ["sends 8-bit frames", "automatic gain"])
def test_open_non_raw_thermal_raises(tmp_path, monkeypatch, message):
    thermal = TEST_PRODUCER
    if message == "automatic gain":
        FakeGenICamCamera(tmp_path).install(monkeypatch).inject_fault("auto-gain")
        thermal = TEST_PRODUCER | {"features": {}}
    settings = RigSettings(thermal=thermal, lights={"driver": "manual"})
    with pytest.raises(RigError, match=message):
        Rig(settings, SystemClock(), tmp_path).open()


def test_read_handles_id_wrap_drops_ticks_and_telemetry(tmp_path, monkeypatch):
    fake = FakeGenICamCamera(tmp_path, first_id=65500).install(monkeypatch)
    changes = {"features": {}, "skip_rows": (0, 3), "temperature_feature": "SensorTemperature"}
    settings = GenTLThermalSettings(**TEST_PRODUCER | changes)
    camera = GenICamCamera("thermal camera", settings, SystemClock(), tmp_path)
    camera.open()
    try:
        frames = [camera.read(5)]
        fake.inject_fault("gap")
        fake.inject_fault("short")
        while frames[-2:][0].device_time_ns is None or len(frames) < 60:
            frames.append(camera.read(5))
        info = camera.describe()
    finally:
        camera.close()
    assert sum(b.frame_id - a.frame_id - 1 for a, b in pairwise(frames)) == 5 + 1
    assert frames[-1].device_time_ns - frames[-2].device_time_ns == pytest.approx(1e9 / 60, abs=20)
    assert (info.height, info.settings["SensorTemperature"]) == (237, 31.5)


def test_find_producers_environment_excludes_test_producer(monkeypatch):
    [viky] = find_producers("camera", "test", Path())
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(viky.parent))
    with pytest.raises(DeviceError, match="no GenTL producer is named"):
        find_producers("camera", None, Path())
    by_path = TEST_PRODUCER | {"producer": str(viky)}
    assert RigSettings(visible=by_path, lights={"driver": "manual"}).simulated


def test_child_process_skips_main_and_exits_with_parent(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, pathlib\n"
        "from drivers.cameras.settings import GenTLSettings\n"
        "from drivers.clock import SystemClock\n"
        "from drivers.cameras.genicam.camera import GenICamCamera\n"
        "print('ran', flush=True)\n"
        f"settings = GenTLSettings(**{TEST_PRODUCER})\n"
        "camera = GenICamCamera('camera', settings, SystemClock(), pathlib.Path())\n"
        "camera.open()\n"
        "os._exit(0)\n"
    )
    # This returns only when every process that holds the pipes has ended.
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "Traceback" not in result.stderr


def test_read_features_lists_values_of_closed_camera():
    camera = GenICamCamera("camera", GenTLSettings(**TEST_PRODUCER), SystemClock(), Path())
    features = camera.read_features()
    assert features["PixelFormat"] in ("Mono8", "RGBa8")
    assert features["Width"] > 0
