from dataclasses import replace
from datetime import date

import pytest
from PIL import Image

from sessions.errors import StudyError
from sessions.model import (
    Check,
    Fault,
    NewImage,
    Status,
    Verdict,
)
from sessions.operations import corrections
from station.exchange.importing.importer import import_shots
from tests.support.exports import DETECTED_EYES, UNUSUAL_IDS, capture_shot
from tests.support.records import FULL_CONSENT, enrol_subject, save_captured_shot
from tests.support.sheets import build_row, encode_with_pillow, generate_noise, write_manifest


def test_folder_import_loses_nothing(empty_study, recipient_study, export_path):
    consent = replace(FULL_CONSENT, signed_on=date(2026, 1, 2), retain_until=date(2099, 3, 4))
    for subject in UNUSUAL_IDS:
        enrol_subject(empty_study.record, subject, consent=consent, age="-1")
        shot = capture_shot(
            empty_study.record, subject, faults=(Fault("blurred", "Hold still."),), tags=("=t",)
        )
    empty_study.record.shots.correct_eyes(shot.uuid, "thermal", (-0.25, 15, 21, 15))
    empty_study.record.shots.set_checks(
        shot.uuid, [Check("time-lapse", Verdict.ALARM, "Unlike.", None, {"z": 2})]
    )
    empty_study.record.shots.set_status(shot.uuid, Status.ACCEPTED, override="In a hurry")
    empty_study.record.visits.add_session_days(1, [date(2026, 1, 9)])
    empty_study.export(export_path, internal=True, notes=True, covariates=["age"])
    assert import_shots(recipient_study.context, export_path).imported == len(UNUSUAL_IDS)

    def dump_shots(record):
        return [
            (
                *(s.uuid, s.subject, s.week, s.condition, s.taken_at, s.tags, s.override),
                *(s.disputed, s.capture, s.analysis, s.checks, s.corrected_eyes),
                [(s.eyes(m), s.eyes_by(m), s.images[m].path.read_bytes()) for m in DETECTED_EYES],
            )
            for s in record.shots.list_shots()
        ]

    assert dump_shots(recipient_study.record) == dump_shots(empty_study.record)
    assert (
        recipient_study.record.subjects.list_subjects()
        == empty_study.record.subjects.list_subjects()
    )
    assert (
        recipient_study.record.visits.list_sessions() == empty_study.record.visits.list_sessions()
    )
    assert recipient_study.record.calibrations.get_calibration("c1") == replace(
        empty_study.record.calibrations.get_calibration("c1"), local=False
    )


def test_folder_import_keeps_original_eyes_under_correction(
    empty_study, recipient_study, export_path
):
    original, corrected = (20, 30, 44, 30), (21, 31, 43, 31)
    enrol_subject(empty_study.record, "a")
    image = NewImage(
        encode_with_pillow(generate_noise(0, (80, 64))), ".png", (64, 80), eyes=original
    )
    shot = save_captured_shot(empty_study.record, "a", 1, "FA-LM", images={"visible": image})
    empty_study.record.shots.correct_eyes(shot.uuid, "visible", corrected)
    empty_study.export(export_path)
    import_shots(recipient_study.context, export_path)
    copy = recipient_study.record.shots.get_shot(shot.uuid)
    assert (copy.eyes("visible"), copy.eyes_by("visible")) == (corrected, "operator")
    assert (
        recipient_study.record.shots.correct_eyes(shot.uuid, "visible", None).eyes("visible")
        == original
    )


def test_folder_import_keeps_settled_visit_with_its_alarm(
    empty_study, recipient_study, export_path
):
    alarm = Check("time-lapse", Verdict.ALARM, "Unlike their earlier weeks.")
    enrol_subject(empty_study.record, "a")
    shot = capture_shot(empty_study.record, "a")
    corrections.resolve_dispute(empty_study.record, "a", 1, reason="a new beard")
    empty_study.record.shots.set_checks(shot.uuid, [alarm])
    empty_study.export(export_path)
    import_shots(recipient_study.context, export_path)
    (visit,) = recipient_study.record.visits.list_visits()
    assert (visit.settled, visit.disputed, visit.unsure) == (True, False, 0)
    assert recipient_study.record.shots.get_shot(shot.uuid).checks == (alarm,)


def test_folder_import_does_not_settle_dispute_over_other_shots(
    empty_study, recipient_study, export_path
):
    for record in (empty_study.record, recipient_study.record):
        enrol_subject(record, "a")
    capture_shot(empty_study.record, "a")
    corrections.resolve_dispute(empty_study.record, "a", 1, reason="a new beard")
    own = save_captured_shot(recipient_study.record, "a", 1, "FB-LM")
    recipient_study.record.shots.set_checks(
        own.uuid, [Check("time-lapse", Verdict.ALARM, "Unlike.")]
    )
    empty_study.export(export_path)
    import_shots(recipient_study.context, export_path)
    assert recipient_study.record.visits.get_visit("a", 1).disputed


def test_folder_import_label_corrected_at_source_is_refused(
    two_week_study, recipient_study, tmp_path
):
    two_week_study.export(tmp_path / "old")
    import_shots(recipient_study.context, tmp_path / "old")
    corrections.swap_visits(two_week_study.record, "a", "b", 2, reason="wrong cards")
    two_week_study.export(tmp_path / "new")
    with pytest.raises(StudyError, match=r"(?s)4 problems.*subject b, week 2.*station relabel"):
        import_shots(recipient_study.context, tmp_path / "new")
    corrections.swap_visits(recipient_study.record, "a", "b", 2, reason="as the source did")
    for name in ("old", "new"):
        assert import_shots(recipient_study.context, tmp_path / name).already_present == 8


def test_source_manifest_import_recognises_stripped_images(
    empty_study, recipient_study, export_path
):
    source = write_manifest(export_path.parents[1], [build_row("a", visible="a.gif")])
    Image.fromarray(generate_noise(0)).save(source.with_name("a.gif"))
    import_shots(empty_study.context, source, scopes="all")
    empty_study.export(export_path)
    import_shots(recipient_study.context, export_path)
    assert import_shots(recipient_study.context, source).already_present == 1


def test_folder_import_into_own_study_adds_nothing(two_week_study, export_path):
    two_week_study.export(export_path)
    before = two_week_study.record.shots.list_shots()
    assert import_shots(two_week_study.context, export_path).already_present == 8
    assert two_week_study.record.shots.list_shots() == before
