"""Maps a date to a week, and detects dates that contradict the recorded sessions."""

from collections.abc import Sequence
from datetime import date, timedelta

from sessions.model import Session

# A clock that has lost power restarts at a fixed date, such as 2000-01-01.
_EARLIEST_PLAUSIBLE_DAY = date(2020, 1, 1)
_MAX_LEAD = timedelta(days=14)
_MAX_GAP = timedelta(days=5 * 365)
# A change of time zone can move the local date back.
_MAX_REWIND = timedelta(days=1)


def select_week(sessions: Sequence[Session], day: date) -> int:
    """Return the session with a day in the calendar week of `day`, or else the next number."""
    dated = [(other, session.week) for session in sessions for other in session.days]
    near = [pair for pair in dated if pair[0].isocalendar()[:2] == day.isocalendar()[:2]]
    if not near and all(other < day for other, _ in dated):
        return sessions[-1].week + 1 if sessions else 1
    # Between two planned sessions, it is a make-up day of the nearer one.
    return min(near or dated, key=lambda pair: (abs(pair[0] - day), -pair[1]))[1]


def find_date_conflict(
    sessions: Sequence[Session], day: date, week: int | None, last_visit_day: date | None
) -> str | None:
    """Return how `day` contradicts the record, or None.

    Args:
        sessions: All sessions, in order of week.
        day: The date to check.
        week: The week that the operator gave. A day that is planned for it is always valid.
        last_visit_day: The day of the latest visit. It matters only if `week` is None.
    """
    if any(session.week == week and day in session.days for session in sessions):
        return None
    days = [other for session in sessions for other in session.days]
    if week is None:
        if last_visit_day and day < last_visit_day - _MAX_REWIND:
            return f"The date {day} is before the latest visit, on {last_visit_day}."
        if days and day < min(days) - _MAX_LEAD:
            return f"The date {day} is long before the first session, on {min(days)}."
    else:
        for session in reversed(sessions):
            tolerance = _MAX_LEAD if session.week == week else _MAX_REWIND
            if session.week <= week and session.days and day < session.days[0] - tolerance:
                return f"The date {day} is before week {session.week}, on {session.days[0]}."
    if day < _EARLIEST_PLAUSIBLE_DAY:
        return f"The date {day} is years in the past."
    if days and _EARLIEST_PLAUSIBLE_DAY <= max(days) < day - _MAX_GAP:
        return f"The date {day} is years after the last session, on {max(days)}."
    return None
