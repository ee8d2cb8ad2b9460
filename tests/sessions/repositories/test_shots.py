import errno
import hashlib
import os
from datetime import timedelta

import pytest

from sessions.errors import (
    DiskFullError,
    NotFoundError,
    StudyError,
)
from sessions.model import (
    Analysis,
    CaptureMetadata,
    Check,
    FrameMetadata,
    NewImage,
    Status,
    Subject,
    Verdict,
)
from sessions.parallel import map_parallel
from sessions.record import Record
from sessions.replication.verify import verify_study
from tests.support.records import (
    build_new_shot,
    enrol_subject,
    get_session_time,
    list_stored_files,
    save_captured_shot,
)


def test_save_shot_stores_pending_shot_with_given_bytes(record):
    enrol_subject(record, "007")
    record.visits.begin_visit("007", 1)
    given = build_new_shot("007", condition="fb|lf")
    shot = record.shots.save_shot(given)
    with Record.open(record.path) as reopened:
        assert reopened.shots.list_shots(status=Status.PENDING) == [shot]
    assert shot.condition == "FB-LF"
    for modality, image in given.images.items():
        assert shot.images[modality].path.read_bytes() == image.data
        assert shot.images[modality].sha256 == hashlib.sha256(image.data).hexdigest()


def test_set_status_refused_retake_keeps_accepted_shot(record):
    enrol_subject(record, "a")
    first = save_captured_shot(record, "a")
    retake = save_captured_shot(record, "a", status=Status.REFUSED)
    assert record.shots.list_shots() == [record.shots.get_shot(first.uuid)]
    record.shots.set_status(retake.uuid, Status.ACCEPTED, override="no time", operator="kim")
    assert [shot.status for shot in record.shots.list_shots(status=None)] == [
        "superseded",
        "accepted",
    ]
    assert [(e.operator, e.reason) for e in record.audit_log.list_events(action="override")] == [
        ("kim", "no time")
    ]
    assert len(list_stored_files(record)) == 4


def test_set_status_late_pending_shot_keeps_retake(record):
    enrol_subject(record, "a")
    old = save_captured_shot(record, "a", status=Status.PENDING)
    retake = save_captured_shot(
        record, "a", status=Status.PENDING, taken_at=get_session_time(1) - timedelta(hours=1)
    )
    record.shots.set_status(retake.uuid, Status.ACCEPTED)
    assert record.shots.set_status(old.uuid, Status.ACCEPTED).status is Status.SUPERSEDED
    assert [shot.uuid for shot in record.shots.list_shots()] == [retake.uuid]
    assert [shot.uuid for shot in record.shots.list_latest_shots(5)] == [retake.uuid, old.uuid]


def test_save_shot_mixing_simulated_with_real_raises(record):
    enrol_subject(record, "a")
    save_captured_shot(record, "a", simulated=True)
    with pytest.raises(StudyError, match="never mix"):
        save_captured_shot(record, "a", condition="FB-LM")
    assert len(list_stored_files(record)) == 2


def test_import_batch_commits_atomically(record):
    with pytest.raises(NotFoundError), record.shots.open_import_batch() as batch:
        batch.add_subject(Subject("a"))
        batch.add_shot(build_new_shot("a"))
        batch.add_shot(build_new_shot("nobody"))
    assert (record.subjects.list_subjects(), list_stored_files(record)) == ([], [])
    with record.shots.open_import_batch() as batch:
        batch.add_subject(Subject("a"))
        uuids = map_parallel(lambda row: batch.add_shot(build_new_shot("a"), order=row), range(20))
    assert [shot.uuid for shot in record.shots.list_shots()] == uuids
    assert record.visits.list_sessions()[0].days == (get_session_time(1).astimezone().date(),)


