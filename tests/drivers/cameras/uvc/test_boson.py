import struct
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.cameras.uvc.boson import decode_packet, encode_packet
from drivers.errors import DeviceError, DeviceLost
from drivers.rig import Rig, RigSettings
from tests.support.fakes.cameras import Y16_CORE
from tests.support.fakes.serial_devices import FakeBoson


def open_boson(video_capture, **settings):
    thermal = Y16_CORE | {"core": "boson"} | settings
    rig = Rig(RigSettings(thermal=thermal, lights={"driver": "none"}), video_capture.clock, Path())
    rig.open()
    return closing(rig.thermal)


@pytest.mark.parametrize(
    "packet",
    [  # Traffic of a real Boson, as published in github.com/thurberdog/ghostCommand.
        "8E 00 00 00 00 01 00 05 00 07 FF FF FF FF 22 5C AE",
        "8E 00 00 00 00 01 00 05 00 07 00 00 00 00 BB 93 AE",
        "8E 00 00 00 00 C2 00 0E 00 0D FF FF FF FF 00 00 00 02 C4 F2 AE",
    ],
)
def test_packet_codec_matches_recorded_traffic(packet):
    packet = bytes.fromhex(packet)
    assert encode_packet(packet[1:-3]) == packet
    assert decode_packet(packet) == packet[1:-3]
    assert decode_packet(packet[:5] + b"\x55" + packet[6:]) is None


@given(st.lists(st.sampled_from(b"\x8e\x9e\xae\x81\x91\xa1\x00\n"), min_size=1).map(bytes))
def test_packet_codec_round_trips_reserved_bytes(payload):
    packet = encode_packet(payload)
    assert not {0x8E, 0xAE} & set(packet[1:-1])
    assert decode_packet(packet) == payload


def test_radiometric_core_gets_skin_emissivity_and_kelvin_scale(video_capture, tmp_path):
    with FakeBoson(tmp_path / "port") as core:
        with open_boson(video_capture, control_port=str(core.path)) as stream:
            assert stream.run_shutter_correction()
        assert core.functions[-3:] == [0x003E0007, 0x003E0007, 0x00050007]
    assert core.values[0x00420077] == struct.pack(">f", 98)
    assert core.values[0x000E000D] == bytes.fromhex("00 00 00 02")
    settings = stream.info.settings
    assert (settings["emissivity"], settings["reflected_temperature_k"]) == (0.98, 295.15)
    assert (settings["gain_mode"], stream.info.kelvin_per_count) == ("high", 0.01)


def test_non_radiometric_core_found_by_usb_id_has_no_scale(video_capture, tmp_path, monkeypatch):
    with FakeBoson(tmp_path / "port", radiometric=False) as core:
        ports = [
            SimpleNamespace(device=str(tmp_path / "relays"), vid=1, pid=2, serial_number=None),
            SimpleNamespace(device=str(core.path), vid=0x09CB, pid=0x4007, serial_number="1"),
        ]
        monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)
        with open_boson(video_capture) as stream:
            assert stream.run_shutter_correction()
    assert (stream.info.kelvin_per_count, stream.info.settings["radiometric"]) == (None, False)


def test_missing_control_port_warns_unless_named(video_capture, tmp_path, monkeypatch):
    monkeypatch.setattr("serial.tools.list_ports.comports", list)
    with open_boson(video_capture) as stream:
        assert not stream.run_shutter_correction()
    assert "no Boson serial ports were found" in stream.info.warnings[0][0]
    with pytest.raises(DeviceError, match=r"control port .* cannot be opened"):
        open_boson(video_capture, control_port=str(tmp_path / "absent"))


def test_ignored_emissivity_raises(video_capture, tmp_path):
    with FakeBoson(tmp_path / "port") as core:
        core.read_only = {0x00420077}
        with pytest.raises(DeviceError, match="emissivity reads back as 100, not 98"):
            open_boson(video_capture, control_port=str(core.path))


def test_corrupt_reply_raises_then_reconnects(video_capture, tmp_path):
    with (
        FakeBoson(tmp_path / "port") as core,
        open_boson(video_capture, control_port=str(core.path)) as stream,
    ):
        core.corrupt_reply_count = 1
        with pytest.raises(DeviceLost, match="no valid reply on its control port"):
            stream.run_shutter_correction()
        assert stream.try_reconnect()
        assert stream.run_shutter_correction()
