"""Temperatures of anatomical regions, located from the eye positions."""

import math
from collections.abc import Sequence

import numpy as np

from station.algorithms.imaging.patches import Region
from station.algorithms.imaging.types import Floats

_INNER_EYE_CORNER = Region(0.14, -0.1, 0.34, 0.12)
_CHEEK = Region(0.4, 0.35, 0.75, 0.65)
# Left and right are the subject's, so "left" is on the image's right.
REGIONS = {
    "forehead": Region(-0.4, -0.8, 0.4, -0.5),
    "left_inner_eye_corner": _INNER_EYE_CORNER,
    "right_inner_eye_corner": _INNER_EYE_CORNER.mirrored,
    "nose": Region(-0.1, 0.3, 0.1, 0.55),
    "left_cheek": _CHEEK,
    "right_cheek": _CHEEK.mirrored,
}
_SAMPLES_PER_SIDE = 24
_HOT_SPOT_PERCENTILE = 90


def measure_region_temperatures(temperatures: Floats, eyes: Sequence[float]) -> dict[str, float]:
    """Return a temperature for each of `REGIONS`, or NaN if it is partly outside the image.

    It is the region's median. An inner eye corner is a small hot spot, so its value is the 90th
    percentile, which an error in `eyes` changes less.
    """
    first_eye, second_eye = complex(*eyes[:2]), complex(*eyes[2:])
    height, width = temperatures.shape
    values = {}
    for name, region in REGIONS.items():
        u = np.linspace(region.left, region.right, _SAMPLES_PER_SIDE)
        v = np.linspace(region.top, region.bottom, _SAMPLES_PER_SIDE)[:, None]
        points = ((first_eye + second_eye) / 2 + (second_eye - first_eye) * (u + 1j * v)).round()
        x, y = points.real.astype(int), points.imag.astype(int)
        is_inside = x.min() >= 0 and y.min() >= 0 and x.max() < width and y.max() < height
        percentile = _HOT_SPOT_PERCENTILE if "eye" in name else 50
        values[name] = (
            float(np.percentile(temperatures[y, x], percentile)) if is_inside else math.nan
        )
    return values
