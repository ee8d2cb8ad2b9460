"""Weeks of simulated visits through the real runner, on a virtual clock."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from drivers.clock import VirtualClock
from sessions.filesystem import write_atomic
from station.capture.calibration_guide import CalibrationGuide
from station.capture.events import Listener
from station.capture.run import CaptureRun
from station.capture.visit_state import VisitState
from station.study import Study

OPERATOR = "demo"
_CALIBRATION_VIEW_COUNT = 6
_TIME_INDOORS = timedelta(minutes=15)


def create_demo_study(
    directory: Path, subjects: int, seed: int, rig: str = "simulated-small"
) -> Study:
    """Create a simulated study with `subjects` fully consenting subjects and no visits.

    `seed` determines the subjects' faces. `rig` names a shipped simulated rig.
    """
    study = Study.create(directory, rig)
    rig_path = study.path / "rig.yaml"
    write_atomic(rig_path, rig_path.read_bytes().replace(b"seed: 0", b"seed: %d" % seed))
    with study.record.transaction():
        for number in range(1, subjects + 1):
            study.add_subject(
                f"{number:03d}",
                f"Volunteer {number}",
                scopes="all",
                form_version="demo",
                operator=OPERATOR,
            )
    return study


def run_weeks(
    study: Study,
    weeks: int,
    listener: Listener | None = None,
    on_visit: Callable[[VisitState], object] | None = None,
) -> None:
    """Calibrate, and capture one visit of each subject in each of `weeks` weeks, ending last week.

    `listener` receives the capture events, and `on_visit` the final state of each visit.
    """
    for week in range(1, weeks + 1):
        clock = VirtualClock(datetime.now(UTC) - timedelta(weeks=weeks + 1 - week))
        with study.sitting(week=week, operator=OPERATOR, clock=clock, listener=listener) as run:
            if week == 1:
                _calibrate_cameras(study, run)
            for subject in study.subjects():
                study.record.visits.record_arrival(subject.id, week, clock.utc() - _TIME_INDOORS)
                with run.visit(subject.id, override="unattended demo") as visit:
                    while visit.prepare():
                        visit.trigger()
                    if on_visit:
                        on_visit(visit.state)


def _calibrate_cameras(study: Study, run: CaptureRun) -> None:
    with CalibrationGuide(study.context, run.rig, view_count=_CALIBRATION_VIEW_COUNT) as guide:
        guide.capture_all_views()
        study.accept_calibration(
            guide.solve_calibration(), operator=OPERATOR, at=run.rig.clock.utc()
        )
