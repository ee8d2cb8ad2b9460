"""Sensor models. Noise is generated once and read at a new offset for each frame."""

from functools import lru_cache
from statistics import NormalDist
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from drivers.simulated.canvas import FloatMap
from drivers.simulated.person import create_rng
from drivers.simulated.settings import (
    LAMP_TEMPERATURE_K,
    NOMINAL_EXPOSURE_MS,
    SHARP_FOCUS,
    SimulatedVisibleSettings,
)

ZERO_CELSIUS_K = 273.15
_SPAN_K = 81.92
"""From count 0 to full scale: 0.02 K a count at 12 bits."""
_NETD_K = 0.05
_VISIBLE_NOISE_COUNTS = 1.4
_BLACK_LEVEL = 4
_MAX_DEFOCUS = 0.006
"""The blur's sigma at either end of the focus range, as a fraction of the image width."""
_NOISE_BANK_PADDING = 100_003
"""Prime, so that this many consecutive frames get different noise."""


def _get_frame_noise(bank: NDArray[Any], frame_id: int, shape: tuple[int, ...]) -> NDArray[Any]:
    start = frame_id * 37_501 % _NOISE_BANK_PADDING
    return bank[start : start + bank.size - _NOISE_BANK_PADDING].reshape(shape)


class Microbolometer:
    def __init__(self, seed: int, size: tuple[int, int], bit_depth: int) -> None:
        rng = create_rng("microbolometer", seed)
        width, height = size
        self.kelvin_per_count = _SPAN_K / 2**bit_depth
        self._full_scale = 2**bit_depth - 1
        self._type = np.uint8 if bit_depth == 8 else np.uint16
        self._bank_k = _NETD_K * rng.standard_normal(
            width * height + _NOISE_BANK_PADDING, np.float32
        )
        pixels, columns = rng.normal(0, 0.02, (height, width)), rng.normal(0, 0.025, width)
        self._pattern_k = (pixels + columns).astype(np.float32)
        bad_indices = rng.choice(width * height, max(width * height // 6400, 2), replace=False)
        self.bad_pixels = np.unravel_index(bad_indices, (height, width))
        """Rows and columns of the pixels that are stuck, alternately at 0 and at full scale."""
        self._stuck = np.arange(bad_indices.size) % 2 * self._full_scale

    def convert_to_counts(
        self, celsius: FloatMap, frame_id: int, since_correction_s: float
    ) -> NDArray[Any]:
        """Convert to counts, with an offset and a fixed pattern that grow after a correction."""
        drift = min(since_correction_s / 180, 2.0)
        signal = cv2.scaleAdd(self._pattern_k, 1 + drift, celsius)
        signal += _get_frame_noise(self._bank_k, frame_id, signal.shape)
        signal *= 1 / self.kelvin_per_count
        signal += 0.3 * drift / self.kelvin_per_count + 0.5
        counts = signal.clip(0, self._full_scale, out=signal).astype(self._type)
        counts[self.bad_pixels] = self._stuck
        return counts


def apply_controls(image: NDArray[Any], settings: SimulatedVisibleSettings) -> NDArray[Any]:
    """Apply the exposure, white balance and focus of `settings` to a correctly taken `image`."""
    if defocus := abs(settings.focus - SHARP_FOCUS) / SHARP_FOCUS:
        image = cv2.GaussianBlur(image, (0, 0), defocus * _MAX_DEFOCUS * image.shape[1])
    # A setting above the lamps' temperature makes the image warmer.
    warmth = settings.white_balance_k / LAMP_TEMPERATURE_K
    gains = np.array([warmth, 1, 1 / warmth]) * settings.exposure_ms / NOMINAL_EXPOSURE_MS
    return image if (gains == 1).all() else cv2.transform(image, np.diag(np.sqrt(gains)))


def subtract_black_level(image: NDArray[Any]) -> NDArray[Any]:
    """Subtract the mean of the unsigned noise that `add_visible_noise` adds."""
    return cv2.subtract(image, np.full((1, 3), _BLACK_LEVEL, np.float64))


def add_visible_noise(image: NDArray[Any], frame_id: int) -> NDArray[Any]:
    return cv2.add(
        image, _get_frame_noise(_generate_visible_noise_bank(image.size), frame_id, image.shape)
    )


@lru_cache(maxsize=2)
def _generate_visible_noise_bank(values: int) -> NDArray[Any]:
    normal = NormalDist(_BLACK_LEVEL, _VISIBLE_NOISE_COUNTS)
    table = np.array([round(normal.inv_cdf((i + 0.5) / 256)) for i in range(256)], np.uint8)
    uniform = np.frombuffer(
        create_rng("visible noise").bytes(values + _NOISE_BANK_PADDING), np.uint8
    )
    return cv2.LUT(uniform[None, :], table).ravel()
