"""Driving a visit in week 2 of a simulated study."""

from contextlib import contextmanager

from drivers.clock import VirtualClock


@contextmanager
def open_visit(study, subject="001", listener=None, **options):
    """Yield the rig and the runner of one visit."""
    with (
        study.sitting(week=2, operator="op", clock=VirtualClock(), listener=listener) as run,
        run.visit(subject, **options) as runner,
    ):
        yield run.rig, runner


def capture_remaining_shots(visit):
    return [visit.trigger() for _ in iter(visit.prepare, None)]


def list_statuses(study, subject="001"):
    shots = study.record.shots.list_shots(subject=subject, week=2, status=None)
    return [(shot.condition, shot.status) for shot in shots]


def list_codes(shot):
    """List the codes of the faults that refuse `shot`."""
    return [fault.code for fault in shot.analysis.faults if fault.refuses]
