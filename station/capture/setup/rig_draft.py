"""The contents of a rig file while it is edited. It opens no device."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import yaml

from drivers.discovery import DiscoveredDevice
from drivers.rig_settings import RigSettings
from drivers.settings import Optics, Settings
from station.capture.setup.choices import DeviceChoice, Role
from station.errors import StationError
from station.settings import yaml_loader
from station.settings.shipped import find_shipped_file

OPTICS = "optics"

# By driver, the settings that select a device. Each excludes the others.
_SELECTOR_KEYS: Mapping[str, tuple[str, ...]] = {
    "uvc": ("serial", "device"),
    "gige": ("serial", "address"),
    "genicam": ("serial",),
    "dslr": ("serial",),
    **dict.fromkeys(("enttec", "modbus", "relays"), ("serial", "port")),
}
_TRANSPORT_KEYS = ("producer", "buffers", "packet_size")
_TEXT_LABELS = {
    "serial": "Serial number",
    "device": "Device",
    "address": "IP address",
    "port": "Port",
    "producer": "GenTL producer (.cti)",
}
_OFFSET_KEYS = ("offset_x_m", "offset_y_m")


@dataclass(frozen=True)
class DeviceControl:
    """An editable setting: a number if it has a range, one of `choices`, or else text."""

    key: str
    label: str
    value: float | str
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    step: float | None = None

    @property
    def supports_auto(self) -> bool:
        return "auto" in self.choices


def dump_settings(settings: Settings) -> dict[str, Any]:
    """Return the values of `settings` that were given explicitly, as plain YAML types."""
    return settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def load_preset(name: str) -> dict[str, Any]:
    return dump_settings(yaml_loader.load_model(find_shipped_file("rigs", name), RigSettings))


class RigDraft:
    """Every edit is validated, and an invalid one raises `StationError` and changes nothing."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values: dict[str, Any] = copy.deepcopy(values) or {"lights": {"driver": "none"}}

    @property
    def has_camera(self) -> bool:
        return "thermal" in self.values or "visible" in self.values

    def build_settings(self) -> RigSettings:
        if not self.has_camera:
            raise StationError("Choose a thermal camera, a visible camera or both.")
        return yaml_loader.validate_model(self.values, RigSettings, "The rig")

    def format_yaml(self) -> str:
        body = yaml.safe_dump(dump_settings(self.build_settings()), sort_keys=False)
        return f"# Written by the console's setup. `station doctor` checks it.\n{body}"

    def set_section(self, role: str, section: dict[str, Any] | None) -> None:
        with self._edit_draft():
            self.values.pop(role, None)
            if section:
                self.values[role] = copy.deepcopy(section)

    def apply_choice(self, role: Role, choice: DeviceChoice) -> None:
        """Take the device of `choice` from its preset, with the optics that belong to it."""
        assert choice.preset
        preset = load_preset(choice.preset)
        keys = [] if role == "lights" else [f"{role}_fov_deg"]
        # The thermal camera has the fewest pixels, so it decides where the subject sits.
        if role == "thermal" or (role == "visible" and "thermal" not in self.values):
            keys.append("subject_distance_m")
        with self._edit_draft():
            self.values[role] = preset[role]
            optics = {key: value for key, value in preset[OPTICS].items() if key in keys}
            self.values.setdefault(OPTICS, {}).update(optics)

    def attach_device(self, role: Role, device: DiscoveredDevice) -> None:
        """Make the section of `role` select the discovered `device`."""
        with self._edit_draft():
            section = self.values[role]
            stale_keys = _SELECTOR_KEYS.get(section["driver"], ())
            if role != "lights" and section["driver"] != device.kind:
                section["driver"] = device.kind
                stale_keys += _TRANSPORT_KEYS
            for key in stale_keys:
                section.pop(key, None)
            section.update(device.selector)

    def assign_channel(self, lamp: str, channel: int) -> None:
        """Give `channel` to `lamp`. A lamp that had it takes the previous channel of `lamp`."""
        with self._edit_draft():
            channels = self.values["lights"].get("channels", {})
            if lamp not in channels:
                raise StationError(f"These lights have no channel for a lamp named {lamp!r}.")
            for other in [name for name, number in channels.items() if number == channel]:
                channels[other] = channels[lamp]
            channels[lamp] = channel

    def list_controls(self, role: str) -> list[DeviceControl]:
        """List the settings of `role`, or of `OPTICS`, that need no open device."""
        if role == OPTICS:
            return list(self._iter_optics_controls())
        section = self.values.get(role, {})
        driver = section.get("driver", "")
        keys = _SELECTOR_KEYS.get(driver, ()) + (("producer",) if driver == "genicam" else ())
        controls = [
            DeviceControl(key, _TEXT_LABELS[key], str(section.get(key, ""))) for key in keys
        ]
        for lamp, channel in section.get("channels", {}).items():
            controls.append(DeviceControl(lamp, f"Channel, {lamp} lamp", channel, 0, 512, step=1))
        return controls

    def set_control(self, role: str, key: str, value: float | str) -> None:
        """Change one of `list_controls(role)`. Empty text removes the setting."""
        if key not in [control.key for control in self.list_controls(role)]:
            raise StationError(f"{role} has no setting {key!r} to change.")
        with self._edit_draft():
            if key in _TEXT_LABELS:
                self._set_text(self.values[role], key, str(value).strip())
            elif role != OPTICS:
                self.assign_channel(key, round(_parse_number(key, value)))
            elif key in _OFFSET_KEYS:
                offset_m = list(self._get_optics().visible_offset_m)
                offset_m[_OFFSET_KEYS.index(key)] = _parse_number(key, value)
                self.values.setdefault(OPTICS, {})["visible_offset_m"] = offset_m
            else:
                self.values.setdefault(OPTICS, {})[key] = _parse_number(key, value)

    def _get_optics(self) -> Optics:
        return yaml_loader.validate_model(self.values.get(OPTICS, {}), Optics, "The optics")

    def _iter_optics_controls(self) -> Iterator[DeviceControl]:
        optics = self._get_optics()
        distance_m = optics.subject_distance_m
        yield DeviceControl(
            "subject_distance_m", "Subject distance (m)", distance_m, 0.2, 20, step=0.05
        )
        for role in filter(self.values.__contains__, ("thermal", "visible")):
            key, label = f"{role}_fov_deg", f"{role.capitalize()} field of view, horizontal (°)"
            yield DeviceControl(key, label, getattr(optics, key), 2, 169, step=1)
        if "thermal" in self.values and "visible" in self.values:
            for index, direction in enumerate(("right of", "below")):
                label, offset_m = (
                    f"Visible camera {direction} thermal (m)",
                    optics.visible_offset_m[index],
                )
                yield DeviceControl(_OFFSET_KEYS[index], label, offset_m, -2, 2, step=0.01)

    @staticmethod
    def _set_text(section: dict[str, Any], key: str, text: str) -> None:
        selector_keys = _SELECTOR_KEYS[section["driver"]]
        for stale_key in selector_keys if text and key in selector_keys else (key,):
            section.pop(stale_key, None)
        if text:
            section[key] = int(text) if key == "device" and text.isdecimal() else text

    @contextmanager
    def _edit_draft(self) -> Iterator[None]:
        previous_values = copy.deepcopy(self.values)
        try:
            yield
            self._get_optics()
            if self.has_camera:
                self.build_settings()
        except BaseException:
            self.values = previous_values
            raise


def _parse_number(key: str, value: float | str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(value)):
            return number
    raise StationError(f"{key} is {value!r}. Give a number.")
