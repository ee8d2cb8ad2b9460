"""The device operations of a visit, each retried after a disconnection."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

from drivers.rig import Rig
from station.algorithms.imaging.types import Image
from station.algorithms.quality.burst import select_best_pair
from station.capture.events import Listener
from station.capture.pairing import FramePair, acquire_pairs
from station.capture.reconnect import Result, retry_on_disconnect
from station.capture.shutter import correct_until_clean
from station.context import StudyContext
from station.settings.protocol import Step

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AcquiredBurst:
    trigger_s: float
    pair: FramePair
    """The best pair of the burst."""
    other_pair: FramePair
    """Another pair of the burst, or empty if there was only one."""


class PairAcquirer:
    """Switches the lamps and acquires frame pairs on an open rig."""

    def __init__(self, context: StudyContext, rig: Rig, listener: Listener) -> None:
        self.rig = rig
        self._cancel_event = threading.Event()
        self._protocol = context.protocol
        self._reconnect_timeout_s = context.settings.capture.reconnect_s
        self._max_ghost_contrast = context.settings.quality.max_ghost_contrast
        self._listener = listener

    def cancel_reconnect(self, permanently: bool) -> None:
        """End the current wait for a device, and with `permanently` every later one."""
        if permanently:
            self._reconnect_timeout_s = 0.0
        self._cancel_event.set()

    def set_lamps(self, step: Step) -> None:
        self._retry_on_disconnect(lambda: self.rig.lights.set_levels(step.lamps))

    def run_shutter_correction(self) -> None:
        if thermal := self.rig.thermal:
            self._retry_on_disconnect(
                lambda: correct_until_clean(thermal, self._max_ghost_contrast)
            )

    def acquire_burst(self, step: Step) -> AcquiredBurst:
        """Acquire a burst as soon as the lamps of `step` have settled."""
        return self._retry_on_disconnect(lambda: self._acquire_burst(step))

    def _acquire_burst(self, step: Step) -> AcquiredBurst:
        rig, protocol = self.rig, self._protocol
        trigger_s = rig.clock.now()
        rig.lights.set_levels(step.lamps)
        rig.clock.sleep(rig.lights.settled_s - rig.clock.now())
        pairs = acquire_pairs(
            rig.cameras, rig.clock.now(), protocol.burst, protocol.burst_spacing_ms / 1000
        )
        index = _select_best_index(pairs)
        return AcquiredBurst(trigger_s, pairs[index], pairs[index - 1] if len(pairs) > 1 else {})

    def _retry_on_disconnect(self, operation: Callable[[], Result]) -> Result:
        self._cancel_event.clear()
        return retry_on_disconnect(
            self.rig,
            operation,
            timeout_s=self._reconnect_timeout_s,
            listener=self._listener,
            cancel_event=self._cancel_event,
        )


def _select_best_index(pairs: list[FramePair]) -> int:
    if len(pairs) == 1:
        return 0
    try:
        return select_best_pair(
            [(_get_pixels(pair, "visible"), _get_pixels(pair, "thermal")) for pair in pairs]
        )
    except Exception:  # A defect in the analysis must not prevent the save.
        _log.exception("Selecting the best pair of the burst failed; the middle one is stored")
        return len(pairs) // 2


def _get_pixels(pair: FramePair, modality: str) -> Image:
    """Return the pixels of `modality`, or on a rig with one camera that camera's."""
    return (pair.get(modality) or next(iter(pair.values()))).pixels
