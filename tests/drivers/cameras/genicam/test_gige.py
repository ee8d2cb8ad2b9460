"""The `gige` driver against Aravis's fake camera. Every test runs in a loopback-only namespace."""

from contextlib import ExitStack, closing
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest

from drivers.clock import SystemClock
from drivers.discovery import discover_devices
from drivers.errors import DeviceError
from drivers.rig import Rig, RigSettings
from drivers.testing import ThermalCameraContract, open_driver
from station.capture.events import DeviceDisconnected
from tests.support.custom_rigs import capture_visit, list_reconnected_devices, open_capture_run
from tests.support.fakes.gige import (
    ADDRESS,
    THERMAL,
    FakeGigeCamera,
    NamespaceUnavailableError,
    enter_loopback_namespace,
)

# A low rate tolerates a loaded test machine.
SLOW_THERMAL = THERMAL | {"features": THERMAL["features"] | {"AcquisitionFrameRate": 20}}


@pytest.fixture(scope="module", autouse=True)
def loopback_namespace():
    with ExitStack() as stack:
        try:
            stack.enter_context(enter_loopback_namespace())
        except NamespaceUnavailableError as error:
            pytest.skip(str(error))
        yield


def create_rig(**cameras):
    return Rig(RigSettings(**cameras, lights={"driver": "none"}), SystemClock(), Path())


@pytest.fixture(scope="class")
def camera(loopback_namespace):
    # The fake has no shutter or sensor, so a harmless command and a constant stand in for them.
    thermal = SLOW_THERMAL | {
        "shutter_command": "TriggerSoftware",
        "temperature_feature": "SensorWidth",
    }
    with FakeGigeCamera(), open_driver(create_rig(thermal=thermal).thermal.driver) as camera:
        yield camera


class TestGigeCamera(ThermalCameraContract):
    def test_shutter_command_and_temperature_feature_are_used(self, camera):
        assert camera.correct()
        assert camera.read(5)
        assert camera.describe().settings["SensorWidth"] == 2048


def test_read_60_hz_mono16_continues_across_id_wrap():
    with FakeGigeCamera(), open_driver(create_rig(thermal=THERMAL).thermal.driver) as camera:
        frames = [camera.read(5) for _ in range(200)]  # The fake's ids start at 65401.
        info = camera.describe()
    assert (info.driver, info.model, info.serial) == ("gige", "Aravis Fake", "LWIR1")
    assert (info.width, info.height, info.bit_depth, round(info.rate_hz)) == (320, 240, 16, 60)
    # The fake's ramp rises by 256 for each column and for each frame, modulo 65535.
    assert np.array_equal(np.diff(frames[0].pixels[0, :8].astype(int)) % 65535, [256] * 7)
    for first, second in pairwise(frames):
        ramp_step = (int(second.pixels[0, 0]) - int(first.pixels[0, 0])) % 65535
        assert ramp_step == 256 * (second.frame_id - first.frame_id)
    assert frames[-1].device_time_ns > frames[-2].device_time_ns


def test_packet_loss_counts_drops_and_delivers_only_complete_frames():
    thermal = THERMAL | {"packet_size": 1400}  # A frame is then 113 packets.
    with FakeGigeCamera(lost_packets_per_1000=3), create_rig(thermal=thermal) as rig:
        frames = list(islice(rig.thermal.iter_frames_after(0), 40))
        statistics = rig.thermal.statistics
    assert statistics.dropped_count >= frames[-1].frame_id - frames[0].frame_id - 39 > 0
    assert statistics.reconnect_count == 0
    ramp = 256 * np.add.outer(np.arange(240), np.arange(320))
    for frame in frames:
        assert np.array_equal(frame.pixels, (int(frame.pixels[0, 0]) + ramp) % 65535)


def test_visit_survives_camera_kill_and_restart(tmp_path):
    events = []
    with FakeGigeCamera() as fake:

        def restart_camera(event):
            events.append(event)
            if isinstance(event, DeviceDisconnected):
                fake.start()

        thermal = SLOW_THERMAL | {"address": None, "serial": "LWIR1", "silence_s": 1.5}
        rig = {"thermal": thermal, "lights": {"driver": "manual", "settle_s": 0}}
        options = {"listener": restart_camera, "ask": lambda text: None}
        with open_capture_run(tmp_path, rig, SystemClock(), **options) as run:
            shots = capture_visit(run, {"FA-LF": fake.kill})
    assert list_reconnected_devices(events) == ["thermal camera"]
    assert {shot.capture.frames["thermal"].serial for shot in shots} == {"LWIR1"}
    assert all(shot.simulated for shot in shots)  # The camera was found on loopback.


def test_visible_camera_uses_legacy_feature_names_and_live_controls():
    features = {"PixelFormat": "BayerRG8", "Width": 64, "Height": 48, "ExposureTime": 8000}
    visible = {"driver": "gige", "address": ADDRESS, "features": features, "record": ["Gain"]}
    with FakeGigeCamera(), create_rig(visible=visible) as rig:
        stream = rig.visible
        assert (stream.info.settings["exposure_ms"], stream.info.settings["GainRaw"]) == (8, 0)
        limits = {control.name: control.limits for control in stream.list_controls()}
        assert limits == {"ExposureTimeAbs": (10, 10**7), "GainRaw": (0, 10)}
        stream.set_control("ExposureTimeAbs", 5000)
        with pytest.raises(DeviceError, match="rejected GainRaw = 99"):
            stream.set_control("GainRaw", 99)
        assert stream.info.settings["exposure_ms"] == 5
        assert list(stream.settings.features.items())[-1] == ("ExposureTimeAbs", 5000)
        assert next(stream.iter_frames_after(rig.clock.now())).pixels.shape == (48, 64, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"serial": "X"}, r"no camera has serial X \(found: Aravis Fake LWIR1\)"),
        ({"address": "127.0.0.9"}, r"no GigE Vision camera replied at 127\.0\.0\.9"),
        ({"features": {"PixelFormat": "Mono14"}}, r"rejected PixelFormat = Mono14 .*Mono16"),
    ],
)
def test_open_invalid_settings_raises(changes, message):
    rig = create_rig(thermal=THERMAL | changes)
    with FakeGigeCamera(), closing(rig), pytest.raises(DeviceError, match=message):
        rig.open()


def test_discover_devices_searches_network_only_on_request(monkeypatch):
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
    with FakeGigeCamera():
        assert "gige" not in [device.kind for device in discover_devices().devices]
        devices = discover_devices(network=True).devices
    [device] = [device for device in devices if device.kind == "gige"]
    assert (device.where, device.selector) == (ADDRESS, {"serial": "LWIR1"})
