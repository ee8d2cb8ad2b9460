"""The contracts of `drivers.testing`, on every built-in driver."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from drivers.clock import SystemClock, VirtualClock
from drivers.replay import Recording
from drivers.rig import Rig, RigSettings
from drivers.testing import CameraContract, LightsContract, ThermalCameraContract, open_driver
from tests.support.fakes import cameras
from tests.support.fakes.dslr import install_virtual_dslr
from tests.support.fakes.genicam import FakeGenICamCamera
from tests.support.fakes.serial_devices import FAKE_CONTROLLERS


def list_recordings(manifest):
    return [Recording("a", 1, "FA-LM", "thermal", lambda: (np.ones((6, 8), np.uint16), None))]


@contextmanager
def open_camera(modality, source, directory):
    """Yield the open driver for `source`, and its clock."""
    clock = SystemClock() if source == "genicam" else VirtualClock()
    video = cameras.write_video(directory / "video.avi")
    is_thermal = modality == "thermal"
    section = {
        "simulated": {"driver": "simulated", "width": 160, "height": 120},
        "manifest": {"driver": "replay", "manifest": "manifest.csv"},
        "video": {"driver": "replay", "video": "video.avi"},
        "genicam": cameras.TEST_PRODUCER
        | ({"features": {}, "shutter_command": "NUCAction"} if is_thermal else {}),
        "uvc": cameras.Y16_CORE if is_thermal else cameras.WEBCAM,
        "dslr": {"driver": "dslr"},
    }[source]
    with pytest.MonkeyPatch.context() as monkeypatch:
        if source == "uvc":
            cameras.FakeVideoCapture(video, clock, monkeypatch)
        elif source == "dslr":
            install_virtual_dslr(directory / "card", monkeypatch)
        elif source == "genicam" and is_thermal:
            FakeGenICamCamera(directory).install(monkeypatch)
        settings = RigSettings.model_validate({modality: section, "lights": {"driver": "replay"}})
        rig = Rig(settings, clock, directory, read_manifest=list_recordings)
        with open_driver(rig.cameras[modality].driver) as camera:
            yield camera, clock


@pytest.fixture(scope="class", params=["simulated", "manifest", "genicam", "uvc"])
def thermal_camera_and_clock(request, tmp_path_factory):
    with open_camera("thermal", request.param, tmp_path_factory.mktemp("camera")) as pair:
        yield pair


@pytest.fixture(scope="class", params=["simulated", "video", "genicam", "uvc", "dslr"])
def visible_camera_and_clock(request, tmp_path_factory):
    with open_camera("visible", request.param, tmp_path_factory.mktemp("camera")) as pair:
        yield pair


class TestThermalCameras(ThermalCameraContract):
    @pytest.fixture
    def camera(self, thermal_camera_and_clock):
        return thermal_camera_and_clock[0]

    @pytest.fixture
    def clock(self, thermal_camera_and_clock):
        return thermal_camera_and_clock[1]

    def test_correct_reports_shutter_command_support(self, camera):
        assert camera.correct() is (camera.describe().driver in ("simulated", "genicam"))


class TestVisibleCameras(CameraContract):
    @pytest.fixture
    def camera(self, visible_camera_and_clock):
        return visible_camera_and_clock[0]

    @pytest.fixture
    def clock(self, visible_camera_and_clock):
        return visible_camera_and_clock[1]


class TestLights(LightsContract):
    @pytest.fixture(params=["simulated", "replay", "manual", *FAKE_CONTROLLERS])
    def controller(self, request, tmp_path):
        with ExitStack() as stack:
            fake_class = FAKE_CONTROLLERS.get(request.param)
            self.device = fake_class and stack.enter_context(fake_class(tmp_path / "port"))
            settings = RigSettings(
                visible={"driver": "simulated"},
                lights=self.device.create_settings() if self.device else {"driver": request.param},
            )
            controller = Rig(settings, VirtualClock(), Path()).lights._controller
            yield stack.enter_context(open_driver(controller))

    def get_lit_lamps(self):
        return self.device and self.device.get_lit_lamps()
