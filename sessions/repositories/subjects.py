"""Subjects: their names, consent, covariates, contact details and appointment slots."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from sessions.contacts import classify_contact, select_contacts
from sessions.errors import (
    ConsentError,
    CorruptCatalogueError,
    NotFoundError,
    StudyError,
    SubjectWithdrawnError,
)
from sessions.model import Consent, Scope, Slot, Subject
from sessions.repositories.audit_log import AuditLog
from sessions.storage import facts, identity
from sessions.storage.catalogue import Catalogue, Db, fetch_column, fetch_scalar
from sessions.storage.cleanup import run_pending_cleanup
from sessions.storage.consent import parse_stored_consent, write_consent, write_joint_consent
from sessions.storage.derived_tables import list_subject_ids, refresh_subjects, write_subject_row
from sessions.text import fold_text
from sessions.validation import (
    derive_subject_uuid,
    fold_subject_id,
    parse_scope,
    parse_scopes,
    parse_slot,
    validate_name,
    validate_subject_id,
    validate_text,
)

# Crockford's base 32, which omits the letters that are misread as digits.
_WALK_IN_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
# Enough to compare numbers that are written with and without a country code.
_PHONE_SUFFIX_LENGTH = 8
_SCOPES = frozenset(scope.value for scope in Scope)

_SUBJECTS_QUERY = """
SELECT id, scopes, form_version, signed_on, retain_until, covariates, slot, quarantined,
    (SELECT json_group_array(id) FROM subjects WHERE person = s.id AND id != s.id),
    (SELECT value FROM subjects AS a
     CROSS JOIN names ON kind = 'subject' AND key = a.id AND field = 'name'
     WHERE a.person = s.id AND value != '""' ORDER BY a.id != a.person, value)
