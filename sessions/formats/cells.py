"""Parsing the text of table cells: dates, times, numbers and booleans, as people spell them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

CHECK_MARKS = frozenset("✓✔☑✅√")
_TRUE_WORDS = CHECK_MARKS | {
    *("yes", "y", "true", "1", "1.0", "x", "☒", "checked"),
    *("ja", "oui", "si", "sí", "sì", "sim", "wahr", "vrai"),
}
_FALSE_WORDS = {
    *("no", "n", "false", "0", "0.0", "", "☐", "✗", "✘", "❌", "unchecked"),
    *("nein", "nee", "nej", "non", "não", "falsch", "faux"),
}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_YEAR_FIRST = re.compile(r"(\d{4})([-/._]?)(\d\d?)\2(\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_EXIF_DATE = re.compile(r"^(\d{4}):(\d\d):(\d\d)")
_SERIAL = re.compile(r"[2-9]\d{4}(?:\.\d+)?")  # a spreadsheet's day count, for 1954 and later
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_TIME_OF_DAY = re.compile(
    r"(?:T|,? +)(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?$", re.I
)
# A year or a duration typed into a date-formatted cell is shown as a date early in the 1900s.
_MIN_YEAR = 1950
_MIN_DATE_LENGTH = 5
_MAX_DEADLINE_YEARS_AHEAD = 50


def is_boolean(text: str) -> bool:
    """Return whether `parse_boolean` accepts `text`."""
    word = _normalise_word(text)
    return word in _TRUE_WORDS or word in _FALSE_WORDS


def parse_boolean(text: str, column: str) -> bool:
    """Return the value of a yes-or-no cell of `column`. An empty cell is False."""
    if not is_boolean(text):
        raise ValueError(f"{column} is {text!r}. Write yes or no")
    return _normalise_word(text) in _TRUE_WORDS


def parse_numbers(
    text: str, column: str, count: int | None = None, meaning: str = ""
) -> tuple[float, ...]:
    """Parse numbers separated by spaces (with either decimal mark), or by commas alone.

    If `count` is given, any other number of them is an error, which quotes `meaning`.
    """
    plain = re.sub(r"[()\[\];]|,(?=\s)", " ", unicodedata.normalize("NFKC", text))
    words = plain.replace("−", "-").split()
    if len(words) == 1 and plain.count(",") > 1:
        words = words[0].split(",")
    try:
        values = tuple(float(word.replace(",", ".")) for word in words)
    except ValueError:
        values = (math.nan,)
    if not all(map(math.isfinite, values)):
        raise ValueError(f"{column} is {text!r}. Write only numbers there")
    if count not in (None, len(values)):
        raise ValueError(f"{column} has {len(values)} numbers and needs {count}: {meaning}")
    return values


def parse_integer(text: str, column: str) -> int:
    """Parse a non-negative integer, which a spreadsheet may have written as 3.0."""
    match = re.fullmatch(r"(\d{1,9})(?:[.,]0{1,2})?", text)
    if match is None:
        raise ValueError(f"{column} is {text!r}. Write a whole number")
    return int(match[1])


def is_date(text: str) -> bool:
    """Return whether `text` is written as a date, in either order of day and month."""
    for day_first in (True, False) if len(text) >= _MIN_DATE_LENGTH else ():
        with suppress(ValueError):
            return bool(DateParser((), day_first).parse_date(text, ""))
    return False


class DateParser:
    """Parses the dates of one file.

    Args:
        cells: All date cells of the file. A value above 12 in one fixes the order for the others.
        day_first: Whether 03/04 is 3 April, overriding what `cells` shows.
        accepts_serials: False for a workbook whose day counts do not start in 1900.
    """

    def __init__(
        self,
        cells: Iterable[str],
        day_first: bool | None = None,
        *,
        accepts_serials: bool = True,
    ) -> None:
        pairs = [(int(m[1]), int(m[3])) for m in map(_YEAR_LAST.match, cells) if m]
        orders = {first > second for first, second in pairs if max(first, second) > 12}
        self._is_order_stated = day_first is not None
        self._day_first = orders.pop() if day_first is None and len(orders) == 1 else day_first
        self._accepts_serials = accepts_serials

    def parse_date(self, text: str, column: str, *, is_deadline: bool = True) -> date:
        """Return the date of `parse_datetime`, by default for a day that may lie ahead."""
        return self.parse_datetime(text, column, is_deadline=is_deadline).date()

    def parse_datetime(self, text: str, column: str, *, is_deadline: bool = False) -> datetime:
        """Parse a date with an optional time of day, which is UTC unless it has a zone.

        Args:
            text: The cell.
            column: Its column, for error messages.
            is_deadline: Whether the date may lie ahead, which decides a two-digit year's century.

        Raises:
            ValueError: `text` is not a date, or could be either of two dates.
        """
        plain = _EXIF_DATE.sub(r"\1-\2-\3", unicodedata.normalize("NFKC", text))
        if _SERIAL.fullmatch(plain) and self._accepts_serials:
            return _SERIAL_EPOCH + timedelta(seconds=round(float(plain) * 86_400))
        clock = _TIME_OF_DAY.search(plain)
        date_text = plain[: clock.start()] if clock else plain
        year_text, month, day = self._parse_date_fields(date_text, column)
        year = int(year_text)
        if len(year_text) == 2:
            year = self._expand_year(year, date_text, column, is_deadline)
        try:
            value = datetime.combine(
                date(year, month, day), _parse_time(clock) if clock else time()
            )
        except ValueError:
            value = None
        if value is None or not _MIN_YEAR <= value.year < 3000:
            raise ValueError(f"{column} is {text!r}, which is not a date. Write it as 2026-01-31")
        return value if value.tzinfo else value.replace(tzinfo=UTC)

    def _parse_date_fields(self, text: str, column: str) -> tuple[str, int, int]:
        """Return the year as written, the month and the day; zeros if `text` is not a date."""
        if (match := _YEAR_FIRST.fullmatch(text)) and (match[2] or len(text) == 8):
            return match[1], int(match[3]), int(match[4])
        if match := _YEAR_LAST.fullmatch(text):
            first, second = int(match[1]), int(match[3])
            day_first = self._day_first
            if day_first is None and (match[2] == "." or first == second):
                day_first = True  # no locale writes month.day.year
            if day_first is None:
                raise ValueError(
                    f"{column} is {text!r}, which could be day/month or month/day. "
                    "Give --day-first or --month-first, or write it as 2026-01-31"
                )
            day, month = (first, second) if day_first else (second, first)
            return match[4], month, day
        words = re.findall(r"[a-z]{3,}", text.casefold())
        months = [n for n, name in enumerate(_MONTHS, 1) for word in words if name.startswith(word)]
        digits = re.findall(r"\d+", text)
        other_words = [word for word in words if not any(d.startswith(word) for d in _WEEKDAYS)]
        is_complete = len(months) == len(other_words) == 1 and len(digits) == 2
        if not is_complete or max(map(len, digits)) > 4 or re.search(r"\bno\b", text, re.I):
            return "0", 0, 0
        day_text, year_text = digits[::-1] if len(digits[0]) == 4 else digits
        return year_text, months[0], int(day_text)

    def _expand_year(self, two_digits: int, text: str, column: str, is_deadline: bool) -> int:
        """Return the only plausible four-digit year for the date `text`."""
        current_year, year = datetime.now(UTC).year, 2000 + two_digits
        if not is_deadline:
            year -= 100 * (year > current_year)
            is_ambiguous = year < 1970
        else:
            # 31-01-26 has expired if the year is last, and has not if it is first.
            match = re.fullmatch(r"(\d\d)-\d\d-\d\d", text)
            could_be_year_first = match and year < current_year <= 2000 + int(match[1])
            is_ambiguous = year > current_year + _MAX_DEADLINE_YEARS_AHEAD or bool(
                could_be_year_first and not self._is_order_stated
            )
        if is_ambiguous:
            raise ValueError(
                f"{column} is {text!r}, whose two-digit year is ambiguous. Write it as 2026-01-31"
            )
        return year


def _normalise_word(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().removesuffix("\ufe0f")


def _parse_time(clock: re.Match[str]) -> time:
    hour = int(clock[1])
    if clock[3]:
        hour = hour % 12 + (12 if clock[3].lower() == "pm" else 0)
    zone = (clock[4] or "").upper().replace("UTC", "Z")
    return time.fromisoformat(f"{hour:02}{clock[2]}{zone}")
