from datetime import UTC, date, datetime

import pytest

from sessions.formats.cells import DateParser, parse_integer, parse_numbers


@pytest.mark.parametrize(
    "text",
    [
        *("2026-01-31", "2026/1/31", "20260131", "31.01.2026", "31/01/2026", "1/31/26"),
        *("31 Jan 2026", "31-Jan-26", "January 31st, 2026", "46053", "2026-01-31 00:00:00"),
    ],
)
def test_parse_date_any_spelling_gives_same_day(text):
    assert DateParser([text]).parse_date(text, "day") == date(2026, 1, 31)


def test_parse_date_other_cells_decide_day_order():
    assert DateParser(["03/04/2026", "25/04/2026"]).parse_date("03/04/2026", "day") == date(
        2026, 4, 3
    )
    assert DateParser(["03/04/2026", "04/25/2026"]).parse_date("03/04/2026", "day") == date(
        2026, 3, 4
    )
    assert DateParser([], day_first=False).parse_date("03/04/2026", "day") == date(2026, 3, 4)


@pytest.mark.parametrize("others", [[], ["25/04/2026", "04/25/2026"]])
def test_parse_date_ambiguous_order_is_rejected(others):
    with pytest.raises(ValueError, match="--day-first or --month-first"):
        DateParser(["03/04/2026", *others]).parse_date("03/04/2026", "day")


@pytest.mark.parametrize(
    "text", ["2026-02-30", "soon", "2026", "March 2026", "0026-01-01", "1905-07-23"]
)
def test_parse_date_invalid_text_is_rejected(text):
    with pytest.raises(ValueError, match="not a date"):
        DateParser([text]).parse_date(text, "day")


@pytest.mark.parametrize(
    "text",
    ["2026-01-31T14:05:00Z", "2026-01-31 15:05+01:00", "1/31/2026 2:05 PM", "2026:01:31 14:05:00"],
)
def test_parse_datetime_keeps_zone_or_assumes_utc(text):
    assert DateParser([text]).parse_datetime(text, "time") == datetime(
        2026, 1, 31, 14, 5, tzinfo=UTC
    )


@pytest.mark.parametrize("text", ["1.5 2 3 4", "1,5 2 3 4", "1.5,2,3,4", "(1.5, 2) (3, 4)"])
def test_parse_numbers_accepts_either_decimal_mark(text):
    assert parse_numbers(text, "eyes") == (1.5, 2, 3, 4)


def test_parse_numbers_invalid_text_is_rejected():
    with pytest.raises(ValueError, match="eyes is '1 nan'"):
        parse_numbers("1 nan", "eyes")
    with pytest.raises(ValueError, match="whole number"):
        parse_integer("1,000", "week")


@pytest.mark.parametrize(
    ("text", "is_deadline", "expected"),
    [
        ("2/20/99", False, date(1999, 2, 20)),
        ("31-01-26", False, date(2026, 1, 31)),
        ("31-12-60", True, date(2060, 12, 31)),
    ],
)
def test_parse_date_two_digit_year_gets_plausible_century(text, is_deadline, expected):
    assert DateParser([text]).parse_date(text, "day", is_deadline=is_deadline) == expected


@pytest.mark.parametrize(("text", "is_deadline"), [("2/20/99", True), ("20/2/65", False)])
def test_parse_date_implausible_two_digit_year_is_rejected(text, is_deadline):
    with pytest.raises(ValueError, match="two-digit year"):
        DateParser([text]).parse_date(text, "day", is_deadline=is_deadline)
