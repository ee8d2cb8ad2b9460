"""Detection of the ghost image that a faulty shutter correction leaves in thermal frames.

A correction made with the shutter open subtracts the scene from every later frame. Static objects
cancel out, but a person who has since moved remains as a silhouette colder than the background.
A cold window or vent differs by its straight edges, and a draught by its soft ones.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.defects import estimate_noise_level
from station.algorithms.imaging.types import Eyes, Floats, Image

_WORKING_WIDTH_PX = 160
_MIN_AREA_FRACTION = 0.004
_MIN_BACKGROUND_FRACTION = 0.25
_MIN_DEPTH_TO_SKIN_RATIO = 0.15
_MAX_BORDER_SPREAD = 0.1
"""As a fraction of the silhouette's depth."""
_MIN_EDGE_SLOPE = 0.05
"""Per working pixel, as a fraction of the silhouette's depth."""
_MAX_STRAIGHT_EDGE_FRACTION = 0.75
_ORIENTATION_BIN_COUNT = 18
_HEAD_HALF_WIDTH, _HEAD_TOP, _SHOULDER_TOP = 1.2, -1.7, 1.5
"""In eye distances from the point between the eyes."""


def measure_ghost_contrast(counts: Image, eyes: Eyes | None = None) -> float:
    """Measure how far a ghost's silhouette lies below the background.

    Args:
        counts: Raw thermal frame (H, W).
        eyes: The subject's eyes in `counts`. Their head and clothes, which may be cold from
            outdoors, are then not searched.

    Returns:
        The depth in units of the sensor's noise, or 0 if there is no silhouette.
    """
    scale = min(_WORKING_WIDTH_PX / counts.shape[1], 1.0)
    filtered = cv2.medianBlur(counts.astype(np.float32), 3)
    image = np.asarray(
        cv2.resize(filtered, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.float32
    )
    is_background = _create_background_mask(image.shape, eyes, scale)
    if is_background.mean() < _MIN_BACKGROUND_FRACTION:
        return 0.0
    # The top and the upper sides show the backdrop wherever the subject sits.
    side_rows = slice(2 * len(image) // 3)
    border = np.concatenate([image[0], image[side_rows, 0], image[side_rows, -1]])
    background = float(np.median(border))
    depth = background - float(np.quantile(image[is_background], _MIN_AREA_FRACTION))
    skin_excess = float(np.quantile(image, 0.98)) - background
    if depth <= 0 or depth < _MIN_DEPTH_TO_SKIN_RATIO * skin_excess:
        return 0.0
    if np.median(np.abs(border - background)) > _MAX_BORDER_SPREAD * depth:
        return 0.0  # A face crop has no backdrop to compare with.
    coldness = (background - image) / depth
    if not _has_curved_outline(coldness, is_background):
        return 0.0
    return depth / estimate_noise_level(counts)


def _create_background_mask(
    shape: tuple[int, ...], eyes: Eyes | None, scale: float
) -> NDArray[np.bool_]:
    if eyes is None:
        return np.ones(shape, bool)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    u = (columns / scale - eyes.centre[0]) / eyes.distance
    v = (rows / scale - eyes.centre[1]) / eyes.distance
    return np.asarray((v < _SHOULDER_TOP) & ((np.abs(u) > _HEAD_HALF_WIDTH) | (v < _HEAD_TOP)))


def _has_curved_outline(coldness: Floats, is_background: NDArray[np.bool_]) -> bool:
    """Return whether the region where `coldness` nears 1 has a sharp outline that is not a box."""
    smooth = cv2.GaussianBlur(coldness.clip(0, 1), (0, 0), 1.0)
    slope_x, slope_y = (cv2.Sobel(smooth, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    # Where a warm body hides a cold object, the outline is the body's.
    is_near_body = cv2.dilate((coldness < -0.3).astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    is_outline = is_background & ~is_near_body & (np.abs(smooth - 0.25) < 0.12)
    is_sharp = is_outline & (np.hypot(slope_x, slope_y) > _MIN_EDGE_SLOPE)
    if is_sharp.sum() < max(0.3 * is_outline.sum(), len(coldness) / 6):
        return False
    angles = np.arctan2(slope_y[is_sharp], slope_x[is_sharp]) % np.pi
    histogram, _ = np.histogram(angles, _ORIENTATION_BIN_COUNT, (0, np.pi))
    # The sides of a box share two perpendicular orientations, each within three bins.
    folded = histogram.reshape(2, -1).sum(axis=0)
    straight_count = (folded + np.roll(folded, 1) + np.roll(folded, -1)).max()
    return bool(straight_count < _MAX_STRAIGHT_EDGE_FRACTION * histogram.sum())
