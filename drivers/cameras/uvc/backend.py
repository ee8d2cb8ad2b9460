"""The differences between OpenCV's video back ends."""

import math
import sys
from dataclasses import dataclass

import cv2

# DirectShow has its own names for some formats.
_FOURCC_ALIASES = {"YUY2": "YUYV", "Y800": "GREY"}


@dataclass(frozen=True)
class Backend:
    """The conventions of one back end.

    Attributes:
        api: The `cv2.CAP_*` identifier.
        auto_exposure: The value of `CAP_PROP_AUTO_EXPOSURE` for automatic exposure.
        manual_exposure: Its value for manual exposure.
        white_balance_property: The property that takes a colour temperature.
    """

    api: int
    auto_exposure: int = 1
    manual_exposure: int = 0
    white_balance_property: int = cv2.CAP_PROP_WB_TEMPERATURE

    @property
    def is_v4l2(self) -> bool:
        """Only V4L2 reports the automatic modes, and timestamps frames on the host's clock."""
        return self.api == cv2.CAP_V4L2

    def encode_exposure(self, exposure_ms: float) -> float:
        """Return the nearest value of `CAP_PROP_EXPOSURE`: 0.1 ms on V4L2, else log2 of seconds."""
        return float(round(10 * exposure_ms if self.is_v4l2 else math.log2(exposure_ms / 1000)))

    def decode_exposure_ms(self, value: float) -> float:
        """Return the exposure time of a `CAP_PROP_EXPOSURE` value."""
        return value / 10 if self.is_v4l2 else 1000 * 2 ** min(value, 0)

    def encode_fourcc(self, fourcc: str) -> int:
        """Return the `CAP_PROP_FOURCC` value of a format, under this back end's name for it."""
        fourcc = normalize_fourcc(fourcc)
        if self.api == cv2.CAP_DSHOW:
            fourcc = {name: alias for alias, name in _FOURCC_ALIASES.items()}.get(fourcc, fourcc)
        return int.from_bytes(fourcc.encode(), "little")


def select_backend() -> Backend:
    """Return the back end for this operating system and OpenCV version."""
    platform: str = sys.platform
    if platform == "linux":
        return Backend(cv2.CAP_V4L2, auto_exposure=3, manual_exposure=1)
    if platform == "darwin":
        return Backend(cv2.CAP_AVFOUNDATION)
    if (cv2.getVersionMajor(), cv2.getVersionMinor()) < (4, 13):
        return Backend(cv2.CAP_DSHOW, white_balance_property=cv2.CAP_PROP_WHITE_BALANCE_BLUE_U)
    return Backend(cv2.CAP_DSHOW)


def normalize_fourcc(fourcc: str) -> str:
    """Return the V4L2 name of a format."""
    return _FOURCC_ALIASES.get(fourcc.upper(), fourcc.upper())


def decode_fourcc(value: float) -> str | None:
    """Return the format of a `CAP_PROP_FOURCC` value, or None if the back end reports none."""
    if value in (0, -1):
        return None
    code = int(value) & 0xFFFFFFFF
    characters = code.to_bytes(4, "little").decode("latin-1")
    # DirectShow reports its RGB formats by the first field of their GUID.
    is_text = characters.isascii() and characters.isprintable()
    return normalize_fourcc(characters) if is_text else f"0x{code:08X}"