FROM subjects AS s WHERE id = person
"""


def format_consent(consent: Consent) -> str:
    """Return a one-line description of `consent`."""
    parts = [
        ", ".join(sorted(consent.scopes)) or "no scope",
        consent.form_version and f"form {consent.form_version}",
        f"signed {consent.signed_on}" if consent.signed_on else "",
        f"kept until {consent.retain_until}" if consent.retain_until else "",
    ]
    return "; ".join(filter(None, parts))


def build_consent_condition(scope: str) -> str:
    """Return `Consent.allows` as SQL on a row of `subjects`. `scope` is an SQL expression."""
    today = date.today()  # noqa: DTZ011
    return f"instr(scopes, {scope}) AND coalesce(retain_until, '9') >= '{today}'"


def _validate_consent(consent: Consent) -> Consent:
    signed_on, retain_until = consent.signed_on, consent.retain_until
    if signed_on and retain_until and retain_until < signed_on:
        raise StudyError(
            f"The retention date {retain_until} is before the signing date {signed_on}."
        )
    return replace(
        consent,
        scopes=parse_scopes(consent.scopes),
        form_version=validate_text(consent.form_version),
    )


def _raise_if_withdrawn(db: Db, subject: str) -> None:
    query = "SELECT at FROM withdrawals WHERE folded = ? AND id NOT IN (SELECT id FROM subjects)"
    if at := fetch_scalar(db, query, fold_subject_id(subject)):
        raise SubjectWithdrawnError(
            f"Subject {subject} was erased from this study on {at[:10]}. "
            "Someone who consents again needs a new id."
        )


def require_subject_id(db: Db, subject: str) -> str:
    """Return the canonical id of `subject`, or raise `NotFoundError`."""
    subject = validate_subject_id(subject)
    if canonical_id := fetch_scalar(db, "SELECT person FROM subjects WHERE id = ?", subject):
        return str(canonical_id)
    _raise_if_withdrawn(db, subject)
    query = "SELECT id FROM subjects WHERE ltrim(folded, '0') = ltrim(?, '0')"
    similar_id = fetch_scalar(db, query, fold_subject_id(subject))
    remedy = (
        f"Did you mean {similar_id}?" if similar_id else "List the ids with: station roster list"
    )
    raise NotFoundError(f"The study has no subject {subject}. {remedy}")


def _write_attributes(
    db: Db, subject: str, name: str | None, covariates: Mapping[str, str], slot: Slot | str | None
) -> set[str]:
    """Write the attributes of one id that are not None. Return the names of those that changed."""
    stored = facts.get_current_values(db, "subject", subject)
    values = {
        f"covariate:{validate_text(key)}": validate_text(covariates[key]) for key in covariates
    }
    if slot is not None:
        values["slot"] = str(parse_slot(str(slot)) or "")
    values = {field: value for field, value in values.items() if value or field in stored}
    for field, value in values.items():
        for old in stored.get(field, ()):
            if old and old != value and classify_contact(field.removeprefix("covariate:"), old):
                identity.add_former_contact(db, subject, old)
    if name is not None:
        values["name"] = validate_name(name)
        identity.add_to_name_history(db, subject, values["name"])
    return {
        field.removeprefix("covariate:")
        for field, value in values.items()
        if facts.write_fact(db, "subject", subject, field, value)
    }


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold_text(text))


def _fold_contact(value: str) -> str:
    return value.casefold() if "@" in value else re.sub(r"\D", "", value)[-_PHONE_SUFFIX_LENGTH:]


class SubjectRepository:
    """Enrols, updates and finds subjects."""

    def __init__(self, catalogue: Catalogue, audit_log: AuditLog) -> None:
        self._catalogue = catalogue
        self._audit_log = audit_log

    def add_subject(
        self, subject: Subject, *, operator: str = "", allow_withdrawn_id: bool = False
    ) -> Subject:
        """Enrol `subject`. With `allow_withdrawn_id`, one whose id has withdrawn is quarantined."""
        key = validate_subject_id(subject.id)
        with self._catalogue.write() as db:
            if not allow_withdrawn_id:
                _raise_if_withdrawn(db, key)
            query = "SELECT id FROM subjects WHERE folded = ?"
            if existing_id := fetch_scalar(db, query, fold_subject_id(key)):
                raise StudyError(
                    f"Subject {key} is enrolled already."
                    if existing_id == key
                    else f"The ids {key} and {existing_id} differ only by case. Use {existing_id} "
                    "if this is the same person, and otherwise another id."
                )
            consent = _validate_consent(subject.consent)
            db.execute(
                "INSERT INTO subjects (id, folded, person) VALUES (?1, ?2, ?1)",
                (key, fold_subject_id(key)),
            )
            # The event's UUID is the enrolment, which the name history refers to.
            self._audit_log.log_event(
                "enrol", operator=operator, subject=key, detail=format_consent(consent)
            )
            facts.write_fact(db, "subject", key, "enrolled", True)
            write_consent(db, key, consent)
            attributes = {**subject.covariates, **subject.contacts}
            _write_attributes(db, key, subject.name or None, attributes, subject.slot)
            write_subject_row(db, key)
            return self._query_subjects(db, "AND id = ?", key)[0]

    def update_subject(
        self,
        subject: str,
        *,
        name: str | None = None,
        covariates: Mapping[str, str] | None = None,
        consent: Consent | None = None,
        email: str | None = None,
        phone: str | None = None,
        slot: Slot | str | None = None,
        operator: str = "",
        reason: str = "",
    ) -> Subject:
        """Change the attributes that are not None. Empty text removes one. Others are kept."""
        with self._catalogue.write() as db:
            old = self.get_subject(subject)
            attributes = dict(covariates or {})
            for kind, value in (("email", email), ("phone", phone)):
                if value is not None:
                    headings = list(select_contacts(old.contacts, kind)) or [kind]
                    attributes |= dict.fromkeys(headings[: 1 if value else None], value)
            edited = _write_attributes(db, old.id, name, attributes, slot)
            # An alias keeps its own values for `separate`, unless they would show through.
            removed = {key: value for key, value in attributes.items() if not value}
            for alias in old.aliases:
                shows_name = name == "" or len(identity.list_current_names(db, alias)) > 1
                edited |= _write_attributes(
                    db, alias, name if shows_name else None, removed, None if slot else slot
                )
            if edited:
                refresh_subjects(db, [old.id])
                detail = ", ".join(sorted(edited))
                self._audit_log.log_event(
                    "edit", operator=operator, subject=old.id, detail=detail, reason=reason
                )
            if consent is not None:
                new_fields = vars(_validate_consent(consent))
                stated = {k: v for k, v in new_fields.items() if v != getattr(old.consent, k)}
                self._change_consent(db, subject, stated, operator, reason)
            updated = self.get_subject(old.id)
        run_pending_cleanup(self._catalogue)
        return updated

    def set_consent(
        self,
        subject: str,
        *,
        scopes: str | Iterable[str] | None = None,
        form_version: str | None = None,
        signed_on: date | None = None,
        retain_until: date | None = None,
        operator: str = "",
        reason: str = "",
    ) -> Subject:
        """Change the parts of a consent that are not None.

        A new form or a wider scope needs a signature, so `signed_on` then defaults to today.
        """
        with self._catalogue.write() as db:
            old = self.get_subject(subject).consent
            new_scopes = None if scopes is None else parse_scopes(scopes)
            is_wider = bool(new_scopes and new_scopes - old.scopes)
            if is_wider or form_version not in (None, old.form_version):
                signed_on = signed_on or date.today()  # noqa: DTZ011
            fields = {
                "scopes": new_scopes,
                "form_version": form_version and validate_text(form_version),
                "signed_on": signed_on,
                "retain_until": retain_until,
            }
            stated = {name: value for name, value in fields.items() if value is not None}
            self._change_consent(db, subject, stated, operator, reason)
            updated = self.get_subject(subject)
        run_pending_cleanup(self._catalogue)
        return updated

    def _change_consent(
        self, db: Db, subject: str, stated: dict[str, Any], operator: str, reason: str
    ) -> None:
        old = self.get_subject(subject)
        new = replace(old.consent, **stated)
        if stated.keys() & {"signed_on", "retain_until"}:
            _validate_consent(new)
        if old.aliases:
            ids, named_id = (old.id, *old.aliases), validate_subject_id(subject)
            has_changed = write_joint_consent(db, ids, named_id, old.consent, new, set(stated))
        else:
            has_changed = write_consent(db, old.id, new)
        if has_changed:
            refresh_subjects(db, [old.id])
            self._audit_log.log_event(
                "consent",
                operator=operator,
                subject=old.id,
                detail=format_consent(new),
                reason=reason,
            )

    def get_subject(self, subject: str) -> Subject:
        """Return the subject with this id or alias, or raise `NotFoundError`."""
        with self._catalogue.read() as db:
            return self._query_subjects(db, "AND id = ?", require_subject_id(db, subject))[0]

    def list_subjects(self, scope: str | None = None) -> list[Subject]:
        """Return subjects in order of id: all, or those whom `scope` covers today."""
        scope = None if scope is None else parse_scope(scope)
        with self._catalogue.read() as db:
            subjects = self._query_subjects(db, "ORDER BY id")
        return [each for each in subjects if scope is None or not each.get_denial_reason(scope)]

    def _query_subjects(self, db: Db, clause: str, *parameters: str) -> list[Subject]:
        subjects = []
        for row in db.execute(_SUBJECTS_QUERY + clause, parameters):
            key, scopes, form, signed_on, retain_until, stored, slot, quarantined, aliases, name = (
                row
            )
            try:
                consent = parse_stored_consent(scopes.split(), form, signed_on, retain_until)
                covariates = json.loads(stored)
                if not consent.scopes <= _SCOPES:
                    raise ValueError(scopes)
            except ValueError as error:
                raise CorruptCatalogueError(
                    f"The catalogue's row for subject {key} is damaged. "
                    f"Repair it with: station restore BACKUP {self._catalogue.directory}"
                ) from error
            # Contact details are stored among the covariates, as format 1 stored them.
            contacts = {k: v for k, v in covariates.items() if classify_contact(k, v)}
            subjects.append(
                Subject(
                    key,
                    json.loads(name) if name else "",
                    consent,
                    {k: v for k, v in covariates.items() if k not in contacts},
                    tuple(json.loads(aliases)),
                    derive_subject_uuid(key),
                    contacts,
                    parse_slot(slot) if slot else None,
                    bool(quarantined),
                )
            )
        return subjects

    def search_subjects(self, text: str) -> list[Subject]:
        """Return the subjects whose ids, name and contact details contain each word of `text`.

        Case and accents are ignored.
        """
        words = fold_text(text).replace(",", " ").split()
        matches = []
        for subject in self.list_subjects():
            fields = (subject.id, *subject.aliases, subject.name, *subject.contacts.values())
            searchable = fold_text(" ".join(fields))
            if all(word in searchable for word in words):
                matches.append(subject)
        return matches

    def find_duplicates(self, name: str, *, email: str = "", phone: str = "") -> list[Subject]:
        """Return the subjects who may be the person with this `name`, `email` or `phone`.

        Names match in any word order, without case or accents, and with a middle or second family
        name left out. Former names count.
        """
        words = set(_split_words(name))
        contacts = {_fold_contact(email.strip()), _fold_contact(phone)} - {""}
        if not (words or contacts):
            return []
        with self._catalogue.read() as db:
            subjects, names = self.list_subjects(), identity.list_all_names(db)
        matching_ids = set()
        for key, known_name in names:
            shorter, longer = sorted((words, set(_split_words(known_name))), key=len)
            if shorter and (shorter == longer or (len(shorter) > 1 and shorter <= longer)):
                matching_ids.add(key)
        return [
            subject
            for subject in subjects
            if not matching_ids.isdisjoint((subject.id, *subject.aliases))
            or not contacts.isdisjoint(map(_fold_contact, subject.contacts.values()))
        ]

    def list_folded_ids(self) -> set[str]:
        """Return `fold_subject_id` of every id and alias."""
        with self._catalogue.read() as db:
            return set(fetch_column(db, "SELECT folded FROM subjects"))

    def list_names(self, subject: str) -> list[str]:
        """Return a subject's current names: several after a join, or under a name conflict."""
        with self._catalogue.read() as db:
            ids = list_subject_ids(db, require_subject_id(db, subject))
            return sorted({n for key in ids for n in identity.list_current_names(db, key) if n})

    def list_all_names(self, subject: str) -> list[str]:
        """Return the text that identifies a subject: current and former names, and contacts."""
        with self._catalogue.read() as db:
            found = self.get_subject(subject)
            names = {name for _, name in identity.list_all_names(db, (found.id, *found.aliases))}
        return sorted(names.union(found.contacts.values()))

    def require_consent(self, subject: str, scope: str) -> Subject:
        """Return the subject, or raise `ConsentError` if `scope` does not apply to them today."""
        found = self.get_subject(subject)
        if denial_reason := found.get_denial_reason(scope):
            if found.consent.expired and not found.quarantined:
                denial_reason = f"consent ran out on {found.consent.retain_until}"
            remedy = (
                "Decide whether it is the same person with: station quarantine"
                if found.quarantined
                else "Once they have signed for it, record that with: station consent"
            )
            raise ConsentError(f"Subject {found.id}: {denial_reason}. {remedy}")
        return found

    def list_withdrawn_ids(self) -> set[str]:
        """Return the erased ids, except any that a current subject has."""
        with self._catalogue.read() as db:
            return set(fetch_column(db, identity.WITHDRAWN_IDS_QUERY))

    def list_quarantined_ids(self) -> list[str]:
        """Return the canonical ids of the quarantined subjects, sorted."""
        with self._catalogue.read() as db:
            return fetch_column(db, "SELECT id FROM subjects WHERE id = person AND quarantined")

    @staticmethod
    def generate_walk_in_id() -> str:
        """Return an id of 50 random bits. Among 5,000 ids, a collision has probability 10⁻⁸."""
        letters = "".join(_WALK_IN_ALPHABET[byte % 32] for byte in os.urandom(10))
        return f"W-{letters[:5]}-{letters[5:]}"
