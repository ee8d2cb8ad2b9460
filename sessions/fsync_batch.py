"""Batched fsync.

Concurrent fsync calls take about a third of the time of sequential ones, and one syncfs a tenth.
"""

import os
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sessions.filesystem import O_BINARY
from sessions.parallel import choose_worker_count, map_parallel

_MAX_FILE_COUNT = 2048
_MAX_BYTES = 64 << 20
_WORKER_COUNT = 32
_MIN_SYNCFS_FILE_COUNT = 256
_SYNCFS_TYPES = "ext4|xfs|f2fs"  # FUSE and network file systems may not pass it on to the disk


class _Batch(NamedTuple):
    sizes_by_path: dict[str, int]
    syncfs_result: Future[bool] | None


class FsyncBatch:
    """Files on one file system that are written but not yet durable. Thread-safe.

    Args:
        on_synced: Called with each path once the file is durable and, on Linux, evicted from the
            page cache, so that a read comes from the disk.
    """

    def __init__(self, on_synced: Callable[[str], object] | None = None) -> None:
        self._on_synced = on_synced
        self._lock = threading.Lock()
        self._sizes_by_path: dict[str, int] = {}
        self._pending_bytes = 0
        self._syncing: list[_Batch] = []

    def add_file(self, path: str, size_bytes: int) -> None:
        """Queue `path`. A full batch is synced while the caller writes the next one."""
        with self._lock:
            self._sizes_by_path[path] = size_bytes
            self._pending_bytes += size_bytes
            if len(self._sizes_by_path) < _MAX_FILE_COUNT and self._pending_bytes < _MAX_BYTES:
                return
            previous, self._syncing = self._syncing, [self._start_batch()]
        for batch in previous:
            self._finish_batch(batch)

    def sync_files(self) -> None:
        """Make all queued files durable. Call it after every `add_file` has returned."""
        with self._lock:
            batches, self._syncing = [*self._syncing, self._start_batch()], []
        for batch in batches:
            self._finish_batch(batch)

    def _start_batch(self) -> _Batch:
        sizes_by_path, self._sizes_by_path, self._pending_bytes = self._sizes_by_path, {}, 0
        if len(sizes_by_path) < _MIN_SYNCFS_FILE_COUNT:
            return _Batch(sizes_by_path, None)
        executor = ThreadPoolExecutor(1)
        syncfs_result = executor.submit(_sync_filesystem, next(iter(sizes_by_path)))
        executor.shutdown(wait=False)
        return _Batch(sizes_by_path, syncfs_result)

    def _finish_batch(self, batch: _Batch) -> None:
        paths = list(batch.sizes_by_path)
        if not (batch.syncfs_result and batch.syncfs_result.result()):
            map_parallel(_fsync_path, paths, worker_count=_WORKER_COUNT)
        if self._on_synced:
            for path in paths:
                _reload_from_disk(path)
            worker_count = choose_worker_count(list(batch.sizes_by_path.values()))
            map_parallel(self._on_synced, paths, worker_count=worker_count)


def _fsync_path(path: str) -> None:
    descriptor = os.open(path, os.O_RDWR | O_BINARY)  # fsync on Windows needs write access
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _reload_from_disk(path: str) -> None:
    """Evict a synced file from the page cache, and start reading it in the background."""
    if hasattr(os, "posix_fadvise"):
        descriptor = os.open(path, os.O_RDONLY | O_BINARY)
        try:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_WILLNEED)
        finally:
            os.close(descriptor)


def _sync_filesystem(path: str) -> bool:
    """Make the whole file system of `path` durable in one call. Return False if that failed."""
    if sys.platform != "linux":
        return False
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 8):
        return False  # earlier kernels do not report write errors from syncfs
    import ctypes  # the standard library has no wrapper for syncfs

    with suppress(OSError), Path(path).open("rb") as file:
        device = os.fstat(file.fileno()).st_dev
        mount = rf"^\d+ \d+ {os.major(device)}:{os.minor(device)} .* - ({_SYNCFS_TYPES}) "
        if re.search(mount.encode(), Path("/proc/self/mountinfo").read_bytes(), re.MULTILINE):
            return bool(ctypes.CDLL(None).syncfs(file.fileno()) == 0)
    return False
