"""The inputs and the faults of a quality assessment."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from station.algorithms.imaging.types import Eyes, Image
from station.algorithms.quality.settings import FaultCode

Measures: TypeAlias = dict[str, float]


@dataclass(frozen=True, eq=False)
class InputImage:
    """One raw image and its metadata."""

    pixels: Image
    eyes: Eyes | None = None
    """From a manifest or an operator. If given, no eyes are detected."""
    aligned: bool = False
    """The image is already a face crop, so no eyes are detected."""
    kelvin_per_count: float | None = None
    kelvin_offset: float = 0.0
    other_frame: Image | None = None
    """Another frame of the same burst, if there was one."""
    bit_depth: int | None = None


@dataclass(frozen=True)
class PreviousShot:
    """An accepted shot, taken on this rig shortly before the one being assessed."""

    condition: str
    lamps: Mapping[str, float] | None
    measures: Mapping[str, float]
    same_visit: bool = True
    expression: str | None = None
    """Either "neutral" or "smiling", if the protocol asks for one."""


class Fault(NamedTuple):
    code: FaultCode
    message: str
    """The problem and its remedy, for the operator."""
