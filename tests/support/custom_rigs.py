"""Capture of a complete visit on a rig that a test defines."""

from contextlib import contextmanager

import yaml

from station import Study
from station.capture.events import DeviceDisconnected, DeviceReconnected


@contextmanager
def open_capture_run(directory, rig, clock, **options):
    """Create a study with subject 007 and the devices of `rig`, and yield its capture run."""
    file = directory / "my-rig.yaml"
    file.write_text(yaml.safe_dump({"lights": {"driver": "simulated", "settle_s": 0.05}} | rig))
    with Study.create(directory / "study", rig=file) as study:
        study.add_subject("007", scopes="all")
        with study.sitting(week=1, operator="test", clock=clock, **options) as run:
            yield run


def capture_visit(run, before_trigger=None, after_shot=lambda shot: None):
    """Take every shot of the protocol. `before_trigger` maps a condition to a function to call."""
    with run.visit("007", override="the fake camera shows no face") as visit:
        while step := visit.prepare():
            (before_trigger or {}).get(step.condition, lambda: None)()
            after_shot(visit.trigger())
    shots = run.context.record.shots.list_shots(status=None)
    expected = [(condition, "accepted") for condition in run.context.protocol.shots]
    assert [(shot.condition, shot.status) for shot in shots] == expected
    return shots


def list_reconnected_devices(events):
    """Return the device of each disconnection, and assert that each was reconnected."""
    devices = [event.error.device for event in events if isinstance(event, DeviceDisconnected)]
    assert devices == [event.device for event in events if isinstance(event, DeviceReconnected)]
    return devices
