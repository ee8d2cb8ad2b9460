"""A calibration with its validation errors. Importing this module loads no optimiser."""

from dataclasses import dataclass

import numpy as np

from station.algorithms.geometry.calibration import Calibration
from station.algorithms.imaging.types import Points


@dataclass(frozen=True, eq=False)
class HeldOutView:
    """The prediction errors of one view under a calibration that was fitted without it."""

    name: str
    distance_m: float
    thermal_px: Points
    errors_px: Points

    @property
    def rms_px(self) -> float:
        return compute_rms(self.errors_px)


@dataclass(frozen=True)
class CalibrationSolution:
    calibration: Calibration
    views: tuple[HeldOutView, ...]
    rms_px: float
    """Over all held-out points, in thermal pixels."""
    problems: tuple[str, ...]
    """Reasons not to use the calibration, each with its remedy. Empty for a good one."""


def compute_rms(errors_px: Points) -> float:
    return float(np.sqrt((errors_px**2).sum(axis=1).mean()))
