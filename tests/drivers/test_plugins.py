"""Drivers from a package that these tests install with pip."""

import subprocess
import sys
from pathlib import Path

import pytest

from drivers.clock import VirtualClock
from drivers.rig import Rig, RigSettings
from drivers.testing import LightsContract, ThermalCameraContract, open_driver
from station import StationError
from station.settings import yaml_loader
from tests.support.custom_rigs import capture_visit, open_capture_run

RIG = {"thermal": {"driver": "noise", "mean_count": 900}, "lights": {"driver": "memory"}}


@pytest.fixture(scope="module", autouse=True)
def installed_plugin(tmp_path_factory):
    site_directory = tmp_path_factory.mktemp("site-packages")
    package = Path(__file__).parents[1] / "support" / "example_plugin"
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        *options,
        "--target",
        site_directory,
        package,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(site_directory)
        yield


class TestPluginCamera(ThermalCameraContract):
    @pytest.fixture
    def clock(self):
        return VirtualClock()

    @pytest.fixture
    def camera(self, clock):
        with open_driver(Rig(RigSettings(**RIG), clock, Path()).thermal.driver) as camera:
            yield camera


class TestPluginLights(LightsContract):
    @pytest.fixture
    def controller(self):
        with open_driver(RigSettings(**RIG).lights.create_controller()) as controller:
            yield controller


def test_visit_with_plugin_drivers_stores_shots(tmp_path):
    with open_capture_run(tmp_path, RIG, VirtualClock()) as run:
        shot = capture_visit(run)[0]
        assert run.rig.thermal.get_latest_frame().pixels.mean() == pytest.approx(900, abs=1)
    assert shot.simulated
    assert shot.capture.frames["thermal"].settings["driver"] == "noise"
    assert shot.capture.extra["lights"] == "Memory dimmer"


def test_plugin_settings_round_trip_through_dump():
    settings = RigSettings(**RIG)
    values = settings.model_dump(mode="json")
    assert values["thermal"]["mean_count"] == 900
    assert RigSettings(**values) == settings


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("driver: noise\n  mean_count: many", r"line 3: thermal.mean_count: .*valid integer"),
        ("driver: noise\n  men_count: 5", "line 3: 'thermal.men_count' is not a setting"),
        ("driver: nose", "no driver 'nose'.*uvc, incomplete, missing, noise"),
        ("driver: missing", "failed to load from example_driver_missing:Settings"),
        ("driver: incomplete", "does not implement drivers.plugins.ThermalCameraPlugin"),
    ],
)
def test_rig_file_invalid_plugin_raises_with_line(tmp_path, lines, message):
    (tmp_path / "rig.yaml").write_text(f"thermal:\n  {lines}\nlights:\n  driver: none\n")
    with pytest.raises(StationError, match=message):
        yaml_loader.load_model(tmp_path / "rig.yaml", RigSettings)
