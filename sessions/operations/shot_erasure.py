"""Erases a visit, some of its shots, or stray files, with the guarantees of a withdrawal."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sessions.errors import NotFoundError
from sessions.operations.corrections import (
    reinstate_superseded_shots,
    require_visit,
    select_visit_shots,
)
from sessions.operations.withdrawal import ErasedSubject, Withdrawal, describe_shots, finish_erasure
from sessions.record import Record
from sessions.storage import erasure
from sessions.storage.derived_tables import schedule_cleanup
from sessions.storage.strays import list_stray_files
from sessions.storage.tombstones import Tombstones, compute_stray_tombstone


def preview_visit_erasure(
    record: Record, subject: str, week: int, *, shots: Iterable[str] | None = None
) -> Withdrawal:
    """Return what `erase_visit` would erase, without changing anything."""
    with record.catalogue.read() as db:
        visit = require_visit(record, subject, week)
        key, uuids = visit.subject, [shot.uuid for shot in select_visit_shots(record, visit, shots)]
        return replace(
            describe_shots(record, db, uuids, ()),
            people=(ErasedSubject(key, tuple(record.subjects.list_names(key)), 1),),
            description=f"{len(uuids):,} shots of subject {key}, week {week}",
        )


def erase_visit(
    record: Record,
    subject: str,
    week: int,
    *,
    shots: Iterable[str] | None = None,
    operator: str = "",
    reason: str = "",
) -> Withdrawal:
    """Erase a visit, or the `shots` of it (UUIDs or prefixes), as permanently as a withdrawal."""
    with record.catalogue.write() as db:
        visit = require_visit(record, subject, week)
        selected = select_visit_shots(record, visit, shots)
        uuids = [shot.uuid for shot in selected]
        plan = preview_visit_erasure(record, subject, week, shots=None if shots is None else uuids)
        record.audit_log.log_event(
            "erase",
            operator=operator,
            subject=visit.subject,
            week=visit.week,
            detail=f"{len(uuids)} shots",
            reason=reason,
        )
        erasure.erase_shots(db, (visit.subject, visit.week), uuids)
        reinstate_superseded_shots(record, (visit.subject, visit.week), selected)
    return finish_erasure(record, plan)


def list_strays(record: Record, paths: Iterable[Path | str] | None = None) -> list[str]:
    """Return the stray files, all or those of `paths`, relative to the study."""
    with record.catalogue.borrow_connection() as db:
        strays = list_stray_files(db, record.path)
    if paths is None:
        return strays
    selected = []
    for path in [paths] if isinstance(paths, str | Path) else paths:
        relative = Path(path)
        with suppress(ValueError):
            relative = relative.absolute().relative_to(record.path)
        if relative.as_posix() not in strays:
            raise NotFoundError(f"{path} is not a stray file. List them with: station verify")
        selected.append(relative.as_posix())
    return selected


def erase_strays(
    record: Record,
    paths: Iterable[Path | str] | None = None,
    *,
    operator: str = "",
    reason: str = "",
) -> Withdrawal:
    """Delete stray files, all or those of `paths`, from the study and its backups."""
    with record.catalogue.write() as db:  # the write lock excludes a shot that is being saved
        strays = list_strays(record, paths)
        Tombstones(
            erased=[compute_stray_tombstone(record.path / p) for p in strays]
        ).add_to_catalogue(db)
        description = f"{len(strays):,} stray files"
        if strays:
            record.audit_log.log_event(
                "erase", operator=operator, detail=description, reason=reason
            )
            schedule_cleanup(db)
    return finish_erasure(record, Withdrawal(description=description))
