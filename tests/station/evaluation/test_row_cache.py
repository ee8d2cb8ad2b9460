import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from station.evaluation.row_cache import RowCache

requests = st.lists(
    st.tuples(st.integers(1, 3), st.lists(st.integers(0, 19), min_size=1, max_size=12)), max_size=15
)


def compute_rows(table, indices):
    return np.outer(indices, [table, -table]).astype(np.float32)


@given(requests, st.integers(0, 300))
def test_get_rows_is_correct_within_any_budget(request_list, budget_bytes):
    cache = RowCache(20, budget_bytes)
    for table, indices in request_list:
        rows = cache.get_rows(
            table, np.array(indices), lambda missing, t=table: compute_rows(t, missing)
        )
        assert np.array_equal(rows, compute_rows(table, indices))
        assert 8 * sum(len(cache.get_cached_indices(item)) for item in (1, 2, 3)) <= budget_bytes


@given(requests)
def test_get_rows_computes_each_row_once(request_list):
    cache, computed = RowCache(20, 10**6), []
    for table, indices in request_list:

        def record_rows(missing, table=table):
            computed.extend((table, number) for number in missing)
            return compute_rows(table, missing)

        cache.get_rows(table, np.array(indices), record_rows)
    assert len(computed) == len(set(computed))
