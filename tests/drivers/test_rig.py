import subprocess
import sys

import numpy as np
import pytest
import yaml
from pydantic import ValidationError

from drivers.clock import VirtualClock
from drivers.errors import DeviceError, DeviceLost, RigError
from drivers.replay import Recording
from drivers.rig import Rig, RigSettings
from station.settings import yaml_loader
from station.settings.shipped import find_shipped_file, list_shipped_names
from tests.support.fakes.cameras import Y16_CORE, write_video

REPLAY = {"visible": {"driver": "replay", "manifest": "m.csv"}, "lights": {"driver": "replay"}}


def iter_recordings(manifest):
    shots = [("007", 1, "FA-LM"), ("007", 1, "FA-LM"), ("007", 1, "FB-LM"), ("7", 1, "FA-LM")]
    for index, shot in enumerate(shots, 1):
        yield Recording(
            *shot, "visible", lambda index=index: (np.full((4, 4), index, np.uint8), None)
        )


def read_pixels(rig):
    return next(rig.visible.iter_frames_after(rig.clock.now())).pixels


@pytest.mark.parametrize("name", list_shipped_names("rigs"))
def test_preset_loads_with_correct_simulated_flag(name, tmp_path, monkeypatch):
    monkeypatch.delenv("VCAMERADIR", raising=False)
    settings = yaml_loader.load_model(find_shipped_file("rigs", name), RigSettings)
    assert settings.simulated == name.startswith(("simulated", "replay", "genicam-test"))
    assert settings.needs_real_time != name.startswith(("simulated", "replay"))
    assert Rig(settings, VirtualClock(), tmp_path, read_manifest=iter_recordings).cameras


def test_rig_file_accepts_case_quotes_and_numeric_serials(tmp_path):
    shipped = find_shipped_file("rigs", "boson")
    text = shipped.read_text().replace("driver: uvc", "driver: UVC").replace('"', "'")
    (tmp_path / "rig.yaml").write_text(
        text.replace(": CHANGE-ME", ": 0012", 1).replace("CHANGE-ME", "7")
    )
    settings = yaml_loader.load_model(tmp_path / "rig.yaml", RigSettings)
    assert (settings.thermal.serial, settings.visible.serial) == ("0012", "7")
    commands = settings.lights.commands
    assert commands.encode_command(commands.switch_on, 2) == b"relay on 2\r"


def test_rig_settings_import_loads_no_device_library():
    code = "import sys, drivers.rig_settings; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "pydantic" in loaded.split()
    assert not {"numpy", "cv2", "harvesters", "serial"} & set(loaded.split())


def test_open_failure_lists_all_devices_and_closes_others(tmp_path):
    settings = RigSettings(
        thermal={"driver": "replay", "video": "absent.avi"},
        visible={"driver": "replay", "video": write_video(tmp_path / "video.avi")},
        lights={
            "driver": "enttec",
            "port": str(tmp_path / "absent"),
            "channels": {"left": 1, "centre": 2, "right": 3},
        },
    )
    rig = Rig(settings, VirtualClock(), tmp_path)
    with pytest.raises(RigError) as exception_info:
        rig.open()
    assert [failure.device for failure in exception_info.value.failures] == [
        "thermal camera",
        "lights",
    ]
    assert "closed" in str(rig.visible.fault)


def test_manifest_replay_follows_subject_and_condition(tmp_path):
    with Rig(RigSettings(**REPLAY), VirtualClock(), tmp_path, read_manifest=iter_recordings) as rig:
        pixel_values = [read_pixels(rig)[0, 0]]
        for subject, cues in (("007", ["FA-LM", "FB-LM", "FA-LM"]), ("7", ["FA-LM"])):
            rig.subject_actor.seat(subject, 1)
            for cue in cues:
                rig.subject_actor.cue(cue)
                pixel_values.append(read_pixels(rig)[0, 0])
        assert pixel_values == [0, 1, 3, 2, 4]
        rig.subject_actor.cue("FB-LF")
        with pytest.raises(DeviceError, match="subject 7, week 1, FB-LF") as exception_info:
            read_pixels(rig)
        assert not isinstance(exception_info.value, DeviceLost)
        assert not rig.faults


def test_video_replay_loops_at_own_rate(tmp_path):
    visible = {"driver": "replay", "video": write_video(tmp_path / "video.avi", frame_count=10)}
    with Rig(RigSettings(**REPLAY | {"visible": visible}), VirtualClock(), tmp_path) as rig:
        frames = rig.visible.iter_frames_after(0)
        grey_levels = [round(next(frames).pixels[24, 56, 1] / 8) for _ in range(29)]
        assert grey_levels == [index % 10 for index in range(1, 30)]
        assert rig.clock.now() == pytest.approx(1)


@pytest.mark.parametrize("name", ["boson", "flir-a35", "purethermal", "topdon-tc001"])
def test_open_unedited_preset_names_placeholder_and_rig_file(name, tmp_path):
    settings = yaml_loader.load_model(find_shipped_file("rigs", name), RigSettings)
    with pytest.raises(RigError) as exception_info:
        Rig(settings, VirtualClock(), tmp_path).open()
    failures = exception_info.value.failures
    assert len(failures) == (2 if name == "topdon-tc001" else 3)
    assert all("placeholder CHANGE-ME" in failure.problem for failure in failures)
    assert all("rig.yaml" in failure.remedy for failure in failures)


@pytest.mark.parametrize("driver", ["gige", "genicam"])
@pytest.mark.parametrize("name", ["flir-a35", "flir-a315", "flir-a70"])
def test_flir_preset_sets_radiometry_with_either_driver(name, driver):
    values = yaml.safe_load(find_shipped_file("rigs", name).read_bytes())
    values["thermal"]["driver"] = driver
    features = RigSettings(**values).thermal.features
    assert (features["ObjectEmissivity"], features["ReflectedTemperature"]) == (0.98, 295.15)
    assert features.keys() & {"ObjectDistance", "AtmosphericTransmission"}
    assert features.keys() & {"CurrentCase", "SensorGainMode"}


@pytest.mark.parametrize(
    ("thermal", "message"),
    [
        ({"driver": "gige"}, "give address or serial"),
        ({"driver": "gige", "address": "camera.invalid"}, "give an IPv4 address"),
        ({"driver": "gig"}, "no driver 'gig'.*genicam, gige, uvc"),
        (Y16_CORE | {"emissivity": 0.95}, "need core"),
        (Y16_CORE | {"control_port": "COM3"}, "needs core: boson"),
    ],
)
def test_rig_settings_invalid_camera_raises(thermal, message):
    with pytest.raises(ValidationError, match=message):
        RigSettings(thermal=thermal, lights={"driver": "none"})
