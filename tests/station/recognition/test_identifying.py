import json
from dataclasses import asdict
from datetime import date, timedelta

import numpy as np
import pytest

from sessions.errors import ConsentError, NotFoundError, StudyError
from sessions.formats.images import ImageError
from sessions.formats.png import encode_png
from sessions.model import Consent
from sessions.operations import corrections
from sessions.operations.shot_erasure import erase_visit
from sessions.operations.withdrawal import dismiss_withdrawal, withdraw_subject
from sessions.replication.merge import merge_studies
from station.errors import StationError
from station.recognition.service import RecognitionService
from tests.support.enrolled import SUBJECT_IDS, build_shot, create_study, generate_face
from tests.support.experiments import write_study
from tests.support.records import enrol_subject, find_files_containing


def get_candidate_ids(identity):
    return {candidate.subject for candidate in identity.candidates}


def test_identify_names_only_enrolled_subjects(service):
    assert [
        service.identify_images(generate_face(person, 5)).subject for person in SUBJECT_IDS
    ] == list(SUBJECT_IDS)
    non_mated = [
        service.identify_images(generate_face(f"stranger{number}")) for number in range(30)
    ]
    assert {(each.subject, each.message) for each in non_mated} == {(None, "Unknown.")}
    assert all(sum(c.confidence for c in each.candidates) < 0.5 for each in non_mated)


def test_verify_accepts_only_mated_claim(service):
    assert service.verify_images("p1", generate_face("p1", 2)).accepted
    wrong = service.verify_images("p1", generate_face("p2", 2))
    assert not wrong.accepted
    assert "p2" not in str(wrong)
    assert not service.verify_images("p1", generate_face("stranger")).accepted
    assert (
        "no such image"
        in service.verify_images("p1", thermal=generate_face("p1"), aligned=True).message
    )
    with pytest.raises(NotFoundError):
        service.verify_images("nobody", generate_face("p1"))


def test_identify_file_stores_nothing(trained_context, service, tmp_path):
    file = tmp_path / "probe.png"
    file.write_bytes(encode_png(generate_face("p3", 2)))
    before = (
        sorted(trained_context.path.glob("[rc]a*/**/*")),
        trained_context.record.shots.get_revision(),
    )
    assert service.identify_images(file).subject == "p3"
    assert (
        sorted(trained_context.path.glob("[rc]a*/**/*")),
        trained_context.record.shots.get_revision(),
    ) == before


def test_identify_invalid_input_names_cause(service, tmp_path):
    with pytest.raises(StationError, match="Give a visible image"):
        service.identify_images()
    with pytest.raises(StationError, match="float64"):
        service.identify_images(np.zeros((75, 60)))
    with pytest.raises(ImageError, match="no such file"):
        service.identify_images(tmp_path / "absent.png")


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("shape", [(75, 60), (1, 1), (40, 30, 3)])
def test_identify_flat_image_finds_no_face(service, aligned, shape):
    flat = np.full(shape, 90, np.uint8)
    identity = service.identify_images(flat, flat, aligned=aligned)
    assert (identity.subject, identity.message) == (None, "No face was found.")


@pytest.mark.parametrize("size", [0, 1, 2, 3])
def test_identify_in_tiny_gallery_lists_without_naming(tmp_path, size):
    with create_study(tmp_path / "s", SUBJECT_IDS[:size], conditions=["FA-LM"]) as trained_context:
        identity = RecognitionService(trained_context).identify_images(
            generate_face("p0", 2), aligned=True
        )
    assert identity.subject is None
    assert get_candidate_ids(identity) == set(SUBJECT_IDS[:size])
    assert size == 0 or identity.candidates[0].subject == "p0"
    json.dumps(asdict(identity), allow_nan=False)


def test_identify_with_one_image_under_every_id_names_nobody(tmp_path):
    shots = {person: build_shot("p0", 1, "FA-LM", person) for person in SUBJECT_IDS}
    with write_study(tmp_path / "s", shots) as trained_context:
        identity = RecognitionService(trained_context).identify_images(generate_face("p0"))
    assert identity.subject is None
    json.dumps(asdict(identity), allow_nan=False)


def test_identify_duplicate_enrolment_ties_only_that_person(trained_context, service):
    enrol_subject(trained_context.record, "twin")
    with trained_context.record.shots.open_import_batch() as batch:
        for condition in ("FA-LM", "FB-LM"):
            batch.add_shot(build_shot("p1", 1, condition, "twin"))
    service.train_gallery()
    assert "cannot tell subjects" in service.identify_images(generate_face("p1", 2)).message
    assert service.identify_images(generate_face("p2", 2)).subject == "p2"


