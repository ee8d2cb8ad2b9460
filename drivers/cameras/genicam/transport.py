"""The interface between the shared GenICam code and the library that reaches a camera."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from drivers.errors import DeviceError


@dataclass(frozen=True)
class DiscoveredCamera:
    """A camera's identity. Only a GigE Vision camera has an IPv4 `address`."""

    model: str
    serial: str | None
    address: str | None = None


class BufferLayout(NamedTuple):
    """The format of a buffer. `pixel_format` is a PFNC code, and padding follows each row."""

    pixel_format: int
    width: int
    height: int
    padding_bytes: int
    big_endian: bool = False


class RawBuffer(NamedTuple):
    """An undecoded frame. `frame_id` is the camera's own, and `device_time_ns` is 0 if unknown."""

    layout: BufferLayout
    data: memoryview
    frame_id: int
    device_time_ns: int


class Transport(Protocol):
    """A connected camera. The methods raise the library's own exceptions."""

    camera: DiscoveredCamera

    def list_features(self) -> Iterable[str]:
        """Return the names of all features."""

    def has_feature(self, name: str) -> bool:
        """Return whether the camera declares the feature `name`."""

    def is_command(self, name: str) -> bool:
        """Return whether the feature `name` is executed rather than written."""

    def list_choices(self, name: str) -> Sequence[str]:
        """Return the entries of an enumeration, or nothing for another type."""

    def get_limits(self, name: str) -> tuple[float, float] | None:
        """Return the minimum and maximum of a number, or None for another type."""

    def read_value(self, name: str) -> Any:
        """Return the feature's current value as int, float, bool or str."""

    def write_value(self, name: str, value: Any) -> None:
        """Write a `value` of the type that `read_value` returns."""

    def execute_command(self, name: str) -> None:
        """Execute the command `name`."""

    def start_acquisition(self) -> None:
        """Start streaming."""

    def fetch_buffer(self, timeout_s: float) -> RawBuffer | None:
        """Return the next buffer, which is valid until the next call, or None on timeout."""


def select_camera(device: str, cameras: Sequence[DiscoveredCamera], serial: str | None) -> int:
    """Return the index in `cameras` of the one with `serial`, or of the only one if that is None.

    Raises:
        DeviceError: No camera matches, or several do.
    """
    # Two producers or interfaces may report the same camera.
    matches = {
        camera: index for index, camera in enumerate(cameras) if serial in (None, camera.serial)
    }
    if len(matches) == 1:
        return next(iter(matches.values()))
    discovered = ", ".join(f"{camera.model} {camera.serial}" for camera in cameras)
    if matches:
        problem = f"could be any of {discovered}"
        raise DeviceError(device, problem, "Give its serial in the rig file.")
    problem = "was not found" if serial is None else f"no camera has serial {serial}"
    raise DeviceError(
        device,
        f"{problem} (found: {discovered})" if cameras else problem,
        "Check its cable and power. A GigE camera must be in the subnet of a network interface, "
        "and allowed by the firewall. `station devices` lists the cameras.",
    )
