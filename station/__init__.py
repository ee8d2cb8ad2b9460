"""Acquisition station for thermal and visible face research.

The names here are the public API. Each loads on first use, which keeps the command quick to start.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drivers.clock import VirtualClock
    from drivers.errors import DeviceError
    from sessions.errors import StudyError
    from sessions.model import Consent
    from station.algorithms.matching.custom import CustomMatcher
    from station.algorithms.matching.facespace import FaceSpace
    from station.errors import StationError
    from station.exchange.selection import Selection
    from station.study import Study

_MODULE_BY_NAME = {
    "Consent": "sessions.model",
    "CustomMatcher": "station.algorithms.matching.custom",
    "DeviceError": "drivers.errors",
    "FaceSpace": "station.algorithms.matching.facespace",
    "Selection": "station.exchange.selection",
    "StationError": "station.errors",
    "Study": "station.study",
    "StudyError": "sessions.errors",
    "VirtualClock": "drivers.clock",
}
__all__ = [
    "Consent",
    "CustomMatcher",
    "DeviceError",
    "FaceSpace",
    "Selection",
    "StationError",
    "Study",
    "StudyError",
    "VirtualClock",
]


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'station' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)
