"""The results of the diagnostics. The field names are the keys of `doctor --json`."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from drivers.errors import DeviceError


class Level(StrEnum):
    """The severity of a finding. Only `FAILED` prevents a session."""

    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    """The result of one check. Every level but `OK` has a `remedy`."""

    topic: str
    level: Level
    message: str
    remedy: str = ""

    @classmethod
    def from_error(cls, error: DeviceError) -> Self:
        """Return the failure that `error` describes."""
        return cls(error.device, Level.FAILED, error.problem, error.remedy)


@dataclass(frozen=True)
class CameraStatistics:
    """A camera's frame and reconnection counts while it was monitored."""

    frames: int
    dropped: int
    frozen: int
    reopened: int
    rate_hz: float | None
    bit_depth: int
    longest_gap_ms: float | None
    """The longest time between the arrivals of two consecutive new frames."""


@dataclass(frozen=True)
class DiagnosticReport:
    """The results of all checks."""

    findings: tuple[Finding, ...]
    cameras: Mapping[str, CameraStatistics]
    """By modality, for the cameras that opened."""
    visible_latency_ms: float | None
    """Measured from lamp transitions, so it includes the lamp's own delay."""
    visits_remaining: int
    """How many more visits fit on the disk."""
    simulated: bool

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return all(finding.level is not Level.FAILED for finding in self.findings)
