"""A study's settings file, study.yaml."""

from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, model_validator

from station.algorithms.geometry.registration_settings import RegistrationSettings
from station.algorithms.matching.settings import MatchingSettings
from station.algorithms.quality.settings import QualityLimits


class CaptureSettings(BaseModel, frozen=True, extra="forbid"):
    reconnect_s: float = Field(default=60, ge=0, le=3600)
    """Timeout in seconds for a disconnected device to reconnect during a visit."""


class StudySettings(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    station: str = Field(default="", max_length=100)
    """Recorded with each shot. Empty means the host name."""
    models: Path | None = None
    """Directory of dlib's model files, absolute or relative to the study."""
    title: str = Field(default="", max_length=200)
    """Title of an export's datasheet."""
    licence: str = Field(
        default="", max_length=2000, validation_alias=AliasChoices("licence", "license")
    )
    """Terms of use, for an export's datasheet."""
    citation: str = Field(default="", max_length=4000)
    """How to cite the dataset, for an export's datasheet."""
    capture: CaptureSettings = CaptureSettings()
    quality: QualityLimits = QualityLimits()
    registration: RegistrationSettings = RegistrationSettings()
    matching: MatchingSettings = MatchingSettings()

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}
