"""Drivers from other packages, registered through entry points.

An entry point's name is the `driver` of the rig file, its group is one of `ENTRY_POINT_GROUPS`,
and its object is a subclass of the group's settings class.
"""

from abc import abstractmethod

from drivers.cameras.settings import RawThermalSettings
from drivers.clock import Clock
from drivers.interfaces import Camera, Lights, ThermalCamera
from drivers.settings import CameraSettings, DeviceSettings, LightsSettings


class VisibleCameraPlugin(CameraSettings):
    """Base class for the settings of a third-party visible camera."""

    driver: str

    @abstractmethod
    def create_camera(self, name: str, clock: Clock) -> Camera:
        """Return the closed driver. Its errors use `name`, and its timestamps use `clock`."""


class ThermalCameraPlugin(CameraSettings, RawThermalSettings):
    """Base class for the settings of a third-party thermal camera."""

    driver: str

    @abstractmethod
    def create_camera(self, name: str, clock: Clock) -> ThermalCamera:
        """Return the closed driver. Its errors use `name`, and its timestamps use `clock`."""


class LightsPlugin(LightsSettings):
    """Base class for the settings of a third-party light controller."""

    driver: str

    @abstractmethod
    def create_controller(self) -> Lights:
        """Return the closed driver."""


ENTRY_POINT_GROUPS = {
    "thermal": "face_station.thermal",
    "visible": "face_station.visible",
    "lights": "face_station.lights",
}
"""Entry point group by rig file section."""
_BASE_CLASSES: dict[str, type[DeviceSettings]] = {
    "thermal": ThermalCameraPlugin,
    "visible": VisibleCameraPlugin,
    "lights": LightsPlugin,
}


def list_plugin_drivers(section: str) -> list[str]:
    """Return the names of the installed drivers for a rig file `section`, without loading them."""
    from importlib.metadata import entry_points

    return sorted({entry.name.lower() for entry in entry_points(group=ENTRY_POINT_GROUPS[section])})


def load_plugin(section: str, driver: str) -> type[DeviceSettings] | None:
    """Import the settings class of an installed driver.

    Args:
        section: "thermal", "visible" or "lights".
        driver: Lower-case entry point name.

    Returns:
        The class, or None if no package registers `driver`.

    Raises:
        ValueError: Several packages register `driver`, or its entry point is invalid.
    """
    from importlib.metadata import entry_points

    entries = {
        entry.value: entry
        for entry in entry_points(group=ENTRY_POINT_GROUPS[section])
        if entry.name.lower() == driver
    }
    if not entries:
        return None
    if len(entries) > 1:
        raise ValueError(f"driver {driver} is registered as {' and '.join(entries)}. Uninstall one")
    [entry] = entries.values()
    try:
        settings_class = entry.load()
    except Exception as error:  # Importing third-party code can raise anything.
        raise ValueError(
            f"driver {driver} failed to load from {entry.value}: {error!r}. Reinstall its package"
        ) from None
    base_class = _BASE_CLASSES[section]
    if (
        not isinstance(settings_class, type)
        or not issubclass(settings_class, base_class)
        or settings_class.__abstractmethods__
    ):
        raise ValueError(
            f"driver {driver} ({entry.value}) does not implement "
            f"drivers.plugins.{base_class.__name__}. Update its package"
        )
    return settings_class
