"""Derived files, stored where an erasure can find them.

An erasure changes the catalogue first and deletes caches afterwards. A write checks the catalogue
before and after, so it either sees the erasure or is deleted by it. Shared files take long to
write, so they are also written under a lock, and a killed writer's partial file is removed.
"""

# Paths of per-shot files are strings: a Path object would double the time of a read.
# ruff: noqa: PTH105, PTH108, PTH112, PTH120, PTH123

import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from sessions.errors import DiskFullError
from sessions.filesystem import (
    PARTIAL_SUFFIX,
    acquire_file_lock,
    create_private_directory,
    iter_files,
    translate_os_errors,
    write_private_file,
)
from sessions.storage.catalogue import Catalogue, fetch_column, fetch_scalar
from sessions.storage.raw_files import get_shot_uuid

_LOCK_TIMEOUT_S = 120
_MATCHABLE_SHOTS_QUERY = (
    "SELECT uuid FROM shots JOIN subjects ON id = subject "
    "WHERE instr(scopes, 'matching') AND NOT quarantined"
)
_FILENAME_PATTERN = re.compile(r"\w[\w.+=@-]*", re.ASCII)


def _validate_filename(name: str) -> str:
    if not _FILENAME_PATTERN.fullmatch(name):
        raise ValueError(f"{name!r} is not a valid cache file name")
    return name


def _read_file(path: Path | str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read() or None  # a power cut can leave an empty file
    except FileNotFoundError:
        return None


class Cache:
    """Per-shot and shared cache files. Writes are skipped on a full disk or a read-only study."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._root = catalogue.directory / "cache"

    def get_shared_path(self, name: str) -> Path:
        """Return the path of the shared file `name`."""
        return self._root.joinpath("shared", _validate_filename(name))

    def read_shot(self, uuid: str, kind: str) -> bytes | None:
        """Return the cached `kind` of a shot, or None."""
        return _read_file(self._get_shot_path(uuid, kind))

    def read_shared(self, name: str) -> bytes | None:
        """Return the contents of the shared file `name`, or None."""
        return _read_file(self.get_shared_path(name))

    def get_epoch(self) -> int:
        """Return a number that changes whenever data is erased or a consent is narrowed."""
        with self._catalogue.read() as db:
            return int(fetch_scalar(db, "SELECT erased FROM state"))

    def write_shot(self, uuid: str, data_by_kind: Mapping[str, bytes]) -> bool:
        """Store data derived from one shot only. Return whether it was stored."""
        files = {self._get_shot_path(uuid, kind): data for kind, data in data_by_kind.items()}
        return self._write_files(files, "SELECT 1 FROM shots WHERE uuid = ?", uuid)

    def write_shared(self, name: str, data: bytes, epoch: int) -> bool:
        """Store data derived from several subjects, if `get_epoch()` still equals `epoch`."""
        path = str(self.get_shared_path(name))
        if not self._catalogue.read_only:
            with suppress(DiskFullError), self._lock_shared_directory():
                for partial_path in (self._root / "shared").glob(f"*{PARTIAL_SUFFIX}"):
                    partial_path.unlink()
                return self._write_files(
                    {path: data}, "SELECT 1 FROM state WHERE erased = ?", epoch
                )
        return False

    def remove_shared(self, pattern: str, *, keep: str = "") -> None:
        """Delete outdated shared files whose names match a glob pattern."""
        if not self._catalogue.read_only:
            with self._lock_shared_directory():
                for path in (self._root / "shared").glob(pattern):
                    if path.name != keep:
                        path.unlink()

    def remove_shot(self, uuid: str) -> None:
        """Delete all cache files of one shot."""
        with translate_os_errors(self._root):
            for path in (self._root / "shots" / uuid[:2]).glob(f"{uuid}.*"):
                path.unlink(missing_ok=True)

    def purge_files(self) -> None:
        """Delete all shared files, and those of shots that are erased or may not be matched."""
        study = self._catalogue.directory
        with self._lock_shared_directory(), suppress(FileNotFoundError):
            shutil.rmtree(self._root / "shared")
        with self._catalogue.read() as db:
            matchable = set(fetch_column(db, _MATCHABLE_SHOTS_QUERY))
        for path in iter_files(study, "cache"):
            if get_shot_uuid(path) not in matchable and not path.startswith("cache/shared/"):
                (study / path).unlink(missing_ok=True)

    def _get_shot_path(self, uuid: str, kind: str) -> str:
        return f"{self._root}/shots/{uuid[:2]}/{_validate_filename(f'{uuid}.{kind}')}"

    def _write_files(self, files: Mapping[str, bytes], query: str, key: object) -> bool:
        def is_current() -> bool:
            with self._catalogue.borrow_connection() as db:
                return bool(fetch_scalar(db, query, key))

        if self._catalogue.read_only or not is_current():
            return False
        suffix, is_stored = f".{threading.get_native_id()}{PARTIAL_SUFFIX}", False
        try:
            # A purge may delete the partial file, and on Windows a reader may lock the old one.
            with (
                suppress(DiskFullError),
                translate_os_errors(self._root),
                suppress(FileNotFoundError, PermissionError),
            ):
                for parent in {os.path.dirname(path) for path in files}:
                    if not os.path.isdir(parent):
                        for directory in (self._root, Path(parent).parent, Path(parent)):
                            create_private_directory(directory)
                for path, data in files.items():
                    write_private_file(path + suffix, data)
                    os.replace(path + suffix, path)
                is_stored = is_current()
        finally:
            for path in () if is_stored else files:
                for obsolete_path in (path + suffix, path):
                    with suppress(OSError):
                        os.unlink(obsolete_path)
        return is_stored

    @contextmanager
    def _lock_shared_directory(self) -> Iterator[None]:
        study = self._catalogue.directory
        with (
            acquire_file_lock(
                study / "locks" / "shared", _LOCK_TIMEOUT_S, lambda: f"{self._root} is busy."
            ),
            translate_os_errors(study),
        ):
            yield
