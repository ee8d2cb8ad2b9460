"""Crash-safe staging of image files on their way into raw/.

A writer fills its own locked directory under incoming/. Inside the transaction that adds the rows,
it lists the files and moves them to raw/. Recovery deletes any unlocked staging directory, with the
listed files that have no row. A leftover of a crash therefore never becomes a stray.
"""

import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sessions.errors import StudyError, StudyLockedError
from sessions.filesystem import (
    CATALOGUE_FILENAME,
    acquire_file_lock,
    copy_and_verify,
    create_private_directory,
    fsync_directory,
    translate_os_errors,
    write_and_fsync,
    write_private_file,
)
from sessions.fsync_batch import FsyncBatch
from sessions.storage.catalogue import ANY_OF, Catalogue, fetch_column, to_json
from sessions.storage.raw_files import (
    RAW_PATH_PATTERN,
    RawFile,
    create_raw_directories,
    get_filename,
    get_shot_uuid,
)

STAGING_DIRECTORY_NAME = "incoming"
_MOVE_LIST_FILENAME = "moving.txt"


class StagingDirectory:
    """The files of one uncommitted write."""

    def __init__(self, study: Path, directory: Path) -> None:
        self._study_directory = study
        self.directory = directory
        self._fsync_batch = FsyncBatch()

    def write_file(self, path: str, data: bytes) -> None:
        """Stage `data` as the raw file `path`. Thread-safe."""
        with translate_os_errors(self._study_directory):
            write_private_file(self._get_staged_path(path), data)
            self._fsync_batch.add_file(self._get_staged_path(path), len(data))

    def copy_file(self, source: Path, file: RawFile) -> bool:
        """Stage `file` from the copy `source`. Return False if it is missing or corrupt there."""
        with translate_os_errors(self._study_directory):
            is_intact = copy_and_verify(
                f"{source}/{file.path}", self._get_staged_path(file.path), file.sha256
            )
            if is_intact:
                self._fsync_batch.add_file(self._get_staged_path(file.path), file.size_bytes)
        return is_intact

    def _get_staged_path(self, path: str) -> str:
        return f"{self.directory}/{get_filename(path)}"

    def commit_files(self, paths: Iterable[str]) -> None:
        """Move `paths` into raw/ durably. Call this last in the transaction of their rows."""
        paths = list(paths)
        with translate_os_errors(self._study_directory):
            self._fsync_batch.sync_files()
            write_and_fsync(self.directory / _MOVE_LIST_FILENAME, "\n".join(paths).encode())
            fsync_directory(self.directory)
            directories = create_raw_directories(self._study_directory, paths)
            for path in paths:
                target = f"{self._study_directory}/{path}"
                os.replace(self._get_staged_path(path), target)  # noqa: PTH105 (faster)
            for directory in directories:
                fsync_directory(directory)


@contextmanager
def open_staging_directory(catalogue: Catalogue) -> Iterator[StagingDirectory]:
    """Yield a new staging directory. After an exception, its uncommitted files are deleted."""
    catalogue.check_writable()
    directory = catalogue.directory / STAGING_DIRECTORY_NAME / uuid.uuid4().hex
    lock = directory.with_suffix(".lock")
    try:
        with acquire_file_lock(lock, 10, str):
            with translate_os_errors(catalogue.directory):
                create_private_directory(directory)
            try:
                yield StagingDirectory(catalogue.directory, directory)
            except BaseException:
                with suppress(StudyError, OSError):  # the next recovery deletes the rest
                    _discard_staged_files(catalogue, directory)
                raise
            shutil.rmtree(directory, ignore_errors=True)
    finally:
        with suppress(OSError):
            lock.unlink()


def _read_move_list(directory: Path) -> list[str]:
    try:
        text = (directory / _MOVE_LIST_FILENAME).read_text(encoding="utf-8", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return []
    return list(filter(RAW_PATH_PATTERN.fullmatch, text.split()))


def list_moving_paths(study: Path) -> set[str]:
    """Return the raw paths that staging directories list, whose rows may be uncommitted."""
    directories = (study / STAGING_DIRECTORY_NAME).glob("*")
    return {path for directory in directories for path in _read_move_list(directory)}


def _discard_staged_files(catalogue: Catalogue, directory: Path) -> None:
    if paths := _read_move_list(directory):
        # The write lock excludes another writer that is committing the same shots.
        with catalogue.borrow_connection() as db:
            db.execute("BEGIN IMMEDIATE")
            shots = to_json([get_shot_uuid(path) for path in paths])
            images = "".join(
                fetch_column(db, f"SELECT images FROM details WHERE shot {ANY_OF}", shots)
            )
            for path in set(paths) - {match[0] for match in RAW_PATH_PATTERN.finditer(images)}:
                (catalogue.directory / path).unlink(missing_ok=True)
    if directory.exists():
        shutil.rmtree(directory)


def recover_staging_directories(catalogue: Catalogue) -> None:
    """Delete the staging directories of processes that have died."""
    root = catalogue.directory / STAGING_DIRECTORY_NAME
    with translate_os_errors(catalogue.directory):
        for name in {entry.stem for entry in root.glob("[0-9a-f]" * 32 + "*")}:
            lock = root / f"{name}.lock"
            with suppress(StudyLockedError, FileNotFoundError):
                # A recent lock file without a directory may be about to be acquired.
                if not (root / name).is_dir() and time.time() - lock.stat().st_mtime < 60:
                    continue
                with acquire_file_lock(lock, 0, str):
                    if (root / name / CATALOGUE_FILENAME).exists():  # an uncommitted merge
                        catalogue.truncate_wal()
                    _discard_staged_files(catalogue, root / name)
                with suppress(OSError):
                    lock.unlink()
