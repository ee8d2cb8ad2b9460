"""The transport of the `gige` driver: GigE Vision through viva-genicam, with no vendor software."""

import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from drivers.cameras.genicam.child_process import query_child_process, summarize_error
from drivers.cameras.genicam.transport import (
    BufferLayout,
    DiscoveredCamera,
    RawBuffer,
    select_camera,
)
from drivers.cameras.settings import GigeSettings
from drivers.errors import DeviceError

if TYPE_CHECKING:
    from viva_genicam import Camera, GigeDeviceInfo

_CONTROL_PORT = 3956
_DISCOVERY_TIMEOUTS_MS = (150, 1000)
"""Most cameras reply within the first. The standard allows the second."""
# Address and length of two bootstrap registers, which every GigE Vision camera has.
_SERIAL_REGISTER = (0x00D8, 16)
_TICK_FREQUENCY_REGISTER = (0x093C, 8)


def discover_cameras() -> list[DiscoveredCamera]:
    """Broadcast a discovery on every network interface, and return the cameras that reply."""
    return list(query_child_process("gige", _send_cameras))


@contextmanager
def open_transport(device: str, settings: GigeSettings) -> Iterator["GigeTransport"]:
    """Take control of the camera that `settings` selects. Call this in a child process."""
    import viva_genicam

    device_info, identity = _find_camera(device, settings)
    try:
        camera = viva_genicam.connect_gige(device_info)
    except viva_genicam.GenicamError as error:
        raise DeviceError(
            device,
            f"cannot take control of {identity.address} ({summarize_error(error)})",
            "Close any other program that has it open, such as the vendor's viewer.",
        ) from None
    with camera, ExitStack() as stack:
        yield GigeTransport(camera, identity, settings.packet_size, stack)


class GigeTransport:
    """A `Transport` over a viva-genicam camera. Closing `stack` stops its acquisition."""

    def __init__(
        self, handle: "Camera", camera: DiscoveredCamera, packet_size: int | None, stack: ExitStack
    ) -> None:
        import viva_genicam

        self.camera = camera
        self._transport_error = viva_genicam.TransportError
        self._handle = handle
        self._packet_size = packet_size
        self._stack = stack

    def list_features(self) -> Iterable[str]:
        return self._handle.nodes()

    def has_feature(self, name: str) -> bool:
        return self._handle.node_info(name) is not None

    def is_command(self, name: str) -> bool:
        info = self._handle.node_info(name)
        return info is not None and info.kind == "Command"

    def list_choices(self, name: str) -> Sequence[str]:
        return self._handle.feature_state(name).enum_entries or ()

    def get_limits(self, name: str) -> tuple[float, float] | None:
        limits = self._handle.feature_state(name).range
        return (limits.min, limits.max) if limits else None

    def read_value(self, name: str) -> Any:
        self._handle.invalidate(name)  # Otherwise a read-back returns the cached written value.
        return self._handle.feature_state(name).value

    def write_value(self, name: str, value: Any) -> None:
        self._handle.set(name, str(value).lower() if isinstance(value, bool) else str(value))

    def execute_command(self, name: str) -> None:
        # The library queues only four frames, so waiting for completion would drop frames.
        self._handle.execute(name, wait=not hasattr(self, "_stream"))

    def start_acquisition(self) -> None:
        handle, packet_size = self._handle, self._packet_size
        self._ticks_per_s = 0
        with suppress(Exception):  # The register is optional for a camera without timestamps.
            self._ticks_per_s = int.from_bytes(handle.read_register(*_TICK_FREQUENCY_REGISTER))
        stream = handle.stream(packet_size=packet_size, auto_packet_size=packet_size is None)
        self._stream = self._stack.enter_context(stream)

    def fetch_buffer(self, timeout_s: float) -> RawBuffer | None:
        try:
            frame = self._stream.next_frame(round(1000 * timeout_s))
        except self._transport_error as error:
            if "timeout" in str(error):  # The library has no exception class for a timeout.
                return None
            raise
        if frame is None:
            raise RuntimeError("the stream ended")
        ticks_per_s = self._ticks_per_s
        return RawBuffer(
            BufferLayout(frame.pixel_format_code, frame.width, frame.height, frame.padding_x),
            memoryview(frame.payload()),
            frame.block_id,
            (frame.ts_dev or 0) * 10**9 // ticks_per_s if ticks_per_s else 0,
        )


def _send_cameras(connection: Connection) -> None:
    import viva_genicam

    replies = viva_genicam.discover(_DISCOVERY_TIMEOUTS_MS[-1], all=True)
    connection.send(list(dict.fromkeys(map(_identify_camera, replies))))


def _find_camera(device: str, settings: GigeSettings) -> tuple["GigeDeviceInfo", DiscoveredCamera]:
    import viva_genicam

    address, serial = settings.address, settings.serial
    interface = _find_local_address(device, address) if address else None
    for timeout_ms in _DISCOVERY_TIMEOUTS_MS:
        replies = viva_genicam.discover(timeout_ms, iface=interface, all=interface is None)
        replies = [reply for reply in replies if address in (None, reply.ip)]
        cameras = list(map(_identify_camera, replies))
        if any(serial in (None, camera.serial) for camera in cameras):
            break
    if address and not cameras:
        raise DeviceError(
            device,
            f"no GigE Vision camera replied at {address}",
            "Check its cable and power, the firewall, and address in the rig file. "
            "`station devices --network` lists the cameras.",
        )
    index = select_camera(device, cameras, serial)
    return replies[index], cameras[index]


def _find_local_address(device: str, address: str) -> str:
    """Return the address of the local interface that routes to `address`, without sending."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((address, _CONTROL_PORT))
        except OSError as error:
            raise DeviceError(
                device,
                f"no network interface reaches {address} ({error.strerror})",
                "Connect the cable, and give that interface an address in the camera's subnet.",
            ) from None
        return str(probe.getsockname()[0])


def _identify_camera(device_info: "GigeDeviceInfo") -> DiscoveredCamera:
    """Read the serial number, which the library omits from a discovery reply, in read-only mode."""
    import viva_genicam

    serial = None
    with (
        suppress(
            viva_genicam.GenicamError
        ),  # A camera in another subnet replies only to discovery.
        viva_genicam.connect_gige(device_info, monitor=True) as camera,
    ):
        register = camera.read_register(*_SERIAL_REGISTER)
        serial = register.partition(b"\0")[0].decode(errors="replace").strip() or None
    model = " ".join(filter(None, (device_info.manufacturer, device_info.model)))
    return DiscoveredCamera(model, serial, device_info.ip)
