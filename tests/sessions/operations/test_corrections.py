import pytest

from sessions.errors import ConsentError, NotFoundError, StudyError
from sessions.model import Check, Consent, Session, Status, Verdict
from sessions.operations.conflicts import list_conflicts
from sessions.operations.corrections import (
    exclude_shot,
    include_shot,
    join_subjects,
    relabel_visit,
    resolve_dispute,
    separate_subject,
    swap_visits,
)
from sessions.replication.merge import merge_studies
from sessions.validation import parse_scopes
from tests.support.records import enrol_subject, get_session_time, save_captured_shot

CONFIRMED = [Check("time-lapse", Verdict.CONFIRMED, "confirmed")]


def build_alarm(subject):
    return [Check("time-lapse", Verdict.ALARM, f"looks like subject {subject}", other=subject)]


@pytest.fixture
def record(record):
    for subject in "abc":
        enrol_subject(record, subject)
    return record


def test_relabel_moves_visit_with_confirmation(record):
    shot = save_captured_shot(record, "a", 2)
    record.shots.set_checks(shot.uuid, build_alarm("b"))
    visit = relabel_visit(record, "a", 2, to="b", operator="kim", reason="wrong barcode")
    assert record.visits.list_visits() == [visit]
    assert (visit.subject, visit.confirmed_at, visit.disputed) == ("b", get_session_time(2), False)
    event = record.audit_log.list_events()[-1]
    assert (event.operator, event.other, event.reason) == ("kim", "a", "wrong barcode")


def test_relabel_invalidates_only_affected_checks(record):
    enrol_subject(record, "d")
    shots = {subject: save_captured_shot(record, subject).uuid for subject in "abcd"}
    moved = save_captured_shot(record, "a", 2).uuid
    for uuid in (*shots.values(), moved):
        record.shots.set_checks(uuid, build_alarm("a") if uuid == shots["c"] else CONFIRMED)
    relabel_visit(record, "a", 2, to="b", reason="wrong id")
    assert set(record.shots.list_stale_shots()) == {moved, shots["a"], shots["b"], shots["c"]}
    assert [shot.subject for shot in record.shots.list_shots() if shot.checks] == ["d"]
    assert record.visits.get_visit("c", 1).disputed  # until it is checked again
    record.shots.set_checks(shots["c"], CONFIRMED)
    assert not record.visits.get_visit("c", 1).disputed


def test_set_checks_from_before_correction_is_dropped(record):
    shot = save_captured_shot(record, "a")
    before = record.shots.get_revision()
    relabel_visit(record, "a", 1, to="b", reason="wrong id")
    stored = record.shots.set_checks(shot.uuid, CONFIRMED, as_of=before)
    assert (stored.checks, stored.checks_stale) == ((), True)


def test_relabel_to_other_week_moves_session_day(record):
    save_captured_shot(record, "a", 3)
    relabel_visit(record, "a", 3, to_week=2, reason="wrong week")
    assert record.visits.list_sessions() == [Session(2, (get_session_time(3).astimezone().date(),))]


def test_relabel_selected_shots_splits_visit(record):
    own, other = save_captured_shot(record, "a"), save_captured_shot(record, "a", condition="FB-LM")
    relabel_visit(record, "a", 1, to="b", shots=[other.uuid], reason="someone else sat down")
    assert [(shot.subject, shot.uuid) for shot in record.shots.list_shots()] == [
        ("a", own.uuid),
        ("b", other.uuid),
    ]
    assert all(visit.confirmed_at for visit in record.visits.list_visits())


def test_relabel_reinstates_superseded_shot(record):
    own, other = save_captured_shot(record, "a"), save_captured_shot(record, "a")
    relabel_visit(record, "a", 1, to="b", shots=[other.uuid], reason="someone else sat down")
    assert [shot.uuid for shot in record.shots.list_shots()] == [own.uuid, other.uuid]


def test_relabel_onto_existing_visit_reports_duplicate(record):
    first = save_captured_shot(record, "a")
    save_captured_shot(record, "b")
    relabel_visit(record, "a", 1, to="b", reason="came twice")
    assert [(each.kind, each.subject) for each in list_conflicts(record)] == [("double", "b")]
    exclude_shot(record, first.uuid, reason="the other is better")
    assert list_conflicts(record) == []


def test_rejected_correction_changes_nothing(record):
    enrol_subject(record, "unwilling", consent=Consent())
    shot = save_captured_shot(record, "a")
    with pytest.raises(ConsentError):
        relabel_visit(record, "a", 1, to="unwilling", reason="wrong id")
    with pytest.raises(StudyError, match="reason"):
        relabel_visit(record, "a", 1, to="b", reason=" ")
    with pytest.raises(NotFoundError, match="no visit in week 1"):
        swap_visits(record, "a", "b", 1, reason="swapped")
    assert record.shots.list_shots() == [shot]


