"""Restores a backup to a new directory, or into its own study, whose newer work is kept."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sessions.errors import CorruptCatalogueError, StudyError
from sessions.filesystem import (
    CATALOGUE_FILENAME,
    create_private_directory,
    iter_files,
    resolve_path,
)
from sessions.model import Progress
from sessions.record import Record, lock_study_directory
from sessions.replication.backup import claim_directory
from sessions.replication.merge import MergeResult, merge_source
from sessions.replication.salvage import salvage_catalogue
from sessions.replication.verify import VerificationResult, find_catalogue_problems, verify_study
from sessions.storage.backups import list_known_backups
from sessions.storage.catalogue import Catalogue, Db, fetch_column, format_timestamp
from sessions.storage.cleanup import CORRUPT_CATALOGUE_DIRECTORY
from sessions.storage.erasure import apply_tombstones
from sessions.storage.mirror import (
    copy_files,
    copy_settings,
    create_work_directory,
    install_catalogue,
)
from sessions.storage.raw_files import list_raw_files, mark_backed_up
from sessions.storage.tombstones import Tombstones, delete_erased_files


@dataclass(frozen=True)
class RestoreResult:
    """The outcome of a restore."""

    verification: VerificationResult
    """Of the study afterwards."""
    left_out: tuple[str, ...]
    """Subjects in the backup who have withdrawn since."""
    set_aside: Path | None = None
    """Where the study's corrupt catalogue was moved."""
    salvaged: int = 0
    """Shots that are newer than the backup, and were read from that catalogue."""
    quarantined: tuple[str, ...] = ()
    """Subjects who have the id of a withdrawn person, and may be someone else."""


def restore_backup(
    backup: Path | str, study: Path | str, *, operator: str = "", progress: Progress | None = None
) -> RestoreResult:
    """Restore `backup` into the directory `study`.

    Every erasure and consent change applies that the target, the original study or a reachable
    backup knows of.

    Raises:
        StudyError: `backup` is not a backup, or `study` holds other data or is locked.
    """
    source, target = resolve_path(backup), resolve_path(study)
    with closing(Catalogue(source, read_only=True)) as backup_catalogue:
        _claim_target(backup_catalogue, target)
        with backup_catalogue.read() as db:
            backed_up_ids = set(fetch_column(db, "SELECT id FROM subjects"))
        with lock_study_directory(target, "restore"):
            tombstones = _collect_tombstones(backup_catalogue, target)
            set_aside, salvaged_count = None, 0
            if _has_valid_catalogue(target):
                _merge_backup(backup_catalogue, target, tombstones, operator, progress)
            else:
                set_aside, salvaged_count = _rebuild_study(
                    backup_catalogue, target, tombstones, operator, progress
                )
            with Record.open(target) as record:
                return RestoreResult(
                    verification=verify_study(record, sources=[source], progress=progress),
                    left_out=tuple(sorted(backed_up_ids & record.subjects.list_withdrawn_ids())),
                    set_aside=set_aside,
                    salvaged=salvaged_count,
                    quarantined=tuple(record.subjects.list_quarantined_ids()),
                )


def _claim_target(backup: Catalogue, target: Path) -> None:
    """Raise `StudyError` unless `target` is new, empty or the study of `backup`."""
    source = backup.directory
    if not backup.backup_of:
        raise StudyError(
            f"{source} is a study, not a backup. The order is: station restore BACKUP STUDY"
        )
    if target.is_relative_to(source):
        raise StudyError(f"{target} is inside the backup. Choose another directory.")
    tombstones = Tombstones.read_file(target)
    if tombstones is None:
        claim_directory(target, Tombstones(backup.study_id))
    elif tombstones.backup or tombstones.study != backup.study_id:
        raise StudyError(
            f"{target} is not the study that {source} is a backup of. Restore to a new directory."
        )


def _has_valid_catalogue(study: Path) -> bool:
    if not (study / CATALOGUE_FILENAME).exists():
        return False
    try:
        with closing(Catalogue(study)) as catalogue:
            return not find_catalogue_problems(Record(catalogue))
    except CorruptCatalogueError:
        return False


