"""Interpreter settings that keep the GUI thread responsive beside camera threads."""

import gc
import sys
from collections.abc import Callable
from typing import Self

from PySide6.QtCore import QTimer

_STEP_INTERVAL_MS = 40
STEPS_PER_FULL_COLLECTION = 60_000 // _STEP_INTERVAL_MS
# A repaint acquires the GIL many times, and can wait one switch interval for each.
_SWITCH_INTERVAL_S = 0.0005


class GuiGarbageCollector:
    """Context manager that collects garbage on the GUI thread only, in short steps.

    Automatic collection runs on any thread, but a Qt object must be destroyed on its own. A
    collection also pauses every thread, and a task that has read a large study holds millions of
    objects. Each step therefore covers the young generations only, and the full collection is
    deferred while `is_busy()` is true. On exit, `gc` and the switch interval are restored.
    """

    def __init__(self, is_busy: Callable[[], bool]) -> None:
        self._is_busy = is_busy
        self._step_count = 0
        self._timer = QTimer(interval=_STEP_INTERVAL_MS)
        self._timer.timeout.connect(self.collect_garbage)

    def __enter__(self) -> Self:
        self._was_enabled, self._previous_interval_s = gc.isenabled(), sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        gc.freeze()  # Excludes the objects of imported libraries from full collections.
        gc.disable()
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.stop()
        gc.unfreeze()
        if self._was_enabled:
            gc.enable()
        sys.setswitchinterval(self._previous_interval_s)

    def collect_garbage(self) -> None:
        """Run one collection step."""
        self._step_count += 1
        if self._step_count < STEPS_PER_FULL_COLLECTION or self._is_busy():
            gc.collect(1)
        else:
            self._step_count = 0
            gc.collect()
