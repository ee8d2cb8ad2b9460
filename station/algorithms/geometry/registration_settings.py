"""Limits for calibration and for the registration of each pair. Pixels are thermal pixels."""

from pydantic import BaseModel, Field


class RegistrationSettings(BaseModel, frozen=True, extra="forbid"):
    max_calibration_rms_px: float = Field(default=1.5, gt=0)
    """A calibration whose held-out error is above this is not accepted without an override."""
    max_calibration_age_days: float = Field(default=30, gt=0)
    """The age at which a new calibration is due."""
    max_lean_m: float = Field(default=0.25, ge=0, le=2)
    """The largest deviation of a face from the nominal subject distance."""
    max_shift_px: float = Field(default=16, ge=1, le=100)
    """The search radius beyond the shift that a lean explains."""
    min_score: float = Field(default=0.3, gt=0, lt=1)
    """The minimum correlation of edge orientations, from 0 to 1, for a match."""
    max_residual_px: float = Field(default=2.0, gt=0)
    """A larger shift that no lean explains indicates calibration drift."""
    alarm_shots: int = Field(default=2, ge=1, le=100)
    """The number of consecutive shots above `max_residual_px` that raises the drift alarm."""
