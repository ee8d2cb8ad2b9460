"""The `gige` driver beside a bare viva-genicam loop, on Aravis's fake camera.

Both stream Mono16 at 320×240 and 60 Hz in Ethernet-sized packets, in a loopback-only network
namespace. The bare loop runs before and after the driver.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import active_children, get_context
from pathlib import Path

import psutil

from benchmarks.harness import print_figure
from drivers.clock import SystemClock
from drivers.rig import Rig, RigSettings
from tests.support.fakes import gige

PACKET_SIZE = 1500


def measure_bare_loop(duration_s):
    """Return the CPU seconds a frame of a loop that only converts each frame to an array."""
    import viva_genicam

    [device_info] = viva_genicam.discover(iface=gige.ADDRESS)
    with viva_genicam.connect_gige(device_info) as camera:
        for name, value in gige.THERMAL["features"].items():
            camera.set(name, str(value))
        with camera.stream(packet_size=PACKET_SIZE) as frames:
            next(frames).to_numpy()
            frame_count, start_cpu_s = 0, time.process_time()
            end_s = time.perf_counter() + duration_s
            while time.perf_counter() < end_s:
                next(frames).to_numpy()
                frame_count += 1
            return (time.process_time() - start_cpu_s) / frame_count


def measure_driver(duration_s):
    """Return the CPU seconds a frame of the camera's process and of this one, and the counters."""
    thermal = gige.THERMAL | {"packet_size": PACKET_SIZE}
    with Rig(RigSettings(thermal=thermal, lights={"driver": "none"}), SystemClock(), Path()) as rig:
        [child] = [psutil.Process(process.pid) for process in active_children()]

        def sample_counters():
            cpu_s = sum(child.cpu_times()[:2])
            return cpu_s, time.process_time(), rig.thermal.statistics.frame_count

        start = sample_counters()
        time.sleep(duration_s)
        child_s, own_s, frame_count = (b - a for a, b in zip(start, sample_counters(), strict=True))
        return child_s / frame_count, own_s / frame_count, rig.thermal.statistics


def run_bare_loop(duration_s):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure_bare_loop, min(duration_s / 2, 30)).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20)
    duration_s = parser.parse_args().seconds
    try:
        with gige.enter_loopback_namespace(), gige.FakeGigeCamera():
            before_s = run_bare_loop(duration_s)
            child_s, own_s, statistics = measure_driver(duration_s)
            after_s = run_bare_loop(duration_s)
    except gige.NamespaceUnavailableError as error:
        print_figure("skipped", error)
        return
    print_figure(
        "bare viva-genicam loop, CPU a frame", f"{1000 * before_s:.2f}, {1000 * after_s:.2f} ms"
    )
    print_figure(
        f"gige driver for {duration_s} s",
        f"{statistics.frame_count} frames at {statistics.rate_hz:.1f} Hz, "
        f"{statistics.dropped_count} dropped, {statistics.reconnect_count} reconnections",
    )
    print_figure("  camera's process + station's", f"{1000 * child_s:.2f} + {1000 * own_s:.2f} ms")
    print_figure("  against the bare loop", f"{2 * (child_s + own_s) / (before_s + after_s):.2f}x")


if __name__ == "__main__":
    main()
