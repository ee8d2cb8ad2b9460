"""A capture run: the study locked, the rig open and the gallery loaded for a series of visits."""

import getpass
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Self

from drivers.clock import Clock
from sessions.model import CaptureMetadata, Progress, Scope, Status
from sessions.parallel import limit_blas_threads
from sessions.validation import validate_week
from station.calibration.overlay import OverlayGeometry, get_overlay_geometry
from station.capture.acquirer import PairAcquirer
from station.capture.assessment import ShotAssessor
from station.capture.calibration_guide import CalibrationGuide
from station.capture.devices import create_rig
from station.capture.diagnostics.doctor import diagnose_rig
from station.capture.diagnostics.results import DiagnosticReport
from station.capture.events import Listener
from station.capture.live import LiveIdentifier
from station.capture.runner import VisitRunner
from station.capture.shot_builder import is_registered
from station.context import StudyContext
from station.errors import StationError
from station.recognition.rechecks import recheck_shots
from station.recognition.service import RecognitionService

# Lets a run continue past the midnight that ends a calendar week.
_MAX_RUN_DURATION = timedelta(hours=12)
_ROOM_RANGE_C = (-50, 60)


class CaptureRun:
    """Runs visits one after another. However its `with` block ends, the lamps are switched off.

    Args:
        context: The open study.
        recognition_service: The study's one recognition service.
        week: Week number. By default, the one that the record proposes for today.
        operator: Operator name for each shot. By default, the login name.
        room_temperature_c: Room temperature in degrees Celsius, stored with each shot.
        clock: The devices' clock. By default, the system clock.
        prompt_operator: Shows an instruction for manual lamps, and returns once it is carried out.
        listener: Receives each `CaptureEvent`.

    Raises:
        StationError: The study has no rig, or its lamps are manual and `prompt_operator` is None.
        StudyError: `week` is invalid, or is None while today's date contradicts the record.
    """

    def __init__(
        self,
        context: StudyContext,
        recognition_service: RecognitionService,
        *,
        week: int | None = None,
        operator: str | None = None,
        room_temperature_c: float | None = None,
        clock: Clock | None = None,
        prompt_operator: Callable[[str], object] | None = None,
        listener: Listener | None = None,
    ) -> None:
        self.context = context
        self.recognition_service = recognition_service
        self.rig = create_rig(context, clock, prompt_operator)
        if self.rig.lights.is_manual and not (prompt_operator or self.rig.settings.simulated):
            raise StationError(
                "This rig's lamps are switched by hand. Pass a function that shows the "
                "instruction and waits: study.sitting(ask=input)."
            )
        needs_lamps = any(
            any(context.protocol.get_step(each).lamps.values()) for each in context.protocol.shots
        )
        if needs_lamps and not self.rig.settings.has_lamps:
            raise StationError(
                "protocol.yaml switches lamps on, but this rig has none. Choose a rig with lamps, "
                "or give the protocol one lighting with none, as in `lightings: {LA: {}}`."
            )
        self._started_at = self.rig.clock.utc().astimezone()
        visits, today = context.record.visits, self._started_at.date()
        self.week = visits.propose_week(today) if week is None else validate_week(week)
        self.operator = getpass.getuser() if operator is None else operator
        self.room_temperature_c = _validate_temperature(room_temperature_c)
        self._listener: Listener = listener or (lambda event: None)
        self._acquirer = PairAcquirer(context, self.rig, self._listener)
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        record, service = self.context.record, self.recognition_service
        with ExitStack() as stack:
            stack.enter_context(record.lock_study("capture"))
            record.shots.check_simulated_flag(self.rig.settings.simulated)
            stack.enter_context(service.mark_capturing())
            stack.enter_context(limit_blas_threads())
            if not self.rig.clock.virtual:
                stack.enter_context(service.enable_background_training())
            self.assessor = ShotAssessor(self.context, service)
            stack.enter_context(self.rig)
            record.shots.check_simulated_flag(self.rig.simulated)  # Opening may reveal a fake.
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def clock_warning(self) -> str | None:
        """How today's date contradicts the record, if it does. Visits are then flagged."""
        today = self.rig.clock.utc().astimezone().date()
        return self.context.record.visits.find_date_conflict(today, self.week)

    def close(self) -> None:
        """Close the rig and release the study's lock."""
        self._exit_stack.close()

    def amend(self, *, operator: str, week: int, room_temperature_c: float | None) -> None:
        """Change what is stored with the visits that begin from now on."""
        self.room_temperature_c = _validate_temperature(room_temperature_c)
        if week != self.week:
            self.week, self._started_at = validate_week(week), self.rig.clock.utc().astimezone()
        self.operator = operator

    def cancel_reconnect(self, *, permanently: bool = False) -> None:
        """End the current wait for a device, and with `permanently` all later ones. Thread-safe."""
        self._acquirer.cancel_reconnect(permanently)

    def process_pending_shots(
        self, progress: Progress | None = None, *, excluded_subject: str | None = None
    ) -> None:
        """Load the gallery, assess the shots that a crash left pending, and recheck stale ones."""
        pending_shots = self.context.record.shots.list_shots(status=Status.PENDING)
        self.recognition_service.prepare_gallery(progress)
        for shot in pending_shots:
            if shot.subject != excluded_subject:
                self.assessor.assess_shot(shot)
        self.recheck_stale_shots(progress)

    def recheck_stale_shots(self, progress: Progress | None = None) -> int:
        """Recompute the checks that corrections invalidated, and count the shots. Thread-safe."""
        return recheck_shots(self.context, self.recognition_service, progress=progress)

    def run_diagnostics(self, progress: Progress | None = None) -> DiagnosticReport:
        """Check the open rig between visits."""
        return diagnose_rig(self.context, self.rig, progress=progress)

    def get_overlay_geometry(self) -> OverlayGeometry | None:
        """Return how the two previews overlap, or None if the cameras are not registered."""
        if not is_registered(self.rig):
            return None
        visible, thermal = (self.rig.cameras[name].info for name in ("visible", "thermal"))
        return get_overlay_geometry(
            self.context, (visible.width, visible.height), (thermal.width, thermal.height)
        )

    def open_calibration_guide(self) -> CalibrationGuide:
        """Create a calibration guide on this run's rig, to be entered between visits."""
        return CalibrationGuide(self.context, self.rig)

    def identify_live(self, *, thermal_only: bool = False) -> LiveIdentifier:
        """Create a live identifier on this run's rig, to be entered between visits."""
        return LiveIdentifier(
            self.context, self.rig, self.recognition_service, thermal_only=thermal_only
        )

    @contextmanager
    def visit(
        self,
        subject: str,
        *,
        override: str = "",
        hold_on_alarm: bool = False,
        week: int | None = None,
    ) -> Iterator[VisitRunner]:
        """Begin or continue a visit, and record that the subject confirmed consent.

        Args:
            subject: The subject's ID.
            override: A reason for the audit log, with which every shot is accepted whatever its
                quality.
            hold_on_alarm: Make `trigger` raise after an identity alarm until it is answered.
            week: Another week than the run's, for a make-up visit.

        Yields:
            The visit's runner.

        Raises:
            StudyError: `subject` is unknown or has not consented to capture, or the disk is full.
            StationError: The run was started in an earlier calendar week.
        """
        now = self.rig.clock.utc().astimezone()
        is_new_week = now.isocalendar()[:2] != self._started_at.isocalendar()[:2]
        if is_new_week and now > self._started_at + _MAX_RUN_DURATION:
            raise StationError(
                f"This session of week {self.week} began on {self._started_at:%Y-%m-%d}. "
                "Change the week on the console's Start page, or start the station again."
            )
        with VisitRunner(
            self.context,
            self._acquirer,
            self.assessor,
            self._listener,
            subject=self.context.record.subjects.require_consent(subject, Scope.CAPTURE).id,
            week=self.week if week is None else validate_week(week),
            metadata=CaptureMetadata(
                operator=self.operator,
                station=self.context.settings.station,
                room_temperature_c=self.room_temperature_c,
            ),
            override_reason=override,
            hold_on_alarm=hold_on_alarm,
        ) as runner:
            yield runner
        self.recognition_service.refresh_gallery()


def _validate_temperature(celsius: float | None) -> float | None:
    low_c, high_c = _ROOM_RANGE_C
    if celsius is not None and not low_c <= celsius <= high_c:
        raise StationError(
            f"The room temperature is {celsius}. Give degrees Celsius from {low_c} to {high_c}."
        )
    return celsius