def test_eyes_precedence_is_operator_manifest_detector(record):
    images = {
        "visible": NewImage(b"v", ".png", (64, 48), eyes=(1, 1, 2, 2)),
        "thermal": NewImage(b"t", ".png", (64, 48)),
    }
    enrol_subject(record, "a")
    uuid = save_captured_shot(record, "a", images=images).uuid
    result = Analysis("finder 1", {"visible": (3, 3, 4, 4), "thermal": (5, 5, 6, 6)})
    shot = record.shots.set_analysis(uuid, result)
    assert (shot.eyes("visible"), shot.eyes_by("visible")) == ((1, 1, 2, 2), "manifest")
    assert (shot.eyes("thermal"), shot.eyes_by("thermal")) == ((5, 5, 6, 6), "finder 1")
    record.shots.correct_eyes(uuid, "visible", (7, 7, 8, 8))
    shot = record.shots.set_analysis(uuid, result)
    assert (shot.eyes("visible"), shot.eyes_by("visible")) == ((7, 7, 8, 8), "operator")
    with pytest.raises(StudyError, match="outside the 64×48 image"):
        record.shots.correct_eyes(uuid, "visible", (7, 7, 64, 8))
    assert record.shots.correct_eyes(uuid, "visible", None).eyes_by("visible") == "manifest"


def test_get_changes_lists_shots_to_reload(record):
    enrol_subject(record, "a")
    enrol_subject(record, "b")
    first, second = save_captured_shot(record, "a"), save_captured_shot(record, "b")
    since = record.shots.get_revision()
    record.shots.set_checks(first.uuid, [Check("time-lapse", Verdict.CONFIRMED, "")])
    assert record.shots.get_changes(since).shots == ()
    record.shots.set_checks(first.uuid, [Check("time-lapse", Verdict.ALARM, "", other="b")])
    assert (record.shots.get_changes(since).shots, record.shots.get_changes(since).erased) == (
        (first.uuid,),
        False,
    )
    assert record.shots.list_shots(disputed=False) == [second]


# Windows cannot fsync a directory, so a shot takes three calls there.
@pytest.mark.parametrize("failing", range(6 if os.name == "posix" else 3))
def test_save_shot_on_full_disk_rolls_back(record, monkeypatch, failing):
    enrol_subject(record, "a")
    record.visits.begin_visit("a", 1)
    shot, writes = build_new_shot("a"), iter(range(99))

    def fail_fsync(_):
        if next(writes) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_fsync)
    with pytest.raises(DiskFullError):
        record.shots.save_shot(shot)
    assert (record.shots.list_shots(status=None), list_stored_files(record)) == ([], [])
    record.shots.save_shot(shot)
    assert verify_study(record).shots == 1


def test_list_shots_empty_filter_matches_nothing(record):
    enrol_subject(record, "a")
    save_captured_shot(record, "a")
    for name in ("subjects", "weeks", "conditions", "uuids", "status"):
        assert len(record.shots.list_shots(**{name: None})) == 1
        assert (
            record.shots.list_shots(**{name: []})
            == record.shots.list_shots(**{name: iter(())})
            == []
        )
    assert record.shots.list_shots(tag="") == record.exports.list_exports(containing=[]) == []


@pytest.mark.parametrize("arguments", [{"subject": ""}, {"subject": "caf\udce9"}, {"week": 10**30}])
def test_listing_with_invalid_filter_raises(record, arguments):
    for list_rows in (
        record.shots.list_shots,
        record.visits.list_visits,
        record.audit_log.list_events,
    ):
        with pytest.raises(StudyError):
            list_rows(**arguments)


def test_set_image_decoding_rescales_eyes_and_drops_cache(record):
    enrol_subject(record, "a")
    uuid = save_captured_shot(record, "a").uuid
    record.shots.correct_eyes(uuid, "thermal", (20.5, 10.5, 40.5, 10.5))
    record.cache.write_shot(uuid, {"face": b"old"})
    capture = CaptureMetadata(frames={"thermal": FrameMetadata(planck=(1.0, 2.0, 3.0, 4.0))})
    shot = record.shots.set_image_decoding(
        uuid, "thermal", encoding="flir", size=(32, 24), capture=capture
    )
    assert (shot.eyes("thermal"), shot.images["thermal"].encoding) == ((10, 5, 20, 5), "flir")
    assert (shot.capture, record.cache.read_shot(uuid, "face")) == (capture, None)
