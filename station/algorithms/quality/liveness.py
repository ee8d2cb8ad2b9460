"""Whether a thermal image shows a living face at a given position.

A print is near room temperature, and a screen is warm but smooth. Skin is warm and has fine detail
(eye corners, brows, nostrils, lips), which is mirror-symmetric or lies within a head's outline.
"""

from enum import Enum, auto

import numpy as np

from station.algorithms.imaging.defects import estimate_noise_level
from station.algorithms.imaging.patches import Region, apply_gaussian_blur, extract_patch
from station.algorithms.imaging.types import Eyes, Floats, Image

_INNER_FACE = Region(-0.75, -0.55, 0.75, 1.2)
_EYE_DISTANCE_PX = 20
_FINE_SIGMA_PX, _MEDIUM_SIGMA_PX, _COARSE_SIGMA_PX = 1.0, 2.5, 4.0
_MAX_AXIS_OFFSET_PX = 4
_SKIN_RANGE_K = (299.0, 317.0)
_MIN_WARMTH_TO_NOISE = 8.0
_MIN_DETAIL_TO_NOISE = 0.6
_MIN_DETAIL_TO_WARMTH = 0.004
_MIN_SYMMETRY = 0.45
_MIN_OUTLINE_CONTRAST = 0.5
"""The fall from the face to its surroundings, as a fraction of the fall to the background."""
_OUTLINE_ANGLES = np.linspace(0, np.pi, 13)
_OUTLINE_RADII = (2.0, 2.5)
"""Sideways and upwards from between the eyes, in eye distances: just outside a head with hair."""


class Liveness(Enum):
    LIVE = auto()
    NOT_WARM = auto()
    NO_STRUCTURE = auto()


def assess_liveness(
    counts: Image, eyes: Eyes | None, kelvin_scale: tuple[float, float] | None = None
) -> Liveness:
    """Decide whether `counts` shows a living face.

    Args:
        counts: Thermal image (H, W), with its bad pixels corrected.
        eyes: Where the face should be, or None if the image is a face crop.
        kelvin_scale: Kelvin per count and kelvin at count 0, if the camera is radiometric.
    """
    height, width = counts.shape
    eyes = eyes or Eyes(0.3 * width, 0.4 * height, 0.7 * width, 0.4 * height)
    if not (0 <= eyes.centre[0] < width and 0 <= eyes.centre[1] < height):
        return Liveness.NOT_WARM
    face = extract_patch(counts, eyes, _INNER_FACE, _EYE_DISTANCE_PX).pixels
    skin = float(np.percentile(face, 90))
    warmth = skin - float(np.percentile(counts[::4, ::4], 3))
    noise = estimate_noise_level(counts)
    if warmth < _MIN_WARMTH_TO_NOISE * noise:
        return Liveness.NOT_WARM
    if kelvin_scale:
        skin_k = skin * kelvin_scale[0] + kelvin_scale[1]
        if not _SKIN_RANGE_K[0] <= skin_k <= _SKIN_RANGE_K[1]:
            return Liveness.NOT_WARM

    smooth = apply_gaussian_blur(face - np.float32(skin), _FINE_SIGMA_PX)
    if _measure_detail(smooth) < max(_MIN_DETAIL_TO_NOISE * noise, _MIN_DETAIL_TO_WARMTH * warmth):
        return Liveness.NO_STRUCTURE
    # A turned head has no symmetry, and a tight crop or a head beside a heater has no outline.
    outline_contrast = (float(np.median(face)) - _measure_surroundings(counts, eyes)) / warmth
    if outline_contrast >= _MIN_OUTLINE_CONTRAST or _measure_symmetry(smooth) >= _MIN_SYMMETRY:
        return Liveness.LIVE
    return Liveness.NO_STRUCTURE


def _measure_detail(face: Floats) -> float:
    """Return the upper quartile of the band-pass magnitude, in counts."""
    detail = face - apply_gaussian_blur(face, _MEDIUM_SIGMA_PX)
    # The second pass removes the response to smooth curvature, such as a screen's hot spot.
    detail -= apply_gaussian_blur(detail, _MEDIUM_SIGMA_PX)
    return float(np.percentile(np.abs(detail[2:-2, 2:-2]), 75))


def _measure_surroundings(counts: Image, eyes: Eyes) -> float:
    """Return the level that most points on an arc around the head are below."""
    x = eyes.centre[0] + _OUTLINE_RADII[0] * eyes.distance * np.cos(_OUTLINE_ANGLES)
    y = eyes.centre[1] - _OUTLINE_RADII[1] * eyes.distance * np.sin(_OUTLINE_ANGLES)
    rows, columns = y.clip(0, counts.shape[0] - 1), x.clip(0, counts.shape[1] - 1)
    levels = counts[rows.astype(int), columns.astype(int)]
    is_inside = (rows == y) & (columns == x)
    return float(np.percentile(levels[is_inside] if is_inside.sum() > 1 else levels, 70))


def _measure_symmetry(face: Floats) -> float:
    """Return the best correlation of the face's detail with its mirror image, up to 1."""
    detail = face - apply_gaussian_blur(face, _COARSE_SIGMA_PX)
    detail = np.tanh(detail / (2 * np.abs(detail).mean() + 1e-9))
    detail -= detail.mean(axis=1, keepdims=True)  # Horizontal stripes mirror about any axis.
    width = detail.shape[1]
    parts = (
        detail[:, max(offset, 0) : width + min(offset, 0)]
        for offset in range(-2 * _MAX_AXIS_OFFSET_PX, 2 * _MAX_AXIS_OFFSET_PX + 1)
    )
    best = max(float((part * part[:, ::-1]).sum()) for part in parts)
    return best / (float((detail**2).sum()) + 1e-9)
