"""Giving imported rows their times and weeks."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time

from sessions.formats.tables import RowErrorCollector
from sessions.model import Session
from station.exchange.importing.admission import HashedRow


def assign_times_and_weeks(
    hashed_rows: Sequence[HashedRow], sessions: Sequence[Session], errors: RowErrorCollector
) -> list[HashedRow]:
    """Complete the `time`, `day` and `week` of each row.

    A date's week is the session that has a day in its calendar week, or else the next number.
    EXIF times give weeks only if no row states a week or a date, and every row has such a time.

    Returns:
        The rows. `day` is set where the date is one of the days of the row's session.
    """
    rows = [each.row for each in hashed_rows]
    states_dates = any(row.day or row.time for row in rows if not row.has_week)
    uses_exif = all(each.exif_time and not each.row.has_week for each in hashed_rows)
    days = [_get_day(each, uses_exif and not states_dates) for each in hashed_rows]
    known_days = [(day, session.week) for session in sessions for day in session.days]
    known_days += [
        (day, row.week) for day, row in zip(days, rows, strict=True) if day and row.has_week
    ]
    weeks = {day.isocalendar()[:2]: week for day, week in sorted(known_days)}
    last_day = max((day for day, _ in known_days), default=date.min)
    stated_weeks = (row.week for row in rows if row.has_week)
    last_week = max((*(session.week for session in sessions), *stated_weeks), default=0)
    for day in sorted({day for day in days if day and day > last_day}):
        if day.isocalendar()[:2] not in weeks:
            weeks[day.isocalendar()[:2]] = last_week = last_week + 1

    completed = []
    for hashed_row, row, row_day in zip(hashed_rows, rows, days, strict=True):
        week = row.week
        if not row.has_week and row_day:
            week = weeks.get(row_day.isocalendar()[:2], week)
            if row_day.isocalendar()[:2] not in weeks:
                errors.add_error(
                    row.number,
                    f"{row_day} is before the session on {last_day}, and in no session's calendar "
                    "week. Give its week, or add the day with `station session --add-day`",
                )
        elif not row.has_week and states_dates:
            errors.add_error(row.number, "the date is empty. Fill it in, or give the row a week")
        row = replace(row, week=week, day=row_day, time=_get_time(hashed_row))
        completed.append(replace(hashed_row, row=row))
    return completed


def _get_day(hashed_row: HashedRow, uses_exif: bool) -> date | None:
    taken_at = hashed_row.row.time or (hashed_row.exif_time if uses_exif else None)
    return hashed_row.row.day or (taken_at.astimezone().date() if taken_at else None)


def _get_time(hashed_row: HashedRow) -> datetime | None:
    row, exif_time = hashed_row.row, hashed_row.exif_time
    if row.time or row.day is None or (exif_time and exif_time.date() == row.day):
        return row.time or exif_time
    return datetime.combine(row.day, time(12)).astimezone()  # noon is that day in UTC too
