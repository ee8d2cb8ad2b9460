"""Sharpness as the ratio of fine to coarse second derivatives, in the worst direction.

The ratio does not depend on contrast, and therefore not on skin tone or exposure. Motion blur
lowers it because it removes the fine detail of one direction.
"""

from dataclasses import dataclass
from statistics import NormalDist

import cv2
import numpy as np

from station.algorithms.imaging.patches import Patch, Region, apply_gaussian_blur
from station.algorithms.imaging.types import Floats

_ANGLES = np.linspace(0, np.pi, 8, endpoint=False)
# The second derivative in each direction, as a combination of d²/dx², d²/dy² and d²/dxdy.
_STEERING = np.column_stack(
    [np.cos(_ANGLES) ** 2, np.sin(_ANGLES) ** 2, np.sin(2 * _ANGLES)]
).astype(np.float32)


@dataclass(frozen=True)
class SharpnessMeter:
    detail_region: Region
    noise_region: Region
    """A smooth area, whose fine detail is taken to be noise."""
    fine_sigma_px: float
    coarse_sigma_px: float
    peak_fraction: float
    """The fraction of the strongest responses that is averaged."""

    def measure_ratio(self, patch: Patch) -> float:
        """Return the lowest ratio over all directions, with the noise subtracted."""
        fine = _compute_second_derivatives(patch.pixels, self.fine_sigma_px)
        coarse = _compute_second_derivatives(patch.pixels, self.coarse_sigma_px)
        fine_peaks, coarse_peaks = (
            self._average_peaks(_sort_responses(derivatives, patch, self.detail_region))
            for derivatives in (fine, coarse)
        )
        noise_responses = _sort_responses(fine, patch, self.noise_region)
        noise_peaks = self._noise_peak_factor * noise_responses[:, noise_responses.shape[1] // 2]
        detail = np.sqrt(np.maximum(fine_peaks**2 - noise_peaks**2, 0))
        return float((detail / (coarse_peaks + 1e-3)).min())

    @property
    def _noise_peak_factor(self) -> float:
        """The mean of the peaks of Gaussian noise, divided by its median magnitude."""
        normal = NormalDist()
        tail_mean = 2 * normal.pdf(normal.inv_cdf(self.peak_fraction / 2)) / self.peak_fraction
        return tail_mean / normal.inv_cdf(0.75)

    def _average_peaks(self, responses: Floats) -> Floats:
        peak_count = int(self.peak_fraction * responses.shape[1])
        return np.asarray(responses[:, -peak_count:].mean(axis=1))


def _compute_second_derivatives(pixels: Floats, sigma_px: float) -> Floats:
    levels = apply_gaussian_blur(pixels, sigma_px)
    return np.array([cv2.Sobel(levels, -1, *order) for order in ((2, 0), (0, 2), (1, 1))])


def _sort_responses(derivatives: Floats, patch: Patch, region: Region) -> Floats:
    """Return the sorted magnitudes within `region`, one row for each direction."""
    rows, columns = patch.get_slices(region)
    return np.sort(np.abs(_STEERING @ derivatives[:, rows, columns].reshape(3, -1)))
