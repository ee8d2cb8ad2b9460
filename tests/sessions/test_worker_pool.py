import os
import threading
from functools import partial

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sessions import worker_pool
from sessions.errors import StudyError
from sessions.parallel import limit_blas_threads
from sessions.worker_pool import map_with_workers, run_in_process, run_in_worker


@pytest.fixture(autouse=True)
def two_workers_and_no_leftover(monkeypatch):
    monkeypatch.setattr(worker_pool, "WORKER_COUNT", 2)
    children = psutil.Process().children()
    yield
    assert set(psutil.Process().children()) <= set(children)


def map_in_pool(functions):
    return map_with_workers(run_in_worker, functions, None, uses_processes=True)


def test_calls_run_in_workers_and_keep_their_order():
    results = map_in_pool(
        [os.getpid, partial(print, "text"), *(partial(pow, 2, n) for n in range(9))]
    )
    assert results[0] != os.getpid()
    assert results[1:] == [None, 1, 2, 4, 8, 16, 32, 64, 128, 256]
    assert run_in_worker(os.getpid) == os.getpid()


def test_worker_exception_is_raised_in_caller():
    with pytest.raises(ValueError, match="invalid literal"):
        map_in_pool([partial(int, "x")])


def exit_unless_in_process(process_id):
    if os.getpid() != process_id:
        os._exit(1)
    return "local"


def test_calls_run_locally_after_workers_die():
    assert map_in_pool([partial(exit_unless_in_process, os.getpid())] * 6) == ["local"] * 6


def count_until_cancelled(marker_path, progress):
    try:
        while True:
            progress(1, 2)
    finally:
        marker_path.touch()


def test_cancelled_process_cleans_up_before_return(tmp_path):
    def cancel_job(done, total):
        raise KeyError(done, total)

    with pytest.raises(KeyError, match="1, 2"):
        run_in_process(partial(count_until_cancelled, tmp_path / "marker"), cancel_job)
    assert (tmp_path / "marker").exists()


def exit_at_once(progress):
    os._exit(1)


def test_killed_process_raises_study_error():
    with pytest.raises(StudyError, match="ended early"):
        run_in_process(exit_at_once, print)


def test_overlapping_blas_limits_restore_thread_count():
    def get_thread_counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        expected = get_thread_counts()
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        thread = threading.Thread(target=second.__enter__)
        thread.start()
        thread.join()
        first.__exit__(None, None, None)
        assert get_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_thread_counts() == expected
