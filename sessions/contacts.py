"""Recognises email addresses and phone numbers among a subject's attributes."""

import re
from collections.abc import Mapping
from functools import lru_cache

from sessions.text import fold_text

_EMAIL_ADDRESS = r"[^\s@]@[^\s@]+\.[^\s@]"
_EMAIL_HEADING = r"e ?mail|\b(mail|courriel|correo)"
_PHONE_HEADING = (
    r"tele(ph|f)on|(cell|mobile|home|work|day|contact)phone|\bphone|\bmobile?(no|num\w*)?\b"
    r"|\b(tel|mob|cell|handy\w*|movil|celular|cellulare|portable|whatsapp|sms|fax)\b"
    r"|\bcontact (number|no|details|info\w*)\b"
)


@lru_cache(maxsize=1024)
def _classify_heading(heading: str) -> str | None:
    words = " ".join(re.findall("[a-z]+", fold_text(heading)))
    if re.search(_EMAIL_HEADING, words):
        return "email"
    return "phone" if re.search(_PHONE_HEADING, words) or words == "contact" else None


def classify_contact(heading: str, value: str) -> str | None:
    """Return "email" or "phone" if a roster cell is a contact detail, and otherwise None."""
    if "@" in value and re.search(_EMAIL_ADDRESS, value):
        return "email"
    return _classify_heading(heading)


def select_contacts(attributes: Mapping[str, str], kind: str) -> dict[str, str]:
    """Return the items of `attributes` that `classify_contact` gives `kind` for."""
    return {key: value for key, value in attributes.items() if classify_contact(key, value) == kind}
