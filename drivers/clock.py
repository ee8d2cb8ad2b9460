"""The station's injectable clock. A virtual clock lets a simulation run faster than real time."""

import time
from datetime import UTC, datetime, timedelta
from typing import Protocol


class Clock(Protocol):
    """A source of monotonic and calendar time."""

    virtual: bool
    """True if time advances only in `sleep`. Such a clock must be used from a single thread."""

    def now(self) -> float:
        """Return monotonic time in seconds."""

    def utc(self) -> datetime:
        """Return the current UTC time."""

    def sleep(self, seconds: float) -> None:
        """Block for `seconds`. A value of zero or less returns immediately."""


class SystemClock:
    """Real time."""

    virtual = False

    def now(self) -> float:
        # perf_counter is shared by all processes, and is finer than monotonic on Windows.
        return time.perf_counter()

    def utc(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        if seconds > 0:
            time.sleep(seconds)


class VirtualClock:
    """Simulated time that begins at `start` (by default, now) and advances only in `sleep`."""

    virtual = True

    def __init__(self, start: datetime | None = None) -> None:
        self._start = start or datetime.now(UTC)
        self._elapsed_s = 0.0

    def now(self) -> float:
        return self._elapsed_s

    def utc(self) -> datetime:
        return self._start + timedelta(seconds=self._elapsed_s)

    def sleep(self, seconds: float) -> None:
        self._elapsed_s += max(seconds, 0.0)
