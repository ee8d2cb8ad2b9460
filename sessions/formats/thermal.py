"""Thermal images: their stored values, the counts that algorithms use, and temperatures."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sessions.formats.images import Pixels
from sessions.model import FrameMetadata

ZERO_CELSIUS_K = 273.15
_SKIN_K = 306.0
_MAX_COUNT = 65535


class LinearScale(NamedTuple):
    """The conversion kelvin = value × `kelvin_per_count` + `kelvin_offset`."""

    kelvin_per_count: float
    kelvin_offset: float

    def convert_to_kelvin(self, values: Pixels) -> NDArray[np.float64]:
        """Return the temperatures of `values`."""
        return values.astype(np.float64) * self.kelvin_per_count + self.kelvin_offset


class PlanckScale(NamedTuple):
    """The conversion kelvin = `b` / ln(`r` / (value + `o`) + `f`) of a radiometric camera."""

    r: float
    b: float
    f: float
    o: float

    def convert_to_kelvin(self, values: Pixels) -> NDArray[np.float64]:
        """Return the temperatures of `values`; NaN for a value outside the curve."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(
                self.b / np.log(self.r / (values.astype(np.float64) + self.o) + self.f)
            )

    def compute_tangent(self, kelvin: float) -> LinearScale:
        """Return the linear scale that touches this curve at `kelvin`."""
        exponential = math.exp(self.b / kelvin)
        signal = self.r / (exponential - self.f)
        slope = kelvin**2 * self.r / (self.b * exponential * signal**2)
        return LinearScale(slope, kelvin - slope * (signal - self.o))


TemperatureScale = LinearScale | PlanckScale

UNIT_SCALES = {
    "celsius": LinearScale(1.0, ZERO_CELSIUS_K),
    "fahrenheit": LinearScale(5 / 9, ZERO_CELSIUS_K - 32 * 5 / 9),
    "kelvin": LinearScale(1.0, 0.0),
    "centikelvin": LinearScale(0.01, 0.0),
}
COUNTS = "counts"
"""The unit, and the encoding, of values that rise with temperature on no scale of their own."""
_UNIT_SPELLINGS = {"c": "celsius", "f": "fahrenheit", "k": "kelvin", "ck": "centikelvin"}
# The highest temperature, in °C, that the warmest 1% of a scene with a face plausibly has. It is
# lower for Fahrenheit so that 8-bit grey levels stored as floats do not pass for it.
_MAX_PLAUSIBLE_PEAK_C = {"celsius": 100, "fahrenheit": 50, "kelvin": 150}


@dataclass(frozen=True, eq=False)
class ThermalImage:
    """A decoded thermal image.

    Attributes:
        values: The upright matrix (H, W) as stored: counts, temperatures, or a palette's indices.
        encoding: How the file encodes them; see `ImageFile.encoding`.
        scale: The conversion of `values` to kelvin, if it is known.
    """

    values: Pixels
    encoding: str = COUNTS
    scale: TemperatureScale | None = None

    @cached_property
    def counts(self) -> Pixels:
        """The image as uint8 or uint16. Temperatures become hundredths of a kelvin."""
        if self.values.dtype in (np.uint8, np.uint16):
            return self.values
        step, origin = self._quantisation
        counts = (self.values.astype(np.float64) - origin) / step
        counts[~np.isfinite(counts)] = counts[np.isfinite(counts)].min()
        return np.asarray(np.rint(counts).clip(0, _MAX_COUNT), np.uint16)

    @property
    def kelvin(self) -> NDArray[np.float32] | None:
        """The temperatures, or None if the scale is unknown."""
        return self.scale and self.scale.convert_to_kelvin(self.values).astype(np.float32)

    @property
    def count_scale(self) -> LinearScale | None:
        """The scale of `counts`; for a Planck curve, its tangent at the temperature of skin."""
        if self.scale is None:
            return None
        scale = self.scale
        slope, offset = scale.compute_tangent(_SKIN_K) if isinstance(scale, PlanckScale) else scale
        step, origin = self._quantisation
        return LinearScale(slope * step, slope * origin + offset)

    @cached_property
    def _quantisation(self) -> tuple[float, float]:
        """The step and origin with which value = count × step + origin."""
        if self.values.dtype in (np.uint8, np.uint16):
            return 1.0, 0.0
        finite = self.values[np.isfinite(self.values)]
        low, high = float(finite.min()), float(finite.max())
        if unit := UNIT_SCALES.get(self.encoding):
            highest_k = high * unit.kelvin_per_count + unit.kelvin_offset
            step_k = max(0.01, highest_k / _MAX_COUNT)
            return step_k / unit.kelvin_per_count, -unit.kelvin_offset / unit.kelvin_per_count
        # A margin keeps the extremes away from the counts that mean a clipped pixel.
        step = (high - low) / (_MAX_COUNT / 2) or 1.0
        step = max(step, 1.0) if self.values.dtype.kind in "iu" else step
        return step, low - step * (_MAX_COUNT // 4)


def get_temperature_scale(metadata: FrameMetadata | None) -> TemperatureScale | None:
    """Return the conversion to kelvin that a thermal frame's `metadata` records, or None."""
    if metadata and metadata.planck:
        return PlanckScale(*metadata.planck)
    if metadata and metadata.kelvin_per_count:
        return LinearScale(metadata.kelvin_per_count, metadata.kelvin_offset)
    return None


def replace_temperature_scale(
    metadata: FrameMetadata, scale: TemperatureScale | None
) -> FrameMetadata:
    """Return `metadata` with `scale` in place of its conversion to kelvin."""
    slope, offset = scale if isinstance(scale, LinearScale) else (None, 0.0)
    planck = tuple(scale) if isinstance(scale, PlanckScale) else None
    return replace(metadata, kelvin_per_count=slope, kelvin_offset=offset, planck=planck)


def parse_thermal_unit(text: str) -> str:
    """Return the unit that `text` names, such as "celsius" for "°C"; "" for empty text."""
    word = text.casefold().replace("℃", "c").replace("℉", "f").strip("°º ")
    word = word.removeprefix("degrees").removeprefix("deg").strip("_. ")
    unit = _UNIT_SPELLINGS.get(word, COUNTS if word in ("raw", "count") else word)
    if unit and unit != COUNTS and unit not in UNIT_SCALES:
        raise ValueError(
            f"thermal_unit is {text!r}. Use one of: {', '.join(UNIT_SCALES)}, {COUNTS}"
        )
    return unit


def list_plausible_units(values: Pixels) -> list[str]:
    """Return the units in which `values` could show a person in ordinary surroundings."""
    measured = values[np.isfinite(values) & (values != 0)]  # 0 marks a masked pixel
    if not measured.size:
        return []
    levels = np.percentile(measured, (50, 99))
    units = []
    for unit, max_peak_c in _MAX_PLAUSIBLE_PEAK_C.items():
        median_c, peak_c = UNIT_SCALES[unit].convert_to_kelvin(levels) - ZERO_CELSIUS_K
        if -20 <= median_c <= 45 and 20 <= peak_c <= max_peak_c:
            units.append(unit)
    return units
