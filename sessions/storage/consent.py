"""Consent facts: how several combine, and how a change applies to joined ids.

Each id keeps its own consent through a join, so that `separate` can restore it. If consent is
widened during the join, the ids that were not named get a `consent_override`. It applies only while
they are joined and their own consent is unchanged, so it cannot mask a refusal that a merge brings.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from sessions.model import Consent
from sessions.storage import facts
from sessions.storage.catalogue import Db

FactValues = Mapping[str, list[Any]]


def parse_stored_consent(
    scopes: list[str], form_version: str, signed_on: str | None, retain_until: str | None
) -> Consent:
    """Build a `Consent` from the fields of its stored JSON."""
    days = (date.fromisoformat(day) if day else None for day in (signed_on, retain_until))
    return Consent(frozenset(scopes), form_version, *days)


def combine_consents(consents: Sequence[Consent]) -> Consent:
    """Return the common scopes and earliest retention date, with the form of the last consent."""
    if len(consents) < 2:
        return consents[0] if consents else Consent()
    return Consent(
        frozenset.intersection(*(consent.scopes for consent in consents)),
        consents[-1].form_version,
        consents[-1].signed_on,
        min(filter(None, (consent.retain_until for consent in consents)), default=None),
    )


def list_effective_consents(values_by_id: Sequence[FactValues]) -> list[Consent]:
    """Return the consents in force for a subject, given the current facts of each of its ids."""
    stored = []
    for values in values_by_id:
        overrides = values.get("consent_override", ()) if len(values_by_id) > 1 else ()
        for own in values.get("consent", ()):
            stored += [joint for base, joint in overrides if base == own] or [own]
    return [parse_stored_consent(**consent) for consent in stored]


def is_narrower(new: Consent, old: Consent) -> bool:
    """Return whether `new` lacks a scope of `old`, or ends earlier."""
    ends_earlier = (new.retain_until or date.max) < (old.retain_until or date.max)
    return ends_earlier or not old.scopes <= new.scopes


def write_consent(db: Db, subject: str, consent: Consent) -> bool:
    """Write the consent of one id. Return whether it changed.

    An empty first consent is not stored, so it cannot conflict with one signed on another station.
    """
    if consent == Consent() and "consent" not in facts.get_current_values(db, "subject", subject):
        return False
    return facts.write_fact(db, "subject", subject, "consent", consent)


def write_joint_consent(
    db: Db, ids: Sequence[str], named_id: str, old: Consent, new: Consent, stated: set[str]
) -> bool:
    """Change the consent of a joined subject from `old` to `new`. Return whether it changed.

    Args:
        db: A connection in a write transaction.
        ids: All ids of the subject.
        named_id: The id that the caller named. Its own consent takes the `stated` fields.
        old: The consent in force.
        new: The consent to put in force. What it takes away is taken from every id.
        stated: Names of the fields of `new` that the caller set.
    """
    has_changed = False
    for subject in ids:
        values = facts.get_current_values(db, "subject", subject)
        own = combine_consents(list_effective_consents([values]))
        fields = dict(vars(own))
        if subject == named_id:
            fields |= {name: getattr(new, name) for name in stated}
        elif "consent" not in values:
            continue
        else:
            fields["scopes"] = own.scopes - (old.scopes - new.scopes)
            if (new.retain_until or date.max) < (old.retain_until or date.max):
                fields["retain_until"] = combine_consents([own, new]).retain_until
        own = Consent(**fields)
        has_changed |= facts.write_fact(db, "subject", subject, "consent", own)
        if own == new:
            has_changed |= facts.clear_fact(db, "subject", subject, "consent_override")
        else:
            has_changed |= facts.write_fact(db, "subject", subject, "consent_override", [own, new])
    return has_changed
