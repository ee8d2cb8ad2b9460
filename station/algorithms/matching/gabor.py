"""Gabor features: filter magnitudes by position, scale and orientation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.normalise import crop_face, is_flat, standardise_values
from station.algorithms.imaging.types import Floats
from station.algorithms.matching.arrays import normalise_rows

_WIDTH, _HEIGHT = 60, 75
_EYES = (16.9, 31.5, 42.1, 31.5)
"""Wider than CSU's crop, so that the outline of the cheeks and chin counts."""
_MARGIN = 10
_LOCAL_PX = 2.5
_CELL = 5
_SAMPLES_PER_CELL = 2
"""Along each side of a cell. Magnitudes vary too slowly for more samples to help."""
_WAVELENGTHS_PX = (3.0, 4.5, 7.0, 11.0)
_ORIENTATIONS = 6
_QUALITY_FACTOR = 3.3
"""A filter's centre frequency divided by its bandwidth."""

GRID = (_HEIGHT // _CELL, _WIDTH // _CELL, len(_WAVELENGTHS_PX), _ORIENTATIONS)
EYE_DISTANCE_PX = _EYES[2] - _EYES[0]
FEATURE_COUNT = int(np.prod(GRID))


@dataclass(frozen=True)
class FeatureWeights:
    asymmetry: float
    """The weight, from 0 to 1, of the difference between the two halves of a face."""
    centre: float
    """The decay of the weight towards the edges, which show hair and backdrop."""


VISIBLE_WEIGHTS = FeatureWeights(asymmetry=0.4, centre=0.8)
"""In visible light, the halves differ mostly by lighting and pose."""
THERMAL_WEIGHTS = FeatureWeights(asymmetry=0.8, centre=1.2)
"""In thermal images they differ by vein pattern, and the outline is strong but uninformative."""


def extract_features(
    image: NDArray[Any], eyes: Sequence[float] | None, weights: FeatureWeights
) -> Floats:
    """Return Gabor magnitudes pooled over `GRID`, invariant to brightness and contrast."""
    face = crop_face(image, eyes, (_WIDTH, _HEIGHT), _EYES, smooth=True)
    if is_flat(face):
        return np.zeros(FEATURE_COUNT, np.float32)
    vertical, horizontal = _build_filter_bank()
    responses = vertical @ (_normalise_local_contrast(face) @ horizontal).view(np.complex64)
    magnitudes = np.sqrt(np.abs(responses)).reshape(-1, GRID[1] * _SAMPLES_PER_CELL)
    pooling_scale = 1 / _SAMPLES_PER_CELL
    pooled = cv2.resize(
        magnitudes, None, fx=pooling_scale, fy=pooling_scale, interpolation=cv2.INTER_AREA
    )
    cells = np.moveaxis(pooled.reshape(-1, *GRID[:2]), 0, -1)
    cells = cells - cells.mean(axis=-1, keepdims=True)
    cells = (normalise_rows(cells) * _build_window(weights.centre)).reshape(GRID)
    mirrored = cells[:, ::-1, :, -np.arange(_ORIENTATIONS)]
    return np.asarray(cells + (1 - weights.asymmetry) / 2 * (mirrored - cells)).ravel()


def compute_shift_gradients(features: Floats) -> Floats:
    """Return each row's change for a shift of one cell down, and one across: (2N, D)."""
    gradients = np.gradient(features.reshape(-1, *GRID), axis=(1, 2))
    return np.concatenate(gradients).reshape(-1, FEATURE_COUNT)


def _normalise_local_contrast(face: Floats) -> Floats:
    """Normalise local contrast, so that the edge of a backdrop or scarf cannot dominate."""
    values = standardise_values(face)
    detail = values - cv2.GaussianBlur(values, (0, 0), _LOCAL_PX)
    contrast = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), _LOCAL_PX))
    return np.asarray(detail / (contrast + 0.3 * np.median(contrast) + 1e-4), np.float32)


@cache
def _build_filter_bank() -> tuple[NDArray[np.complex64], Floats]:
    """Return the vertical and horizontal factors of the separable filters, as matrices.

    The horizontal factors are viewed as pairs of floats, which halves the work on a real image.
    """
    vertical, horizontal = [], []
    for wavelength in _WAVELENGTHS_PX:
        for step in range(_ORIENTATIONS):
            centre = np.exp(1j * np.pi * step / _ORIENTATIONS) / wavelength
            # Faces have more power at long wavelengths; dividing equalises the scales.
            vertical.append(_build_band_filter(_HEIGHT, centre.imag, wavelength) / wavelength)
            horizontal.append(_build_band_filter(_WIDTH, centre.real, wavelength).T)
    return np.array(vertical, np.complex64), np.array(horizontal, np.complex64, order="C").view(
        np.float32
    )


def _build_band_filter(length: int, frequency: float, wavelength: float) -> NDArray[np.complex128]:
    """Return the matrix from an edge-padded line of pixels to one band's sampled response."""
    pixels = np.eye(length)[np.arange(-_MARGIN, length + _MARGIN).clip(0, length - 1)]
    positions = (
        (np.arange(length // _CELL * _SAMPLES_PER_CELL) + 0.5) * _CELL / _SAMPLES_PER_CELL
        - 0.5
        + _MARGIN
    )
    frequencies = np.fft.fftfreq(len(pixels))
    gains = np.exp(-(((frequencies - frequency) * wavelength * _QUALITY_FACTOR) ** 2) / 2)
    waves = np.exp(2j * np.pi * positions[:, None] * frequencies)
    return np.asarray((waves * gains) @ np.fft.fft(pixels, axis=0))


@cache
def _build_window(centre: float) -> Floats:
    vertical, horizontal = np.meshgrid(*(np.linspace(-1, 1, n) for n in GRID[:2]), indexing="ij")
    return np.asarray(np.exp(-centre * (vertical**2 + horizontal**2))[..., None], np.float32)
