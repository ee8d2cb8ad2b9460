from contextlib import nullcontext
from dataclasses import replace

import pytest

from sessions.model import Consent, Status, Verdict
from sessions.operations import corrections
from station.algorithms.matching.scorer import Scorer
from station.recognition.messages import get_visit_verdict
from station.recognition.rechecks import recheck_shots
from station.recognition.service import RecognitionService
from tests.support.enrolled import (
    SUBJECT_IDS,
    build_shot,
    capture_visit,
    create_study,
    generate_face,
)
from tests.support.experiments import write_study
from tests.support.records import CONDITIONS, enrol_subject


def list_verdicts(shot):
    return tuple(check.verdict for check in shot.checks)


def test_mated_visit_is_confirmed(trained_context, service):
    shots = capture_visit(trained_context, service, "p1", 2)
    assert [check.kind for check in shots[0].checks] == ["same-session", "time-lapse"]
    assert list_verdicts(shots[0]) == (Verdict.NO_DATA, Verdict.CONFIRMED)
    assert {list_verdicts(shot) for shot in shots[1:]} == {(Verdict.CONFIRMED, Verdict.CONFIRMED)}
    assert get_visit_verdict(shots).message.startswith("Confirmed")
    assert not any(check.other for shot in shots for check in shot.checks)


def test_wrong_id_alarm_names_true_subject(trained_context, service):
    shots = capture_visit(trained_context, service, "p1", 2, subject="p2")
    verdict = get_visit_verdict(shots)
    assert (verdict.verdict, verdict.other) == (Verdict.ALARM, "p1")
    assert "Looks like subject p1" in verdict.message
    assert [(shot.subject, shot.status, shot.disputed) for shot in shots] == 4 * [
        ("p2", Status.ACCEPTED, True)
    ]


def test_unknown_person_stays_out_of_gallery_until_resolved(trained_context, service):
    verdict = get_visit_verdict(
        capture_visit(trained_context, service, "stranger", 2, subject="p2")
    )
    assert (verdict.verdict, verdict.other) == (Verdict.ALARM, None)
    assert service.identify_images(generate_face("stranger", 3)).subject is None

    corrections.resolve_dispute(trained_context.record, "p2", 2, reason="it is her")
    assert service.identify_images(generate_face("stranger", 3)).subject == "p2"
    assert (
        "made again"
        in get_visit_verdict(trained_context.record.shots.list_shots(subject="p2", week=2)).message
    )
    recheck_shots(trained_context, service)
    assert (
        "settled"
        in get_visit_verdict(trained_context.record.shots.list_shots(subject="p2", week=2)).message
    )


def test_first_visit_detects_duplicate_enrolment(trained_context, service):
    enrol_subject(trained_context.record, "again")
    enrol_subject(trained_context.record, "new")
    again = get_visit_verdict(capture_visit(trained_context, service, "p3", 2, subject="again"))
    assert (again.verdict, again.other) == (Verdict.ALARM, "p3")
    assert "enrolled already" in again.message
    assert (
        get_visit_verdict(capture_visit(trained_context, service, "new", 2)).verdict
        is Verdict.NO_DATA
    )


def test_person_change_mid_visit_alarms_until_retake(trained_context, service):
    capture_visit(trained_context, service, "p1", 2, conditions=CONDITIONS[:3])
    outlier = capture_visit(
        trained_context, service, "p4", 2, subject="p1", conditions=CONDITIONS[3:]
    )[-1]
    assert [(check.verdict, check.other) for check in outlier.checks] == 2 * [(Verdict.ALARM, "p4")]

    shots = capture_visit(trained_context, service, "p1", 2, conditions=CONDITIONS[3:])
    assert get_visit_verdict(shots).verdict is Verdict.CONFIRMED
    assert not trained_context.record.visits.get_visit("p1", 2).disputed


def test_visit_without_matching_consent_derives_nothing(trained_context, service):
    enrol_subject(trained_context.record, "shy", consent=Consent(frozenset({"capture"})))
    shots = capture_visit(trained_context, service, "p1", 2, subject="shy")
    assert get_visit_verdict(shots).verdict is Verdict.NOT_CHECKED
    service.train_gallery()
    assert not [
        path for shot in shots for path in trained_context.path.glob(f"cache/**/{shot.uuid}*")
    ]


