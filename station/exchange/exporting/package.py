"""The output directory of an export, which is hidden until it is complete and durable."""

import hashlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sessions.filesystem import (
    PARTIAL_SUFFIX,
    compute_sha256,
    fsync_directory,
    fsync_file,
    open_private_file,
    translate_os_errors,
    write_private_file,
)
from sessions.formats.tables import write_csv
from sessions.fsync_batch import FsyncBatch
from station.errors import StationError

CHECKSUMS_FILE = "SHA256SUMS"


class ExportDirectory:
    """Writes files by their relative POSIX path, and records their checksums. Thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._checksums: dict[str, str] = {}
        self._created_directories: set[str] = set()
        self._fsync_batch = FsyncBatch()

    def write_file(self, name: str, data: bytes, sha256: str | None = None) -> str:
        """Write `data` and return its SHA-256, which is computed unless `sha256` gives it."""
        path = self._prepare_path(name)
        write_private_file(path, data)
        self._fsync_batch.add_file(path, len(data))
        self._checksums[name] = sha256 or hashlib.sha256(data).hexdigest()
        return self._checksums[name]

    def link_file(self, name: str, source_name: str) -> None:
        """Give a written file a second name: a hard link, or a copy where there are none."""
        source = self.path / source_name
        self._checksums[name] = self._checksums[source_name]
        try:
            os.link(source, self._prepare_path(name))
        except OSError:  # FAT and some network shares
            self.write_file(name, source.read_bytes(), self._checksums[name])

    def write_lines(self, name: str, lines: Iterable[str]) -> None:
        """Write a UTF-8 text file with a line feed after each line."""
        self.write_file(name, "".join(f"{line}\n" for line in lines).encode())

    def write_csv(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Write a UTF-8 CSV file in which no cell can run as a formula."""
        with self.open_stream(name) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            write_csv(text, header, rows)
            text.detach()  # flushes, and leaves `file` open for the fsync

    @contextmanager
    def open_stream(self, name: str) -> Iterator[BinaryIO]:
        """Open a file for writing, for contents that are too large to hold in memory."""
        path = self._prepare_path(name)
        with open_private_file(path) as file:
            yield file
            fsync_file(file)
        self._checksums[name] = compute_sha256(path)

    def write_checksums(self) -> None:
        """List every file written so far, in the format of `sha256sum`."""
        lines = [f"{sha256}  {name}" for name, sha256 in sorted(self._checksums.items())]
        self.write_lines(CHECKSUMS_FILE, lines)

    def sync_files(self) -> None:
        """Make every file and directory entry durable."""
        self._fsync_batch.sync_files()
        for name in ("", *self._created_directories):
            fsync_directory(self.path / name)

    def _prepare_path(self, name: str) -> str:
        parent = name.rpartition("/")[0]
        if parent and parent not in self._created_directories:
            # The root is never created: if it was deleted, the export must fail, not lose files.
            Path(self._prepare_path(parent)).mkdir(exist_ok=True)
            self._created_directories.add(parent)
        return f"{self.path}/{name}"


def check_destination(target: Path, study_directory: Path) -> None:
    """Raise `StationError` unless `target` is a new or empty directory outside the study."""
    if target.is_relative_to(study_directory.resolve()):
        raise StationError(f"{target} is inside the study. Choose a directory outside it.")
    with translate_os_errors(target):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise StationError(f"{target} exists already. Choose a new or empty directory.")
        if target == Path.cwd() or os.path.ismount(target):  # neither can be replaced by a rename
            raise StationError(f"{target} is in use. Name a new directory inside it.")


@contextmanager
def stage_export(target: Path) -> Iterator[ExportDirectory]:
    """Yield a staging directory that is renamed to `target`, or deleted after an error."""
    prefix = f".{target.name}."
    with translate_os_errors(target.parent):
        target.parent.mkdir(parents=True, exist_ok=True)
        _delete_abandoned_staging(target.parent, prefix)
        staging_path = Path(tempfile.mkdtemp(PARTIAL_SUFFIX, prefix, target.parent))
        try:
            directory = ExportDirectory(staging_path)
            yield directory
            directory.sync_files()
            if target.exists():
                target.rmdir()
            staging_path.rename(target)
            fsync_directory(target.parent)
        finally:
            shutil.rmtree(staging_path, ignore_errors=True)


def _delete_abandoned_staging(parent: Path, prefix: str) -> None:
    """Delete what killed exports left. Renaming first makes one that still runs fail whole."""
    pattern = re.compile(rf"{re.escape(prefix)}\w+(\.old)?{re.escape(PARTIAL_SUFFIX)}")
    for entry in parent.iterdir():
        if match := pattern.fullmatch(entry.name):
            with suppress(OSError):
                renamed = entry.with_suffix(f".old{PARTIAL_SUFFIX}")
                shutil.rmtree(entry if match[1] else entry.replace(renamed))
