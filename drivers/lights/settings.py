"""The rig file settings of each light controller driver."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from drivers.settings import LightsSettings, Settings

Channel = Annotated[int, Field(ge=0)]
DmxChannel = Annotated[int, Field(ge=1, le=512)]


class Channels(Settings):
    """The controller's number for each lamp, as seen from behind the cameras."""

    left: Channel
    centre: Channel
    right: Channel

    @model_validator(mode="after")
    def _validate_distinct_channels(self) -> Self:
        if len({self.left, self.centre, self.right}) < 3:
            raise ValueError("left, centre and right need distinct channels")
        return self


class ManualLightsSettings(LightsSettings):
    driver: Literal["manual"]


class NoLightsSettings(LightsSettings):
    """Ambient light only."""

    driver: Literal["none"]
    settle_s: float = Field(default=0.0, ge=0, le=60)


class ReplayLightsSettings(LightsSettings):
    driver: Literal["replay"]
    settle_s: float = Field(default=0.0, ge=0, le=60)


class SerialLightsSettings(LightsSettings):
    channel_range: ClassVar[range] = range(256)

    serial: str | None = None
    """The USB serial number of the controller or its adapter."""
    port: str | None = None
    """Such as COM3 or /dev/ttyUSB0, for a controller with no serial number."""
    baud: int = Field(default=9600, ge=300, le=4_000_000)
    timeout_s: float = Field(default=0.5, gt=0, le=10)
    """The timeout for a reply."""
    channels: Channels

    @model_validator(mode="after")
    def _validate_port_and_channels(self) -> Self:
        if (self.serial is None) == (self.port is None):
            raise ValueError("give either serial or port (`station devices` lists them)")
        if "://" in (self.port or ""):
            raise ValueError("port must be a serial port, not a URL")
        allowed = self.channel_range
        if any(channel not in allowed for _, channel in self.channels):
            raise ValueError(f"channels run from {allowed[0]} to {allowed[-1]}")
        return self


class EnttecSettings(SerialLightsSettings):
    channel_range: ClassVar[range] = range(1, 513)

    driver: Literal["enttec"]
    full: int = Field(default=255, ge=1, le=255)
    """The DMX value of a lamp that is fully on."""
    fixed: dict[DmxChannel, Annotated[int, Field(ge=0, le=255)]] = Field(default={})
    """Other channels and their constant values, such as a fixture's colour temperature."""


class ModbusSettings(SerialLightsSettings):
    channel_range: ClassVar[range] = range(2000)  # As many coils as one request can read.

    driver: Literal["modbus"]
    address: int = Field(default=1, ge=1, le=255)
    parity: Literal["N", "E", "O"] = "N"


class RelayCommands(Settings):
    """`{n}` is the channel. In hex, `{sum}` is the low byte of the sum of the preceding bytes."""

    format: Literal["text", "hex"]
    switch_on: str
    switch_off: str
    read: str | None = None
    reply_end: str | None = Field(default=None, min_length=1)
    """The terminator of every reply. If None, the board sends no replies."""
    echo: bool = False
    """Replies begin with the command."""
    reply_on: str = Field(default="on", min_length=1)
    reply_off: str = Field(default="off", min_length=1)

    @model_validator(mode="after")
    def _validate_templates(self) -> Self:
        if self.read and not self.reply_end:
            raise ValueError("read needs reply_end")
        for template in (self.switch_on, self.switch_off, self.read):
            if template is not None and "{n}" not in template:
                raise ValueError(f"{template!r} has no {{n}} for the channel")
        for template in (self.switch_on, self.switch_off, self.read, self.reply_end):
            self.encode_command(template or "")
        if self.read and self.encode_command(self.reply_on) == self.encode_command(self.reply_off):
            raise ValueError("reply_on and reply_off must differ")
        return self

    def encode_command(self, template: str, channel: int = 0) -> bytes:
        """Return the bytes of `template` for `channel`."""
        if self.format == "text":
            # YAML expands these only between double quotes.
            text = template.replace(r"\r", "\r").replace(r"\n", "\n")
            return text.replace("{n}", str(channel)).encode("ascii")
        data = b""
        for token in template.replace("{n}", f"{channel:02x}").split():
            data += bytes([sum(data) & 0xFF]) if token == "{sum}" else bytes.fromhex(token)
        return data


class RelaySettings(SerialLightsSettings):
    driver: Literal["relays"]
    commands: RelayCommands
