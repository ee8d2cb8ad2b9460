"""The base class and errors of the light controllers on a serial port."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial
from serial.tools import list_ports

from drivers.errors import DeviceError, DeviceLost, create_not_open_error
from drivers.interfaces import LampLevels, LightsInfo
from drivers.lights.service import DEVICE_NAME
from drivers.lights.settings import SerialLightsSettings

CABLE_REMEDY = "Check its cable and power, and that no other program has the port open."


def find_port(settings: SerialLightsSettings) -> str:
    """Return the port's current name, which can change each time that it is plugged in."""
    if settings.port is not None:
        return settings.port
    # FTDI's Windows driver adds the channel's letter.
    serial_numbers = (settings.serial, f"{settings.serial}A")
    ports = [port.device for port in list_ports.comports() if port.serial_number in serial_numbers]
    if len(ports) != 1:
        raise DeviceError(
            DEVICE_NAME,
            f"{len(ports) or 'no'} serial ports have serial {settings.serial}",
            "Check its cable. `station devices` lists the ports.",
        )
    return ports[0]


def create_open_error(port: str) -> DeviceError:
    """Return the error for a `port` that cannot be opened."""
    remedy = f"{CABLE_REMEDY} On Linux, your user must be in the dialout group."
    return DeviceError(DEVICE_NAME, f"cannot open the port {port}", remedy)


def create_reply_error(reply: bytes) -> DeviceLost:
    """Return the error for an invalid or empty `reply`."""
    problem = f"sent an invalid reply, {reply[:32]!r}" if reply else "does not reply"
    remedy = "Check its cable and power, and the driver and baud rate in the rig file."
    return DeviceLost(DEVICE_NAME, f"the controller {problem}", remedy)


def get_relay_states(levels: LampLevels, settings: SerialLightsSettings) -> dict[int, bool]:
    """Return each relay's state by channel. A level other than 0 or 1 raises `DeviceError`."""
    states: dict[int, bool] = {}
    for lamp, channel in settings.channels:
        level = levels.get(lamp, 0.0)
        if level not in (0, 1):
            problem = f"a relay cannot dim the {lamp} lamp to {level:g}"
            raise DeviceError(
                DEVICE_NAME, problem, "Use levels of 0 and 1 in the protocol, or a dimmer."
            )
        states[channel] = bool(level)
    return states


class SerialLights(ABC):
    """A light controller that exchanges messages over a serial port."""

    def __init__(self, settings: SerialLightsSettings, driver: str, model: str) -> None:
        self._port_settings = settings
        self._info = LightsInfo(driver, model, settings.serial)
        self._port: serial.Serial | None = None

    def open(self) -> None:
        settings = self._port_settings
        name = find_port(settings)
        try:
            self._port = serial.Serial(
                name,
                settings.baud,
                timeout=settings.timeout_s,
                write_timeout=settings.timeout_s,
                exclusive=True,
            )
        except Exception:  # pyserial also raises termios.error, which Windows does not define.
            raise create_open_error(name) from None

    def describe(self) -> LightsInfo:
        return self._info

    @abstractmethod
    def set(self, levels: LampLevels) -> None: ...

    def close(self) -> None:
        if self._port is not None:
            self._switch_off()
            with suppress(OSError):
                self._port.close()
            self._port = None

    def _switch_off(self) -> None:
        with suppress(DeviceError):
            self.set({})

    @contextmanager
    def _send_request(self, message: bytes) -> Iterator[serial.Serial]:
        """Send `message`, and yield the port for reading the reply."""
        if self._port is None:
            raise create_not_open_error(DEVICE_NAME)
        try:
            self._port.read(self._port.in_waiting)  # Discards the rest of an earlier reply.
            self._port.write(message)
            yield self._port
        except OSError:
            raise DeviceLost(
                DEVICE_NAME, f"the port {self._port.port} is disconnected", CABLE_REMEDY
            ) from None
