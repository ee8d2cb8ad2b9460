"""A withdrawal reaches exactly the person who withdrew, whoever else has their id."""

import shutil

import pytest

from sessions.errors import AmbiguousSubjectError, ConsentError, StudyError
from sessions.model import Subject
from sessions.operations.corrections import relabel_visit
from sessions.operations.summary import get_flags
from sessions.operations.withdrawal import (
    confirm_withdrawal,
    dismiss_withdrawal,
    preview_withdrawal,
    withdraw_subject,
)
from sessions.record import Record
from sessions.replication.backup import create_backup
from sessions.replication.merge import merge_studies
from sessions.replication.verify import verify_study
from tests.support.records import (
    FULL_CONSENT,
    enrol_subject,
    find_files_containing,
    read_image_bytes,
    save_captured_shot,
)


def create_station(new_record, directory_name, subject, name, week):
    record = new_record(directory_name)
    enrol_subject(record, subject, name, email=f"{name[:3]}@example.org")
    return record, save_captured_shot(record, subject, week)


@pytest.fixture
def unrelated_studies(new_record):
    """Return (record, shot) of a main study where 001 is Ana, and a pilot where 001 is Bob."""
    return (
        *create_station(new_record, "main", "001", "Ana Diaz", 1),
        *create_station(new_record, "pilot", "001", "Bob Stone", 2),
    )


def list_usable_shots(record):
    return [shot.uuid for shot in record.shots.list_shots(scope="sharing", disputed=False)]


def test_withdraw_keeps_case_variant(new_record, tmp_path):
    first, _ = create_station(new_record, "first", "ab1", "Ana Diaz", 1)
    second, kept = create_station(new_record, "second", "AB1", "Bob Stone", 1)
    merge_studies(first, [second.path])
    create_backup(first, tmp_path / "backup")
    assert preview_withdrawal(first, "ab1").subjects == ("ab1",)
    for _ in range(2):
        assert withdraw_subject(first, "ab1").subjects == ("ab1",)
    merge_studies(second, [first.path])
    with Record.open(tmp_path / "backup") as backup:
        assert [list_usable_shots(each) for each in (first, second, backup)] == [[kept.uuid]] * 3
    save_captured_shot(first, "AB1", 2)


def test_unrelated_withdrawal_quarantines_until_dismissed(unrelated_studies):
    main, ana_shot, pilot, _ = unrelated_studies
    withdraw_subject(pilot, "001")
    merge_studies(main, [pilot.path])
    assert get_flags(main).quarantined == ("001",)
    assert main.shots.list_shots(scope="matching") == main.subjects.list_subjects("sharing") == []
    with pytest.raises(ConsentError, match="station quarantine"):
        main.visits.begin_visit("001", 2)
    assert dismiss_withdrawal(main, "001", reason="Bob was in the pilot").consent == FULL_CONSENT
    merge_studies(main, [pilot.path])
    merge_studies(pilot, [main.path])
    assert list_usable_shots(main) == list_usable_shots(pilot) == [ana_shot.uuid]
    with pytest.raises(StudyError, match="not quarantined"):
        confirm_withdrawal(main, "001")


def test_confirmed_withdrawal_reaches_copies(unrelated_studies, tmp_path):
    main, _, pilot, _ = unrelated_studies
    main.catalogue.truncate_wal()
    with Record.open(shutil.copytree(main.path, tmp_path / "copy")) as copy:
        withdraw_subject(pilot, "001")
        merge_studies(main, [pilot.path])
        assert confirm_withdrawal(main, "001").shots == 1
        assert merge_studies(copy, [main.path]).erased == ["001"]
    assert find_files_containing(tmp_path, "Diaz") == []


def test_dismissal_does_not_cover_later_withdrawal(unrelated_studies, new_record):
    main, _, pilot, _ = unrelated_studies
    third, _ = create_station(new_record, "third", "001", "Ana Diaz", 3)
    for other in (pilot, third):
        withdraw_subject(other, "001")
        merge_studies(main, [other.path])
        assert main.subjects.list_quarantined_ids() == ["001"]
        dismiss_withdrawal(main, "001", reason="another person")


def test_withdraw_under_name_conflict_requires_name(unrelated_studies):
    main, _, pilot, _ = unrelated_studies
    merge_studies(main, [pilot.path])
    for names in ((), ["Someone Else"]):
        with pytest.raises(AmbiguousSubjectError) as error:
            withdraw_subject(main, "001", names=names)
        assert error.value.names == ("Ana Diaz", "Bob Stone")
        assert "Diaz" not in str(error.value)
    assert withdraw_subject(main, "001", names=error.value.names).shots == 2
    assert main.subjects.list_subjects() == []


def test_withdraw_by_name_erases_one_of_two_people(unrelated_studies, tmp_path):
    main, ana_shot, pilot, bob_shot = unrelated_studies
    merge_studies(main, [pilot.path])
    traces = ("Stone", "Bob@", *read_image_bytes([bob_shot, save_captured_shot(pilot, "001", 3)]))
    result = withdraw_subject(main, "001", names=["bob stone"])
    assert (result.shots, result.is_partial) == (1, True)
    merge_studies(main, [pilot.path])
    merge_studies(pilot, [main.path])
    assert find_files_containing(tmp_path, *traces) == []
    for record in (main, pilot):
        assert record.subjects.list_names("001") == ["Ana Diaz"]
        assert (list_usable_shots(record), verify_study(record).ok) == ([ana_shot.uuid], True)


def test_withdraw_by_name_holds_unattributable_shot(unrelated_studies):
    main, ana_shot, pilot, _ = unrelated_studies
    merge_studies(main, [pilot.path])
    save_captured_shot(main, "001", 3)
    assert withdraw_subject(main, "001", names=["Bob Stone"]).lookalikes == (("001", 3),)
    assert (len(main.shots.list_shots()), list_usable_shots(main)) == (2, [ana_shot.uuid])


def test_remote_withdrawal_under_name_conflict_keeps_other_person(unrelated_studies):
    main, ana_shot, pilot, _ = unrelated_studies
    merge_studies(main, [pilot.path])
    withdraw_subject(pilot, "001")
    merge_studies(main, [pilot.path])
    assert [shot.uuid for shot in main.shots.list_shots()] == [ana_shot.uuid]
    assert find_files_containing(main.path, "Stone") == []


@pytest.mark.parametrize("who_withdraws", ["Ana", "Bob"])
def test_withdrawal_after_resolved_name_conflict_keeps_other_person(
    unrelated_studies, who_withdraws
):
    main, ana_shot, pilot, bob_shot = unrelated_studies
    merge_studies(main, [pilot.path])
    enrol_subject(main, "101")
    relabel_visit(main, "001", 2, to="101", reason="two people")
    main.subjects.update_subject("001", name="Ana Diaz")
    withdraw_subject(main if who_withdraws == "Ana" else pilot, "001")
    merge_studies(pilot, [main.path])
    merge_studies(main, [pilot.path])
    kept = bob_shot if who_withdraws == "Ana" else ana_shot
    for record in (main, pilot):
        assert [shot.uuid for shot in record.shots.list_shots()] == [kept.uuid]


def test_add_subject_with_withdrawn_id_allowed_is_quarantined(record):
    enrol_subject(record, "001")
    withdraw_subject(record, "001")
    assert record.subjects.add_subject(Subject("001"), allow_withdrawn_id=True).quarantined
    assert record.subjects.list_withdrawn_ids() == set()
