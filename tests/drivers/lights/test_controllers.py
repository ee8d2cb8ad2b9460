from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from drivers.clock import VirtualClock
from drivers.errors import DeviceError, DeviceLost
from drivers.lights.enttec import EnttecLights
from drivers.lights.manual import ManualLights
from drivers.lights.modbus import ModbusLights
from drivers.lights.passive import NoLights
from drivers.lights.relays import RelayLights
from drivers.rig import Rig, RigSettings
from tests.support.fakes.serial_devices import (
    FAKE_CONTROLLERS,
    FakeEnttec,
    FakeLcus,
    FakeModbus,
    FakeNumato,
)

LM = {"left": 1.0, "centre": 1.0, "right": 1.0}
LF = {"left": 1.0, "right": 1.0}


def open_lighting_service(device, **changes):
    settings = RigSettings(
        visible={"driver": "simulated"}, lights=device.create_settings(**changes)
    )
    lamps = Rig(settings, VirtualClock(), device.path.parent).lights
    lamps.open()
    return lamps


def test_enttec_set_sends_full_unescaped_universe(tmp_path):
    with FakeEnttec(tmp_path / "port") as device:
        lights = EnttecLights(device.create_settings(fixed={4: 231}))
        lights.open()
        lights.set({"left": 1.0, "right": 126 / 255})
        assert lights.describe().serial == "12345678"
        assert device.received.startswith(bytes.fromhex("7E 0A 00 00 E7  7E 06 01 02"))
        assert device.universe == bytes.fromhex("00 FF 00 7E E7") + bytes(508)
        lights.close()


@pytest.mark.parametrize(
    ("fake_class", "driver", "message"),
    [
        (FakeModbus, ModbusLights, bytes.fromhex("01 05 00 00 FF 00 8C 3A")),
        (FakeNumato, RelayLights, b"relay on 0\r"),
        (FakeLcus, RelayLights, bytes.fromhex("A0 01 01 A2")),
    ],
)
def test_relay_set_sends_vendor_command_and_rejects_dimming(tmp_path, fake_class, driver, message):
    with fake_class(tmp_path / "port") as device:
        lights = driver(device.create_settings())
        lights.open()
        lights.set({"left": 1.0})
        with pytest.raises(DeviceError, match="cannot dim the centre lamp"):
            lights.set({"centre": 0.5})
        assert device.get_lit_lamps() == {"left"}
        assert message in device.received
        lights.close()


@pytest.mark.parametrize("fake_class", FAKE_CONTROLLERS.values())
def test_service_reconnect_restores_levels(tmp_path, fake_class):
    with fake_class(tmp_path / "port") as device:
        lamps = open_lighting_service(device)
        lamps.set_levels(LM)
        device.disconnect_port()
        with pytest.raises(DeviceLost, match="lights: cannot open the port"):
            lamps.set_levels(LF)
        assert not lamps.try_reconnect()
        device.connect_port()
        assert lamps.try_reconnect()
        assert (device.get_lit_lamps(), lamps.fault) == ({"left", "right"}, None)
        lamps.close()


@pytest.mark.parametrize("fake_class", [FakeEnttec, FakeModbus, FakeNumato])
def test_service_close_switches_off_mute_controller(tmp_path, fake_class):
    with fake_class(tmp_path / "port") as device:
        lamps = open_lighting_service(device, timeout_s=0.15)
        lamps.set_levels(LM)
        device.is_mute = True
        lamps.close()
        assert device.get_lit_lamps() == set()
        with pytest.raises(DeviceLost, match=r"does not reply|no valid reply"):
            lamps.open()


def test_service_read_back_detects_stuck_relay(tmp_path):
    with FakeNumato(tmp_path / "port") as device:
        device.stuck_channels = {1}
        lamps = open_lighting_service(device)
        with pytest.raises(DeviceError, match="did not switch the centre lamp"):
            lamps.set_levels(LM)
        lamps.close()


def test_service_settling_restarts_only_on_change(tmp_path):
    with FakeNumato(tmp_path / "port") as device:
        lamps = open_lighting_service(device, settle_s=2)
        lamps.set_levels(LM)
        lamps._clock.sleep(10)
        lamps.set_levels(LM)
        assert lamps.settled_s == 2
        device.on_channels = set()  # A power loss.
        lamps.set_levels(LM)
        assert (lamps.settled_s, device.get_lit_lamps()) == (12, set(LM))
        lamps.close()


def test_service_set_after_close_raises(tmp_path):
    with FakeLcus(tmp_path / "port") as device:
        lamps = open_lighting_service(device)
        lamps.close()
        with pytest.raises(DeviceError, match="not open"):
            lamps.set_levels(LM)
        assert device.get_lit_lamps() == set()


def test_find_port_selects_by_serial(tmp_path, monkeypatch):
    with FakeLcus(tmp_path / "port") as device:
        ports = [
            SimpleNamespace(device=str(tmp_path / "other"), serial_number=None),
            SimpleNamespace(device=str(device.path), serial_number="EN1A"),
        ]
        monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)
        with pytest.raises(DeviceError, match="no serial ports have serial EN2"):
            open_lighting_service(device, port=None, serial="EN2")
        lamps = open_lighting_service(device, port=None, serial="EN1")
        lamps.set_levels(LF)
        assert device.get_lit_lamps() == set(LF)
        lamps.close()


def test_manual_lights_prompt_once_per_change():
    prompts = []
    lights = ManualLights(prompts.append)
    for levels in (LM, LM, LF, LF):
        lights.set(levels)
    lights.close()
    assert prompts == [
        "Set the lamps: left ON, centre ON, right ON.",
        "Set the lamps: left ON, centre OFF, right ON.",
    ]


@pytest.mark.parametrize(
    ("fake_class", "changes", "message"),
    [
        (FakeEnttec, {"channels": {"left": 0, "centre": 1, "right": 2}}, "from 1 to 512"),
        (FakeEnttec, {"channels": {"left": 1, "centre": 1, "right": 2}}, "distinct channels"),
        (FakeModbus, {"port": "socket://relays.invalid:502"}, "not a URL"),
        (FakeModbus, {"serial": "1"}, "either serial or port"),
        (
            FakeLcus,
            {"commands": {"format": "hex", "switch_on": "{n} Z", "switch_off": "{n}"}},
            "hex",
        ),
        (
            FakeLcus,
            {"commands": {"format": "text", "switch_on": "a", "switch_off": "b"}},
            "channel",
        ),
    ],
)
def test_light_settings_invalid_values_raise(tmp_path, fake_class, changes, message):
    with pytest.raises(ValidationError, match=message):
        fake_class(tmp_path / "port").create_settings(**changes)


def test_no_lights_reject_levels_above_zero():
    lights = NoLights()
    lights.set(dict.fromkeys(LM, 0.0))
    with pytest.raises(DeviceError, match="the rig has driver: none"):
        lights.set(LF)