def test_swap_exchanges_shots_of_one_week(record):
    taken = [save_captured_shot(record, subject, week).uuid for subject in "ab" for week in (1, 2)]
    swap_visits(record, "a", "b", 2, reason="they swapped cards")
    assert [shot.uuid for shot in record.shots.list_shots()] == [taken[i] for i in (0, 3, 2, 1)]


def test_join_applies_narrower_consent_until_separated(record):
    enrol_subject(record, "w", "Ana Díaz", Consent(frozenset({"capture", "matching"})))
    save_captured_shot(record, "a", 1)
    save_captured_shot(record, "w", 2)
    person = join_subjects(record, "a", "w", reason="enrolled twice")
    assert (person.aliases, person.name) == (("w",), "Ana Díaz")
    assert person.consent.scopes == {"capture", "matching"}
    assert save_captured_shot(record, "w", 3).subject == "a"
    assert [(v.subject, v.week, bool(v.confirmed_at)) for v in record.visits.list_visits()] == [
        ("a", week, True) for week in (1, 2, 3)
    ]
    separate_subject(record, "w", reason="twins")
    assert [(v.subject, v.week) for v in record.visits.list_visits()] == [
        ("a", 1),
        ("a", 3),
        ("w", 2),
    ]
    assert record.subjects.get_subject("a").consent.allows("sharing")


def test_excluded_shot_can_be_included_again(record):
    shot = save_captured_shot(record, "a")
    assert exclude_shot(record, shot.uuid, reason="sneezed").status is Status.EXCLUDED
    assert record.shots.list_shots() == []
    assert include_shot(record, shot.uuid, reason="did not").images["thermal"].path.exists()
    assert [event.action for event in record.audit_log.list_events()][-2:] == ["exclude", "include"]


def test_resolve_dispute_covers_existing_shots_only(record):
    first = save_captured_shot(record, "a")
    record.shots.set_checks(first.uuid, build_alarm("b"))
    assert not resolve_dispute(record, "a", 1, reason="new beard").disputed
    assert not record.shots.set_checks(first.uuid, build_alarm("b")).disputed
    later = save_captured_shot(record, "a", condition="FB-LM")
    assert record.shots.set_checks(later.uuid, build_alarm("c")).disputed


@pytest.mark.parametrize(
    ("named_id", "change", "expected"),
    [
        ("a", {"scopes": "all"}, ("capture matching sharing", "capture")),
        ("a", {"form_version": "v2"}, ("capture matching sharing", "capture")),
        ("w", {"scopes": "capture,matching"}, ("capture matching sharing", "capture matching")),
        ("a", {"scopes": "none"}, ("", "")),
    ],
)
def test_separate_restores_each_own_consent(record, named_id, change, expected):
    enrol_subject(record, "w", "Bob Stone", Consent(frozenset({"capture"})))
    join_subjects(record, "a", "w", reason="a mistake")
    joint = record.subjects.set_consent(named_id, **change).consent
    assert joint.scopes == parse_scopes(change.get("scopes", "capture"))
    record.subjects.update_subject("a", name="Ana Diaz")
    assert separate_subject(record, "w", reason="two people").name == "Bob Stone"
    consents = (record.subjects.get_subject(key).consent for key in "aw")
    assert tuple(" ".join(sorted(consent.scopes)) for consent in consents) == expected


def test_consent_widened_during_join_does_not_mask_merged_refusal(record, new_record):
    record.subjects.set_consent("b", scopes="capture,matching")
    other = new_record("other")
    merge_studies(other, [record.path])
    join_subjects(record, "a", "b", reason="one person")
    record.subjects.set_consent("a", scopes="all")
    other.subjects.set_consent("b", scopes="capture")
    merge_studies(record, [other.path])
    assert record.subjects.get_subject("a").consent.scopes == {"capture"}


def test_separate_disputes_visit_captured_during_join(record):
    save_captured_shot(record, "a", 1)
    join_subjects(record, "a", "b", reason="a mistake")
    save_captured_shot(record, "b", 2)
    separate_subject(record, "b", reason="two people")
    assert [(visit.week, visit.disputed) for visit in record.visits.list_visits()] == [
        (1, False),
        (2, True),
    ]


def test_visit_annotations_follow_shots(record):
    for subject in "ab":
        save_captured_shot(record, subject)
    record.visits.annotate_visit("a", 1, note="coughed", answers={"fever": "yes"})
    swap_visits(record, "a", "b", 1, reason="cards")
    assert record.visits.get_covariates() == {("b", 1): {"fever": "yes"}}
    assert relabel_visit(record, "b", 1, to="c", reason="card").note == "coughed"
    assert [visit.subject for visit in record.visits.list_visits()] == ["a", "c"]


def test_join_into_unmatchable_id_keeps_lookalike_disputed(record):
    record.subjects.update_subject("c", consent=Consent(parse_scopes("capture")))
    save_captured_shot(record, "b")
    uuid = save_captured_shot(record, "a").uuid
    record.shots.set_checks(uuid, build_alarm("b"))
    join_subjects(record, "c", "b", reason="one person")
    assert record.shots.set_checks(uuid, CONFIRMED).disputed
