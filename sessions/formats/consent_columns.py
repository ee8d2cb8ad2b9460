"""The consent columns that rosters and manifests share: their headings, and what a row states."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sessions.formats.cells import CHECK_MARKS, DateParser, is_boolean, is_date, parse_boolean
from sessions.formats.headers import Column, normalise_heading
from sessions.formats.tables import Row, Table
from sessions.model import Consent, Scope
from sessions.validation import parse_scopes

ALL_SCOPES = frozenset(scope.value for scope in Scope)
BOOLEAN_FIELDS = ("consent", *(scope.value for scope in Scope), "withdrawn")
"""Several columns may hold one of these; a refusal in any of them counts."""
CONSENT_FIELDS = ("scopes", *BOOLEAN_FIELDS, "consent_form", "consent_date", "retain_until")
CONSENT_ALIASES = {
    heading: field
    for field, headings in {
        "scopes": "scope consent_scopes consent_scope scope_of_consent scopes_of_consent",
        "consent_form": "form_version consent_version consent_form_version form",
        "consent_date": "signed_on signed date_signed consented_on date_of_consent signature_date",
        "retain_until": (
            "retention_date retention keep_until retain_data_until keep_data_until retained_until "
            "retention_until retention_end retention_end_date data_retention_date delete_after "
            "consent_expiry consent_expiry_date consent_expires consent_valid_until"
        ),
        "withdrawn": (
            "withdrew withdrawal withdrawal_date date_withdrawn withdrawn_on consent_withdrawn "
            "withdrew_consent opted_out opt_out refused declined revoked consent_revoked"
        ),
    }.items()
    for heading in headings.split()
}

# A heading is understood only if every one of its words is listed here.
_CONSENT_WORDS = {"consent", "consented", "consents", "agree", "agreed", "agrees", "permission"}
_SCOPE_WORDS = {"share": "sharing", "shared": "sharing"} | {scope: scope for scope in ALL_SCOPES}
_NEUTRAL_WORDS = {
    *("i", "to", "for", "of", "on", "has", "is", "be", "may", "can", "ok", "data", "images"),
    *("informed", "written", "given", "gave", "signed", "obtained", "received", "provided"),
    *("form", "status", "allowed", "participate", "participation", "participant", "subject"),
}
_ANSWER_HINT = re.compile(r"_(?:y_n|yn|yes_no|yes_or_no|true_false|1_0|0_1|yyyy_mm_dd)$")

_SUSPECT_HEADING = re.compile(
    r"consen[ts]|withdr|einwillig|zustimm|einverst|widerruf|toestemming|samty[ck]k|zgod|согласи"
    r"|同意|동의|(?:^|_)(?:(?:dis)?agree(?!able)|assent|permi[st]|authori[sz]|approv|allow|refus"
    r"|declin|revo[ck]|object(?:s|ed|ion)?(?:_|$)|opt(?:ed|s)?_?(?:in|out)|retain|retention|keep"
    r"|kept|delet|eras[eu]|destr[ou]|purg|dispos|expir|until|shar(?:e|ed|ing|e?able)(?:_|$)|gdpr"
    r"|privacy|releas|publi[sc]|sign(?:ed|ature)|drop(?:ped)?_?out|exclu[ds]|waiver|icf|scopes?$"
    r"|do_not|don_t)"
)
_SUSPECT_BOOLEAN_HEADING = re.compile(
    r"(?:^|_)(?:captur|match|photo|imag|record|ok|accept|particip|enrol|activ|inclu[ds]|status"
    r"|stor[ea]|reuse|remov|left_(?:the_)?study|quit|q\d|column_\d)"
)
_SUSPECT_VALUE = re.compile(
    r"consent|withdr[ae]w|refus|declin|revo[ck]|opt(?:ed|s)?[ -]?out|dropped out|\bi (?:dis)?agree"
    r"|(?:not|n['’]t|no) (?:be |to )?(?:agree|shar|publi|photo)|(?:delete|erase) "
)
_NEGATION = re.compile(
    r"withdr|refus|declin|revo[ck]|object|opt(?:ed)?[ -]?out|\bnot?\b(?!\))|n['’]t"
)
_AFFIRMATIVE = re.compile(
    r"(?:yes\W+)?(?:i )?(?:agreed?|consent(?:ed| given)?|given|granted|signed|obtained)"
    r"(?: to (?:participate|take part))?\.?"
)
_NEGATIVE = re.compile(
    r"no\b.*|(?:i )?(?:do not|don['’]t) .*|not (?:given|signed|consented)"
    r"|(?:i )?(?:declined?|refused?|disagreed?)|denied|withdrawn|withdrew|revoked"
)


@dataclass(frozen=True)
class StatedConsent:
    """What one row states.

    Attributes:
        consent: The scopes to which it says yes, with its form version and dates.
        decided_scopes: The scopes to which it says yes or no. It leaves the others open.
        is_withdrawn: Whether it marks the subject as withdrawn.
    """

    consent: Consent
    decided_scopes: frozenset[str] = frozenset()
    is_withdrawn: bool = False


def classify_consent_column(name: str, field: str, values: Sequence[str]) -> str:
    """Return the consent field for the normalised heading `name`, or else `field`."""
    name = _ANSWER_HINT.sub("", name)
    field = field or (name if name in CONSENT_FIELDS else CONSENT_ALIASES.get(name, ""))
    words = set(name.split("_"))
    scopes = {_SCOPE_WORDS[word] for word in words & _SCOPE_WORDS.keys()}
    unknown_words = words - _CONSENT_WORDS - _NEUTRAL_WORDS - _SCOPE_WORDS.keys()
    if not field and not unknown_words:
        if len(scopes) == 1 and (words & _CONSENT_WORDS or not any(map(is_date, values))):
            field = scopes.pop()
        elif not scopes and words & _CONSENT_WORDS and not words & {"data", "images"}:
            field = "consent"
    elif not field and unknown_words == {"date"} and words & _CONSENT_WORDS and not scopes:
        field = "consent_date"
    if field in ("consent_form", "consent_date") and any(map(_is_answer_word, values)):
        return "consent"  # "Signed" and "Consent form" also head columns of yes and no
    return field


def find_column_problem(table: Table, column: Column) -> str:
    """Return why `column` stops the import, or "" if it can be read safely."""
    if column.field and column.field not in BOOLEAN_FIELDS:
        return ""
    values = {row.cells.get(column.key, "").casefold() for row in table.rows} - {""}
    if column.field:
        if "x" in values and values & CHECK_MARKS:
            return f"column {column.heading!r} has both x and check marks. Write yes or no"
        is_negated = column.field != "withdrawn" and _NEGATION.search(column.description.casefold())
        if column.is_explicit or not is_negated:
            return ""
    label = normalise_heading(f"{column.heading} {column.description}")
    is_suspect = (
        column.field
        or _SUSPECT_HEADING.search(label)
        or (_SUSPECT_BOOLEAN_HEADING.search(label) and any(map(_is_answer_word, values)))
    )
    example = min(filter(_SUSPECT_VALUE.search, values), default="")
    if not is_suspect and not example:
        return ""
    evidence = "" if is_suspect else f" (it holds {example[:60]!r})"
    return (
        f"column {column.heading!r} may state consent, withdrawal or retention{evidence}, and is "
        f'not understood. Give --column "{column.heading}=FIELD", where FIELD is one of: '
        f"{', '.join(CONSENT_FIELDS)}, covariate, ignore"
    )


class ConsentReader:
    """Reads the consent columns of the rows of `table`.

    Args:
        table: A roster or a manifest.
        day_first: Whether 03/04 is 3 April; by default the table's other dates decide.
        other_date_fields: Further columns whose dates are written in the same order.
    """

    def __init__(
        self, table: Table, day_first: bool | None, other_date_fields: Sequence[str] = ()
    ) -> None:
        self._keys = {
            field: [column.key for column in table.column_details if column.field == field]
            for field in BOOLEAN_FIELDS
        }
        date_keys = ("consent_date", "retain_until", *self._keys["consent"], *other_date_fields)
        self.date_parser = DateParser(
            (row.cells.get(key, "") for row in table.rows for key in date_keys),
            day_first,
            accepts_serials=not table.uses_1904_dates,
        )

    def read_consent(self, row: Row) -> StatedConsent:
        """Return what `row` states. In a consent column, an empty cell means no.

        Raises:
            ValueError: A cell is invalid, or two cells contradict each other.
            StudyError: A cell names an unknown scope.
        """
        answers = [row[key] for key in self._keys["consent"]]
        signed_text = row["consent_date"] or next(filter(is_date, answers), "")
        signed_on = self._parse_date(signed_text, "consent_date")
        retain_until = self._parse_date(row["retain_until"], "retain_until")
        if signed_on and retain_until and retain_until < signed_on:
            raise ValueError(f"retain_until ({retain_until}) is before consent_date ({signed_on})")
        is_withdrawn = any(_parse_withdrawal(row[key]) for key in self._keys["withdrawn"])
        is_withdrawn |= any(text.casefold() in ("withdrawn", "withdrew") for text in answers)
        scopes, decided = (frozenset(), ALL_SCOPES) if is_withdrawn else self._read_scopes(row)
        consent = Consent(scopes, row["consent_form"], signed_on, retain_until)
        return StatedConsent(consent, decided, is_withdrawn)

    def _parse_date(self, text: str, field: str) -> date | None:
        is_deadline = field == "retain_until"
        return self.date_parser.parse_date(text, field, is_deadline=is_deadline) if text else None

    def _read_scopes(self, row: Row) -> tuple[frozenset[str], frozenset[str]]:
        """Return the scopes that `row` grants, and those that it decides either way."""
        lists = []
        for text in (row[key] for key in self._keys["consent"]):
            if re.match(r"(?:capture|matching|sharing|all|none)\b", text.casefold()):
                lists.append(parse_scopes(text))
            elif not is_date(text) and not _parse_answer(text, "consent"):
                return frozenset(), ALL_SCOPES
        if "scopes" in row.cells and (row["scopes"] or not lists):
            is_refusal = _NEGATIVE.fullmatch(row["scopes"].casefold())
            lists.append(frozenset() if is_refusal else parse_scopes(row["scopes"]))
        listed = frozenset.intersection(*lists) if lists else frozenset()
        answered = {scope for scope in ALL_SCOPES if self._keys[scope]}
        granted = set()
        for scope in sorted(answered):
            texts = [row[key] for key in self._keys[scope]]
            refusals = [text for text in texts if not _parse_answer(text, scope)]
            if not refusals:
                granted.add(scope)
            elif scope in listed and any(refusals):
                raise ValueError(f"{scope} is among the scopes, but its own column says no")
        if lists and not listed and row["scopes"] and granted:
            raise ValueError(f"scopes is {row['scopes']!r}, but {min(granted)} says yes")
        return (listed - answered) | granted, ALL_SCOPES if lists else frozenset(answered)


def _is_answer_word(text: str) -> bool:
    word = text.casefold()
    is_answer = is_boolean(word) or _AFFIRMATIVE.fullmatch(word) or _NEGATIVE.fullmatch(word)
    return bool(is_answer) and not any(map(str.isdigit, word))


def _parse_answer(text: str, field: str) -> bool:
    word = text.casefold()
    if _NEGATIVE.fullmatch(word):
        return False
    return bool(_AFFIRMATIVE.fullmatch(word)) or parse_boolean(text, field)


def _parse_withdrawal(text: str) -> bool:
    if not is_boolean(text) and (is_date(text) or text.casefold() in ("withdrawn", "withdrew")):
        return True
    return parse_boolean(text, "withdrawn")