def test_shot_without_face_is_not_checked(trained_context, service):
    new = build_shot("p1", 2, "FA-LM")
    trained_context.record.visits.begin_visit("p1", 2)
    faceless = replace(new, images={"visible": replace(new.images["visible"], aligned=False)})
    checks = service.check_shot(trained_context.record.shots.save_shot(faceless))
    assert {(check.verdict, check.message) for check in checks} == {
        (Verdict.NOT_CHECKED, "Not checked: no face was found.")
    }


@pytest.mark.parametrize("background", [False, True])
def test_new_study_has_no_data_until_four_subjects(tmp_path, background):
    with (
        write_study(tmp_path / "s", {}) as trained_context,
        RecognitionService(trained_context) as service,
        service.enable_background_training() if background else nullcontext(),
    ):
        for person in SUBJECT_IDS[:5]:
            enrol_subject(trained_context.record, person)
            shots = capture_visit(trained_context, service, person, 1, conditions=CONDITIONS[:2])
            service.refresh_gallery(wait=True)
            if person != "p4":
                assert {v for shot in shots for v in list_verdicts(shot)} == {Verdict.NO_DATA}
                assert "once 4 subjects have been photographed" in get_visit_verdict(shots).message
        assert list_verdicts(shots[1])[0] is Verdict.CONFIRMED


def test_check_uses_either_modality_alone(tmp_path):
    with create_study(tmp_path / "s", modalities=("visible", "thermal")) as trained_context:
        service = RecognitionService(trained_context)
        shots = capture_visit(
            trained_context, service, "p1", 2, conditions=["FA-LM"], modalities=("thermal",)
        )
        assert get_visit_verdict(shots).verdict is Verdict.CONFIRMED
        visible, thermal = generate_face("p2", 2), generate_face("p2", 2, modality="thermal")
        both, one = (
            service.identify_images(visible, thermal),
            service.identify_images(visible),
        )
        assert both.subject == one.subject == "p2"
        assert both.candidates[0].score > one.candidates[0].score


def test_recheck_after_relabel_ends_dispute(trained_context, service):
    capture_visit(trained_context, service, "p1", 2, subject="p2")
    corrections.relabel_visit(trained_context.record, "p2", 2, to="p1", reason="wrong id")
    assert recheck_shots(trained_context, service) == 4
    assert not trained_context.record.shots.list_stale_shots()
    assert (
        get_visit_verdict(trained_context.record.shots.list_shots(subject="p1", week=2)).verdict
        is Verdict.CONFIRMED
    )
    assert recheck_shots(trained_context, service) == 0


def test_retake_is_scored_by_holdout_model(trained_context, service, monkeypatch):
    visit = capture_visit(trained_context, service, "p1", 2)[0].visit
    service.refresh_gallery()
    assert service.train_gallery().trained_on == 20
    training_sets, fit = [], Scorer.fit_models
    monkeypatch.setattr(
        Scorer, "fit_models", lambda *given: training_sets.append(given[1]) or fit(*given)
    )

    shots = capture_visit(trained_context, service, "p1", 2, conditions=CONDITIONS[:2])
    assert get_visit_verdict(shots).verdict is Verdict.CONFIRMED
    (examples,) = training_sets
    assert len(examples) == 16
    assert visit not in {example.visit for example in examples}


def test_recheck_finds_mislabelled_training_import(trained_context, service):
    with trained_context.record.shots.open_import_batch() as batch:
        for condition in CONDITIONS:
            batch.add_shot(build_shot("p5", 2, condition, "p6"))
    service.train_gallery()
    recheck_shots(
        trained_context,
        service,
        visits=[
            (visit.subject, visit.week) for visit in trained_context.record.visits.list_visits()
        ],
    )
    assert [
        (v.subject, v.week) for v in trained_context.record.visits.list_visits(disputed=True)
    ] == [("p6", 2)]
    assert (
        get_visit_verdict(trained_context.record.shots.list_shots(subject="p6", week=2)).other
        == "p5"
    )


def test_recheck_disputes_later_of_two_ids_with_one_face(trained_context, service):
    enrol_subject(trained_context.record, "later")
    with trained_context.record.shots.open_import_batch() as batch:
        for condition in CONDITIONS:
            batch.add_shot(build_shot("p5", 2, condition, "later"))
    recheck_shots(trained_context, service, visits=[("p5", 1)])
    recheck_shots(trained_context, service, visits=[("later", 2)])
    disputed = trained_context.record.visits.list_visits(disputed=True)
    assert [visit.subject for visit in disputed] == ["later"]
