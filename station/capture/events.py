"""Events that a visit sends to its listener while a call is still running."""

from collections.abc import Callable
from dataclasses import dataclass

from drivers.errors import DeviceError
from sessions.model import Shot


@dataclass(frozen=True)
class BurstAcquired:
    """The burst has ended, so the subject may relax."""

    condition: str


@dataclass(frozen=True)
class ShotSaved:
    """The raw images and their catalogue row are durable. The shot is still pending."""

    shot: Shot


@dataclass(frozen=True)
class DeviceDisconnected:
    """The operation is waiting for a device to reconnect."""

    error: DeviceError


@dataclass(frozen=True)
class DeviceReconnected:
    """The device has reconnected, and the operation is retried."""

    device: str


CaptureEvent = BurstAcquired | ShotSaved | DeviceDisconnected | DeviceReconnected
Listener = Callable[[CaptureEvent], object]
