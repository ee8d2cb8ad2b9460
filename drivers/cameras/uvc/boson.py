"""The serial command protocol of a FLIR Boson. It has not been tested on hardware."""

import math
import re
import struct
from binascii import crc_hqx
from contextlib import suppress

import serial
from serial.tools import list_ports

from drivers.cameras.settings import UvcThermalSettings
from drivers.cameras.uvc.core import CoreConfiguration, CoreUnreachableError
from drivers.errors import DeviceError, DeviceLost

_USB_ID = (0x09CB, 0x4007)
_BAUD_RATE = 921_600
_REPLY_TIMEOUT_S = 2.0
_MAX_PACKET_BYTES = 256

_START, _ESCAPE, _END = b"\x8e", b"\x9e", b"\xae"
_ESCAPE_OFFSET = 0x0D
_CRC_SEED = 0x1D0F
_HEADER = struct.Struct(">BIII")
"""Channel, sequence number, function and status."""
_REQUEST_STATUS = 0xFFFFFFFF

_RUN_FFC = 0x00050007
_GET_RADIOMETRY_CAPABLE = 0x0042007D
_REFRESH_LOOKUP_TABLE = 0x003E0007
# Each of these has a getter whose function ID is one higher.
_SET_GAIN_MODE = 0x00050014
_SET_TLINEAR = 0x003E0001
_SET_USB_VIDEO_MODE = 0x000E000D
_SET_EMISSIVITY_PERCENT = 0x00420077
_SET_BACKGROUND_K = 0x00420079

_HIGH_GAIN, _ENABLED, _TLINEAR_VIDEO = 0, 1, 2
_LOOKUP_TABLES = (0, 1)
"""One for each gain mode."""
_HIGH_GAIN_KELVIN_PER_COUNT = 0.01


class BosonCore:
    """A `ThermalCore` on the USB serial port of the Boson with `usb_serial`."""

    def __init__(self, device: str, settings: UvcThermalSettings, usb_serial: str | None) -> None:
        self._device = device
        self._settings = settings
        self._sequence_number = 0
        port = settings.control_port or _find_port(usb_serial)
        try:
            self._port = serial.Serial(
                port,
                _BAUD_RATE,
                timeout=_REPLY_TIMEOUT_S,
                write_timeout=_REPLY_TIMEOUT_S,
                exclusive=True,
            )
        except Exception:  # pyserial also raises termios.error, which Windows does not define.
            raise CoreUnreachableError(
                f"its control port {port} cannot be opened",
                "Close other programs that use it. On Linux, join the dialout group.",
            ) from None

    def configure_radiometry(self) -> CoreConfiguration:
        settings = self._settings
        self._write_value("gain mode", _SET_GAIN_MODE, _HIGH_GAIN)
        # Firmware without radiometry replies with an error status.
        status, reply = self._send_request(_GET_RADIOMETRY_CAPABLE)
        if status or int.from_bytes(reply) != _ENABLED:
            return CoreConfiguration({"gain_mode": "high", "radiometric": False})
        self._write_value("TLinear", _SET_TLINEAR, _ENABLED)
        self._write_value("USB video mode", _SET_USB_VIDEO_MODE, _TLINEAR_VIDEO)
        percent = self._write_value(
            "emissivity", _SET_EMISSIVITY_PERCENT, 100 * settings.emissivity
        )
        reflected_k = self._write_value(
            "reflected_temperature_k", _SET_BACKGROUND_K, settings.reflected_temperature_k
        )
        for table in _LOOKUP_TABLES:  # The new parameters take effect only after this.
            self._call_function(_REFRESH_LOOKUP_TABLE, struct.pack(">i", table))
        values: dict[str, str | float | bool] = {
            "gain_mode": "high",
            "radiometric": True,
            "emissivity": round(percent / 100, 4),
            "reflected_temperature_k": round(reflected_k, 2),
        }
        return CoreConfiguration(values, _HIGH_GAIN_KELVIN_PER_COUNT)

    def start_correction(self) -> None:
        self._call_function(_RUN_FFC)

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def _write_value(self, name: str, setter: int, value: float) -> float:
        """Write an int32 or float32, by the type of `value`, and return the verified read-back."""
        codec = struct.Struct(">f" if isinstance(value, float) else ">i")
        self._call_function(setter, codec.pack(value))
        reply = self._call_function(setter + 1)
        actual = float(codec.unpack(reply)[0]) if len(reply) == codec.size else math.nan
        if not math.isclose(actual, value, rel_tol=1e-3):
            raise DeviceError(
                self._device,
                f"its {name} reads back as {actual:g}, not {value:g}",
                "Check the value in the rig file, or remove core to leave the camera unconfigured.",
            )
        return actual

    def _call_function(self, function: int, data: bytes = b"") -> bytes:
        status, reply = self._send_request(function, data)
        if status:
            raise DeviceError(
                self._device,
                f"rejected the Boson function 0x{function:08X} with status 0x{status:X}",
                "Update its firmware, or remove core from the rig file.",
            )
        return reply

    def _send_request(self, function: int, data: bytes = b"") -> tuple[int, bytes]:
        """Return the status and the data of the reply."""
        self._sequence_number += 1
        header = _HEADER.pack(0, self._sequence_number, function, _REQUEST_STATUS)
        reply = None
        with suppress(OSError):
            self._port.read(self._port.in_waiting)  # Discards the rest of an earlier reply.
            self._port.write(encode_packet(header + data))
            reply = decode_packet(self._port.read_until(_END, _MAX_PACKET_BYTES))
        if reply is None or len(reply) < _HEADER.size or not reply.startswith(header[:-4]):
            raise DeviceLost(
                self._device,
                f"sent no valid reply on its control port {self._port.port}",
                "Check its cable, and control_port in the rig file.",
            )
        return _HEADER.unpack_from(reply)[-1], reply[_HEADER.size :]


def encode_packet(payload: bytes) -> bytes:
    """Return `payload` with its CRC, escaped and between the frame delimiters."""
    body = payload + crc_hqx(payload, _CRC_SEED).to_bytes(2)
    escaped = re.sub(
        rb"[\x8e\x9e\xae]", lambda match: _ESCAPE + bytes([match[0][0] - _ESCAPE_OFFSET]), body
    )
    return _START + escaped + _END


def decode_packet(packet: bytes) -> bytes | None:
    """Return the payload of `packet`, or None if its framing or CRC is invalid."""
    if _START not in packet or not packet.endswith(_END):
        return None
    escaped = packet[:-1].rpartition(_START)[2]
    body = re.sub(
        rb"\x9e([\x81\x91\xa1])", lambda match: bytes([match[1][0] + _ESCAPE_OFFSET]), escaped
    )
    return body[:-2] if len(body) > 2 and crc_hqx(body, _CRC_SEED) == 0 else None


def _find_port(usb_serial: str | None) -> str:
    ports = [
        port.device
        for port in list_ports.comports()
        if (port.vid, port.pid) == _USB_ID
        and (not (usb_serial and port.serial_number) or port.serial_number == usb_serial)
    ]
    if len(ports) != 1:
        raise CoreUnreachableError(
            f"{len(ports) or 'no'} Boson serial ports were found",
            "Give control_port in the rig file. `station devices` lists the ports.",
        )
    return str(ports[0])
