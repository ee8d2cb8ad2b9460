"""Pairing of the two cameras' frames by exposure time."""

from collections.abc import Iterator, Mapping

from drivers.errors import DeviceError
from drivers.streaming.camera_stream import CameraStream
from drivers.streaming.timeline import TimedFrame

FramePair = Mapping[str, TimedFrame]
"""By modality. A rig with one camera gives pairs of one."""

# The exposure time of a still is known only to about this precision.
_STILL_GAP_S = 0.15
# Allows for rounding when the cameras are exactly half a frame out of phase.
_GAP_TOLERANCE_S = 0.0002
# Longer than the longest shutter correction, during which no frame can be paired.
_SEARCH_TIMEOUT_S = 4.0


def get_pair_gap_s(pair: FramePair) -> float:
    times_s = [frame.exposed_s for frame in pair.values()]
    return max(times_s) - min(times_s)


def acquire_pairs(
    cameras: Mapping[str, CameraStream], after_s: float, count: int = 1, spacing_s: float = 0.0
) -> list[FramePair]:
    """Acquire up to `count` pairs exposed after `after_s`, at least `spacing_s` apart.

    The frames of a pair are within half a frame period of the faster camera. A time at which that
    camera dropped a frame or had its shutter closed is skipped. A stills camera gives one pair.
    """
    # The slower camera leads: for each of its frames the other has one close by.
    by_rate = sorted(cameras, key=lambda name: _get_frame_rate_hz(cameras[name]))
    frames = {name: cameras[name].iter_frames_after(after_s) for name in by_rate}
    leader, follower = by_rate[0], by_rate[-1]
    if _get_frame_rate_hz(cameras[follower]) == 0:
        return [{name: next(each) for name, each in frames.items()}]
    max_gap_s = 0.5 / _get_frame_rate_hz(cameras[follower]) + _GAP_TOLERANCE_S
    if _get_frame_rate_hz(cameras[leader]) == 0:
        count, max_gap_s = 1, max(max_gap_s, _STILL_GAP_S)

    finder = _NearestFrameFinder(frames[follower])
    pairs: list[FramePair] = []
    due_s = after_s
    for frame in frames[leader]:
        if frame.exposed_s < due_s:
            continue
        pair = {leader: frame}
        if follower != leader:
            pair[follower] = finder.find_frame(frame.exposed_s)
        if get_pair_gap_s(pair) <= max_gap_s:
            pairs.append(pair)
            due_s = frame.exposed_s + 0.9 * spacing_s  # 0.9 tolerates timestamp jitter.
        if len(pairs) == count or frame.exposed_s > due_s + _SEARCH_TIMEOUT_S:
            break
    if not pairs:
        raise DeviceError(
            cameras[follower].name,
            f"gave no frame within {1000 * max_gap_s:.0f} ms of the {cameras[leader].name}'s",
            "Run station doctor to check its rate, its drops and both latencies.",
        )
    return pairs


def _get_frame_rate_hz(camera: CameraStream) -> float:
    """Return 0 for stills, the nominal rate if the measured one is within 10%, or else that."""
    if camera.settings.stills:
        return 0.0
    nominal_hz = camera.info.rate_hz or 0.0
    measured_hz = camera.statistics.rate_hz or nominal_hz
    return nominal_hz if 0.9 * nominal_hz <= measured_hz <= 1.1 * nominal_hz else measured_hz


class _NearestFrameFinder:
    """Finds the nearest frame to each of an increasing series of times."""

    def __init__(self, frames: Iterator[TimedFrame]) -> None:
        self._frames = frames
        self._last_two: list[TimedFrame] = []

    def find_frame(self, time_s: float) -> TimedFrame:
        while not self._last_two or self._last_two[-1].exposed_s < time_s:
            self._last_two = [*self._last_two[-1:], next(self._frames)]
        return min(self._last_two, key=lambda frame: abs(frame.exposed_s - time_s))
