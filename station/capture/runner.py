"""One subject's visit, which the console, the terminal and scripts all drive."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from sessions.model import CaptureMetadata, NewShot, Scope, Shot, Status, Verdict
from sessions.operations import corrections
from station.algorithms.imaging.types import Image
from station.algorithms.matching.decisions import Candidate
from station.algorithms.quality.findings import PreviousShot
from station.calibration import store
from station.capture.acquirer import AcquiredBurst, PairAcquirer
from station.capture.alarm_answers import AlarmAnswers
from station.capture.assessment import ShotAssessor, get_rejection_message, has_fault
from station.capture.events import BurstAcquired, Listener, ShotSaved
from station.capture.pairing import FramePair
from station.capture.shot_builder import build_shot
from station.capture.visit_state import ConditionState, VisitState, list_condition_states
from station.context import StudyContext
from station.errors import StationError
from station.recognition.messages import get_visit_verdict
from station.settings.protocol import Step


class IdentityAlarmError(StationError):
    """A shot was triggered while an identity alarm awaited the operator's answer."""


class VisitRunner:
    """Captures the shots of one visit. `CaptureRun.visit` creates one.

    Every method blocks, and all must be called from one thread. Progress is read from the record,
    so an interrupted visit resumes at its first missing shot.

    Attributes:
        subject: The ID under which shots are stored.
        week: The week number under which shots are stored.
        started_s: When the visit began, on the rig's clock.
    """

    def __init__(
        self,
        context: StudyContext,
        acquirer: PairAcquirer,
        assessor: ShotAssessor,
        listener: Listener,
        *,
        subject: str,
        week: int,
        metadata: CaptureMetadata,
        override_reason: str = "",
        hold_on_alarm: bool = False,
    ) -> None:
        self.subject = subject
        self.week = week
        self.started_s = acquirer.rig.clock.now()
        self._context = context
        self._record = context.record
        self._acquirer = acquirer
        self._rig = acquirer.rig
        self._assessor = assessor
        self._listener = listener
        self._metadata = metadata
        self._override_reason = override_reason
        self._hold_on_alarm = hold_on_alarm
        self._alarm_answers = AlarmAnswers()
        self._skipped: list[str] = []
        self._retakes: list[str] = []
        self._captured_uuids: list[str] = []
        self._unsaved: dict[str, tuple[NewShot, AcquiredBurst]] = {}
        self._prompted_condition: str | None = None
        self._is_shutter_corrected = False

    def __enter__(self) -> Self:
        try:
            self._confirm_consent(self.subject)
            self._discard_stills()
            if actor := self._rig.subject_actor:
                actor.seat(self.subject, self.week)
            self._assess_pending_shots()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the visit, complete or not. Saved shots are kept, and the lamps are switched off."""
        self._rig.lights.switch_off()
        self._discard_stills()
        if actor := self._rig.subject_actor:
            actor.leave()

    @property
    def state(self) -> VisitState:
        """The visit's progress and verdict, read from the record."""
        shots = self._list_shots()
        accepted = [shot for shot in shots if shot.status is Status.ACCEPTED]
        conditions = self._list_condition_states(shots)
        visit = self._record.visits.get_visit(self.subject, self.week)
        return VisitState(
            self.subject,
            self.week,
            conditions,
            self._get_next_step(conditions),
            get_visit_verdict(accepted) if accepted else None,
            store.detect_calibration_drift(self._context) if self._captured_uuids else None,
            self._is_held(shots),
            tuple(self._skipped),
            tuple(self._retakes),
            visit.covariates if visit else {},
        )

    @property
    def step(self) -> Step | None:
        """What the next trigger captures, or None if no shot is left."""
        return self._get_next_step(self._list_condition_states(self._list_shots()))

    def prepare(self) -> Step | None:
        """Set the lamps for the next shot, and correct the thermal shutter if that is due.

        Returns:
            The next step, whose `prompt` is for the subject, or None if no shot is left.

        Raises:
            DeviceError: A device failed, or did not reconnect in time.
        """
        step = self.step
        if step is None:
            return None
        self._acquirer.set_lamps(step)
        if self._prompted_condition != step.condition and (actor := self._rig.subject_actor):
            actor.cue(step.condition)
        self._prompted_condition = step.condition
        if not self._is_shutter_corrected:  # Overlaps with the lamps' settling time.
            self._acquirer.run_shutter_correction()
            self._is_shutter_corrected = True
        return step

    def trigger(self) -> Shot:
        """Capture the next shot, save it, and assess it.

        Returns:
            The shot, accepted or refused. A refused condition stays the next one.

        Raises:
            IdentityAlarmError: `state.is_held` is true.
            StationError: No shot is left.
            DeviceError: A device failed, or did not reconnect in time.
            StudyError: Consent no longer covers capture, or the disk is full. After a full disk
                the next call saves the pair that was acquired, and acquires no other.
        """
        if assessed := self._assess_pending_shots():
            return assessed[-1]
        self._record.subjects.require_consent(self.subject, Scope.CAPTURE)
        if self._is_held(self._list_shots()):
            raise IdentityAlarmError(
                f"The identity check doubts that this is subject {self.subject}. "
                "Correct or confirm the id before the next shot."
            )
        step = self.prepare()
        if step is None:
            raise StationError(f"Subject {self.subject} has no shot left. Choose one to retake.")
        if step.condition not in self._unsaved:
            burst = self._acquirer.acquire_burst(step)
            self._listener(BurstAcquired(step.condition))
            label = NewShot(self.subject, self.week, step.condition, {}, capture=self._metadata)
            self._unsaved[step.condition] = (
                build_shot(self._context, self._rig, label, burst),
                burst,
            )
        new_shot, burst = self._unsaved[step.condition]
        shot = self._record.shots.save_shot(replace(new_shot, subject=self.subject))
        del self._unsaved[step.condition]
        self._captured_uuids.append(shot.uuid)
        self._prompted_condition = None
        self._listener(ShotSaved(shot))
        return self._assess_shot(shot, burst)

    def retake(self, condition: str) -> None:
        """Make a condition the next one. Its accepted shot stays until a new one is accepted.

        Args:
            condition: A condition of the protocol, in any spelling.

        Raises:
            StudyError: The protocol has no such condition.
        """
        condition = self._context.protocol.get_step(condition).condition
        self._skipped = [other for other in self._skipped if other != condition]
        self._retakes = [condition, *(other for other in self._retakes if other != condition)]

    def cancel_retake(self) -> str | None:
        """Remove the next queued retake.

        Returns:
            Its condition, or None if no retake is queued.
        """
        if not self._retakes:
            return None
        condition = self._retakes[0]
        self._complete_condition(condition)
        return condition

    def skip(self) -> None:
        """Skip the next shot. A later visit in the same week offers it again."""
        if step := self.step:
            self._skipped.append(step.condition)
            self._complete_condition(step.condition)

    def undo_skip(self) -> str | None:
        """Restore the condition that was skipped last.

        Returns:
            That condition, or None if none is skipped.
        """
        return self._skipped.pop() if self._skipped else None

    def accept(self, condition: str, reason: str) -> Shot:
        """Accept a condition's refused shot despite its faults.

        Args:
            condition: A condition of the protocol, in any spelling.
            reason: Non-empty reason for the audit log.

        Returns:
            The accepted shot.

        Raises:
            StationError: The latest take of `condition` was not refused, or `reason` is empty.
        """
        step = self._context.protocol.get_step(condition)
        conditions = self._list_condition_states(self._list_shots())
        shot = next(state.refused for state in conditions if state.step == step)
        if shot is None:
            raise StationError(f"{step.condition} has no refused shot to accept.")
        if not reason.strip():
            raise StationError(
                f"Give a reason for accepting this shot. {get_rejection_message(shot)}"
            )
        accepted = self._record.shots.set_status(
            shot.uuid, Status.ACCEPTED, override=reason, operator=self._metadata.operator
        )
        self._complete_condition(step.condition)
        return accepted

    def relabel(self, subject: str, reason: str) -> None:
        """Move the seated person's shots to another ID, and continue the visit under it.

        This moves the shots of this runner, and earlier ones whose open alarm names `subject`.

        Args:
            subject: The correct ID. The call records that this subject confirmed consent.
            reason: Non-empty reason for the audit log.

        Raises:
            StudyError: `subject` is unknown or has not consented to capture.
            StationError: `subject` is the current ID.
        """
        subject = self._record.subjects.require_consent(subject, Scope.CAPTURE).id
        if subject == self.subject:
            raise StationError(f"This visit is under {subject} already.")
        with self._record.transaction():
            self._confirm_consent(subject)
            shots = self._list_shots()
            uuids = [shot.uuid for shot in shots if self._is_movable_to(shot, subject)]
            if uuids or not shots:  # With no shot, this moves the confirmation of consent.
                corrections.relabel_visit(
                    self._record,
                    self.subject,
                    self.week,
                    to=subject,
                    shots=uuids or None,
                    operator=self._metadata.operator,
                    reason=reason,
                )
        self.subject = subject
        self._alarm_answers = AlarmAnswers()
        self._assessor.recheck_shots(self._list_shots())

    def resolve_dispute(self, reason: str) -> None:
        """Confirm the ID despite an identity alarm, which admits the visit to the gallery.

        The confirmation extends to later shots that match this visit's and raise the same alarm.

        Args:
            reason: How the operator knows, for the audit log.

        Raises:
            StudyError: `reason` is empty.
        """
        shots = self._list_shots()
        corrections.resolve_dispute(
            self._record, self.subject, self.week, operator=self._metadata.operator, reason=reason
        )
        self._alarm_answers.add_answer(shots)
        self._alarm_answers.resolution_reason = reason
        self._assessor.recheck_shots(shots)

    def acknowledge_alarm(self) -> None:
        """Continue despite the identity alarm. The visit stays disputed until it is reviewed."""
        self._alarm_answers.add_answer(self._list_shots())

    def list_candidates(self, count: int = 3) -> tuple[Candidate, ...]:
        """List the other subjects whom the seated person resembles most.

        Args:
            count: The largest number of candidates.

        Returns:
            Candidates, best first. Empty before the first shot, and without consent to matching.
        """
        shots = self._list_shots()
        captured = [shot for shot in shots if shot.uuid in self._captured_uuids]
        return self._assessor.recognition_service.list_other_candidates(captured or shots)[:count]

    def list_previous_shots(self) -> list[PreviousShot]:
        """List the accepted shots that the framing guide compares the next one with.

        Returns:
            The accepted shots of the visit's other conditions.
        """
        conditions = self._list_condition_states(self._list_shots())
        step = self._get_next_step(conditions)
        return [
            self._assessor.analyser.to_previous_shot(state.accepted, same_visit=True)
            for state in conditions
            if state.accepted and state.step != step
        ]

    def answer_question(self, key: str, choice: str | None) -> None:
        """Store the answer to one of the protocol's questions as a covariate of the visit.

        Args:
            key: The question's key in the protocol.
            choice: One of its choices, or None to clear the answer.

        Raises:
            StudyError: The protocol has no such question or choice.
        """
        questions = self._context.protocol.questions
        self._record.visits.annotate_visit(
            self.subject,
            self.week,
            answers={key: choice},
            questions={name: question.choices for name, question in questions.items()},
            operator=self._metadata.operator,
        )

    def _confirm_consent(self, subject: str) -> None:
        operator, now = self._metadata.operator, self._rig.clock.utc()
        self._record.visits.begin_visit(subject, self.week, operator=operator, at=now)

    def _discard_stills(self) -> None:
        """Keep one subject's last still from being shown to the next."""
        for camera in self._rig.cameras.values():
            camera.discard_stills()

    def _list_shots(self) -> list[Shot]:
        return self._record.shots.list_shots(subject=self.subject, week=self.week, status=None)

    def _list_condition_states(self, shots: Sequence[Shot]) -> tuple[ConditionState, ...]:
        return list_condition_states(self._context.protocol, shots, self._skipped)

    def _get_next_step(self, conditions: Sequence[ConditionState]) -> Step | None:
        if self._retakes:
            return self._context.protocol.get_step(self._retakes[0])
        return next((each.step for each in conditions if not (each.accepted or each.skipped)), None)

    def _is_held(self, shots: Sequence[Shot]) -> bool:
        # A retake answers an alarm about one shot of someone else.
        return (
            self._hold_on_alarm and not self._retakes and self._alarm_answers.has_open_alarm(shots)
        )

    def _is_movable_to(self, shot: Shot, subject: str) -> bool:
        named = {check.other for check in shot.checks if check.verdict is Verdict.ALARM}
        return shot.uuid in self._captured_uuids or (shot.disputed and subject in named)

    def _complete_condition(self, condition: str) -> None:
        self._retakes = [other for other in self._retakes if other != condition]
        self._unsaved.pop(condition, None)

    def _assess_pending_shots(self) -> list[Shot]:
        return [
            self._assess_shot(shot) for shot in self._list_shots() if shot.status is Status.PENDING
        ]

    def _assess_shot(self, shot: Shot, burst: AcquiredBurst | None = None) -> Shot:
        shot = self._assessor.assess_shot(
            shot,
            pixels=_get_pixels(burst.pair) if burst else None,
            other_frames=_get_pixels(burst.other_pair) if burst else None,
            override_reason=self._override_reason,
            operator=self._metadata.operator,
        )
        if has_fault(shot, "thermal_ghost"):
            self._is_shutter_corrected = False
        if shot.status is Status.ACCEPTED:
            self._complete_condition(shot.condition)
        if self._alarm_answers.is_covered_by_resolution(shot):
            self.resolve_dispute(self._alarm_answers.resolution_reason)
            return self._record.shots.get_shot(shot.uuid)
        return shot


def _get_pixels(pair: FramePair) -> Mapping[str, Image]:
    return {modality: frame.pixels for modality, frame in pair.items()}
