"""A shutter correction that is verified, and repeated if it leaves a ghost image."""

from typing import NamedTuple

from drivers.streaming.camera_stream import CameraStream
from station.algorithms.quality.ghost import measure_ghost_contrast

_MAX_CORRECTION_COUNT = 3


class ShutterResult(NamedTuple):
    was_ordered: bool
    """False if the camera takes no correction command."""
    has_ghost: bool


def correct_until_clean(camera: CameraStream, max_contrast: float) -> ShutterResult:
    """Run shutter corrections until the next frame's ghost contrast is at most `max_contrast`."""
    for _ in range(_MAX_CORRECTION_COUNT):
        was_ordered = camera.run_shutter_correction()
        frame = None if camera.settings.stills else camera.get_latest_frame()
        has_ghost = (
            frame is not None
            and not camera.settings.aligned
            and measure_ghost_contrast(frame.pixels) > max_contrast
        )
        if not (was_ordered and has_ghost):
            break
    return ShutterResult(was_ordered, has_ghost)
