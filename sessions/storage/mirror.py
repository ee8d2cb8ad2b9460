"""Synchronises a backup directory with its study.

A backup has the layout of a study, without caches. Images are copied first and the catalogue is
replaced last, so an interrupted run leaves the previous backup valid.
"""

# File paths are strings here: a Path object for each of 100,000 files would double the time.
# ruff: noqa: PTH105, PTH110, PTH116

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sessions.errors import CorruptCatalogueError, DiskFullError, StudyError
from sessions.filesystem import (
    CATALOGUE_FILENAME,
    acquire_file_lock,
    compute_sha256,
    copy_and_verify,
    create_private_directory,
    fsync_directory,
    translate_os_errors,
    write_atomic,
)
from sessions.fsync_batch import FsyncBatch
from sessions.model import Progress
from sessions.parallel import choose_worker_count, map_parallel
from sessions.storage.backups import (
    KnownBackup,
    is_own_backup,
    list_known_backups,
    record_synchronisation,
)
from sessions.storage.catalogue import (
    ANY_OF,
    Catalogue,
    Db,
    fetch_column,
    fetch_scalar,
    format_timestamp,
    to_json,
)
from sessions.storage.derived_tables import IN_USE, refresh_visits
from sessions.storage.erasure import apply_tombstones
from sessions.storage.raw_files import (
    RawFile,
    create_raw_directories,
    get_filename,
    list_raw_files,
    mark_backed_up,
)
from sessions.storage.tombstones import Tombstones, delete_erased_files

_WORK_DIRECTORY = "unfinished"
_MTIME_RESOLUTION_S = 2  # of FAT
_CONTENTS_QUERY = """
SELECT DISTINCT key FROM facts WHERE kind = 'shot' UNION ALL SELECT mark FROM erased
UNION ALL SELECT folded FROM subjects UNION ALL SELECT folded FROM withdrawals
UNION ALL SELECT 'withdrawn ' || folded FROM withdrawals
"""
_RETIRED_CONSENTS_QUERY = f"""
SELECT id || key FROM facts
WHERE kind = 'subject' AND key {ANY_OF} AND field = 'consent' AND value IS NULL
"""


@dataclass(frozen=True)
class CopyResult:
    """The files that were copied, and those that have no intact source."""

    copied: Sequence[RawFile] = ()
    failed: Sequence[RawFile] = ()


@contextmanager
def create_work_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty subdirectory for partial files. The caller must hold `directory`'s lock."""
    work_directory = directory / _WORK_DIRECTORY
    with translate_os_errors(directory):
        with suppress(FileNotFoundError):
            shutil.rmtree(work_directory)
        try:
            yield create_private_directory(work_directory)
        finally:
            shutil.rmtree(work_directory, ignore_errors=True)


def copy_files(
    files: Sequence[RawFile],
    source: Path,
    target: Path,
    work_directory: Path,
    progress: Progress | None,
) -> CopyResult:
    """Copy each of `files` that is not intact in `target`, and verify it from the target's disk.

    Raises:
        StudyError: A copy does not read back as it was written.
    """
    files_by_name = {get_filename(file.path): file for file in files}

    def copy_file(file: RawFile) -> bool | None:
        if os.path.exists(f"{target}/{file.path}") and file.is_intact(target):
            return None
        partial_path = f"{work_directory}/{get_filename(file.path)}"
        if not copy_and_verify(f"{source}/{file.path}", partial_path, file.sha256):
            return False
        fsync_batch.add_file(partial_path, file.size_bytes)
        return True

    def install_file(partial_path: str) -> None:
        file = files_by_name[get_filename(partial_path)]
        if compute_sha256(partial_path) != file.sha256:
            raise StudyError(f"{target} does not read back what was written. Use another disk.")
        os.replace(partial_path, f"{target}/{file.path}")

    directories = create_raw_directories(target, (file.path for file in files))
    fsync_batch = FsyncBatch(on_synced=install_file)
    worker_count = choose_worker_count([file.size_bytes for file in files])
    outcomes = list(zip(files, map_parallel(copy_file, files, progress, worker_count), strict=True))
    fsync_batch.sync_files()
    for directory in directories:
        fsync_directory(directory)
    return CopyResult(
        copied=[file for file, outcome in outcomes if outcome],
        failed=[file for file, outcome in outcomes if outcome is False],
    )


