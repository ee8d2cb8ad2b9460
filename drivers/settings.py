"""The base settings of cameras and light controllers, and the rig's optics."""

from typing import Annotated

from pydantic import BaseModel, Field

from drivers.errors import DeviceError

PLACEHOLDER = "CHANGE-ME"
"""Marks the values of a preset that the user must replace."""

FieldOfView = Annotated[float, Field(gt=1, lt=170)]
Offset = Annotated[float, Field(ge=-2, le=2)]


class Settings(
    BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
):
    """A section of a rig file."""


class DeviceSettings(Settings):
    """The section of one device."""

    @property
    def is_test_device(self) -> bool:
        """Whether these settings select a device that produces no real data."""
        return False

    def reject_placeholders(self, device: str) -> None:
        """Raise `DeviceError` for `device` if a value still contains `PLACEHOLDER`."""
        for name, value in self:
            if isinstance(value, str) and PLACEHOLDER in value.upper():
                raise DeviceError(
                    device,
                    f"{name} is still the placeholder {value}",
                    "Replace it in the study's rig.yaml. `station devices` lists the values "
                    "(add --network for GigE cameras).",
                )


class CameraSettings(DeviceSettings):
    """The settings that every camera driver has."""

    latency_ms: float = Field(default=0.0, ge=-5000, le=5000)
    """Time from the middle of an exposure to the frame's `host_time_s`."""
    stills: bool = False
    """Each read triggers one exposure, so identical frames do not indicate a frozen stream."""
    aligned: bool = False
    """The images are face crops, so eye detection is skipped."""
    silence_s: float = Field(default=3.5, gt=0, le=120)
    """Frame timeout: a camera that sends no frame for this long is reopened."""


class LightsSettings(DeviceSettings):
    """The settings that every light controller driver has."""

    settle_s: float = Field(default=0.5, ge=0, le=60)
    """Time for the lamps to reach their level after a change."""


class Optics(Settings):
    """The nominal camera geometry, which gives the registration until the first calibration."""

    thermal_fov_deg: FieldOfView = 24.0
    """Horizontal field of view."""
    visible_fov_deg: FieldOfView = 28.0
    """Horizontal field of view."""
    visible_offset_m: tuple[Offset, Offset, Offset] = (0.1, 0.0, 0.0)
    """Visible camera relative to the thermal one: x right, y down, z forward. Axes are parallel."""
    subject_distance_m: float = Field(default=1.5, ge=0.2, le=20)
