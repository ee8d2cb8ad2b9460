"""Keeps the gallery up to date, trained and stored, without blocking a visit."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sessions.model import Progress
from sessions.parallel import limit_blas_threads
from station.algorithms.matching.thresholds import MIN_SUBJECT_COUNT
from station.errors import StationError
from station.recognition import snapshot
from station.recognition.feature_store import FeatureStore
from station.recognition.gallery_state import GalleryState
from station.recognition.training import train_gallery

_log = logging.getLogger(__name__)

_GALLERY_TIMEOUT_S = 1.0
_MIN_UNSAVED_SUBJECT_COUNT = 8
"""With fewer changed subjects, reading them again is faster than writing a snapshot."""


class ServiceClosedError(StationError):
    """An operation was cancelled because the recognition service was closed."""


class _UpdateTimeoutError(Exception):
    pass


class GalleryManager:
    """Owns the gallery state. Retraining is synchronous unless background training is enabled."""

    def __init__(self, feature_store: FeatureStore) -> None:
        self.open_visit: str | None = None
        """The visit being captured, which training leaves out."""
        self._feature_store = feature_store
        self._is_background_enabled = False
        self._state: GalleryState | None = None
        self._is_outdated = False
        self._lock = threading.RLock()
        self._close_event = threading.Event()
        self._cancel_training_event = threading.Event()
        self._thread: threading.Thread | None = None

    @contextmanager
    def enable_background_training(self) -> Iterator[None]:
        """Retrain on a background thread within the block. Leaving it cancels that thread."""
        self._cancel_training_event.clear()
        self._is_background_enabled = True
        try:
            yield
        finally:
            self._is_background_enabled = False
            self._cancel_training_event.set()
            self.wait_for_training()

    @contextmanager
    def lock_gallery(self, progress: Progress | None = None) -> Iterator[GalleryState]:
        """Lock and yield the up-to-date gallery, training first if it has no models."""
        report_progress = self._wrap_progress(progress)
        with self._lock:
            state = self._load_state()
            state.apply_changes(self._feature_store, report_progress)
            self._is_outdated = False
            yield self._retrain_gallery(state, report_progress) if state.lacks_models() else state

    @contextmanager
    def try_lock_gallery(self) -> Iterator[GalleryState | None]:
        """Yield as `lock_gallery` does, or None if the update continues in the background."""
        if not self._is_background_enabled:
            with self.lock_gallery() as state:
                yield state
            return
        if not self._lock.acquire(timeout=_GALLERY_TIMEOUT_S):
            yield None
            return
        try:
            yield self._update_within_timeout()
        finally:
            self._lock.release()

    def prepare_gallery(self, progress: Progress | None = None) -> None:
        with self.lock_gallery(progress) as state:
            if state.is_retraining_due and not self._is_training:
                self._retrain_gallery(state, self._wrap_progress(progress))

    def train_gallery(self, progress: Progress | None = None) -> None:
        report_progress = self._wrap_progress(progress)
        with self._lock:
            state = self._load_state()
            state.apply_changes(self._feature_store, report_progress)
            self._retrain_gallery(state, report_progress)

    def retrain_if_due(self) -> None:
        with self.try_lock_gallery() as state:
            if state and state.is_retraining_due:
                if self._is_background_enabled:
                    self._start_training_thread()
                else:
                    self._retrain_gallery(state, self._wrap_progress(None))

    def wait_for_training(self) -> None:
        if thread := self._thread:
            thread.join()

    def close(self) -> None:
        self._close_event.set()
        self.wait_for_training()
        with self._lock:
            state, self._state = self._state, None
            if state and len(state.unsaved_subjects) >= _MIN_UNSAVED_SUBJECT_COUNT:
                snapshot.save_snapshot(state, self._feature_store)

    @property
    def _is_training(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def _load_state(self) -> GalleryState:
        self._state = self._state or snapshot.load_snapshot(self._feature_store)
        return self._state

    def _update_within_timeout(self) -> GalleryState | None:
        if self._is_outdated and self._is_training:
            return None
        state = self._load_state()
        deadline_s = time.monotonic() + _GALLERY_TIMEOUT_S

        def check_deadline(done: int, total: int) -> None:
            if done < total and time.monotonic() > deadline_s:
                raise _UpdateTimeoutError

        try:
            state.apply_changes(self._feature_store, check_deadline, workers=1)
            self._is_outdated = state.lacks_models(MIN_SUBJECT_COUNT)
        except _UpdateTimeoutError:
            self._is_outdated = True
        if self._is_outdated:
            self._start_training_thread()
        return None if self._is_outdated else state

    def _retrain_gallery(self, state: GalleryState, report_progress: Progress) -> GalleryState:
        trained_state = train_gallery(
            state.copy_without_models(), self._feature_store, report_progress, self.open_visit
        )
        snapshot.save_snapshot(trained_state, self._feature_store)
        with self._lock:
            self._state, self._is_outdated = trained_state, False
        return trained_state

    def _start_training_thread(self) -> None:
        if not (self._is_training or self._close_event.is_set()):
            state_copy = self._load_state().copy_without_models()
            self._thread = threading.Thread(
                target=self._run_training_thread, args=(state_copy,), name="retraining"
            )
            self._thread.start()

    def _run_training_thread(self, state: GalleryState) -> None:
        def report_progress(done: int, total: int) -> None:
            if self._cancel_training_event.is_set() or self._close_event.is_set():
                raise ServiceClosedError("Background training was cancelled.")

        try:
            # One BLAS thread leaves a core for the cameras and the console.
            with suppress(ServiceClosedError), limit_blas_threads():
                state.apply_changes(self._feature_store, report_progress, workers=1)
                self._retrain_gallery(state, report_progress)
        except Exception:
            _log.exception("Retraining failed. It is tried again after the next visit.")

    def _wrap_progress(self, progress: Progress | None) -> Progress:
        def report_progress(done: int, total: int) -> None:
            if self._close_event.is_set():
                raise ServiceClosedError("The study was closed.")
            if progress:
                progress(done, total)

        return report_progress
