import shutil
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest

from sessions.errors import (
    ClockError,
    ConsentError,
    DiskFullError,
    StudyError,
)
from sessions.model import Consent, Session
from sessions.operations.corrections import resolve_dispute
from sessions.operations.summary import get_flags
from tests.support.records import (
    build_new_shot,
    enrol_subject,
    get_session_time,
    list_stored_files,
    save_captured_shot,
)


def test_capture_without_scope_or_confirmation_raises(record):
    enrol_subject(record, "a", consent=Consent(frozenset({"matching"})))
    enrol_subject(record, "b")
    enrol_subject(
        record, "c", consent=Consent(frozenset({"capture"}), retain_until=date(2020, 1, 1))
    )
    with pytest.raises(ConsentError, match="does not cover capture"):
        record.visits.begin_visit("a", 1)
    with pytest.raises(ConsentError, match="ran out on 2020-01-01"):
        record.visits.begin_visit("c", 1)
    record.visits.begin_visit("b", 1)
    with pytest.raises(ConsentError, match="week 2"):
        record.shots.save_shot(build_new_shot("b", 2))
    record.subjects.update_subject("b", consent=Consent())
    with pytest.raises(ConsentError):
        record.shots.save_shot(build_new_shot("b", 1))
    assert list_stored_files(record) == []


def test_propose_week_follows_calendar_week(record):
    assert record.visits.propose_week(date(2026, 3, 2)) == 1
    record.visits.add_session_days(1, [date(2026, 3, 3)])
    record.visits.add_session_days(2, [date(2026, 3, 10), date(2026, 3, 16)])  # with a make-up day
    record.visits.add_session_days(3, [date(2026, 3, 18)])
    days = (6, 10, 16, 19, 31)  # the last is after a week's holiday
    assert [record.visits.propose_week(date(2026, 3, day)) for day in days] == [1, 2, 2, 3, 4]


def test_begin_visit_without_disk_space_raises(record, monkeypatch):
    enrol_subject(record, "a")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=180_000_000))
    assert (
        record.visits.estimate_remaining_visits() == 10
    )  # 160 MB to spare, and five shots of 3.2 MB a visit
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=30_000_000))
    with pytest.raises(DiskFullError, match="no room for another visit"):
        record.visits.begin_visit("a", 1)


@pytest.mark.parametrize("day", [date(2000, 1, 1), date(2026, 1, 8), date(2099, 1, 1)])
def test_propose_week_contradicting_record_raises(record, day):
    enrol_subject(record, "a")
    for week in (1, 2):
        save_captured_shot(record, "a", week)
    with pytest.raises(ClockError, match="clock"):
        record.visits.propose_week(day)
    assert record.visits.propose_week(date(2026, 9, 1)) == 3


def test_propose_week_ignores_week_with_only_arrival_or_note(record):
    enrol_subject(record, "a")
    save_captured_shot(record, "a")
    record.visits.record_arrival("a", 2, get_session_time(2))
    record.visits.annotate_visit("a", 9, note="bring the form")
    assert record.visits.propose_week(get_session_time(2).date()) == 2


def test_begin_visit_with_wrong_clock_is_flagged_without_session_day(record):
    for subject in "ab":
        enrol_subject(record, subject)
    save_captured_shot(record, "a")
    record.visits.begin_visit("a", 2, at=datetime(2000, 1, 1, 12, tzinfo=UTC))
    record.visits.begin_visit("b", 2, at=datetime(2099, 1, 1, 12, tzinfo=UTC))
    assert [visit.subject for visit in get_flags(record).misdated] == ["a", "b"]
    assert record.visits.list_sessions()[1] == Session(2, ())
    assert record.visits.propose_week(date(2026, 1, 8)) == 1
    resolve_dispute(record, "a", 2, reason="the battery was flat")
    record.visits.add_session_days(2, [date(2099, 1, 1)])
    assert get_flags(record).misdated == ()


def test_time_indoors_restarts_clears_and_expires_overnight(record):
    enrol_subject(record, "a")
    noon, minute = datetime(2026, 1, 7, 12).astimezone(), timedelta(minutes=1)
    record.visits.record_arrival("a", 1, noon)
    kept = record.visits.record_arrival("a", 1, noon + minute, restart=False)
    restarted = record.visits.record_arrival("a", 1, noon + minute)
    assert [visit.get_indoors_s(noon + 3 * minute) for visit in (kept, restarted)] == [180, 120]
    tomorrow = noon + timedelta(seconds=86_833)
    assert restarted.get_indoors_s(tomorrow) is None
    assert record.visits.record_arrival("a", 1, tomorrow, restart=False).arrived_at == tomorrow
    record.visits.clear_arrival("a", 1)
    assert record.visits.list_visits() == []


def test_annotate_visit_validates_answers_and_redacts_note(record):
    enrol_subject(record, "a", "Ana Diaz")
    questions = {"fever": ("yes", "no")}
    visit = record.visits.annotate_visit(
        "a", 1, note="Ana Diaz coughed", answers={"fever": "YES"}, questions=questions
    )
    assert (visit.note, visit.covariates) == ("a coughed", {"fever": "yes"})
    for answers in ({"fever": "maybe"}, {"fevr": "yes"}):
        with pytest.raises(StudyError, match="fever"):
            record.visits.annotate_visit("a", 1, note="", answers=answers, questions=questions)
    assert record.visits.annotate_visit("a", 1, answers={"fever": ""}).note == "a coughed"
    assert record.visits.get_covariates() == {}
