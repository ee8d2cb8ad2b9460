"""Modbus RTU relay modules. Tested on pymodbus's server, and not on hardware."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pymodbus.client import ModbusSerialClient
from pymodbus.exceptions import ConnectionException, ModbusException

from drivers.errors import DeviceError, DeviceLost, create_not_open_error
from drivers.interfaces import LampLevels, LightsInfo
from drivers.lights.port import CABLE_REMEDY, create_open_error, find_port, get_relay_states
from drivers.lights.service import DEVICE_NAME
from drivers.lights.settings import ModbusSettings

# Each failure is raised with its remedy, and pymodbus would log it a second time.
logging.getLogger("pymodbus").addHandler(logging.NullHandler())


class ModbusLights:
    """Lamps on three coils, with read-back."""

    def __init__(self, settings: ModbusSettings) -> None:
        self._settings = settings
        self._client: ModbusSerialClient | None = None

    def open(self) -> None:
        settings = self._settings
        port = find_port(settings)
        client = ModbusSerialClient(
            port,
            baudrate=settings.baud,
            parity=settings.parity,
            timeout=settings.timeout_s,
            retries=1,
        )
        if not client.connect():
            raise create_open_error(port)
        self._client = client
        self.read_back()

    def describe(self) -> LightsInfo:
        model = f"Modbus relays at address {self._settings.address}"
        return LightsInfo("modbus", model, self._settings.serial)

    def set(self, levels: LampLevels) -> None:
        for coil, is_on in get_relay_states(levels, self._settings).items():
            self._write_coil(coil, is_on)

    def read_back(self) -> LampLevels | None:
        coils = dict(self._settings.channels)
        first, last = min(coils.values()), max(coils.values())
        count, address = last - first + 1, self._settings.address
        bits = self._send_request(
            lambda bus: bus.read_coils(first, count=count, device_id=address)
        ).bits
        if len(bits) < count:
            raise self._create_no_reply_error()
        return {lamp: float(bits[coil - first]) for lamp, coil in coils.items()}

    def close(self) -> None:
        if self._client is not None:
            for _, coil in self._settings.channels:
                with suppress(DeviceError):  # A module whose replies are lost may still switch.
                    self._write_coil(coil, False)
            with suppress(OSError):
                self._client.close()
            self._client = None

    def _write_coil(self, coil: int, is_on: bool) -> None:
        self._send_request(
            lambda bus: bus.write_coil(coil, is_on, device_id=self._settings.address)
        )

    def _send_request(self, request: Callable[[ModbusSerialClient], Any]) -> Any:
        if self._client is None:
            raise create_not_open_error(DEVICE_NAME)
        try:
            reply = request(self._client)
        except (ConnectionException, OSError):
            raise DeviceLost(DEVICE_NAME, "the Modbus port is disconnected", CABLE_REMEDY) from None
        except ModbusException:
            raise self._create_no_reply_error() from None
        if reply.isError():
            problem = (
                f"the Modbus module rejected a request with exception code {reply.exception_code}"
            )
            raise DeviceError(
                DEVICE_NAME, problem, "Check the channels in the rig file: they start at 0."
            )
        return reply

    def _create_no_reply_error(self) -> DeviceLost:
        return DeviceLost(
            DEVICE_NAME,
            f"no valid reply came from Modbus address {self._settings.address}",
            "Check its power and its A and B wires, and address, baud and parity in the rig file.",
        )
