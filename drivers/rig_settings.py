"""The model of a rig file. Importing this module loads no device library."""

from typing import Annotated, Self, get_args

from pydantic import (
    Discriminator,
    Field,
    SerializeAsAny,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from drivers.cameras.settings import (
    DslrSettings,
    GenTLSettings,
    GenTLThermalSettings,
    GigeSettings,
    GigeThermalSettings,
    ReplaySettings,
    UvcThermalSettings,
    UvcVisibleSettings,
)
from drivers.lights.settings import (
    EnttecSettings,
    ManualLightsSettings,
    ModbusSettings,
    NoLightsSettings,
    RelaySettings,
    ReplayLightsSettings,
)
from drivers.plugins import (
    LightsPlugin,
    ThermalCameraPlugin,
    VisibleCameraPlugin,
    list_plugin_drivers,
    load_plugin,
)
from drivers.settings import Optics, Settings
from drivers.simulated.settings import (
    SimulatedLightsSettings,
    SimulatedThermalSettings,
    SimulatedVisibleSettings,
    SimulationSettings,
)

_BuiltinThermal = (
    SimulatedThermalSettings
    | ReplaySettings
    | GenTLThermalSettings
    | GigeThermalSettings
    | UvcThermalSettings
)
_BuiltinVisible = (
    SimulatedVisibleSettings
    | ReplaySettings
    | GenTLSettings
    | GigeSettings
    | UvcVisibleSettings
    | DslrSettings
)
_BuiltinLights = (
    SimulatedLightsSettings
    | ReplayLightsSettings
    | NoLightsSettings
    | ManualLightsSettings
    | EnttecSettings
    | ModbusSettings
    | RelaySettings
)
_BUILTIN_DRIVERS = {
    section: [get_args(model.model_fields["driver"].annotation)[0] for model in get_args(union)]
    for section, union in (
        ("thermal", _BuiltinThermal),
        ("visible", _BuiltinVisible),
        ("lights", _BuiltinLights),
    )
}
_SOFTWARE_DRIVERS = ("simulated", "replay")


def _get_origin_tag(device: object) -> str:
    is_plugin = isinstance(device, ThermalCameraPlugin | VisibleCameraPlugin | LightsPlugin)
    return "plugin" if is_plugin else "builtin"


AnyThermalSettings = Annotated[
    Annotated[_BuiltinThermal, Field(discriminator="driver"), Tag("builtin")]
    | Annotated[SerializeAsAny[ThermalCameraPlugin], Tag("plugin")],
    Discriminator(_get_origin_tag),
]
AnyVisibleSettings = Annotated[
    Annotated[_BuiltinVisible, Field(discriminator="driver"), Tag("builtin")]
    | Annotated[SerializeAsAny[VisibleCameraPlugin], Tag("plugin")],
    Discriminator(_get_origin_tag),
]
AnyLightsSettings = Annotated[
    Annotated[_BuiltinLights, Field(discriminator="driver"), Tag("builtin")]
    | Annotated[SerializeAsAny[LightsPlugin], Tag("plugin")],
    Discriminator(_get_origin_tag),
]


class RigSettings(Settings):
    """The devices of a rig and their geometry."""

    thermal: AnyThermalSettings | None = None
    visible: AnyVisibleSettings | None = None
    lights: AnyLightsSettings
    registered: bool = True
    """False if the two cameras see different scenes, so that eyes cannot be transferred."""
    optics: Optics = Optics()
    simulation: SimulationSettings = SimulationSettings()

    @field_validator("thermal", "visible", "lights", mode="before")
    @classmethod
    def _resolve_driver(cls, device: object, info: ValidationInfo) -> object:
        if not isinstance(device, dict):
            return device
        if not device.get("driver"):
            raise ValueError("add a line that names its driver, as in the shipped rig files")
        section, driver = str(info.field_name), str(device["driver"]).lower()
        values = {**device, "driver": driver}
        if driver in _BUILTIN_DRIVERS[section]:
            return values
        if settings_class := load_plugin(section, driver):
            return settings_class.model_validate(values)
        available = ", ".join([*_BUILTIN_DRIVERS[section], *list_plugin_drivers(section)])
        raise ValueError(
            f"there is no driver {driver[:40]!r}. Install its package, or use one of: {available}"
        )

    @model_validator(mode="after")
    def _require_camera(self) -> Self:
        if self.thermal is None and self.visible is None:
            raise ValueError("a rig needs a thermal camera, a visible camera or both")
        return self

    @property
    def simulated(self) -> bool:
        """Whether any device is simulated, replayed or a test device."""
        return any(
            device and (device.driver in _SOFTWARE_DRIVERS or device.is_test_device)
            for device in (self.thermal, self.visible, self.lights)
        )

    @property
    def has_lamps(self) -> bool:
        """False if the rig uses ambient light only."""
        return not isinstance(self.lights, NoLightsSettings)

    @property
    def producers(self) -> list[str]:
        """The `producer` settings of the GenTL cameras."""
        return [
            camera.producer
            for camera in (self.thermal, self.visible)
            if isinstance(camera, GenTLSettings) and camera.producer
        ]

    @property
    def needs_real_time(self) -> bool:
        """False if every device follows the injected clock, which may then be virtual."""
        return any(
            device and device.driver not in (*_SOFTWARE_DRIVERS, "none")
            for device in (self.thermal, self.visible, self.lights)
        )
