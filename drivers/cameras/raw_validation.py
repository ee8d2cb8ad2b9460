"""Validation that a thermal camera sends raw counts. Automatic gain cannot be undone later."""

import numpy as np

from drivers.cameras.settings import RawThermalSettings
from drivers.errors import DeviceError
from drivers.interfaces import CameraInfo, Frame

# A room and a face span about 20 K, which is a small fraction of any core's range.
_AUTO_GAIN_RANGE_FRACTION = 0.85


def validate_raw_counts(
    name: str, settings: RawThermalSettings, info: CameraInfo, frame: Frame
) -> None:
    """Raise `DeviceError` for the camera `name` unless `frame` holds the counts of `settings`."""
    counts, bit_depth = frame.pixels, settings.bit_depth
    if bit_depth > 8 and (info.bit_depth <= 8 or _is_upscaled_from_8_bits(frame, bit_depth)):
        raise DeviceError(
            name,
            f"sends 8-bit frames, but the rig file has bit_depth: {bit_depth}",
            "Select its raw format (Mono12, Mono14, Mono16 or Y16), "
            "or set bit_depth: 8 in the rig file if it has none.",
        )
    if counts.max() >= 1 << bit_depth:
        raise DeviceError(
            name,
            f"sends counts up to {counts.max()}, which exceed bit_depth: {bit_depth}",
            "Correct bit_depth in the rig file, or give a mask if the camera sets spare bits.",
        )
    if bit_depth == 8 or settings.auto_gain:
        return
    low, high = np.percentile(counts, (1, 99))  # The extremes may be bad pixels.
    max_range = _AUTO_GAIN_RANGE_FRACTION * (1 << bit_depth)
    if info.settings.get("gain") == "auto" or high - low > max_range:
        raise DeviceError(
            name,
            "has automatic gain on, so its counts cannot be compared between shots",
            "Switch that off in the camera or under features, "
            "or set auto_gain: true in the rig file to accept it.",
        )


def _is_upscaled_from_8_bits(frame: Frame, bit_depth: int) -> bool:
    levels = np.unique(frame.pixels)
    if not 1 < len(levels) <= 256:
        return False
    # Noise puts raw counts on adjacent levels. Shifted or scaled 8-bit values leave gaps.
    return bool(levels[-1] < 256 or np.diff(levels).min() >= min(1 << (bit_depth - 8), 16))
