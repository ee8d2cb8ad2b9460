"""Reading and writing a GenICam camera's features by the names in the rig file."""

import math
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from drivers.cameras.genicam.child_process import summarize_error
from drivers.cameras.genicam.transport import Transport
from drivers.cameras.settings import FeatureValue
from drivers.errors import DeviceError

# A camera rounds a frame rate or an exposure time to its clock period.
_FLOAT_TOLERANCE = 0.02
# 2% of a radiometric parameter would be 6 K, or the difference between skin and the default.
_RADIOMETRIC_TOLERANCE = 0.001
_RADIOMETRIC_QUANTITIES = ("Emissivity", "Temperature", "Transmission")
_REMEDY = "Correct the rig file. `station doctor --report` lists the features and their values."


class FeatureMap:
    """The features of the camera `device`, with read-back and errors that name the feature."""

    def __init__(self, device: str, transport: Transport) -> None:
        self._device = device
        self._transport = transport

    def find_feature(self, name: str, *, allow_raw: bool = False) -> str | None:
        """Return the camera's name for a feature, or None if it has none.

        Before SFNC 2.0, ExposureTime was ExposureTimeAbs, with the same unit. `allow_raw` also
        accepts a name such as GainRaw, whose unit is device-specific.
        """
        candidates = (name, f"{name}Abs", *([f"{name}Raw"] if allow_raw else []))
        return next(filter(self._transport.has_feature, candidates), None)

    def require_feature(self, name: str, *, allow_raw: bool = False) -> str:
        """Return the result of `find_feature`, or raise `DeviceError` if there is none."""
        if actual_name := self.find_feature(name, allow_raw=allow_raw):
            return actual_name
        raise DeviceError(self._device, f"has no feature {name}", _REMEDY)

    def read_value(self, name: str) -> Any:
        """Return a feature's value, or None if it is missing or not readable now."""
        with suppress(Exception):
            return self._transport.read_value(self.require_feature(name))
        return None

    def write_value(self, name: str, value: FeatureValue) -> None:
        """Write `value` and verify it by reading back. A command is executed, whatever `value`."""
        transport, name = self._transport, self.require_feature(name)
        try:
            if transport.is_command(name):
                transport.execute_command(name)
                return
            current = transport.read_value(name)
            expected = _convert_to_type_of(current, value)
            if current != expected:  # A read-only feature may already have the value.
                transport.write_value(name, expected)
            actual = transport.read_value(name)
        except Exception as error:  # A library's own class, or a value of the wrong type.
            cause = summarize_error(error)
            with suppress(Exception):
                if choices := transport.list_choices(name):
                    cause = f"it offers {', '.join(choices)}"
            problem = f"rejected {name} = {value} ({cause})"
            raise DeviceError(self._device, problem, _REMEDY) from None
        is_radiometric = any(quantity in name for quantity in _RADIOMETRIC_QUANTITIES)
        tolerance = _RADIOMETRIC_TOLERANCE if is_radiometric else _FLOAT_TOLERANCE
        if actual != expected and not (
            isinstance(actual, float) and math.isclose(actual, expected, rel_tol=tolerance)
        ):
            problem = f"reads back {name} = {actual} after writing {value}"
            raise DeviceError(self._device, problem, _REMEDY)

    def read_all_values(self) -> dict[str, object]:
        """Return the value of every readable feature."""
        values = {name: self.read_value(name) for name in sorted(self._transport.list_features())}
        return {
            name: value for name, value in values.items() if isinstance(value, str | int | float)
        }


def _convert_to_type_of(current: object, value: FeatureValue) -> Any:
    if isinstance(current, str):
        return str(value)
    if isinstance(current, bool):
        return TypeAdapter(bool).validate_python(value)
    if isinstance(current, int):
        return int(value, 0) if isinstance(value, str) else TypeAdapter(int).validate_python(value)
    return float(value) if isinstance(current, float) else value