def test_gallery_follows_swap_by_other_process(service, other_process_record):
    corrections.swap_visits(other_process_record, "p1", "p2", 1, reason="mixed up")
    assert service.identify_images(generate_face("p1", 2)).subject == "p2"


def test_gallery_drops_joined_id(service, other_process_record):
    corrections.join_subjects(other_process_record, "p1", "p2", reason="one person")
    identity = service.identify_images(generate_face("p2", 2))
    assert identity.candidates[0].subject == "p1"
    assert "p2" not in get_candidate_ids(identity)


def test_gallery_drops_excluded_shots(service, other_process_record):
    for shot in other_process_record.shots.list_shots(subject="p1"):
        corrections.exclude_shot(other_process_record, shot.uuid, reason="glasses")
    assert "p1" not in get_candidate_ids(service.identify_images(generate_face("p1", 2)))


def test_gallery_and_snapshot_follow_withdrawal(trained_context, service, other_process_record):
    withdrawn_uuids = [shot.uuid for shot in other_process_record.shots.list_shots(subject="p1")]
    withdraw_subject(other_process_record, "p1")
    assert "p1" not in get_candidate_ids(service.identify_images(generate_face("p1", 2)))
    assert service.identify_images(generate_face("p2", 2)).subject == "p2"
    service.close()
    assert list(trained_context.path.glob("cache/shared/gallery*"))
    assert not find_files_containing(trained_context.path / "cache", '"p1"', *withdrawn_uuids)


def test_gallery_follows_narrowed_consent(service, other_process_record):
    other_process_record.subjects.update_subject("p1", consent=Consent(frozenset({"capture"})))
    assert "p1" not in get_candidate_ids(service.identify_images(generate_face("p1", 2)))
    with pytest.raises(ConsentError):
        service.verify_images("p1", generate_face("p1", 2))


def test_gallery_follows_retention_expiry(service, other_process_record, monkeypatch):
    today = date.today()  # noqa: DTZ011
    other_process_record.subjects.update_subject(
        "p1", consent=Consent(frozenset({"matching"}), retain_until=today)
    )
    assert service.identify_images(generate_face("p1", 2)).subject == "p1"

    class Tomorrow(date):
        @classmethod
        def today(cls):
            return today + timedelta(days=1)

    for module in (
        "sessions.model",
        "sessions.repositories.subjects",
        "station.recognition.gallery_state",
    ):
        monkeypatch.setattr(f"{module}.date", Tomorrow)
    assert "p1" not in get_candidate_ids(service.identify_images(generate_face("p1", 2)))


def test_identify_uses_configured_matcher(trained_context):
    (trained_context.path / "study.yaml").write_text("matching: {matcher: csu}")
    for _ in range(2):  # trained, then restored
        assert (
            RecognitionService(trained_context)
            .identify_images(generate_face("p1", 2))
            .candidates[0]
            .subject
            == "p1"
        )
    assert ["csu" in path.name for path in trained_context.path.glob("cache/shared/gallery*")] == [
        True
    ]


def test_gallery_and_cache_drop_erased_visit(trained_context, service, other_process_record):
    erased_uuids = [shot.uuid for shot in other_process_record.shots.list_shots(subject="p1")]
    erase_visit(other_process_record, "p1", 1)
    assert "p1" not in get_candidate_ids(service.identify_images(generate_face("p1", 2)))
    service.close()
    assert not find_files_containing(trained_context.path / "cache", *erased_uuids)
    assert not [path for uuid in erased_uuids for path in trained_context.path.rglob(f"{uuid}*")]


def test_gallery_omits_quarantined_subject_until_dismissal(service, other_process_record, tmp_path):
    with create_study(tmp_path / "pilot", ["unrelated"]) as pilot:
        enrol_subject(pilot.record, "p1")
        withdraw_subject(pilot.record, "p1")
    merge_studies(other_process_record, [pilot.path])
    assert "p1" not in get_candidate_ids(service.identify_images(generate_face("p1", 2)))
    with pytest.raises(StudyError, match="quarantine"):
        service.verify_images("p1", generate_face("p1", 2))
    dismiss_withdrawal(other_process_record, "p1", reason="another person")
    assert service.identify_images(generate_face("p1", 2)).subject == "p1"
