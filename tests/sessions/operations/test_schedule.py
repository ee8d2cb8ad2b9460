from datetime import date, datetime, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessions.errors import NotFoundError, StudyError
from sessions.model import Consent, Session
from sessions.operations.schedule import (
    clear_absence,
    excuse_absence,
    get_queue,
    list_subject_weeks,
    parse_holidays,
    plan_semester,
)
from sessions.operations.summary import get_session_summary
from tests.support.records import enrol_subject, save_captured_shot

# In the future, so that subjects who are enrolled now are due.
TUESDAY = date(2098, 3, 4)
THURSDAY = date(2098, 3, 6)


def get_local_time(day, hour, minute=0):
    return datetime.combine(day, time(hour, minute)).astimezone()


def list_statuses(appointments):
    return [(each.subject, each.status) for each in appointments]


@pytest.fixture
def record(record):
    for subject, slot in (("a", "Tue 15:00"), ("b", "Tue 9:00"), ("c", "Thu 9:00"), ("d", "")):
        enrol_subject(record, subject)
        record.subjects.update_subject(subject, slot=slot)
    plan_semester(record, TUESDAY, 3, weekdays="Tue,Thu")
    return record


def test_queue_orders_by_status_then_slot(record):
    enrol_subject(record, "e", consent=Consent(frozenset({"matching"})))
    assert list_statuses(get_queue(record, 1, now=get_local_time(TUESDAY, 9, 5))) == [
        *(("b", "expected"), ("a", "expected"), ("d", "expected")),
        *(("c", "upcoming"), ("e", "not_expected")),
    ]
    record.visits.record_arrival("d", 1, get_local_time(TUESDAY, 9))
    queue = get_queue(record, 1, now=get_local_time(TUESDAY, 9, 6))
    assert (list_statuses(queue[:2]), queue[0].indoors_s) == (
        [("d", "waiting"), ("b", "late")],
        360,
    )


@pytest.mark.parametrize(
    ("day", "hour", "no_shows"),
    [
        (TUESDAY - timedelta(days=1), 23, ""),
        (TUESDAY, 12, "b"),
        (THURSDAY, 8, "abd"),
        (THURSDAY + timedelta(days=1), 8, "abcd"),
    ],
)
def test_no_shows_exclude_subjects_not_yet_due(record, day, hour, no_shows):
    summary = get_session_summary(record, 1, now=get_local_time(day, hour))
    assert summary.no_shows == tuple(no_shows)
    assert sorted(summary.no_shows + summary.expected) == list("abcd")
    assert get_session_summary(record, 2, now=get_local_time(day, hour)).no_shows == ()


def test_no_shows_exclude_weeks_before_enrolment(record):
    record.visits.add_session_days(0, [date(2021, 1, 5)])
    assert get_session_summary(record, 0).no_shows == get_session_summary(record, 9).no_shows == ()


def test_slot_on_holiday_is_no_absence(record):
    plan_semester(record, TUESDAY, 3, weekdays="Tue,Thu", holidays=[THURSDAY])
    summary = get_session_summary(record, 1, now=get_local_time(THURSDAY, 20))
    assert (summary.days, summary.no_shows) == ((TUESDAY,), ("a", "b", "d"))


def test_excused_absence_is_no_no_show_until_cleared(record):
    now = get_local_time(THURSDAY, 20)
    excuse_absence(record, "a", 1, reason="exam")
    summary = get_session_summary(record, 1, now=now)
    assert (summary.excused, summary.no_shows) == (("a",), ("b", "c", "d"))
    weeks = list_subject_weeks(record, "a", now=now)
    assert [(each.status, each.reason) for each in weeks[:2]] == [
        ("excused", "exam"),
        ("upcoming", ""),
    ]
    clear_absence(record, "a", 1)
    assert "a" in get_session_summary(record, 1, now=now).no_shows
    with pytest.raises(NotFoundError):
        clear_absence(record, "a", 1)


def test_makeup_in_next_week_is_queued_under_missed_week(record):
    makeup_day = TUESDAY + timedelta(weeks=1)
    excuse_absence(record, "c", 1, makeup_day=makeup_day, makeup_time=time(8, 30))
    now = get_local_time(makeup_day, 8)
    first = get_queue(record, 2, now=now)[0]
    assert (first.subject, first.week, first.start, first.is_makeup) == ("c", 1, time(8, 30), True)
    assert "c" not in get_session_summary(record, 1, now=now).no_shows
    record.visits.begin_visit("c", 1, at=now)
    assert record.visits.list_sessions()[0] == Session(1, (TUESDAY, THURSDAY))


def test_plan_skips_holiday_week_without_gap_in_numbers(new_record):
    record = new_record("semester")
    holidays = "2027-03-08..2027-03-12, 2027-03-18"
    expected = [
        Session(1, (date(2027, 3, 4),)),
        Session(2, (date(2027, 3, 16),)),
        Session(3, (date(2027, 3, 23), date(2027, 3, 25))),
    ]
    for dry_run, stored in ((True, []), (False, expected), (False, expected)):
        plan = plan_semester(
            record, date(2027, 3, 3), 3, weekdays=["tuesday", 3], holidays=holidays, dry_run=dry_run
        )
        assert (plan, record.visits.list_sessions()) == (expected, stored)
    assert plan_semester(record, date(2027, 9, 6), 1, weekdays="Mon-Wed")[0].week == 4


def test_plan_moving_held_week_raises_without_change(new_record):
    record = new_record("held")
    enrol_subject(record, "a")
    save_captured_shot(record, "a", 2)
    sessions = record.visits.list_sessions()
    with pytest.raises(StudyError, match="Week 2 was held on 2026-01-1"):
        plan_semester(record, TUESDAY, 3, first_week=1)
    assert record.visits.list_sessions() == sessions


@given(start=st.dates(date(2000, 1, 1), date(2100, 1, 1)), length=st.integers(0, 366))
def test_parse_holidays_range_is_inclusive(start, length):
    end = start + timedelta(days=length)
    days = parse_holidays(f"{start} .. {end}")
    assert (min(days), max(days), len(days)) == (start, end, length + 1)


@pytest.mark.parametrize(
    "text", ["Easter", "2027-03-12..2027-03-08", "8/3/27", "2027-01-01..2099-01-01"]
)
def test_parse_holidays_invalid_text_raises(text):
    with pytest.raises(StudyError, match="not a holiday"):
        parse_holidays(text)
