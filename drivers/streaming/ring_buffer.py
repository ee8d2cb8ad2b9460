"""A ring buffer of a camera's recent frames, bounded in age and in bytes."""

from collections import deque
from itertools import takewhile

from drivers.streaming.timeline import TimedFrame

RING_DURATION_S = 8.0
"""Longer than a still's download, so that the simultaneous thermal frame is still buffered."""
THERMAL_MAX_BYTES = 256 << 20
"""Holds `RING_DURATION_S` at 640×480 and 50 Hz."""
VISIBLE_MAX_BYTES = 96 << 20


class RingBuffer:
    """Frames by position, which is the count of frames appended earlier. It is not thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._frames: deque[TimedFrame] = deque()
        self._size_bytes = 0
        self._end_position = 0

    @property
    def newest(self) -> TimedFrame | None:
        """The last frame appended."""
        return self._frames[-1] if self._frames else None

    def append_frame(self, frame: TimedFrame) -> None:
        """Append `frame`, and evict the frames that exceed the age or size limit."""
        frames = self._frames
        frames.append(frame)
        self._end_position += 1
        self._size_bytes += frame.pixels.nbytes
        while len(frames) > 1 and (
            self._size_bytes > self._max_bytes
            or frames[0].exposed_s < frame.exposed_s - RING_DURATION_S
        ):
            self._size_bytes -= frames.popleft().pixels.nbytes

    def clear_frames(self) -> None:
        """Evict every frame."""
        self._frames.clear()
        self._size_bytes = 0

    def find_position_after(self, time_s: float) -> int:
        """Return the position of the first frame with `exposed_s` greater than `time_s`."""
        later_frames = takewhile(lambda frame: frame.exposed_s > time_s, reversed(self._frames))
        return self._end_position - sum(1 for _ in later_frames)

    def read_frame(self, position: int) -> tuple[TimedFrame | None, int]:
        """Return the frame at `position` (the oldest, if it was evicted) and the next position."""
        unread_count = min(self._end_position - position, len(self._frames))
        if not unread_count:
            return None, position
        return self._frames[-unread_count], self._end_position - unread_count + 1
