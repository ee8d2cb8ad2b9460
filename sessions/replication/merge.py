"""Merges other stations' studies into this one. The result is the same in any order."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sessions.errors import CorruptCatalogueError, StudyError
from sessions.filesystem import CATALOGUE_FILENAME, resolve_path
from sessions.model import Export, Progress
from sessions.operations.conflicts import Conflict, list_conflicts
from sessions.parallel import choose_worker_count, map_parallel
from sessions.record import Record
from sessions.replication.union import count_updates, merge_catalogues
from sessions.storage.catalogue import ANY_OF, Catalogue, Db, fetch_column, fetch_scalar, to_json
from sessions.storage.cleanup import run_pending_cleanup
from sessions.storage.derived_tables import schedule_cleanup
from sessions.storage.erasure import apply_tombstones
from sessions.storage.raw_files import RawFile, list_raw_files
from sessions.storage.staging import StagingDirectory, open_staging_directory
from sessions.storage.tombstones import Tombstones


@dataclass
class MergeResult:
    """The combined outcome of merging one or more sources."""

    subjects: int = 0
    """New to this study, as are `shots`."""
    shots: int = 0
    updated: int = 0
    """Subjects and shots that the study had, and that another station changed."""
    erased: list[str] = field(default_factory=list)
    """Subjects of this study who had withdrawn on another station."""
    erased_shots: int = 0
    """Shots of this study that another station had erased, or whose subject withdrew there."""
    quarantined: list[str] = field(default_factory=list)
    """Subjects who now have the id of a withdrawn person, and may be someone else."""
    still_holding: list[Path] = field(default_factory=list)
    """Sources that hold erased data. Merging this study into them erases it."""
    failed: list[Path] = field(default_factory=list)
    """Files that are missing or corrupt in a source. Their shots were left out."""
    conflicts: list[Conflict] = field(default_factory=list)
    """All that the study has now."""
    recalls: list[Export] = field(default_factory=list)
    """All the exports that now have to be recalled."""


class _DryRunRollbackError(Exception):
    """Rolls back the transaction of a dry run."""


def merge_studies(
    record: Record,
    sources: Sequence[Path | str] | Path | str,
    *,
    operator: str = "",
    dry_run: bool = False,
    progress: Progress | None = None,
) -> MergeResult:
    """Merge each source atomically. The sources are not changed.

    Args:
        record: The study to merge into.
        sources: One or more directories, each a study or a backup.
        operator: Operator name for the audit log.
        dry_run: Try each source against the study as it is now, and change nothing.
        progress: Progress callback.

    Raises:
        StudyError: A source is invalid, is the study itself, or would mix simulated and real shots.
    """
    paths = [resolve_path(p) for p in ([sources] if isinstance(sources, str | Path) else sources)]
    simulated_flags = {record.shots.simulated}
    for path in paths:
        with closing(Catalogue(path, read_only=True)) as source:
            simulated_flags.add(Record(source).shots.simulated)
        if path.samefile(record.path):
            raise StudyError(f"{path} is the study itself. Name another station's study.")
        if simulated_flags >= {True, False}:
            raise StudyError(f"Merging {path} would mix simulated shots with real ones.")
    result = MergeResult()
    with record.lock_study("merge"):
        for path in paths:
            merge_source(
                record, path, result, operator=operator, dry_run=dry_run, progress=progress
            )
    return result


def merge_source(
    record: Record,
    path: Path,
    result: MergeResult,
    *,
    operator: str,
    dry_run: bool = False,
    restoring: bool = False,
    tombstones: Sequence[Tombstones] = (),
    progress: Progress | None = None,
) -> None:
    """Merge one source, and add the outcome to `result`. The caller must hold the study's lock.

    Args:
        record: The study to merge into.
        path: The directory of a study or a backup.
        result: Accumulates the outcome.
        operator: Operator name for the audit log.
        dry_run: Copy no file, and roll the transaction back.
        restoring: The source is this station's backup, so its shots and calibrations stay local.
        tombstones: Those of further copies, to apply to both sides.
        progress: Progress callback.
    """
    study = record.catalogue
    try:
        with (
            open_staging_directory(study) as staging,
            _open_snapshot(path, staging.directory) as source,
        ):
            with study.read() as db:
                known_tombstones = [Tombstones.from_catalogue(db), *tombstones]
            if _erase_from_snapshot(source, known_tombstones):
                result.still_holding.append(path)
            files = _list_new_files(study, source)
            if not dry_run:
                files = _fetch_files(source, path, files, staging, result, progress)
            with source.read() as source_db:
                source_tombstones = Tombstones.from_catalogue(source_db)
            with (
                suppress(_DryRunRollbackError),
                study.write(attach=source.directory / CATALOGUE_FILENAME) as db,
            ):
                new_shots = {file.shot for file in files}
                is_changed = _merge_snapshot(
                    record, db, new_shots, source_tombstones, result, restoring
                )
                added_files = list_raw_files(db, new_shots)
                if is_changed:
                    record.audit_log.log_event(
                        "restore" if restoring else "merge",
                        operator=operator,
                        detail=f"{len({f.shot for f in added_files})} shots from {path.name}",
                    )
                result.conflicts = list_conflicts(record)
                result.recalls = record.exports.list_recalls()
                if dry_run:
                    raise _DryRunRollbackError
                staging.commit_files(file.path for file in added_files)
    finally:
        with suppress(StudyError):  # rolled-back pages may name a subject who has withdrawn
            study.truncate_wal()
    run_pending_cleanup(study)


@contextmanager
def _open_snapshot(path: Path, directory: Path) -> Iterator[Catalogue]:
    """Copy the catalogue of `path` into `directory` in the current format, and open the copy."""
    with closing(Catalogue(path, read_only=True)) as source:
        source.write_snapshot(directory / CATALOGUE_FILENAME)
    with closing(Catalogue(directory)) as snapshot:
        if problems := snapshot.check_integrity():
            raise CorruptCatalogueError(
                f"The catalogue of {path} is corrupt ({problems[0]}). Restore it first."
            )
        yield snapshot


def _erase_from_snapshot(snapshot: Catalogue, tombstones: Sequence[Tombstones]) -> bool:
    """Apply `tombstones`, so that erased data is never copied. Return whether there was any."""
    with snapshot.write(durable=False) as db:
        shot_count = fetch_scalar(db, "SELECT count(*) FROM shots")
        for each in tombstones:
            each.add_to_catalogue(db)
        erased_ids = apply_tombstones(db)
        return bool(erased_ids) or fetch_scalar(db, "SELECT count(*) FROM shots") < shot_count


def _list_new_files(study: Catalogue, source: Catalogue) -> list[RawFile]:
    with study.read() as db:
        known_shots = set(fetch_column(db, "SELECT uuid FROM shots"))
    with source.read() as db:
        return list_raw_files(db, set(fetch_column(db, "SELECT uuid FROM shots")) - known_shots)


def _fetch_files(
    source: Catalogue,
    path: Path,
    files: Sequence[RawFile],
    staging: StagingDirectory,
    result: MergeResult,
    progress: Progress | None,
) -> list[RawFile]:
    """Stage `files` from the directory `path`. Return those of the shots that are complete."""
    worker_count = choose_worker_count([file.size_bytes for file in files])
    outcomes = map_parallel(partial(staging.copy_file, path), files, progress, worker_count)
    failed = [file for file, is_intact in zip(files, outcomes, strict=True) if not is_intact]
    skipped = {file.shot for file in failed}
    with source.write(durable=False) as db:  # facts without a shot would mark it as erased
        db.execute(f"DELETE FROM facts WHERE kind = 'shot' AND key {ANY_OF}", (to_json(skipped),))
    result.failed += [path / file.path for file in failed]
    return [file for file in files if file.shot not in skipped]


def _merge_snapshot(
    record: Record,
    db: Db,
    new_shots: set[str],
    tombstones: Tombstones,
    result: MergeResult,
    restoring: bool,
) -> bool:
    """Merge the attached snapshot and its `tombstones`. Return whether the study changed."""
    old_ids = set(fetch_column(db, "SELECT id FROM subjects"))
    old_shots = set(fetch_column(db, "SELECT uuid FROM shots"))
    old_quarantined = set(record.subjects.list_quarantined_ids())
    if new_shots:
        record.shots.check_simulated_flag(
            bool(fetch_scalar(db, "SELECT simulated FROM theirs.shots"))
        )
    updated_count = count_updates(db)
    if not Tombstones.from_catalogue(db).includes(tombstones):
        schedule_cleanup(db)  # the backups need them even if nothing here is erased
    # Each side is erased before the union, which could mix two people who share an id.
    tombstones.add_to_catalogue(db)
    erased_ids = set(apply_tombstones(db))
    merge_catalogues(db, new_shots, restoring=restoring)
    erased_ids = old_ids & erased_ids.union(apply_tombstones(db))

    shots = set(fetch_column(db, "SELECT uuid FROM shots"))
    new_ids = set(fetch_column(db, "SELECT id FROM subjects")) - (old_ids - erased_ids)
    quarantined_ids = set(record.subjects.list_quarantined_ids()) - old_quarantined
    result.subjects += len(new_ids)
    result.shots += len(shots - old_shots)
    result.updated += updated_count
    result.erased += sorted(erased_ids)
    result.erased_shots += len(old_shots - shots)
    result.quarantined += sorted(quarantined_ids)
    return bool(new_ids or shots != old_shots or updated_count or erased_ids or quarantined_ids)
