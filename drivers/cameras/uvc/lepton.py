"""The UVC extension units of a FLIR Lepton on a PureThermal board. Not tested on hardware."""

import ctypes
import os
import struct
import sys

from drivers.cameras.settings import UvcThermalSettings
from drivers.cameras.uvc.core import CoreConfiguration, CoreUnreachableError
from drivers.errors import DeviceError, DeviceLost

_QUERY = struct.Struct("BBBHP")
"""Linux's `struct uvc_xu_control_query`: unit, selector, request, data size and data pointer."""
_UVCIOC_CTRL_QUERY = 0xC000_7521 | _QUERY.size << 16
_SET_CUR, _GET_CUR = 0x01, 0x81

# The extension unit and selector of each control. A selector is the command's offset / 4 + 1.
_RUN_FFC = (6, 17)
_GAIN_MODE = (6, 19)
_SCENE_PARAMETERS = (5, 48)
_TLINEAR_ENABLE = (5, 49)
_TLINEAR_RESOLUTION = (5, 50)

_HIGH_GAIN, _ENABLED, _CENTIKELVIN = 0, 1, 1
_KELVIN_PER_COUNT = 0.01
_UNITY = 8192
"""1.0 in the fixed-point format of emissivity and transmission."""


class LeptonCore:
    """A `ThermalCore` on the V4L2 device `source`, which is an index or a path."""

    def __init__(self, device: str, settings: UvcThermalSettings, source: int | str) -> None:
        self._device = device
        self._settings = settings
        platform: str = sys.platform
        if platform != "linux":
            raise CoreUnreachableError(
                "a Lepton accepts commands on Linux only",
                "It keeps its own emissivity and correction interval. Use Linux to set them.",
            )
        path = f"/dev/video{source}" if isinstance(source, int) else source
        try:
            self._descriptor = os.open(path, os.O_RDWR)
        except OSError as error:
            raise CoreUnreachableError(
                f"{path} cannot be opened for commands ({error.strerror})",
                "Check its cable, and that your user is in the video group.",
            ) from None

    def configure_radiometry(self) -> CoreConfiguration:
        settings = self._settings
        if settings.kelvin_per_count is None:  # The rig file declares a non-radiometric model.
            return CoreConfiguration()
        emissivity = round(_UNITY * settings.emissivity)
        room = round(100 * settings.reflected_temperature_k)
        # Pairs of a factor and a temperature: target, window, atmosphere and window reflection.
        scene = struct.pack("<8H", emissivity, room, _UNITY, room, _UNITY, room, 0, room)
        for name, control, data in (
            ("gain mode", _GAIN_MODE, struct.pack("<I", _HIGH_GAIN)),
            ("TLinear", _TLINEAR_ENABLE, struct.pack("<I", _ENABLED)),
            ("TLinear resolution", _TLINEAR_RESOLUTION, struct.pack("<I", _CENTIKELVIN)),
            ("emissivity and reflected_temperature_k", _SCENE_PARAMETERS, scene),
        ):
            self._write_control(name, control, data)
        values: dict[str, str | float | bool] = {
            "gain_mode": "high",
            "emissivity": round(emissivity / _UNITY, 4),
            "reflected_temperature_k": room / 100,
        }
        return CoreConfiguration(values, _KELVIN_PER_COUNT)

    def start_correction(self) -> None:
        try:
            self._query_control(_RUN_FFC, _SET_CUR, bytes(1))  # The byte's value is ignored.
        except OSError as error:
            raise DeviceLost(
                self._device,
                f"rejected a shutter correction ({error.strerror})",
                "Check its cable. If it is not a PureThermal board, remove core from the rig file.",
            ) from None

    def close(self) -> None:
        os.close(self._descriptor)

    def _write_control(self, name: str, control: tuple[int, int], data: bytes) -> None:
        try:
            self._query_control(control, _SET_CUR, data)
            if self._query_control(control, _GET_CUR, bytes(len(data))) == data:
                return
            cause = "it reads back differently"
        except OSError as error:
            cause = str(error.strerror)
        raise DeviceError(
            self._device,
            f"rejected its {name} ({cause})",
            "If this Lepton is not radiometric, remove kelvin_per_count from the rig file. "
            "Otherwise update the board's firmware, or remove core.",
        )

    def _query_control(self, control: tuple[int, int], request: int, data: bytes) -> bytes:
        import fcntl

        buffer = ctypes.create_string_buffer(data, len(data))
        query = _QUERY.pack(*control, request, len(data), ctypes.addressof(buffer))
        fcntl.ioctl(self._descriptor, _UVCIOC_CTRL_QUERY, bytearray(query))
        return buffer.raw
