"""Changing how the thermal image of a stored shot is decoded. Its raw file is never modified."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from sessions.formats.decoding import DecodedFile, DecodingHints, inspect_file
from sessions.formats.images import ImageError, read_source
from sessions.formats.thermal import (
    COUNTS,
    TemperatureScale,
    get_temperature_scale,
    replace_temperature_scale,
)
from sessions.model import CaptureMetadata, FrameMetadata, Shot
from sessions.record import Record


@dataclass(frozen=True)
class ThermalDecoding:
    """What the record stores about the reading of a thermal file."""

    encoding: str
    size: tuple[int, int]
    scale: TemperatureScale | None

    @classmethod
    def from_file(cls, decoded: DecodedFile) -> Self:
        """Return the reading that gave `decoded`."""
        return cls(
            decoded.encoding, decoded.size, decoded.thermal.scale if decoded.thermal else None
        )

    def apply_to_shot(self, record: Record, shot: Shot) -> Shot:
        """Store this reading for `shot`, invalidate its subject's checks, and return the shot."""
        capture = replace_thermal_scale(shot.capture, self.scale)
        with record.transaction():
            record.shots.invalidate_checks(shot.subject)
            return record.shots.set_image_decoding(
                shot.uuid, "thermal", encoding=self.encoding, size=self.size, capture=capture
            )


def upgrade_decoding(record: Record, shot: Shot) -> Shot:
    """Detect the encoding of a thermal image that was imported without one, and return the shot.

    A FLIR JPEG gains its counts, and a false-colour picture its palette. If the result is not
    `shot` itself, the caller must analyse it again. A file that an import would now reject keeps
    its brightness.
    """
    image = shot.images.get("thermal")
    if not shot.imported or image is None or image.encoding:
        return shot
    scale = get_temperature_scale(shot.capture.frames.get("thermal"))
    with suppress(ImageError):
        decoded = inspect_file("thermal", *read_source(image.path, ""), DecodingHints(scale=scale))
        if decoded.encoding != COUNTS:
            return ThermalDecoding.from_file(decoded).apply_to_shot(record, shot)
    return shot


def replace_thermal_scale(
    capture: CaptureMetadata, scale: TemperatureScale | None
) -> CaptureMetadata:
    """Return `capture` with `scale` as its thermal frame's conversion to kelvin."""
    metadata = capture.frames.get("thermal")
    if scale == get_temperature_scale(metadata):
        return capture
    frame = replace_temperature_scale(metadata or FrameMetadata(), scale)
    return replace(capture, frames={**capture.frames, "thermal": frame})
