"""The interface to a thermal core's command channel, which is separate from its video."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from drivers.interfaces import SettingValue


class CoreUnreachableError(Exception):
    """A core's command channel cannot be opened. The arguments are the problem and its remedy."""


@dataclass(frozen=True)
class CoreConfiguration:
    """The values read back from a core, and its scale if it is radiometric."""

    settings: Mapping[str, SettingValue] = field(default_factory=dict)
    kelvin_per_count: float | None = None


class ThermalCore(Protocol):
    """An open command channel. Its constructor raises `CoreUnreachableError`."""

    def configure_radiometry(self) -> CoreConfiguration:
        """Select linear temperature output, and write and verify its parameters."""

    def start_correction(self) -> None:
        """Start a shutter correction, or raise `DeviceLost`."""

    def close(self) -> None:
        """Release the channel."""