def _collect_tombstones(backup: Catalogue, target: Path) -> list[Tombstones]:
    """Read the tombstones file of every reachable copy of the study."""
    directories = [target, backup.directory, Path(backup.backup_of or "")]
    directories += [known.path for known in list_known_backups(backup)]
    files = map(Tombstones.read_file, dict.fromkeys(directories))
    return [each for each in files if each and each.study == backup.study_id]


def _register_source(db: Db, backup: Catalogue) -> None:
    """List `backup` at its present path, so that a withdrawal finds it even if it was moved."""
    if (tombstones := Tombstones.read_file(backup.directory)) is None:
        return
    # A backup of format 1 records neither when it was finished nor which shots it holds.
    modified_at_s = (backup.directory / CATALOGUE_FILENAME).stat().st_mtime
    db.execute(
        "INSERT INTO backups (id, path, at, erased) VALUES (?, ?, ?, 0) "
        "ON CONFLICT DO UPDATE SET at = coalesce(at, excluded.at)",
        (
            tombstones.backup,
            str(backup.directory),
            format_timestamp(datetime.fromtimestamp(modified_at_s, UTC)),
        ),
    )
    with backup.read() as backup_db:
        files = list_raw_files(backup_db)
    paths = set(iter_files(backup.directory, "raw"))
    incomplete = {file.shot for file in files if file.path not in paths}
    mark_backed_up(db, tombstones.backup, {file.shot for file in files} - incomplete)


def _merge_backup(
    backup: Catalogue,
    target: Path,
    tombstones: Sequence[Tombstones],
    operator: str,
    progress: Progress | None,
) -> None:
    with closing(Catalogue(target)) as catalogue:
        catalogue.migrate_schema()  # `Record.open` would need the lock that the caller holds
    with Record.open(target) as record:
        merge_source(
            record,
            backup.directory,
            MergeResult(),
            operator=operator,
            restoring=True,
            tombstones=tombstones,
            progress=progress,
        )
        with record.catalogue.write() as db:
            _register_source(db, backup)
    copy_settings(backup.directory, target, overwrite=False)


def _rebuild_study(
    backup: Catalogue,
    target: Path,
    tombstones: Sequence[Tombstones],
    operator: str,
    progress: Progress | None,
) -> tuple[Path | None, int]:
    """Install the backup's catalogue last, so that an interrupted restore can be run again.

    Returns:
        Where the corrupt catalogue was moved, if there was one, and the count of salvaged shots.
    """
    has_old_catalogue = (target / CATALOGUE_FILENAME).exists()
    with create_work_directory(target) as work_directory:
        backup.write_snapshot(work_directory / CATALOGUE_FILENAME)
        with closing(Catalogue(work_directory)) as snapshot:
            salvaged_count = salvage_catalogue(target, snapshot) if has_old_catalogue else 0
            with snapshot.write() as db:
                for each in tombstones:
                    each.add_to_catalogue(db)
                apply_tombstones(db)
                detail = f"from {backup.directory.name}"
                Record(snapshot).audit_log.log_event("restore", operator=operator, detail=detail)
                db.execute("UPDATE state SET backup_of = NULL, cleaned = erased")
                _register_source(db, backup)
                Tombstones.from_catalogue(db).write_file(target)
                delete_erased_files(db, target)
                files = list_raw_files(db)
            snapshot.vacuum_database()
            with snapshot.borrow_connection() as db:
                db.execute("PRAGMA journal_mode = WAL")
        copy_files(files, backup.directory, target, work_directory, progress)
        copy_settings(backup.directory, target, overwrite=False)
        shutil.rmtree(target / "cache", ignore_errors=True)
        set_aside = _move_corrupt_catalogue(target) if has_old_catalogue else None
        install_catalogue(work_directory, target)
    return set_aside, salvaged_count


def _move_corrupt_catalogue(study: Path) -> Path:
    parent = create_private_directory(study / CORRUPT_CATALOGUE_DIRECTORY)
    directory = create_private_directory(parent / format_timestamp()[:19].replace(":", ""))
    for path in sorted(study.glob(f"{CATALOGUE_FILENAME}*")):
        path.replace(directory / path.name)
    return directory
