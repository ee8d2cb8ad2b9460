"""Geometric and photometric normalisation of a face, as CSU's evaluation system defines it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 130, 150
EYES = (30.0, 45.0, 100.0, 45.0)
"""The eye positions (x1, y1, x2, y2) in a normalised face."""

_BIN_COUNT = 256
_LUMA = np.array([[0.299, 0.587, 0.114]], np.float32)


@cache
def get_face_mask() -> NDArray[np.bool_]:
    """Return the elliptical mask of the 17,244 pixels that are matched."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    inside: NDArray[np.bool_] = ((x - 65) / 64) ** 2 + ((y - 50) / 118) ** 2 < 1
    inside.flags.writeable = False
    return inside


def compute_luminance(image: NDArray[Any]) -> NDArray[np.float32]:
    """Return the luminance of `image` as floats, on the scale of its own values."""
    values = image.astype(np.float32)
    return values if values.ndim == 2 else np.asarray(cv2.transform(values, _LUMA), np.float32)


def compute_similarity_transform(
    source: Sequence[float], target: Sequence[float]
) -> NDArray[np.float64]:
    """Return the 2×3 similarity transform that maps the eyes `source` to the eyes `target`."""
    start, target_start = complex(*source[:2]), complex(*target[:2])
    rotation_scale = (complex(*target[2:]) - target_start) / (complex(*source[2:]) - start)
    shift = target_start - rotation_scale * start
    return np.array(
        [
            [rotation_scale.real, -rotation_scale.imag, shift.real],
            [rotation_scale.imag, rotation_scale.real, shift.imag],
        ]
    )


def crop_face(
    image: NDArray[Any],
    eyes: Sequence[float] | None,
    size: tuple[int, int] = (WIDTH, HEIGHT),
    target: Sequence[float] = EYES,
    *,
    smooth: bool = False,
) -> NDArray[np.float32]:
    """Return the greyscale face of `size` with `eyes` mapped to `target`.

    If `eyes` is None, `image` is already a face crop and is only resized. CSU's definition samples
    without a low-pass filter and reads zero outside the image. With `smooth`, the image is low-pass
    filtered and its edge is replicated, so that neither aliasing nor a border becomes a feature.
    """
    if eyes is None:
        is_downscaling = image.shape[1] > size[0]
        method = cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR
        return np.asarray(
            cv2.resize(compute_luminance(image), size, interpolation=method), np.float32
        )

    to_source = compute_similarity_transform(target, eyes)
    step_px = float(np.hypot(*to_source[0, :2]))
    corners = to_source @ [[0, size[0], 0, size[0]], [0, 0, size[1], size[1]], [1, 1, 1, 1]]
    limit = np.array(image.shape[1::-1])
    low = np.clip(corners.min(axis=1) - 2 * step_px - 2, 0, limit - 1).astype(int)
    high = np.clip(corners.max(axis=1) + 2 * step_px + 3, low + 1, limit).astype(int)
    region = compute_luminance(image[low[1] : high[1], low[0] : high[0]])
    to_source[:, 2] -= low
    if smooth and step_px > 1.2:
        region = np.asarray(cv2.GaussianBlur(region, (0, 0), 0.4 * np.sqrt(step_px**2 - 1)))
    face = cv2.warpAffine(
        region,
        to_source,
        size,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if smooth else cv2.BORDER_CONSTANT,
    )
    return np.asarray(face, np.float32)


def is_flat(values: NDArray[np.float32]) -> bool:
    """Return whether `values` differ only by the rounding error of interpolation."""
    return bool(np.ptp(values) <= 2e-6 * np.abs(values).max())


def equalise_histogram(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Map each value to its cumulative fraction over 256 bins, interpolated within its bin."""
    low, span = values.min(), np.ptp(values)
    if span == 0:
        return np.zeros_like(values)
    position = (values - low) * (_BIN_COUNT / span)
    bins = np.minimum(position.astype(np.intp), _BIN_COUNT - 1)
    fractions = np.bincount(bins, minlength=_BIN_COUNT) / values.size
    # The cumulative fraction is linear within each bin: its intercept at position zero.
    intercepts = np.cumsum(fractions) - fractions * np.arange(1, _BIN_COUNT + 1)
    position *= fractions.astype(np.float32).take(bins)
    position += intercepts.astype(np.float32).take(bins)
    return np.asarray(position, np.float32)


def standardise_values(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale `values` to mean 0 and population standard deviation 1, or to zeros if constant."""
    centred = values - np.float32(values.mean(dtype=np.float64))
    deviation = np.sqrt(np.vdot(centred, centred) / centred.size)
    return centred / deviation if deviation > 0 else np.zeros_like(values)


def normalise_face(
    image: NDArray[Any], eyes: Sequence[float] | None, *, equalise: bool = True
) -> NDArray[np.float32]:
    """Return the 17,244 masked pixels of a face in row order. `eyes` is as for `crop_face`."""
    values = crop_face(image, eyes)[get_face_mask()]
    if is_flat(values):
        return np.zeros_like(values)
    return standardise_values(equalise_histogram(values) if equalise else values)


def to_face_image(vectors: NDArray[Any]) -> NDArray[np.float32]:
    """Convert masked pixels (..., 17244) to images (..., 150, 130), zero outside the mask."""
    images = np.zeros((*vectors.shape[:-1], HEIGHT, WIDTH), np.float32)
    images[..., get_face_mask()] = vectors
    return images
