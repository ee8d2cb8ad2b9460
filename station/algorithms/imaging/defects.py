"""Detection and correction of a thermal sensor's bad pixels. Raw images are never changed."""

import cv2
import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.types import Image

_NEIGHBOURHOOD_KERNEL = np.ones((3, 3), np.uint8)


def find_bad_pixels(counts: Image) -> NDArray[np.bool_]:
    """Return a mask of the pixels that differ from their neighbours more than the optics allow.

    It needs one frame only, so it also finds blinking pixels and works on imported images. It finds
    clusters of up to four pixels, and whole rows or columns.
    """
    return _find_outliers(counts, _apply_median_filter(counts))


def correct_bad_pixels(counts: Image) -> Image:
    """Return a copy of `counts` (H, W) with each outlier replaced by its 3×3 median."""
    median = _apply_median_filter(counts)
    return np.where(_find_outliers(counts, median), median, counts)


def estimate_noise_level(counts: Image) -> float:
    """Return the median difference between adjacent pixels, in counts, and at least 0.5."""
    rows = counts[:: max(len(counts) // 16, 1)].astype(np.float32)
    differences = np.sort(np.abs(rows - np.roll(rows, 1, axis=1)), axis=None)
    return max(float(differences[len(differences) // 2]), 0.5)


def _apply_median_filter(counts: Image) -> Image:
    # A reflected border keeps a bad edge pixel from dominating its own median.
    padded = cv2.copyMakeBorder(counts, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    return cv2.medianBlur(padded, 3)[1:-1, 1:-1]


def _find_outliers(counts: Image, median: Image) -> NDArray[np.bool_]:
    spread = cv2.morphologyEx(median, cv2.MORPH_GRADIENT, _NEIGHBOURHOOD_KERNEL).astype(np.float32)
    return np.asarray(
        cv2.absdiff(counts, median) > 3 * spread + (8 * estimate_noise_level(counts) + 8)
    )
