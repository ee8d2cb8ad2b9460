"""Factories for small records. Their "images" are arbitrary bytes that nothing decodes."""

import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sessions.model import CaptureMetadata, Consent, NewImage, NewShot, Status, Subject
from sessions.operations.conflicts import list_conflicts

FORMAT_1_STUDY = Path(__file__).parents[1] / "sessions" / "format_1"
FULL_CONSENT = Consent(frozenset({"capture", "matching", "sharing"}), "v1")
CONDITIONS = ("FA-LM", "FB-LM", "FA-LF", "FB-LF")
FIRST_SESSION_TIME = datetime(2026, 1, 7, 12, tzinfo=UTC)


def build_new_shot(subject, week=1, condition="FA-LM", *, size_bytes=200, **changes):
    images = {
        modality: NewImage(os.urandom(size_bytes), ".png", (64, 48))
        for modality in ("visible", "thermal")
    }
    values = {
        "images": images,
        "capture": CaptureMetadata("op"),
        "taken_at": get_session_time(week),
    } | changes
    return NewShot(subject, week, condition, **values)


def get_session_time(week):
    return FIRST_SESSION_TIME + timedelta(weeks=week - 1)


def enrol_subject(record, subject, name="", consent=FULL_CONSENT, **covariates):
    return record.subjects.add_subject(Subject(subject, name, consent, covariates), operator="op")


def save_captured_shot(
    record, subject, week=1, condition="FA-LM", status=Status.ACCEPTED, **changes
):
    """Begin a visit, save one shot and give it `status`."""
    record.visits.begin_visit(subject, week, operator="op", at=get_session_time(week))
    shot = record.shots.save_shot(build_new_shot(subject, week, condition, **changes))
    return record.shots.set_status(shot.uuid, status)


def find_files_containing(directory, *needles):
    """Return the names of the files below `directory` that contain any of `needles`."""
    patterns = [each.encode() if isinstance(each, str) else each for each in needles]
    files = [path for path in directory.rglob("*") if path.is_file()]
    return [path.name for path in files if any(each in path.read_bytes() for each in patterns)]


def list_stored_files(record):
    paths = (path for name in ("raw", "incoming") for path in (record.path / name).rglob("*"))
    return [path for path in paths if path.is_file()]


def read_image_bytes(shots):
    return [image.path.read_bytes() for shot in shots for image in shot.images.values()]


def list_image_hashes(shots):
    """Return each image's SHA-256, as text and as bytes."""
    texts = [image.sha256 for shot in shots for image in shot.images.values()]
    return texts + [bytes.fromhex(text) for text in texts]


def dump_record(record):
    """Return the contents that two stations must agree on after a merge."""
    shots = [
        (
            *(shot.uuid, shot.subject, shot.week, shot.status, shot.override, shot.corrected_eyes),
            {name: image.path.read_bytes() for name, image in shot.images.items()},
        )
        for shot in record.shots.list_shots(status=None)
    ]
    return {
        "subjects": record.subjects.list_subjects(),
        "sessions": record.visits.list_sessions(),
        "visits": [
            replace(visit, stale=0) for visit in record.visits.list_visits()
        ],  # each station recomputes its checks
        "shots": shots,
        "withdrawn": record.subjects.list_withdrawn_ids(),
        "conflicts": list_conflicts(record),
        "audit": [event for event in record.audit_log.list_events() if event.action != "merge"],
    }
