"""Discovery of attached devices, with the settings that select each in a rig file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from serial.tools import list_ports

from drivers.cameras.dslr.session import list_tethered_cameras
from drivers.cameras.genicam import gige, producers
from drivers.cameras.uvc.devices import list_video_devices
from drivers.errors import DeviceError

_LOCATION_SETTINGS = {"gige": "address", "uvc": "device", "serial port": "port"}


@dataclass(frozen=True)
class DiscoveredDevice:
    """An attached device.

    Attributes:
        kind: "genicam", "gige", "uvc", "dslr" or "serial port". For a camera, this is its driver.
        model: Vendor and model name.
        serial: Serial number, if it reports one.
        where: The producer file, IP address, device path or port.
    """

    kind: str
    model: str
    serial: str | None
    where: str

    @property
    def selector(self) -> dict[str, str]:
        """The rig file settings, other than `driver`, that select this device."""
        selector = {"serial": self.serial} if self.serial else {}
        if self.kind == "genicam":
            selector["producer"] = self.where
        elif not selector and self.kind in _LOCATION_SETTINGS:
            selector[_LOCATION_SETTINGS[self.kind]] = self.where
        return selector


@dataclass(frozen=True)
class DeviceInventory:
    """The discovered `devices`, and `notes` on each search that was skipped or failed."""

    devices: tuple[DiscoveredDevice, ...]
    notes: tuple[str, ...]


def discover_devices(
    named_producers: Iterable[tuple[str, Path]] = (), *, network: bool = False
) -> DeviceInventory:
    """List the attached cameras and serial ports.

    Args:
        named_producers: The GenTL producers to load, each as a `producer` setting and the
            directory that it is relative to. If empty, those in GENICAM_GENTL64_PATH are loaded.
        network: Whether to broadcast a GigE Vision discovery on every network interface.

    Raises:
        DeviceError: A named producer does not exist.
    """
    named_files = (
        file for entry in named_producers for file in producers.find_producers("genicam", *entry)
    )
    files = dict.fromkeys(named_files) or producers.list_environment_producers()
    searches: list[Callable[[], Iterator[DiscoveredDevice]]] = [
        partial(_iter_genicam_cameras, file) for file in files
    ]
    notes = []
    if not files:
        notes.append(f"genicam: no producer is named. Give one, or set {producers.PATH_VARIABLE}.")
    if network:
        searches.append(_iter_gige_cameras)
    else:
        notes.append("gige: the network was not searched. Add --network to broadcast a discovery.")
    devices: list[DiscoveredDevice] = []
    for search in (*searches, _iter_uvc_cameras, _iter_dslr_cameras, _iter_serial_ports):
        try:
            devices += search()
        except DeviceError as error:
            notes.append(str(error))
    return DeviceInventory(tuple(devices), tuple(notes))


def _iter_genicam_cameras(producer: Path) -> Iterator[DiscoveredDevice]:
    for camera in producers.discover_cameras(producer):
        yield DiscoveredDevice("genicam", camera.model, camera.serial, str(producer))


def _iter_gige_cameras() -> Iterator[DiscoveredDevice]:
    for camera in gige.discover_cameras():
        yield DiscoveredDevice("gige", camera.model, camera.serial, str(camera.address))


def _iter_uvc_cameras() -> Iterator[DiscoveredDevice]:
    for camera in list_video_devices():
        yield DiscoveredDevice("uvc", camera.model, camera.serial, camera.path)


def _iter_dslr_cameras() -> Iterator[DiscoveredDevice]:
    for camera in list_tethered_cameras("dslr"):
        yield DiscoveredDevice("dslr", camera.model, camera.serial, camera.port)


def _iter_serial_ports() -> Iterator[DiscoveredDevice]:
    for port in sorted(list_ports.comports()):
        yield DiscoveredDevice("serial port", port.description, port.serial_number, port.device)
