"""The exposure, white balance, focus and gain controls of a webcam."""

import math

import cv2

from drivers.cameras.settings import UvcVisibleSettings
from drivers.cameras.uvc.backend import Backend
from drivers.errors import DeviceError
from drivers.interfaces import CameraControl, SettingValue

# OpenCV does not report a control's range, so these are the usual ones.
_LABELS_AND_LIMITS = {
    "exposure_ms": ("Exposure (ms)", (0.5, 125.0)),
    "white_balance_k": ("White balance (K)", (2800.0, 6500.0)),
    "focus": ("Focus", (0.0, 255.0)),
}


def list_controls(settings: UvcVisibleSettings, backend: Backend) -> list[CameraControl]:
    """Return the controls with the values of `settings`."""
    values = settings.model_dump()
    if (exposure := settings.exposure) is not None:
        is_auto = exposure == "auto"
        values["exposure_ms"] = exposure if is_auto else backend.decode_exposure_ms(float(exposure))
    return [
        CameraControl(
            name, label, values[name], limits, ("auto", "fixed") if name == "focus" else ("auto",)
        )
        for name, (label, limits) in _LABELS_AND_LIMITS.items()
    ]


def apply_controls(
    device: str, capture: cv2.VideoCapture, backend: Backend, settings: UvcVisibleSettings
) -> dict[str, SettingValue]:
    """Write the controls of `settings`, and return the values read back.

    Raises:
        DeviceError: A control stays automatic, or reads back a different value.
    """
    exposure = settings.exposure
    if exposure is None and (exposure_ms := settings.exposure_ms) is not None:
        exposure = exposure_ms if exposure_ms == "auto" else backend.encode_exposure(exposure_ms)
    exposure_modes = (backend.manual_exposure, backend.auto_exposure)
    white_balance = backend.white_balance_property
    controls = (
        ("exposure", exposure, cv2.CAP_PROP_EXPOSURE, cv2.CAP_PROP_AUTO_EXPOSURE, exposure_modes),
        ("white_balance_k", settings.white_balance_k, white_balance, cv2.CAP_PROP_AUTO_WB, (0, 1)),
        ("focus", settings.focus, cv2.CAP_PROP_FOCUS, cv2.CAP_PROP_AUTOFOCUS, (0, 1)),
    )
    values: dict[str, SettingValue] = {}
    for name, requested, value_property, mode_property, (manual, automatic) in controls:
        if requested == "auto":
            capture.set(mode_property, automatic)
        if isinstance(requested, str):
            values[name] = requested
        elif requested is not None:
            capture.set(mode_property, manual)
            if backend.is_v4l2 and capture.get(mode_property) == automatic:
                raise _create_control_error(device, name, "stays automatic")
            values[name] = _write_property(device, capture, name, value_property, requested)
    if settings.gain is not None:
        values["gain"] = _write_property(device, capture, "gain", cv2.CAP_PROP_GAIN, settings.gain)
    if isinstance(actual := values["exposure"], float):
        values["exposure_ms"] = backend.decode_exposure_ms(actual)
    return values


def _write_property(
    device: str, capture: cv2.VideoCapture, name: str, property_id: int, requested: float
) -> float:
    capture.set(property_id, requested)
    actual = float(capture.get(property_id))
    if not math.isclose(actual, requested, rel_tol=0.05, abs_tol=0.5):  # Controls have a step size.
        raise _create_control_error(device, name, f"reads back as {actual:g}, not {requested:g}")
    return actual


def _create_control_error(device: str, name: str, problem: str) -> DeviceError:
    return DeviceError(
        device,
        f"its {name} {problem}",
        f"In the rig file, set its {name} to a value that the camera accepts, or to auto.",
    )
