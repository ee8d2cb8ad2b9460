"""Calibration from the study's own cameras, from opening the rig to the solution."""

from collections.abc import Callable

from drivers.clock import SystemClock, VirtualClock
from station.calibration.store import CalibrationCandidate
from station.capture.calibration_guide import CalibrationGuide
from station.capture.devices import create_rig
from station.capture.events import Listener
from station.capture.reconnect import retry_on_disconnect
from station.context import StudyContext
from station.errors import StationError

_MOVE_INTERVAL_S = 4.0
"""The time to move the target between views that are taken without a key press."""
_RECONNECT_TIMEOUT_S = 120.0


def calibrate_from_rig(
    context: StudyContext,
    *,
    view_count: int,
    side_mm: float | None,
    capture_views: Callable[[CalibrationGuide], object] | None,
    show_message: Callable[[str], object],
    prompt_operator: Callable[[str], object] | None,
    listener: Listener | None,
) -> CalibrationCandidate:
    """Capture `view_count` views of the target and solve. See `Study.calibration_from_rig`."""
    if context.rig is None:
        raise StationError(
            f"{context.path} has no cameras. Calibrate from images with --pairs DIR, "
            "or give it a rig with: station rig STUDY NAME_OR_FILE"
        )
    devices = context.rig.thermal, context.rig.visible, context.rig.lights
    is_simulated = all(device and device.driver == "simulated" for device in devices)
    rig = create_rig(context, VirtualClock() if is_simulated else SystemClock(), prompt_operator)
    guide = CalibrationGuide(context, rig, view_count=view_count, side_mm=side_mm)

    def capture_remaining_views() -> None:
        if capture_views and not is_simulated:
            capture_views(guide)
        else:
            guide.capture_all_views(show_message, _MOVE_INTERVAL_S)

    with context.record.lock_study("calibration"), rig, guide:
        retry_on_disconnect(
            rig, capture_remaining_views, timeout_s=_RECONNECT_TIMEOUT_S, listener=listener
        )
    return guide.solve_calibration()
