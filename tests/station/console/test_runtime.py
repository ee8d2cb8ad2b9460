import gc
import sys
import weakref

import pytest

from station.console.runtime import STEPS_PER_FULL_COLLECTION, GuiGarbageCollector


class Cycle:
    def __init__(self):
        self.reference = self


@pytest.fixture
def running_tasks():
    return ["report"]


@pytest.fixture
def collector(running_tasks):
    with GuiGarbageCollector(lambda: bool(running_tasks)) as collector:
        yield collector


def test_collector_during_task_frees_young_cycles(collector):
    garbage = weakref.ref(Cycle())
    assert garbage()
    collector.collect_garbage()
    assert garbage() is None


def test_collector_during_task_defers_old_cycles(collector, running_tasks):
    cycle = Cycle()
    collector.collect_garbage()
    garbage = weakref.ref(cycle)
    del cycle
    for _ in range(2 * STEPS_PER_FULL_COLLECTION):
        collector.collect_garbage()
    assert garbage()
    running_tasks.clear()
    collector.collect_garbage()
    assert garbage() is None


def test_collector_on_exit_restores_interpreter_settings():
    interval_s = sys.getswitchinterval()
    with GuiGarbageCollector(lambda: False):
        assert not gc.isenabled()
        assert sys.getswitchinterval() < interval_s
    assert (gc.isenabled(), gc.get_freeze_count()) == (True, 0)
    assert sys.getswitchinterval() == pytest.approx(interval_s)
