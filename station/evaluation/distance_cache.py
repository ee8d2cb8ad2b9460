"""Persists distances, and custom matchers' features, in the study's shared cache.

A withdrawal deletes every file of that cache.
"""

import hashlib
import io
import zipfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import station.algorithms.matching
from sessions.storage.cache import Cache
from station.algorithms.imaging.types import Floats
from station.algorithms.matching.custom import CustomMatcher
from station.algorithms.matching.settings import MatcherOptions
from station.evaluation.metrics import Ints
from station.evaluation.row_cache import RowCache
from station.evaluation.selection import Shots
from station.recognition.faces import FeatureSpec

MAX_BYTES = 1 << 30
MAX_TABLE_BYTES = 128 << 20
"""A larger table is only partly in memory, and writing it would take two more copies."""
_PREFIXES = ("distances", "features")
_MIN_TRAINING_COUNT = 100
"""With fewer training images, recomputing distances is faster than loading them."""
_SAMPLE_ROW_COUNT = 3
_SAMPLE_TOLERANCE = 1e-4


@cache
def _hash_matching_source() -> bytes:
    """Hash the matchers' source files, so that a change to them invalidates every table."""
    files = sorted(Path(station.algorithms.matching.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


@dataclass(frozen=True)
class _CacheFile:
    name: str
    spec: FeatureSpec
    row_cache: RowCache
    loaded_row_count: int


class DistanceCache:
    """One file per table, named by a hash of its inputs, with a row per shot fingerprint."""

    def __init__(
        self, cache: Cache, epoch: int, shots: Shots, shot_indices: Mapping[str, int]
    ) -> None:
        self._cache, self._epoch, self._shots = cache, epoch, shots
        self._shot_indices = shot_indices
        self._files: dict[Hashable, _CacheFile] = {}
        self._fingerprints: dict[str, NDArray[np.uint8]] = {}

    def load_distances(
        self,
        row_cache: RowCache,
        table: Hashable,
        spec: FeatureSpec,
        options: MatcherOptions,
        train_and_gallery: Sequence[Shots],
    ) -> None:
        """Load a built-in matcher's distances into `row_cache`, on the first use of `table`."""
        if table not in self._files and len(train_and_gallery[0]) >= _MIN_TRAINING_COUNT:
            fingerprints, indices = self._get_fingerprints(spec), self._shot_indices
            inputs = [
                [(shot.subject, fingerprints[indices[shot.uuid]].tobytes()) for shot in shots]
                for shots in train_and_gallery
            ]
            identity = (options.model_dump_json() + repr(inputs)).encode()
            self._load_table(row_cache, table, spec, "distances", identity)

    def load_features(
        self,
        row_cache: RowCache,
        table: Hashable,
        spec: FeatureSpec,
        matcher: CustomMatcher,
        compute_rows: Callable[[Ints], Floats],
    ) -> None:
        """Load an untrained custom matcher's features, if a recomputed sample still equals them."""
        if table not in self._files:
            identity = matcher.model_key + spec.kind.encode()
            self._load_table(row_cache, table, spec, "features", identity, compute_rows)

    def save_tables(self) -> None:
        """Write the tables that have grown, and delete the oldest files above `MAX_BYTES`."""
        for table, file in self._files.items():
            indices = file.row_cache.get_cached_indices(table)
            if len(indices) > file.loaded_row_count:
                self._write_table(table, file, indices)

        names_in_use, total_bytes = {file.name for file in self._files.values()}, 0
        directory = self._cache.get_shared_path("_").parent
        with suppress(FileNotFoundError):  # a withdrawal or another run deleted a file
            stats = {
                path.name: path.stat()
                for prefix in _PREFIXES
                for path in directory.glob(f"{prefix}-*.npz")
            }
            for name in sorted(stats, key=lambda n: (n not in names_in_use, -stats[n].st_mtime)):
                total_bytes += stats[name].st_size
                if total_bytes > MAX_BYTES:
                    self._cache.remove_shared(name)

    def _load_table(
        self,
        row_cache: RowCache,
        table: Hashable,
        spec: FeatureSpec,
        prefix: str,
        identity: bytes,
        compute_rows: Callable[[Ints], Floats] | None = None,
    ) -> None:
        name = f"{prefix}-{hashlib.sha256(_hash_matching_source() + identity).hexdigest()[:32]}.npz"
        indices, rows = self._read_table(name, spec)
        if len(indices) and compute_rows:
            sample = np.unique(np.linspace(0, len(indices) - 1, _SAMPLE_ROW_COUNT).astype(int))
            expected = compute_rows(indices[sample])
            tolerance = _SAMPLE_TOLERANCE * np.abs(expected).max()
            if (
                expected.shape != rows[sample].shape
                or (abs(expected - rows[sample]) > tolerance).any()
            ):
                indices = indices[:0]
        if len(indices):
            row_cache.add_rows(table, indices, rows)
        self._files[table] = _CacheFile(name, spec, row_cache, len(indices))

    def _read_table(self, name: str, spec: FeatureSpec) -> tuple[Ints, Floats]:
        """Return the shot indices and rows that are current. A missing or corrupt file has none."""
        try:
            with self._cache.get_shared_path(name).open("rb") as file, np.load(file) as arrays:
                rows, stored = arrays["rows"], arrays["fingerprints"]
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return np.empty(0, np.intp), np.empty(0, np.float32)
        row_numbers = {fingerprint.tobytes(): row for row, fingerprint in enumerate(stored)}
        fingerprints = self._get_fingerprints(spec)
        found = np.array([row_numbers.get(each.tobytes(), -1) for each in fingerprints])
        return np.flatnonzero(found >= 0), rows[found[found >= 0]]

    def _write_table(self, table: Hashable, file: _CacheFile, indices: Ints) -> None:
        def get_rows(requested: Ints) -> Floats:
            return file.row_cache.get_rows(table, requested, lambda _: np.empty(0, np.float32))

        if len(indices) * get_rows(indices[:1]).nbytes <= MAX_TABLE_BYTES:
            keys = self._get_fingerprints(file.spec)[indices]
            data = io.BytesIO()
            np.savez(data, rows=get_rows(indices), fingerprints=keys)
            self._cache.write_shared(file.name, data.getvalue(), self._epoch)

    def _get_fingerprints(self, spec: FeatureSpec) -> NDArray[np.uint8]:
        """Return each shot's fingerprint as a row of bytes."""
        if spec.kind not in self._fingerprints:
            joined = np.frombuffer(b"".join(map(spec.compute_fingerprint, self._shots)), np.uint8)
            self._fingerprints[spec.kind] = joined.reshape(len(self._shots), -1)
        return self._fingerprints[spec.kind]
