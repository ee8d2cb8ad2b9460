"""Repair of the spikes and holes in a range scan. A missing value is NaN."""

import cv2
import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.types import Floats

_MEDIAN_KERNEL_SIZE = 5
_SPIKE_MM = 4.0
_CLUSTER_STEP = 3
_CLUSTER_MM = 15.0


def find_spikes(depth_mm: Floats) -> NDArray[np.bool_]:
    """Return a mask of the depths that are far from their local median."""
    missing = np.isnan(depth_mm)
    # Missing values alternate between very near and very far, so they cancel in a median.
    rows, columns = np.ogrid[: depth_mm.shape[0], : depth_mm.shape[1]]
    padded_depth = np.where(missing, np.where((rows + columns) % 2, 1e9, -1e9), depth_mm).astype(
        np.float32
    )
    is_isolated_spike = (
        np.abs(depth_mm - cv2.medianBlur(padded_depth, _MEDIAN_KERNEL_SIZE)) > _SPIKE_MM
    )

    # A cluster of spikes (a wet eye, an eyebrow) dominates the dense median but not a sparse one.
    middle = slice(_CLUSTER_STEP // 2, None, _CLUSTER_STEP)
    sparse = cv2.medianBlur(np.ascontiguousarray(padded_depth[middle, middle]), _MEDIAN_KERNEL_SIZE)
    wide_median = cv2.resize(sparse, depth_mm.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(is_isolated_spike | (np.abs(depth_mm - wide_median) > _CLUSTER_MM))


def fill_holes(values: Floats, *, extend: bool = False) -> Floats:
    """Return the (H, W, C) grid `values` with its holes interpolated linearly from their borders.

    Each missing point is interpolated along its row and its column, with more weight on the shorter
    gap. A point that neither encloses stays NaN, or with `extend` takes the nearest value.
    """
    known = ~np.isnan(values[..., -1])
    rows, columns = np.nonzero(~known)
    across, across_weight = _interpolate_along_rows(values, known, rows, columns)
    down, down_weight = _interpolate_along_rows(values.swapaxes(0, 1), known.T, columns, rows)
    weight = across_weight + down_weight
    enclosed = weight > 0
    result = values.copy()
    blend = across * across_weight[:, None] + down * down_weight[:, None]
    result[rows[enclosed], columns[enclosed]] = blend[enclosed] / weight[enclosed, None]
    if extend and not enclosed.all():
        missing = np.isnan(result[..., -1])
        _, nearest = cv2.distanceTransformWithLabels(
            missing.astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        result = result[~missing][nearest.astype(np.intp) - 1]
    return result


def _interpolate_along_rows(
    values: Floats, known: NDArray[np.bool_], rows: NDArray[np.intp], columns: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """Return values interpolated along each row, and weights: zero for an open-ended gap."""
    width = known.shape[1]
    index = np.arange(width, dtype=np.int32)
    before = np.maximum.accumulate(np.where(known, index, -1), axis=1)[rows, columns]
    backwards = np.minimum.accumulate(np.where(known, index, width)[:, ::-1], axis=1)
    after = backwards[rows, width - 1 - columns]
    enclosed = (before >= 0) & (after < width)
    rows, columns, before, after = (part[enclosed] for part in (rows, columns, before, after))
    fraction = ((columns - before) / (after - before))[:, None]
    interpolated = np.zeros((len(enclosed), values.shape[2]), np.float32)
    interpolated[enclosed] = values[rows, before] * (1 - fraction) + values[rows, after] * fraction
    weight = np.zeros(len(enclosed), np.float32)
    weight[enclosed] = (after - before) ** -2.0
    return interpolated, weight
