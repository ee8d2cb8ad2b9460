import hashlib
import socket
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from PIL import Image

from sessions.model import (
    Check,
    Consent,
    NewImage,
    Status,
    Verdict,
)
from sessions.operations.withdrawal import format_recall_lines
from station.exchange.exporting.exporter import EmptyExportError
from station.exchange.importing.importer import import_shots
from station.exchange.selection import Exclusion
from station.exchange.views import select_shots
from tests.support.exports import FORMATS, capture_shot
from tests.support.records import (
    FULL_CONSENT,
    enrol_subject,
    find_files_containing,
    save_captured_shot,
)
from tests.support.sheets import encode_with_pillow, generate_noise, read_rows


@pytest.mark.parametrize("export_format", FORMATS)
def test_export_by_default_discloses_no_identifying_text(empty_study, export_path, export_format):
    enrol_subject(empty_study.record, "a", "Quintessa Vandermeer", email="qv@example.org")
    enrol_subject(
        empty_study.record, "not-shared", "Bo", Consent(frozenset({"capture", "matching"}))
    )
    capture_shot(empty_study.record, "not-shared")
    shot = capture_shot(empty_study.record, "a")
    check = Check("time-lapse", Verdict.UNSURE, "Like not-shared.", "not-shared", {"s": 0.5})
    empty_study.record.shots.set_checks(shot.uuid, [check])
    empty_study.record.shots.set_status(
        shot.uuid, Status.ACCEPTED, override="Quintessa has a migraine"
    )
    result = empty_study.export(export_path, export_format)
    assert result.left_out == (Exclusion("not-shared", "consent does not cover sharing", 1),)
    assert not find_files_containing(
        export_path, "Quintessa", "migraine", "example.org", "not-shared", "Olga"
    )


def test_export_notes_and_covariates_have_no_names(empty_study, export_path):
    enrol_subject(
        empty_study.record,
        "a",
        "Quintessa Vandermeer",
        age="31",
        nickname="Quintessa V",
        email="q@x.org",
    )
    empty_study.record.shots.set_status(
        capture_shot(empty_study.record, "a").uuid, Status.ACCEPTED, override="Quintessa is late"
    )
    empty_study.export(export_path, notes=True, covariates=["Age", "nickname"])
    (row,) = read_rows(export_path / "manifest.csv")
    assert (row["covariate_age"], row["override"]) == ("31", "[erased] is late")
    assert not find_files_containing(export_path, "Quintessa", "q@x.org")


def test_export_strips_camera_metadata_and_lists_both_hashes(
    empty_study, recipient_study, export_path
):
    tags = Image.Exif()
    tags[0x013B], tags[0x0112] = "Quintessa", 6
    photo = encode_with_pillow(generate_noise(1, (64, 80, 3)), "JPEG", exif=tags)
    enrol_subject(empty_study.record, "a")
    save_captured_shot(
        empty_study.record, "a", images={"visible": NewImage(photo, ".jpg", (64, 80))}
    )
    empty_study.export(export_path)
    (row,) = read_rows(export_path / "manifest.csv")
    assert row["visible_source_sha256"] == hashlib.sha256(photo).hexdigest()
    assert (
        row["visible_sha256"]
        == hashlib.sha256((export_path / row["visible"]).read_bytes()).hexdigest()
    )
    assert not find_files_containing(export_path, "Quintessa")
    import_shots(recipient_study.context, export_path)
    assert np.array_equal(
        select_shots(recipient_study.record)[0].visible, select_shots(empty_study.record)[0].visible
    )


def test_export_without_sharing_fails_unless_internal(empty_study, export_path):
    for subject, scopes in ("a", {"capture", "matching"}), ("b", {"capture"}), ("c", {"capture"}):
        enrol_subject(empty_study.record, subject, consent=Consent(frozenset(scopes)))
        capture_shot(empty_study.record, subject)
    empty_study.record.subjects.update_subject(
        "c", consent=replace(FULL_CONSENT, retain_until=date(2001, 1, 1))
    )
    with pytest.raises(
        EmptyExportError, match=r"(?s)sharing\) of: a, b.*retention date.*--internal"
    ):
        empty_study.export(export_path)
    assert not export_path.exists() and empty_study.record.exports.list_exports() == []
    assert empty_study.export(export_path, internal=True).subjects == 1


