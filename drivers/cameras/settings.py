"""The rig file settings of each camera driver."""

import os
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StrictBool, StrictInt, field_validator, model_validator

from drivers.settings import PLACEHOLDER, CameraSettings

TEST_PRODUCER = "test"
"""The `producer` value that selects the test producer in the genicam wheel."""
TEST_PRODUCER_FILE = "viky.cti"

ImageDimension = Annotated[int, Field(ge=8, le=16384)]
RowCount = Annotated[int, Field(ge=0, le=4096)]
FeatureValue = StrictBool | StrictInt | float | str


class RawThermalSettings(BaseModel, frozen=True):
    """The interpretation of a real thermal camera's counts."""

    bit_depth: int = Field(default=12, ge=8, le=16)
    """Significant bits of a count. A camera that sends 8 bits is rejected unless this is 8."""
    auto_gain: bool = False
    """Accept a camera with automatic gain control. A `bit_depth` of 8 implies it."""
    kelvin_per_count: float | None = Field(default=None, gt=0)
    kelvin_offset: float = 0.0


class ReplaySettings(CameraSettings):
    """Recorded images in place of a camera."""

    driver: Literal["replay"]
    manifest: Path | None = None
    """Each still is the manifest's image of the current subject, week and condition."""
    video: Path | None = None
    """A video file that is played in a loop at its own frame rate."""

    @model_validator(mode="before")
    @classmethod
    def _set_stills_for_manifest(cls, data: object) -> object:
        if isinstance(data, dict) and data.get("manifest"):
            return {**data, "stills": True}
        return data

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if (self.manifest is None) == (self.video is None):
            raise ValueError("give either manifest or video")
        return self


class GenICamSettings(CameraSettings):
    """The settings that the `genicam` and `gige` drivers share."""

    stills: Literal[False] = False
    serial: str | None = None
    features: dict[str, FeatureValue] = Field(default={}, max_length=200)
    """Written in this order at each connection, then read back."""
    record: tuple[str, ...] = Field(default=(), max_length=200)
    """Further features whose values are stored with each shot."""
    skip_rows: tuple[RowCount, RowCount] = (0, 0)
    """Telemetry rows above and below the image."""
    rate_hz: float | None = Field(default=None, gt=0, le=1000)
    """The expected frame rate of a camera that has no AcquisitionFrameRate."""
    open_timeout_s: float = Field(default=30, gt=0, le=300)


class GenICamThermalSettings(RawThermalSettings, frozen=True):
    """The additional settings of a thermal `genicam` or `gige` camera."""

    mask: int | None = Field(default=None, gt=0, le=0xFFFF)
    """The bits of a pixel that hold the count, for a camera that sets the others."""
    shutter_command: str | None = None
    temperature_feature: str | None = None
    """The feature with the sensor temperature, which is stored with each shot."""


class GenTLSettings(GenICamSettings):
    """A GenICam camera behind a GenTL producer."""

    driver: Literal["genicam"]
    producer: str | None = None
    """The vendor's .cti file. By default, all those in GENICAM_GENTL64_PATH."""
    buffers: int = Field(default=32, ge=3, le=1024)

    @property
    def is_test_device(self) -> bool:
        return Path(self.producer or "").name in (TEST_PRODUCER, TEST_PRODUCER_FILE)


class GenTLThermalSettings(GenTLSettings, GenICamThermalSettings):
    """A thermal camera behind a GenTL producer."""


class GigeSettings(GenICamSettings):
    """A GigE Vision camera, without vendor software."""

    driver: Literal["gige"]
    address: str | None = None
    """The camera's IPv4 address. Discovery is then limited to the interface that reaches it."""
    packet_size: int | None = Field(default=None, ge=576, le=16000)
    """Stream packet size in bytes. By default, the largest that the network path carries."""

    @field_validator("address")
    @classmethod
    def _validate_address(cls, address: str | None) -> str | None:
        if address not in (None, PLACEHOLDER):
            try:
                IPv4Address(address)
            except ValueError:
                raise ValueError("give an IPv4 address, such as 169.254.1.10") from None
        return address

    @model_validator(mode="after")
    def _validate_selector(self) -> Self:
        if self.serial is None and self.address is None:
            raise ValueError("give address or serial (`station devices --network` lists them)")
        return self

    @property
    def is_test_device(self) -> bool:
        return (self.address or "").startswith("127.")


