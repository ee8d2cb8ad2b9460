"""The simulated subjects of the console's demo, who arrive and sometimes make a mistake."""

import random
import time
from datetime import UTC, datetime, timedelta

from drivers.rig import Rig
from drivers.simulated.scene_state import Fault
from sessions.model import Scope
from sessions.record import Record

_FAULTS = (Fault.GLASSES, Fault.BLINK, Fault.LEAN, Fault.SECOND_PERSON, Fault.COLD_FACE)
_WRONG_ID = "wrong id"
_WAITING_SUBJECT_COUNT = 3
_ARRIVAL_INTERVAL_S = 8.0
_PROBE_INTERVAL_S = 5.0
_EMPTY_CHAIR_S = 0.6


class DemoScenario:
    """Controls the simulated scene. Its methods are slots for the console controller's signals.

    It never influences a verdict: the station sees only the resulting images.
    """

    def __init__(self, record: Record, seed: int) -> None:
        self._record = record
        self._random = random.Random(seed)
        self._script: list[Fault | str | None] = []
        self._active_fault: Fault | None = None
        self._next_arrival_s = self._next_probe_s = 0.0

    def record_arrivals(self, week: int) -> None:
        """Keep a few subjects waiting in `week`. Call periodically."""
        if time.monotonic() < self._next_arrival_s:
            return
        is_first_call = not self._next_arrival_s
        self._next_arrival_s = time.monotonic() + _ARRIVAL_INTERVAL_S
        visits = self._record.visits
        waiting_count = sum(not visit.confirmed_at for visit in visits.list_visits(week=week))
        vacancy_count = max(_WAITING_SUBJECT_COUNT - waiting_count, 0)
        arrival_count = vacancy_count if is_first_call else min(vacancy_count, 1)
        for index, subject in enumerate(self._list_absent_subjects(week)[:arrival_count]):
            time_indoors = timedelta(minutes=5 * (arrival_count - index) if is_first_call else 0)
            visits.record_arrival(subject, week, datetime.now(UTC) - time_indoors)

    def inject_mistake(self, rig: Rig, subject: str, week: int) -> None:
        """Start a mistake in every second visit. Each kind occurs once before any repeats."""
        if not self._script:
            mistakes: list[Fault | str] = list(self._random.sample(_FAULTS, len(_FAULTS)))
            mistakes.insert(1, _WRONG_ID)
            self._script = [entry for mistake in mistakes for entry in (None, mistake)]
        mistake, scene = self._script.pop(0), rig.scene
        self._active_fault = mistake if isinstance(mistake, Fault) else None
        if scene and self._active_fault:
            scene.act(self._active_fault)
        elif scene and mistake:
            others = [other for other in self._list_absent_subjects(week) if other != subject]
            if others:
                scene.seat(self._random.choice(others), week)

    def clear_fault(self, rig: Rig) -> None:
        """End the current fault after a shot, as if the operator had corrected the subject."""
        if rig.scene and self._active_fault:
            rig.scene.stop(self._active_fault)
            self._active_fault = None

    def rotate_probe_subject(self, rig: Rig, week: int) -> None:
        """Seat an enrolled or an unknown person every few seconds. Call during identification."""
        if rig.scene and time.monotonic() >= self._next_probe_s:
            self._next_probe_s = time.monotonic() + _PROBE_INTERVAL_S
            enrolled_ids = [subject.id for subject in self._record.subjects.list_subjects()]
            unknown_id = f"stranger {self._random.randrange(1000)}"
            enrolled_id = self._random.choice(enrolled_ids) if enrolled_ids else unknown_id
            rig.scene.leave()
            rig.clock.sleep(_EMPTY_CHAIR_S)
            rig.scene.seat(self._random.choice((enrolled_id, enrolled_id, unknown_id)), week)

    def remove_probe_subject(self, rig: Rig) -> None:
        """Empty the chair when identification stops."""
        if rig.scene:
            rig.scene.leave()

    def _list_absent_subjects(self, week: int) -> list[str]:
        present_ids = {visit.subject for visit in self._record.visits.list_visits(week=week)}
        subjects = self._record.subjects.list_subjects(Scope.CAPTURE)
        return [subject.id for subject in subjects if subject.id not in present_ids]
