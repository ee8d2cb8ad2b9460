"""File primitives: owner-only permissions, atomic and durable writes, hashes and locks."""

import errno
import hashlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sessions.errors import DiskFullError, StudyError, StudyLockedError

CATALOGUE_FILENAME = "catalogue.sqlite"
SETTINGS_FILES = ("study.yaml", "rig.yaml", "protocol.yaml")
PARTIAL_SUFFIX = ".partial"

O_BINARY: int = getattr(os, "O_BINARY", 0)
"""Required in every `os.open` of a file: in text mode, Windows removes a final 0x1A byte."""

_CHUNK_BYTES = 1 << 18


def create_disk_full_error(path: Path) -> DiskFullError:
    """Return the error for a write to `path` that failed for lack of space."""
    return DiskFullError(
        f"The disk of {path} is full. Data that was saved earlier is intact. "
        "Free some space and try again."
    )


@contextmanager
def translate_os_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` into a `StudyError` that names the file, or else `path`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise create_disk_full_error(path) from error
        raise StudyError(
            f"{error.filename or path}: {error.strerror or error}. "
            "Check that the disk is attached and that you have access to the directory."
        ) from error


def resolve_path(path: Path | str) -> Path:
    """Return `path` as an absolute path without symbolic links, which the catalogue can store.

    Raises:
        StudyError: `path` has a symbolic link loop or a null byte, or is not valid UTF-8.
    """
    try:
        resolved = Path(os.path.realpath(path))
        str(resolved).encode()
        with suppress(FileNotFoundError, NotADirectoryError):
            resolved.stat()
    except ValueError:
        raise StudyError(f"The path {str(path)!a} is not valid UTF-8 text. Rename it.") from None
    except OSError as error:
        raise StudyError(f"{path}: {error.strerror}. Check the path.") from error
    return resolved


def read_limited(path: Path, max_bytes: int) -> bytes | None:
    """Return the contents of `path`, or None if it is larger than `max_bytes`."""
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    return data if len(data) <= max_bytes else None


def create_private_directory(path: Path) -> Path:
    """Create `path`, if it is missing, with access for its owner only. Return `path`."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def restrict_permissions(directory: Path) -> bool:
    """Restrict `directory` to its owner. On Windows its contents inherit the restriction.

    Returns:
        False if the file system has no permissions, as FAT has none.
    """
    if sys.platform == "win32":
        from sessions.windows_acl import restrict_directory

        return restrict_directory(directory)
    with suppress(OSError):
        if directory.stat().st_mode & 0o077:
            directory.chmod(0o700)
    return not directory.stat().st_mode & 0o077


def open_private_file(path: Path | str) -> BinaryIO:
    """Create or truncate `path` for binary writing, with access for its owner only."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | O_BINARY, 0o600)
    return os.fdopen(descriptor, "wb", io.DEFAULT_BUFFER_SIZE)  # a stated size saves an ioctl


def fsync_file(file: BinaryIO) -> None:
    """Flush `file` and make its contents durable."""
    file.flush()
    os.fsync(file.fileno())


def fsync_directory(path: Path) -> None:
    """Make the entries of a directory durable. A no-op on Windows, which journals them."""
    if sys.platform != "win32":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # network shares do not support it
                raise
        finally:
            os.close(descriptor)


def write_private_file(path: Path | str, data: bytes) -> None:
    """Write `data` to an owner-only file, without fsync."""
    with open_private_file(path) as file:
        file.write(data)


def write_and_fsync(path: Path | str, data: bytes) -> None:
    """Write `data` durably to an owner-only file."""
    with open_private_file(path) as file:
        file.write(data)
        fsync_file(file)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success. Not safe for concurrent writers."""
    partial_path = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        yield partial_path
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def write_atomic(path: Path, data: bytes) -> None:
    """Write `data` durably. After a crash, `path` has either its old or its new contents."""
    with translate_os_errors(path.parent):
        with replace_atomically(path) as partial_path:
            write_and_fsync(partial_path, data)
        fsync_directory(path.parent)


def compute_sha256(path: Path | str, copy_to: BinaryIO | None = None) -> str:
    """Return the SHA-256 of a file in hexadecimal, and write its bytes to `copy_to` if given."""
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path per file costs a third)
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
            if copy_to:
                copy_to.write(chunk)
    return digest.hexdigest()


def copy_and_verify(source: Path | str, target: Path | str, sha256: str) -> bool:
    """Copy a file without fsync. Return False if `source` is unreadable or its hash differs."""
    try:
        with open_private_file(target) as file:
            return compute_sha256(source, copy_to=file) == sha256
    except OSError:
        if has_hash(source, sha256):  # the source is intact, so the write failed
            raise
        return False


def has_hash(path: Path | str, sha256: str) -> bool:
    """Return whether `path` is readable and has the hash `sha256`."""
    try:
        return compute_sha256(path) == sha256
    except OSError:
        return False


def iter_files(study: Path, directory: str) -> Iterator[str]:
    """Yield each file below `study / directory`, as a POSIX path relative to `study`."""
    for parent, _, filenames in os.walk(study / directory):
        prefix = Path(parent).relative_to(study).as_posix()
        yield from (f"{prefix}/{filename}" for filename in filenames)


@contextmanager
def acquire_file_lock(
    path: Path, timeout_s: float, get_timeout_message: Callable[[], str]
) -> Iterator[None]:
    """Hold a lock across threads and processes. The system releases it if the holder dies.

    Raises:
        StudyLockedError: The lock was not acquired within `timeout_s`.
    """
    from filelock import FileLock, Timeout  # slow to import, and listings take no lock

    lock = FileLock(path, mode=0o600, thread_local=False)
    with translate_os_errors(path.parent):
        create_private_directory(path.parent)
        try:
            lock.acquire(timeout=timeout_s, poll_interval=0.002)
        except Timeout:
            raise StudyLockedError(get_timeout_message()) from None
    try:
        yield
    finally:
        lock.release()
