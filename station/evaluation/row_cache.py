"""An in-memory cache of computed rows, with a size limit."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from station.algorithms.imaging.types import Floats
from station.evaluation.metrics import Ints


@dataclass(frozen=True, eq=False)
class _Batch:
    table: Hashable
    indices: Ints
    rows: Floats


class RowCache:
    """Tables of `row_count` rows each, which are computed on demand.

    Above `budget_bytes`, the least recently used batch of rows is evicted.
    """

    def __init__(self, row_count: int, budget_bytes: int) -> None:
        self._row_count = row_count
        self._free_bytes = budget_bytes
        self._batches: OrderedDict[int, _Batch] = OrderedDict()
        self._locations: dict[Hashable, Ints] = {}
        self._last_batch_id = 0

    def get_rows(
        self, table: Hashable, indices: Ints, compute_rows: Callable[[Ints], Floats]
    ) -> Floats:
        """Return a copy of one or more rows, calling `compute_rows` for the missing indices."""
        batch_ids, offsets = self._get_locations(table)[:, indices]
        # These references keep the batches alive if `compute_rows` evicts them.
        batches = {id_: self._batches[id_] for id_ in np.unique(batch_ids).tolist() if id_ >= 0}
        for batch_id in batches:
            self._batches.move_to_end(batch_id)
        if (is_missing := batch_ids < 0).any():
            missing, offsets[is_missing] = np.unique(indices[is_missing], return_inverse=True)
            batches[-1] = _Batch(table, missing, compute_rows(missing))
            self.add_rows(table, missing, batches[-1].rows)

        first_rows = next(iter(batches.values())).rows
        if len(batches) == 1:
            return np.asarray(first_rows[offsets])
        gathered = np.empty((len(indices), first_rows.shape[1]), np.float32)
        for batch_id, batch in batches.items():
            gathered[batch_ids == batch_id] = batch.rows[offsets[batch_ids == batch_id]]
        return gathered

    def add_rows(self, table: Hashable, indices: Ints, rows: Floats) -> None:
        """Store rows that are not in the cache yet."""
        self._last_batch_id += 1
        self._batches[self._last_batch_id] = _Batch(table, indices, rows)
        locations = self._get_locations(table)
        locations[0, indices], locations[1, indices] = self._last_batch_id, np.arange(len(indices))
        self._free_bytes -= rows.nbytes
        while self._free_bytes < 0:
            _, evicted = self._batches.popitem(last=False)
            batch_ids = self._locations[evicted.table][0]
            batch_ids[evicted.indices] = -1
            if batch_ids.max() < 0:
                del self._locations[evicted.table]
            self._free_bytes += evicted.rows.nbytes

    def get_cached_indices(self, table: Hashable) -> Ints:
        if table not in self._locations:
            return np.empty(0, np.intp)
        return np.flatnonzero(self._locations[table][0] >= 0)

    def clear(self) -> None:
        self._free_bytes += sum(batch.rows.nbytes for batch in self._batches.values())
        self._batches.clear()
        self._locations.clear()

    def _get_locations(self, table: Hashable) -> Ints:
        """Return (2, rows): each row's batch id (−1 if missing) and its offset in that batch."""
        if table not in self._locations:
            self._locations[table] = np.full((2, self._row_count), -1, np.int32)
        return self._locations[table]
