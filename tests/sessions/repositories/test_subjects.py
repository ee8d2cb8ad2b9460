from datetime import date

import pytest

from sessions.errors import (
    NotFoundError,
    StudyError,
)
from sessions.model import Check, Consent, Verdict
from tests.support.records import (
    enrol_subject,
    list_stored_files,
    save_captured_shot,
)


def test_add_subject_keeps_id_as_text_rejecting_case_variant(record):
    enrol_subject(record, "007")
    enrol_subject(record, "Ab")
    with pytest.raises(NotFoundError, match="Did you mean 007"):
        record.subjects.get_subject("7")
    with pytest.raises(StudyError, match="only by case"):
        enrol_subject(record, "aB")
    enrol_subject(record, "7")
    assert [subject.id for subject in record.subjects.list_subjects()] == ["007", "7", "Ab"]


@pytest.mark.parametrize("text", ["../x", "CON", "=1+1", "<b>", "a:b", "'; DROP TABLE shots; --"])
def test_add_subject_with_special_characters_keeps_text_out_of_filenames(record, text):
    enrol_subject(record, text, text)
    shot = save_captured_shot(record, text)
    assert (shot.subject, record.subjects.get_subject(text).name) == (text, text)
    assert record.visits.get_visit(text, 1).confirmed_by == "op"
    assert {path.name[:36] for path in list_stored_files(record)} == {shot.uuid}


def test_revoked_matching_invalidates_shared_cache_with_mentioning_checks(record):
    enrol_subject(record, "a")
    enrol_subject(record, "b")
    shot = save_captured_shot(record, "a")
    save_captured_shot(record, "b")
    record.shots.set_checks(shot.uuid, [Check("time-lapse", Verdict.UNSURE, "like b", other="b")])
    record.cache.write_shared("space", b"a and b", record.cache.get_epoch())
    record.subjects.update_subject("b", consent=Consent(frozenset({"capture"})))
    assert record.cache.read_shared("space") is None
    assert record.shots.list_stale_shots() == [shot.uuid]
    assert [each.subject for each in record.shots.list_shots(scope="matching")] == ["a"]


@pytest.fixture
def roster(record):
    enrol_subject(
        record, "001", "José García López", email="jgl@example.org", Mobile="07700 900123"
    )
    enrol_subject(record, "002", "Søren O’Brien-Weiß")
    enrol_subject(record, "003", "Jose Other")
    return record.subjects


def test_search_ignores_case_and_accents(roster):
    expected = {"jose": ["001", "003"], "GARCIA, josé": ["001"], "soren obrien weiss": ["002"]}
    expected |= {"jgl@": ["001"], "002": ["002"], "%": []}
    assert {text: [s.id for s in roster.search_subjects(text)] for text in expected} == expected


def test_find_duplicates_matches_name_variants_or_contacts(roster):
    def find_ids(name, **contacts):
        return [subject.id for subject in roster.find_duplicates(name, **contacts)]

    roster.update_subject("001", name="Pepe García")
    assert find_ids("garcia jose") == find_ids("Pepe Luis Garcia") == ["001"]
    assert find_ids("", email="JGL@example.org") == find_ids("X", phone="+44 7700900123") == ["001"]
    assert find_ids("Jose") == find_ids("Jose Smith") == find_ids("") == []


def test_contact_details_are_not_covariates(roster):
    subject = roster.update_subject("001", phone="555 0100", covariates={"age": "20"})
    assert (subject.covariates, subject.email) == ({"age": "20"}, "jgl@example.org")
    assert roster.update_subject("001", email="").contacts == {"Mobile": "555 0100"}


def test_set_consent_keeps_unstated_fields(roster):
    consent = roster.set_consent("001", scopes="capture", retain_until=date(2999, 1, 1)).consent
    assert consent == Consent(frozenset({"capture"}), "v1", None, date(2999, 1, 1))
    assert roster.set_consent("001", scopes="all").consent.signed_on == date.today()  # noqa: DTZ011
