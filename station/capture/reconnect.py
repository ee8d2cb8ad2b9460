"""Retrying a device operation after a disconnection."""

import threading
from collections.abc import Callable
from typing import TypeVar

from drivers.errors import DeviceLost
from drivers.rig import Rig
from station.capture.events import DeviceDisconnected, DeviceReconnected, Listener

Result = TypeVar("Result")

_RECONNECT_POLL_INTERVAL_S = 0.25
# Bounds the retries for a device that disconnects again after every reconnection.
_MAX_RECONNECT_COUNT = 10


def retry_on_disconnect(
    rig: Rig,
    operation: Callable[[], Result],
    *,
    timeout_s: float,
    listener: Listener | None = None,
    cancel_event: threading.Event | None = None,
) -> Result:
    """Call `operation`; on `DeviceLost`, wait for `rig` to reconnect, and retry.

    Args:
        rig: The open rig that `operation` uses.
        operation: A call that is safe to repeat.
        timeout_s: The longest wait for each reconnection. May be `math.inf`.
        listener: Receives `DeviceDisconnected` and `DeviceReconnected`.
        cancel_event: Ends the wait while it is set.

    Returns:
        The result of `operation`.

    Raises:
        DeviceLost: The device did not reconnect in time, or the wait was cancelled.
    """
    notify = listener or (lambda event: None)
    for _ in range(_MAX_RECONNECT_COUNT):
        try:
            return operation()
        except DeviceLost as error:
            notify(DeviceDisconnected(error))
            deadline_s = rig.clock.now() + timeout_s
            while not rig.wait_for_reconnect(_RECONNECT_POLL_INTERVAL_S):
                if (cancel_event and cancel_event.is_set()) or rig.clock.now() >= deadline_s:
                    raise
            notify(DeviceReconnected(error.device))
    return operation()
