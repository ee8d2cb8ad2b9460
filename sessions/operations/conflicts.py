"""Conflicts between merged stations. They derive from the facts, so all stations list the same."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sessions.contacts import classify_contact
from sessions.record import Record
from sessions.repositories.subjects import format_consent
from sessions.storage import facts
from sessions.storage.catalogue import Db, fetch_scalar
from sessions.storage.consent import parse_stored_consent
from sessions.storage.derived_tables import resolve_subject_id
from sessions.storage.raw_files import list_raw_files


@dataclass(frozen=True)
class Conflict:
    """One disagreement, with what applies `meanwhile` and the commands that resolve it."""

    kind: str
    subject: str
    week: int | None
    shots: tuple[str, ...]
    values: tuple[str, ...]
    """The conflicting values. Names and contact details are omitted, so it is safe to log."""
    meanwhile: str
    remedy: str


# By field: what applies until the conflict is resolved, and how to resolve it.
_ADVICE = {
    "name": (
        "their shots are not matched or exported",
        "`subject show` and `subject edit --name`; for two people, `relabel` one's visits first",
    ),
    "consent": ("the narrowest scopes and the earliest date hold", "`consent`"),
    "covariate": ("it is left empty", "`subject edit --set`"),
    "slot": ("one of them is used", "`subject edit --slot`"),
    "joined": ("the ids stay apart", "`join`, or `separate`"),
    "label": ("the visit is disputed, and not matched or exported", "`settle`, or `relabel`"),
    "status": ("the status that keeps it out of use holds", "`exclude`, or `include`"),
    "eyes": ("neither correction is used", "`eyes`"),
    "tags": ("it has no tags", "`import` of its row with the right tags"),
    "case": ("they count as two subjects", "`join`, if they are one person"),
    "double": ("all of them stay accepted", "`exclude` all but one, or `settle` to keep them"),
}


def _create_conflict(
    kind: str, subject: str, week: int | None, shots: list[str], values: list[str]
) -> Conflict:
    advice = _ADVICE[kind.partition(":")[0]]
    return Conflict(kind, subject, week, tuple(sorted(shots)), tuple(values), *advice)


def list_conflicts(record: Record) -> list[Conflict]:
    """Return all conflicts, in order of subject and week."""
    with record.catalogue.read() as db:
        conflicts = [
            *_find_fact_conflicts(db),
            *_find_case_conflicts(db),
            *_find_duplicate_shots(db),
        ]
    return sorted(conflicts, key=lambda each: (each.subject, each.week or 0, each.kind, each.shots))


def _find_fact_conflicts(db: Db) -> Iterator[Conflict]:
    # Only a merge or a restore can add conflicting facts, so other studies skip the scan.
    if not fetch_scalar(
        db, "SELECT 1 FROM audit WHERE subject IS NULL AND action IN ('merge', 'restore')"
    ):
        return
    conflicted = "value NOT NULL GROUP BY kind, key, field HAVING min(value) != max(value)"
    for (subject,) in db.execute(
        f"SELECT key FROM names WHERE field = 'name' AND {conflicted}"
    ).fetchall():
        yield _create_conflict("name", resolve_subject_id(db, subject), None, [], [])
    shots: dict[tuple[str, str, int, tuple[str, ...]], list[str]] = {}
    for kind, key, field in db.execute(
        f"SELECT kind, key, field FROM facts WHERE {conflicted}"
    ).fetchall():
        if field.partition(":")[0] not in _ADVICE:
            continue
        texts = {
            _format_fact_value(db, field, value)
            for value in facts.get_current_values(db, kind, key)[field]
        }
        if len(texts) == 1:
            continue
        if kind == "subject":
            is_contact = field.startswith("covariate:") and any(
                classify_contact(field.removeprefix("covariate:"), text) for text in texts
            )
            yield _create_conflict(field, key, None, [], [] if is_contact else sorted(texts))
        elif visit := db.execute(
            "SELECT subject, week FROM shots WHERE uuid = ?", (key,)
        ).fetchone():
            shots.setdefault((field, visit[0], visit[1], tuple(sorted(texts))), []).append(key)
    for (field, subject, week, values), uuids in shots.items():
        yield _create_conflict(field, subject, week, uuids, list(values))


def _format_fact_value(db: Db, field: str, value: object) -> str:
    match field, value:
        case "consent", dict(consent):
            return format_consent(parse_stored_consent(**consent))
        case "label", [str(subject), week]:
            return f"subject {resolve_subject_id(db, subject)}, week {week}"
        case _, list(numbers):
            return " ".join(map(str, numbers))
    return str(value or "none")


def _find_case_conflicts(db: Db) -> Iterator[Conflict]:
    for (ids,) in db.execute(
        "SELECT json_group_array(id) FROM subjects GROUP BY folded "
        "HAVING min(person) != max(person)"
    ):
        spellings = sorted(json.loads(ids))
        yield _create_conflict("case", spellings[0], None, [], spellings)


def _find_duplicate_shots(db: Db) -> Iterator[Conflict]:
    """Find conditions that are accepted twice. For imported shots, only with identical files."""
    for subject, week, condition, imported, uuids_json in db.execute(
        "SELECT subject, week, condition, min(imported), json_group_array(s.uuid) FROM visits "
        "CROSS JOIN shots AS s USING (subject, week) WHERE status = 'accepted' "
        "AND accepted > 1 + length(conditions) - length(replace(conditions, ' ', '')) "
        "GROUP BY subject, week, condition HAVING count(*) > 1 AND NOT min(s.settled)"
    ).fetchall():
        uuids = json.loads(uuids_json)
        if imported:
            files = list_raw_files(db, uuids)
            hashes = {uuid: frozenset(f.sha256 for f in files if f.shot == uuid) for uuid in uuids}
            counts = Counter(hashes.values())
            uuids = [uuid for uuid in uuids if counts[hashes[uuid]] > 1]
        if uuids:
            yield _create_conflict(
                "double", subject, week, uuids, [f"{len(uuids)} accepted {condition}"]
            )
