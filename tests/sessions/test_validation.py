import pytest

from sessions.errors import (
    StudyError,
)
from sessions.validation import parse_condition, parse_scopes, parse_slot, validate_subject_id


@pytest.mark.parametrize("text", ["", "  ", "a\nb", "a\u200bb", "x" * 65, 7])
def test_validate_subject_id_unreadable_text_raises(text):
    with pytest.raises(StudyError):
        validate_subject_id(text)


def test_parse_labels_accepts_alternative_spellings():
    assert {parse_condition(text) for text in ("FA|LM", "FALM", "fa_lm", " fa - lm")} == {"FA-LM"}
    assert parse_scopes("Capture; matching") == {"capture", "matching"}
    with pytest.raises(StudyError, match="'share'"):
        parse_scopes("share")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Tue 14:30", "Tue 14:30"),
        ("tuesdays, 2:30 P.M.", "Tue 14:30"),
        ("Thurs. at 9am", "Thu 09:00"),
        ("12 am", "00:00"),
        ("Wed 14h05", "Wed 14:05"),
        ("Fri 2:00-2:15 pm", "Fri 14:00"),
        ("Fri 11:45 – 12:00 pm", "Fri 11:45"),
        ("09:15:00", "09:15"),
        (" Monday ", "Mon"),
        ("", "None"),
    ],
)
def test_parse_slot_normalises_usual_spellings(text, expected):
    assert str(parse_slot(text)) == expected


@pytest.mark.parametrize("text", ["25:00", "Tue 9:75", "T", "soon", "14", "Tue/Thu 9:00", "."])
def test_parse_slot_invalid_text_raises(text):
    with pytest.raises(StudyError, match="not an appointment slot"):
        parse_slot(text)
