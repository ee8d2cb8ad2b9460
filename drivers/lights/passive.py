"""Light controllers that switch nothing."""

from drivers.errors import DeviceError
from drivers.interfaces import LampLevels, LightsInfo
from drivers.lights.service import DEVICE_NAME


class ReplayLights:
    """Accepts any levels, because the lighting is part of the recording."""

    def open(self) -> None:
        """Do nothing: there is no device."""

    def describe(self) -> LightsInfo:
        return LightsInfo("replay", "recorded lighting", None)

    def set(self, levels: LampLevels) -> None:
        """Ignore `levels`."""

    def read_back(self) -> LampLevels | None:
        return None

    def close(self) -> None:
        """Do nothing: there is no device."""


class NoLights(ReplayLights):
    """Ambient light only."""

    def describe(self) -> LightsInfo:
        return LightsInfo("none", "ambient light", None)

    def set(self, levels: LampLevels) -> None:
        """Reject any level above 0, so that no shot is labelled with a lighting that it lacks."""
        if any(levels.values()):
            raise DeviceError(
                DEVICE_NAME,
                "the protocol switches lamps on, but the rig has driver: none",
                "In protocol.yaml, use one lighting with no lamps, such as `lightings: {LA: {}}` "
                "and `shots: [FA-LA, FB-LA]`. Or name a light controller in rig.yaml.",
            )
