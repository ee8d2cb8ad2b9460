from sessions.model import Check, Consent, Status, Verdict
from sessions.operations.summary import get_flags, get_session_summary
from tests.support.records import (
    CONDITIONS,
    enrol_subject,
    get_session_time,
    save_captured_shot,
)


def test_session_summary_groups_subjects_by_attendance(record):
    for subject in "abcd":
        enrol_subject(record, subject)
    enrol_subject(record, "imported", consent=Consent(frozenset({"matching"})))
    shots = [save_captured_shot(record, "a", condition=condition) for condition in CONDITIONS]
    record.shots.set_status(shots[0].uuid, Status.ACCEPTED, override="glasses stay on")
    record.shots.set_checks(
        save_captured_shot(record, "b").uuid, [Check("time-lapse", Verdict.ALARM, "")]
    )
    record.visits.record_arrival("c", 1, get_session_time(1))
    result = get_session_summary(record, 1, CONDITIONS, now=get_session_time(1))
    groups = (result.done, result.partial, result.waiting, result.disputes, result.overrides)
    assert [[each.subject for each in group] for group in groups] == [[s] for s in "abcba"]
    assert (result.no_shows, result.waiting[0].arrived_at) == (("d",), get_session_time(1))
    assert get_flags(record).disputed == result.disputes