def test_export_covariate_equal_to_part_of_name_is_kept(empty_study, export_path):
    enrol_subject(empty_study.record, "a", "Bob White", ethnicity="White", partner="Cy Young")
    enrol_subject(empty_study.record, "b", "Cy Young")
    capture_shot(empty_study.record, "a")
    empty_study.export(export_path, covariates=["ethnicity", "partner"])
    (row,) = read_rows(export_path / "manifest.csv")
    assert (row["covariate_ethnicity"], row["covariate_partner"]) == ("White", "[erased]")


def test_export_notes_omit_former_names_and_ids_of_unshared_subjects(empty_study, export_path):
    record = empty_study.record
    enrol_subject(record, "a", "Ana Maiden")
    enrol_subject(record, "S-0042", consent=Consent(frozenset({"capture"})))
    record.subjects.update_subject("a", name="Ana Married")
    uuid = capture_shot(record, "a").uuid
    record.shots.set_status(uuid, Status.ACCEPTED, override="Maiden came with S-0042")
    empty_study.export(export_path, notes=True)
    assert read_rows(export_path / "manifest.csv")[0]["override"] == "[erased] came with [erased]"


@pytest.mark.parametrize("export_format", FORMATS)
def test_export_shared_omits_host_name_and_disputed_visit(
    empty_study, export_path, export_format, monkeypatch
):
    monkeypatch.setattr(socket, "gethostname", lambda: "lab-pc-17")
    record = empty_study.record
    enrol_subject(record, "a")
    capture_shot(record, "a")
    disputed = capture_shot(record, "a", 2)
    record.shots.set_checks(disputed.uuid, [Check("time-lapse", Verdict.ALARM, "")])
    result = empty_study.export(export_path, export_format, notes=True)
    assert disputed.capture.station == "lab-pc-17"
    assert (result.shots, result.left_out) == (1, (Exclusion("a", "the visit is disputed", 1),))
    assert not find_files_containing(export_path, "lab-pc-17", disputed.uuid)


def read_exported_ids(study, path, recipient):
    study.export(path, pseudonymise=recipient)
    return {(row["subject"], row["shot_id"]) for row in read_rows(path / "manifest.csv")}


def test_pseudonymise_ids_are_stable_for_one_recipient_and_disjoint_between_two(
    two_week_study, tmp_path
):
    first = read_exported_ids(two_week_study, tmp_path / "1", "Smith lab")
    other = read_exported_ids(two_week_study, tmp_path / "2", "Jones lab")
    assert len({subject for subject, _ in first}) == 2
    assert {value for row in first for value in row}.isdisjoint(v for row in other for v in row)
    two_week_study.withdraw("a")
    later = read_exported_ids(two_week_study, tmp_path / "3", " smith  LAB")
    assert later < first and len(later) == 4


def test_pseudonymise_recall_names_id_that_recipient_knows(two_week_study, tmp_path):
    before = read_exported_ids(two_week_study, tmp_path / "1", "Smith lab")
    (line,) = format_recall_lines(two_week_study.withdraw("a").exports)
    (pseudonym,) = {
        row[0] for row in before - read_exported_ids(two_week_study, tmp_path / "2", "Smith lab")
    }
    assert line.endswith(f"Smith lab knows them as {pseudonym}")


@pytest.mark.parametrize("export_format", FORMATS)
def test_pseudonymise_leaves_no_study_id_in_any_file_or_path(
    empty_study, export_path, export_format
):
    record = empty_study.record
    enrol_subject(record, "S-0042", "Ana Díaz")
    uuids = [capture_shot(record, "S-0042", week, "FA-LF").uuid for week in (1, 2)]
    record.shots.set_status(uuids[0], Status.ACCEPTED, override="Ana Díaz was late")
    empty_study.export(export_path, export_format, notes=True, pseudonymise="Smith lab")
    identifiers = ["S-0042", record.catalogue.study_id, *uuids]
    encoded = [text.encode(codec) for text in identifiers for codec in ("utf-8", "utf-32-le")]
    assert not find_files_containing(export_path, *encoded)
    assert not [path for path in export_path.rglob("*") if any(i in str(path) for i in identifiers)]
