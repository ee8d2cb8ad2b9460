"""The parts of a rig file that describe simulated devices and their scene."""

from typing import Any, Literal

from pydantic import Field

from drivers.settings import CameraSettings, LightsSettings, Settings

THERMAL_LATENCY_MS = 20.0
VISIBLE_LATENCY_MS = 60.0
NOMINAL_EXPOSURE_MS, LAMP_TEMPERATURE_K, SHARP_FOCUS = 25.0, 5000.0, 50.0
"""The visible camera's controls that give a correct image."""
VISIBLE_CONTROLS = {
    "exposure_ms": ("Exposure (ms)", (1.0, 100.0)),
    "white_balance_k": ("White balance (K)", (2800.0, 7500.0)),
    "focus": ("Focus", (0.0, 100.0)),
}
"""The label and the limits of each."""


def _declare_control(name: str, default: float) -> Any:
    minimum, maximum = VISIBLE_CONTROLS[name][1]
    return Field(default=default, ge=minimum, le=maximum)


class SimulatedCameraSettings(CameraSettings):
    driver: Literal["simulated"] = "simulated"
    aligned: Literal[False] = False
    """A simulated camera sees the whole scene, never a face crop."""


class SimulatedThermalSettings(SimulatedCameraSettings):
    width: int = Field(default=320, ge=32, le=1280)
    height: int = Field(default=240, ge=24, le=1024)
    bit_depth: int = Field(default=12, ge=8, le=16)
    rate_hz: float = Field(default=60.0, ge=1, le=240)
    latency_ms: float = Field(default=THERMAL_LATENCY_MS, ge=-5000, le=5000)
    correction_interval_s: float = Field(default=180.0, ge=2)
    """The time from a correction to the next automatic one."""


class SimulatedVisibleSettings(SimulatedCameraSettings):
    width: int = Field(default=1600, ge=32, le=4096)
    height: int = Field(default=1200, ge=24, le=3072)
    rate_hz: float = Field(default=30.0, ge=1, le=240)
    latency_ms: float = Field(default=VISIBLE_LATENCY_MS, ge=-5000, le=5000)
    exposure_ms: float = _declare_control("exposure_ms", NOMINAL_EXPOSURE_MS)
    white_balance_k: float = _declare_control("white_balance_k", LAMP_TEMPERATURE_K)
    focus: float = _declare_control("focus", SHARP_FOCUS)


class SimulatedLightsSettings(LightsSettings):
    driver: Literal["simulated"] = "simulated"


class SimulationSettings(Settings):
    seed: int = Field(default=0, ge=0)
    """With a subject's ID, this determines their appearance."""
    range_scans: bool = False
    """Add a range scan to each shot."""
    thermal_latency_ms: float = Field(default=THERMAL_LATENCY_MS, ge=0, le=500)
    """The true latency. The camera's `latency_ms` is the value that the station assumes."""
    visible_latency_ms: float = Field(default=VISIBLE_LATENCY_MS, ge=0, le=500)