class GigeThermalSettings(GigeSettings, GenICamThermalSettings):
    """A thermal GigE Vision camera."""


class UvcSettings(CameraSettings):
    """The settings that visible and thermal USB video class cameras share."""

    driver: Literal["uvc"]
    stills: Literal[False] = False
    serial: str | None = None
    """The USB serial number."""
    device: StrictInt | str | None = None
    """An index, device path or model name, for a camera with no serial number."""
    rate_hz: float | None = Field(default=None, gt=0, le=1000)
    fourcc: str | None = Field(default=None, pattern=r"^[ -~]{4}$")
    """The pixel format to request. For a thermal camera, the container of its 16-bit counts."""

    @model_validator(mode="after")
    def _validate_selector(self) -> Self:
        if (self.serial is None) == (self.device is None):
            raise ValueError("give either serial or device (`station devices` lists them)")
        if isinstance(self.device, str) and "://" in self.device:
            raise ValueError("device must be an index, a path or a model name, not a URL")
        return self


class UvcVisibleSettings(UvcSettings):
    """A webcam."""

    width: ImageDimension | None = None
    height: ImageDimension | None = None
    """Without `width` and `height`, the camera's size nearest to 1920×1080 is used."""
    exposure: float | Literal["auto"] | None = None
    """Overrides `exposure_ms`. The unit is 0.1 ms on Linux, and log2 of seconds on Windows."""
    exposure_ms: Annotated[float, Field(ge=0.1, le=1000)] | Literal["auto"] | None = None
    """Rounded to the back end's unit."""
    white_balance_k: float | Literal["auto"]
    focus: float | Literal["auto", "fixed"]
    """`fixed` is for a lens with no focus motor."""
    gain: float | None = None

    @model_validator(mode="after")
    def _validate_size_and_exposure(self) -> Self:
        if (self.width is None) != (self.height is None):
            raise ValueError("give both width and height, or neither")
        if self.exposure is None and self.exposure_ms is None:
            raise ValueError("give exposure_ms: a number, or auto")
        return self


class UvcThermalSettings(UvcSettings, RawThermalSettings):
    """A thermal core with a USB video class interface."""

    width: ImageDimension
    height: ImageDimension
    """Image height without `skip_rows`."""
    skip_rows: tuple[RowCount, RowCount] = (0, 0)
    """Telemetry or preview rows above and below the image."""
    core: Literal["boson", "lepton"] | None = None
    """The command protocol for shutter correction and radiometry."""
    control_port: str | None = None
    """A Boson's serial port. By default it is found by its USB ID."""
    emissivity: float = Field(default=0.98, ge=0.5, le=1)
    """Written to a radiometric `core`. The default is that of skin."""
    reflected_temperature_k: float = Field(default=295.15, ge=230, le=350)
    """Written to a radiometric `core`: the temperature of the room."""

    @model_validator(mode="after")
    def _validate_core(self) -> Self:
        if self.control_port and (self.core != "boson" or "://" in self.control_port):
            raise ValueError("control_port must be a serial port, and needs core: boson")
        is_default = (self.emissivity, self.reflected_temperature_k) == (0.98, 295.15)
        if self.core is None and not is_default:
            raise ValueError("emissivity and reflected_temperature_k need core: boson or lepton")
        return self


class DslrSettings(CameraSettings):
    """A tethered camera, through gphoto2."""

    driver: Literal["dslr"]
    stills: Literal[True] = True
    serial: str | None = None
    latency_ms: float = Field(default=-100.0, ge=-5000, le=0)
    """The negated shutter lag, because a still is timestamped at its trigger."""
    silence_s: float = Field(default=20, gt=0, le=120)
    config: dict[str, str | StrictInt | float] = Field(default={}, max_length=200)
    """gphoto2 settings, written in this order at each connection, then read back."""
    live_view: bool = True
    """Stream the camera's preview between shots, if it has one."""

    @property
    def is_test_device(self) -> bool:
        return "VCAMERADIR" in os.environ  # gphoto2 then offers only its virtual camera.
