"""Finds strays: files in raw/ that belong to no shot, as a lost catalogue leaves them.

A stray may be the only copy of an image, so it is deleted only on an operator's request.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from sessions.filesystem import iter_files, write_private_file
from sessions.storage.catalogue import Db
from sessions.storage.staging import list_moving_paths
from sessions.storage.tombstones import exclude_catalogued_files, is_of_erased_shot

# The modification time of each subdirectory of raw/ that had no stray. `status` and `flags` would
# otherwise list every image file on each call.
_SCAN_CACHE_PATH = "cache/raw-scan.json"
_MTIME_RESOLUTION_NS = 2 * 10**9  # of FAT


def _read_clean_directories(study: Path, erased_revision: int, revision: int) -> dict[str, int]:
    """Return the cached scan, unless shots were erased since or the catalogue is an older one."""
    with suppress(OSError, ValueError, TypeError):
        cached_erased, cached_revision, mtimes = json.loads((study / _SCAN_CACHE_PATH).read_bytes())
        if cached_erased == erased_revision and cached_revision <= revision:
            return dict(mtimes)
    return {}


def list_stray_files(db: Db, study: Path, *, update_cache: bool = False) -> list[str]:
    """Return the strays of a study or a backup, as sorted paths relative to `study`.

    Pass a connection outside a read transaction, or a shot that another process saves during the
    directory scan is reported.
    """
    state = db.execute("SELECT erased, revision FROM state").fetchone()
    cached_mtimes = _read_clean_directories(study, *state)
    settled_before_ns = time.time_ns() - _MTIME_RESOLUTION_NS
    paths: list[str] = []
    mtimes: dict[str, int] = {}
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(study / "raw") as entries:
        for entry in entries:
            if not entry.is_dir():
                paths.append(f"raw/{entry.name}")
                continue
            status = entry.stat()
            if cached_mtimes.get(entry.name) != status.st_mtime_ns:
                paths += iter_files(study, f"raw/{entry.name}")
            # A change in a nested directory would not alter this one's time.
            if status.st_mtime_ns < settled_before_ns and status.st_nlink <= 2:
                mtimes[entry.name] = status.st_mtime_ns
    uncommitted = list_moving_paths(study)
    uncatalogued = exclude_catalogued_files(db, paths) if paths else []
    for path in uncatalogued:
        mtimes.pop(path.split("/")[1], None)
    if update_cache and mtimes != cached_mtimes:
        with suppress(OSError):
            write_private_file(study / _SCAN_CACHE_PATH, json.dumps([*state, mtimes]).encode())
    return sorted(p for p in uncatalogued if p not in uncommitted and not is_of_erased_shot(db, p))
