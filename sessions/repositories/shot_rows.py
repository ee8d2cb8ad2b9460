"""Queries that read rows of `shots` as `Shot` values."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sessions.model import Shot, Status
from sessions.repositories.subjects import build_consent_condition
from sessions.storage.catalogue import Db, build_where_clause, parse_timestamp, to_json

_SHOTS_QUERY = """
SELECT s.uuid, v.uuid, s.subject, s.week, condition, status, taken_at, tags, simulated, imported,
    override, disputed, s.stale, revision, images, capture, corrected, analysis, results
FROM shots AS s CROSS JOIN visits AS v USING (subject, week)
CROSS JOIN details ON details.shot = s.uuid LEFT JOIN checks ON checks.shot = s.uuid
{clause} ORDER BY s.subject, s.week, position, taken_at, s.uuid
"""
_STATUSES = {status.value: status for status in Status}


def build_scope_condition() -> str:
    """Return a condition, with one scope parameter, for shots whose data that scope covers.

    No scope covers a shot or a subject whose identity is in doubt.
    """
    return (
        "NOT s.doubtful AND EXISTS (SELECT 1 FROM subjects WHERE id = s.subject "
        f"AND NOT doubtful AND NOT quarantined AND {build_consent_condition('?')})"
    )


def encode_filter(values: Iterable[Any] | None, normalise: Callable[[Any], object]) -> str | None:
    """Return the parameter of an `ANY_OF` condition. None is no filter; empty matches nothing."""
    if values is None:
        return None
    return to_json(
        [normalise(value) for value in ([values] if isinstance(values, str) else values)]
    )


def query_shots(db: Db, study: Path, conditions: Mapping[str, object]) -> list[Shot]:
    """Return the shots that meet `conditions`, as `build_where_clause` takes them."""
    clause, parameters = build_where_clause(conditions)
    return [
        Shot(
            uuid, visit, subject, week, condition, _STATUSES[status], parse_timestamp(taken_at),
            tuple(tags.split()), bool(simulated), bool(imported), override, bool(disputed),
            bool(stale), revision, study, images, capture, corrected, analysis, checks,
        )
        for (
            uuid, visit, subject, week, condition, status, taken_at, tags, simulated, imported,
            override, disputed, stale, revision, images, capture, corrected, analysis, checks,
        ) in db.execute(_SHOTS_QUERY.format(clause=clause), parameters).fetchall()
    ]  # fmt: skip


def find_superseded_shots(db: Db, shot: Shot) -> list[str]:
    """Return the takes of the same condition and visit that accepting `shot` supersedes."""
    takes = db.execute(
        "SELECT uuid, status FROM shots WHERE subject = ? AND week = ? AND condition = ? "
        "ORDER BY position, taken_at, uuid",
        (shot.subject, shot.week, shot.condition),
    ).fetchall()
    index = takes.index((shot.uuid, shot.status))
    later = [uuid for uuid, status in takes[index + 1 :] if status == Status.ACCEPTED]
    if later and shot.status is Status.PENDING:
        return [shot.uuid]  # assessed late, after a crash: the retake stays accepted
    return later + [uuid for uuid, status in takes[:index] if status == Status.ACCEPTED]
