"""The geometry of the live overlay of the two cameras."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from station.algorithms.geometry.calibration import Size, transform_points
from station.algorithms.imaging.types import Matrix
from station.calibration.store import get_current_calibration
from station.context import StudyContext


@dataclass(frozen=True, eq=False)
class OverlayGeometry:
    transform: Matrix
    """From visible to thermal pixels, at the nominal subject distance."""
    guide_centres: Mapping[str, tuple[float, float]]
    """By modality, the pixel of the point midway between the two cameras' image centres."""


def get_overlay_geometry(
    context: StudyContext, visible_size: Size, thermal_size: Size
) -> OverlayGeometry:
    """Return the overlay's geometry under the current calibration, for frames of these sizes."""
    _, calibration = get_current_calibration(context, visible_size, thermal_size)
    transform = calibration.compute_transform()
    mapped_centre = transform_points(transform, np.divide(visible_size, 2))[0]
    thermal_centre = (mapped_centre + np.divide(thermal_size, 2)) / 2
    visible_centre = transform_points(np.linalg.inv(transform), thermal_centre)[0]
    return OverlayGeometry(
        transform, {"thermal": tuple(thermal_centre), "visible": tuple(visible_centre)}
    )
