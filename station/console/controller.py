"""State that the pages share: the study, the open capture run, and the worker threads."""

import getpass
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from enum import StrEnum
from functools import partial
from queue import Empty, SimpleQueue

from PySide6.QtCore import QObject, QTimer, Signal

from sessions.validation import fold_subject_id
from station.calibration.overlay import get_overlay_geometry
from station.capture.run import CaptureRun
from station.capture.shot_builder import is_registered
from station.console.messages import format_error
from station.console.preview import PreviewWorker
from station.console.sound import SoundPlayer
from station.console.workers import ErrorHandler, SerialWorker, TaskCancelledError
from station.errors import StationError
from station.study import Study

_POLL_INTERVAL_MS = 1000
_ANSWER_POLL_INTERVAL_S = 0.1


class RigOwner(StrEnum):
    """An activity that needs the rig to itself. The value completes "in use for ..."."""

    VISIT = "a visit"
    DIAGNOSTICS = "the device checks"
    CALIBRATION = "calibration"
    IDENTIFICATION = "live identification"
    SETUP = "setup"


class ConsoleController(QObject):
    """Owns the console's threads and devices. Call its methods from the GUI thread unless noted.

    Attributes:
        device_worker: The only thread that opens, uses and closes devices.
        read_worker: Short reads of the record.
        write_worker: Changes to the record.
        background_worker: Long tasks, which must not delay the other three.
        device_stack: Contexts that are open on the device thread, and are closed there.
        id_keys: Every subject id, folded.
    """

    record_changed = Signal()
    """The record was changed, by this process or another."""
    run_changed = Signal()
    """The capture run was opened or closed, or has another operator, week or room temperature."""
    run_opened = Signal()
    capture_event = Signal(object)
    lights_prompted = Signal(str, object)
    """An instruction for manual lamps, and a callback that takes whether it was followed."""
    error_occurred = Signal(str)
    """A message for the banner. An empty one clears it."""

    # These are emitted on worker threads, for direct connections that may block.
    run_polled = Signal(int)
    """With the week."""
    visit_started = Signal(object, str, int)
    """With the rig, the subject id and the week."""
    shot_triggered = Signal(object)
    """With the rig."""
    probe_requested = Signal(object, int)
    """Before each live identification, with the rig and the week."""
    identification_stopped = Signal(object)
    """With the rig."""

    def __init__(self, study: Study) -> None:
        super().__init__()
        self.study = study
        self.operator = getpass.getuser()
        self.week = 1
        self.capture_run: CaptureRun | None = None
        self.rig_owner: RigOwner | None = None
        self.remaining_visit_count: int | None = None
        self.id_keys: set[str] = set()
        self.closing_event = threading.Event()
        self.preview_worker, self.sound_player = PreviewWorker(), SoundPlayer()
        self.device_worker = SerialWorker("devices", self.report_error)
        self.read_worker = SerialWorker("read", self.report_error)
        self.write_worker = SerialWorker("write", self.report_error)
        self.background_worker = SerialWorker("background", self.report_error)
        self.device_stack = ExitStack()
        self._revision = -1
        self._is_polling = False
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self.poll_record)
        self._timer.start()

    def open_capture_run(
        self, operator: str, week: int, room_temperature_c: float | None, on_error: ErrorHandler
    ) -> None:
        """Open the devices, and emit `run_opened` or call `on_error`."""

        def open_run() -> CaptureRun:
            self.study.reload_settings()  # They may have been fixed since the last attempt.
            capture_run = self.study.sitting(
                week=week,
                operator=operator,
                room_temperature_c=room_temperature_c,
                ask=self.prompt_for_lights,
                listener=self.post_capture_event,
            )
            with ExitStack() as stack:  # A failed attempt must release the devices and the lock.
                stack.enter_context(capture_run)
                self.preview_worker.set_rig(capture_run.rig)
                stack.callback(self.preview_worker.set_rig, None)
                self.align_overlay()
                self.device_stack.push(stack.pop_all())
            return capture_run

        def report_failure(error: Exception) -> None:
            self.release_rig(RigOwner.DIAGNOSTICS)
            on_error(error)

        def adopt_run(capture_run: CaptureRun) -> None:
            self.release_rig(RigOwner.DIAGNOSTICS)
            self.capture_run, self.operator, self.week = capture_run, operator, week
            self._submit_background_task(capture_run.process_pending_shots)
            self.run_changed.emit()
            self.run_opened.emit()

        self.claim_rig(RigOwner.DIAGNOSTICS)  # Setup must not begin while the devices open.
        self.device_worker.submit_task(open_run, adopt_run, report_failure)

    def amend_capture_run(self, operator: str, week: int, room_temperature_c: float | None) -> None:
        """Use these values for the visits that begin from now on."""
        assert self.capture_run
        self.capture_run.amend(operator=operator, week=week, room_temperature_c=room_temperature_c)
        self.operator, self.week = operator, week
        self.run_changed.emit()

    def close_devices(self) -> None:
        """Close the capture run or the setup session, after the queued device tasks."""
        self.capture_run = None
        self.device_worker.submit_task(self.device_stack.close)
        self.run_changed.emit()

    def align_overlay(self) -> None:
        """Position the overlay and the guides by the current calibration. Call on a worker."""
        rig = self.preview_worker.rig
        if rig is None or not is_registered(rig):
            return
        sizes = {name: (each.info.width, each.info.height) for name, each in rig.cameras.items()}
        geometry = get_overlay_geometry(self.study.context, sizes["visible"], sizes["thermal"])
        self.preview_worker.transform = geometry.transform
        self.preview_worker.guide_centres = {
            modality: (x / sizes[modality][0], y / sizes[modality][1])
            for modality, (x, y) in geometry.guide_centres.items()
        }

    def claim_rig(self, owner: RigOwner) -> bool:
        """Reserve the rig for `owner`. If it is in use, report that and return False."""
        if self.rig_owner not in (None, owner):
            self.error_occurred.emit(
                f"The cameras are in use for {self.rig_owner}. Finish that first."
            )
            return False
        self.rig_owner = owner
        return True

    def release_rig(self, owner: RigOwner) -> None:
        """End the reservation of `owner`, if it has one."""
        if self.rig_owner is owner:
            self.rig_owner = None

    def is_id_prefix(self, text: str) -> bool:
        """Return whether any subject id starts with `text`."""
        prefix = fold_subject_id(text)
        return any(key.startswith(prefix) for key in self.id_keys)

    def report_error(self, error: Exception) -> None:
        """Show `error` in the banner."""
        self.error_occurred.emit(format_error(error))

    def post_capture_event(self, event: object) -> None:
        """Emit `capture_event` on the GUI thread. Thread-safe."""
        self.device_worker.post_callback(partial(self.capture_event.emit, event))

    def prompt_for_lights(self, instruction: str) -> None:
        """Show `instruction` and block until it is answered. Call on the device thread.

        Raises:
            StationError: The operator declined.
            TaskCancelledError: The console is closing.
        """
        answers: SimpleQueue[bool] = SimpleQueue()
        self.device_worker.post_callback(
            partial(self.lights_prompted.emit, instruction, answers.put)
        )
        while not self.closing_event.is_set():
            with suppress(Empty):
                if answers.get(timeout=_ANSWER_POLL_INTERVAL_S):
                    return
                raise StationError("The lamps were not set. The station will ask again.")
        raise TaskCancelledError

    def poll_record(self) -> None:
        """Check the record for changes, and emit `record_changed` if there are any."""
        if not self._is_polling:
            self._is_polling = True
            self.read_worker.submit_task(
                self._read_record_state, self._apply_record_state, self._handle_poll_error
            )

    def close(self) -> None:
        """Wait for the current shot to be saved and checked, and then close the devices."""
        if self.closing_event.is_set():
            return
        self.closing_event.set()
        self._timer.stop()
        if self.capture_run:
            self.capture_run.cancel_reconnect(permanently=True)
        for worker in (self.read_worker, self.write_worker, self.background_worker):
            worker.close()
        self.device_worker.submit_task(self.device_stack.close)
        self.device_worker.close()
        self.preview_worker.close()
        self.sound_player.close()

    def _submit_background_task(self, task: Callable[[Callable[[int, int], None]], object]) -> None:
        """Run a task of the capture run, which stops silently when that run is closed."""
        capture_run, worker = self.capture_run, self.background_worker

        def check_cancelled(done: int, total: int) -> None:
            worker.raise_if_cancelled()
            if self.capture_run is not capture_run:
                raise TaskCancelledError

        def report_error(error: Exception) -> None:
            if self.capture_run is capture_run:
                self.report_error(error)

        worker.submit_task(partial(task, check_cancelled), on_error=report_error)

    def _read_record_state(self) -> tuple[int, int, bool]:
        record = self.study.record
        if self.capture_run:
            self.run_polled.emit(self.week)
        remaining_count = record.visits.estimate_remaining_visits(len(self.study.protocol.shots))
        if (revision := record.shots.get_revision()) != self._revision:
            self.id_keys = record.subjects.list_folded_ids()
        return revision, remaining_count, bool(record.shots.list_stale_shots())

    def _apply_record_state(self, state: tuple[int, int, bool]) -> None:
        self._is_polling = False
        revision, self.remaining_visit_count, has_stale_shots = state
        if revision != self._revision:
            self._revision = revision
            self.record_changed.emit()
        if has_stale_shots and self.capture_run and not self.background_worker.pending_count:
            self._submit_background_task(self.capture_run.recheck_stale_shots)

    def _handle_poll_error(self, error: Exception) -> None:
        self._is_polling = False
        self.report_error(error)