def copy_settings(source: Path, target: Path, *, overwrite: bool) -> None:
    """Copy the YAML files of `source`, replacing existing ones only if `overwrite` is set."""
    for path in source.glob("*.yaml"):
        if overwrite or not (target / path.name).exists():
            write_atomic(target / path.name, path.read_bytes())


def install_catalogue(work_directory: Path, directory: Path) -> None:
    """Move a finished catalogue into `directory`, and delete the journals of the previous one."""
    for suffix in ("-wal", "-shm", "-journal"):
        (directory / (CATALOGUE_FILENAME + suffix)).unlink(missing_ok=True)
    (work_directory / CATALOGUE_FILENAME).replace(directory / CATALOGUE_FILENAME)
    fsync_directory(directory)


def synchronise_backup(
    study: Catalogue,
    backup: KnownBackup,
    *,
    purge_only: bool = False,
    full: bool = False,
    progress: Progress | None = None,
) -> tuple[int, CopyResult]:
    """Make `backup` equal to the study.

    Args:
        study: The study's catalogue. If it is read-only, the run is not recorded in it.
        backup: A reachable backup.
        purge_only: Copy no image, and omit the shots whose images the backup lacks.
        full: Verify every file of the backup, and not only those that changed since `backup.at`.
        progress: Progress callback.

    Returns:
        The number of accepted or pending shots in the backup, and what was copied.

    Raises:
        StudyError: The backup is locked or has data that the study lacks, or a disk failed.
    """
    directory, result = backup.path, CopyResult()
    with _lock_backup(directory) as work_directory:
        with study.read() as db:  # first, because deleting needs no free space
            delete_erased_files(db, directory)
            if not _is_subset(directory, db):
                raise StudyError(
                    f"The backup {directory} holds shots, subjects, withdrawals or consent changes "
                    "that this study lacks. Merge it into the study first, or back up to another "
                    "directory."
                )
            Tombstones.from_catalogue(db, backup=backup.id).write_file(directory)
        study.write_snapshot(work_directory / CATALOGUE_FILENAME)
        with closing(Catalogue(work_directory)) as snapshot, snapshot.write() as db:
            if problems := snapshot.check_integrity():
                raise CorruptCatalogueError(
                    f"The catalogue of {study.directory} is corrupt ({problems[0]}), so it does "
                    "not replace the backup's. "
                    f"Repair it with: station restore {directory} {study.directory}"
                )
            erased_revision = fetch_scalar(db, "SELECT erased FROM state")
            files = list_raw_files(db)
            if purge_only:
                _remove_absent_shots(db, files, directory)
                finished_at, shot_uuids = None, set()
            else:
                changed = [f for f in files if full or _needs_verification(directory, f, backup.at)]
                result = copy_files(changed, study.directory, directory, work_directory, progress)
                copy_settings(study.directory, directory, overwrite=True)
                finished_at = format_timestamp()
                shot_uuids = {f.shot for f in files} - {f.shot for f in result.failed}

            def record_run(target_db: Db) -> None:
                record_synchronisation(target_db, backup, erased_revision, finished_at)
                mark_backed_up(target_db, backup.id, shot_uuids)

            record_run(db)  # for a study that is restored from this snapshot
            db.execute("UPDATE state SET backup_of = ?", (str(study.directory.resolve()),))
            shot_count = fetch_scalar(db, f"SELECT count(*) FROM shots WHERE {IN_USE}")
            Tombstones.from_catalogue(db, backup=backup.id).write_file(directory)
        install_catalogue(work_directory, directory)
        if not study.read_only:
            with suppress(DiskFullError), study.write() as db:  # the backup is valid regardless
                record_run(db)
    return shot_count, result


def purge_backups(study: Catalogue) -> dict[Path, str]:
    """Apply the study's erasures and refusals to each reachable backup that lacks them.

    Returns:
        The reason for each backup that was not purged.
    """
    failures = {}
    for backup in list_known_backups(study):
        if backup.purged:
            continue
        if not backup.is_reachable():
            failures[backup.path] = "It is out of reach: attach its disk."
            continue
        try:
            if _can_replace_catalogue(study, backup.path):
                synchronise_backup(study, backup, purge_only=True)
            else:
                _apply_tombstones_in_place(study, backup)
        except StudyError as error:
            failures[backup.path] = str(error)
    return failures


def _needs_verification(directory: Path, file: RawFile, since: datetime | None) -> bool:
    try:
        status = os.stat(f"{directory}/{file.path}")
    except FileNotFoundError:
        return True
    is_recent = since is None or status.st_mtime > since.timestamp() - _MTIME_RESOLUTION_S
    return is_recent or status.st_size != file.size_bytes


def _remove_absent_shots(db: Db, files: Sequence[RawFile], directory: Path) -> None:
    absent = (to_json({f.shot for f in files if not os.path.exists(f"{directory}/{f.path}")}),)
    visits = db.execute(f"SELECT subject, week FROM shots WHERE uuid {ANY_OF}", absent).fetchall()
    db.execute(f"DELETE FROM shots WHERE uuid {ANY_OF}", absent)
    db.execute(f"DELETE FROM facts WHERE kind = 'shot' AND key {ANY_OF}", absent)
    refresh_visits(db, visits)


def _is_subset(directory: Path, db: Db) -> bool:
    """Return whether `db` has all the data and refusals of the backup in `directory`.

    It may not if it is an older copy of the study, or a copy on another station.
    """
    if not (directory / CATALOGUE_FILENAME).exists():
        return True
    subject_ids = to_json(fetch_column(db, "SELECT id FROM subjects"))

    def list_contents(source_db: Db) -> set[str]:
        consents = fetch_column(source_db, _RETIRED_CONSENTS_QUERY, subject_ids)
        return {*fetch_column(source_db, _CONTENTS_QUERY), *consents}

    with (
        suppress(CorruptCatalogueError),
        closing(Catalogue(directory, read_only=True)) as backup,
        backup.read() as backup_db,
    ):
        return list_contents(backup_db) <= list_contents(db)
    return True


def _can_replace_catalogue(study: Catalogue, directory: Path) -> bool:
    """Return False for a backup that has data of its own, or that another copy of the study wrote.

    A restored copy knows the original's backups, and must not take them over.
    """
    with study.read() as db:
        return is_own_backup(study, directory) and _is_subset(directory, db)


def _apply_tombstones_in_place(study: Catalogue, backup: KnownBackup) -> None:
    """Apply the study's tombstones to the backup's own catalogue, and keep the rest of it."""
    directory = backup.path
    with study.read() as db:
        erased_revision = fetch_scalar(db, "SELECT erased FROM state")
        tombstones = Tombstones.from_catalogue(db)
    with _lock_backup(directory) as work_directory:
        with closing(Catalogue(directory, read_only=True)) as catalogue:
            catalogue.write_snapshot(work_directory / CATALOGUE_FILENAME)
        with closing(Catalogue(work_directory)) as snapshot:
            with snapshot.write() as db:
                for each in filter(None, (tombstones, Tombstones.read_file(directory))):
                    each.add_to_catalogue(db)
                apply_tombstones(db)
                Tombstones.from_catalogue(db, backup=backup.id).write_file(directory)
                delete_erased_files(db, directory)
            snapshot.vacuum_database()
        install_catalogue(work_directory, directory)
    with study.write() as db:
        record_synchronisation(db, backup, erased_revision)


@contextmanager
def _lock_backup(directory: Path) -> Iterator[Path]:
    """Lock a backup, and yield its work directory."""
    message = f"Another backup is writing to {directory}. Wait for it to end."
    with (
        acquire_file_lock(directory / "locks" / "hold", 0.2, lambda: message),
        create_work_directory(directory) as work_directory,
    ):
        yield work_directory
