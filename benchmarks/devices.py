"""Streaming from the test GenTL producer beside a bare harvesters loop, and the timing of pairs.

The soak is `station doctor --soak` on the genicam-test rig, while another thread identifies faces
continuously. Pair timing and latency are simulated figures.
"""

import argparse
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import active_children, get_context
from pathlib import Path

import numpy as np
import psutil

from benchmarks.bulk import write_study
from benchmarks.harness import print_figure
from drivers.cameras.genicam.producers import find_producers
from drivers.clock import SystemClock, VirtualClock
from drivers.rig import Rig, RigSettings
from drivers.simulated import truth
from station.capture.devices import create_rig
from station.capture.diagnostics.doctor import diagnose_rig
from station.capture.diagnostics.lights import measure_latency_s
from station.capture.pairing import acquire_pairs
from station.context import StudyContext
from station.recognition.service import RecognitionService
from station.settings import yaml_loader
from station.settings.shipped import find_shipped_file


def measure_bare_loop(duration_s):
    """Return the CPU seconds a frame and the rate of a harvesters loop that only copies."""
    from harvesters.core import Harvester

    camera = yaml_loader.load_model(find_shipped_file("rigs", "genicam-test"), RigSettings).thermal
    with Harvester() as harvester:
        harvester.add_file(str(find_producers("camera", camera.producer, Path())[0]))
        harvester.update()
        with harvester.create(0) as acquirer:
            for name, value in camera.features.items():
                getattr(acquirer.remote_device.node_map, name).value = value
            acquirer.start()
            frame_count, end_s, start_cpu_s = (
                0,
                time.perf_counter() + duration_s,
                time.process_time(),
            )
            while time.perf_counter() < end_s:
                with acquirer.fetch() as buffer:
                    buffer.payload.components[0].data.copy()
                frame_count += 1
            return (time.process_time() - start_cpu_s) / frame_count, frame_count / duration_s


def read_cpu_times_s():
    """Return the CPU times of the camera's process, its reader thread and this thread."""
    child = next(item for item in active_children() if item.name == "thermal camera")
    reader = next(item for item in threading.enumerate() if item.name == "thermal camera")
    thread = next(item for item in psutil.Process().threads() if item.id == reader.native_id)
    process = psutil.Process(child.pid).cpu_times()
    return np.array(
        [process.user + process.system, thread.user_time + thread.system_time, time.thread_time()]
    )


def measure_soak(directory, duration_s):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        bare_s, bare_hz = pool.submit(measure_bare_loop, min(duration_s, 10)).result()
    write_study(directory / "gallery", subjects=8, shots=32)
    probe = truth.pair("S0001", week=2)
    pixels = {"visible": probe.visible, "thermal": probe.thermal}
    stop, results, samples = threading.Event(), [], {}
    with (
        StudyContext.open(directory / "gallery") as gallery,
        RecognitionService(gallery) as service,
        StudyContext.create(directory / "study", rig="genicam-test") as context,
        create_rig(context) as rig,
    ):
        service.prepare_gallery()

        def identify_repeatedly():
            while not stop.is_set():
                results.append(service.identify_images(**pixels).subject)

        def sample_counters(done, total):
            if done in (0, total):
                samples.setdefault(
                    done, (read_cpu_times_s(), rig.thermal.statistics.frame_count, len(results))
                )

        matcher_thread = threading.Thread(target=identify_repeatedly)
        matcher_thread.start()
        try:
            thermal = diagnose_rig(
                context, rig, soak_s=duration_s, progress=sample_counters
            ).cameras["thermal"]
        finally:
            stop.set()
            matcher_thread.join()
    spent_s, frame_count, result_count = (
        last - first for first, last in zip(*samples.values(), strict=True)
    )
    parts_ms = 1000 * spent_s / frame_count
    print_figure("bare harvesters loop", f"{1000 * bare_s:.2f} ms CPU a frame at {bare_hz:.1f} Hz")
    print_figure(
        f"soak of {duration_s} s beside {result_count / duration_s:.0f} identifications a second",
        f"{thermal.frames} frames at {thermal.rate_hz:.1f} Hz, {thermal.dropped} dropped",
    )
    print_figure(
        "  camera's process + reader + doctor", " + ".join(f"{ms:.2f}" for ms in parts_ms) + " ms"
    )
    print_figure("  CPU a frame against the bare loop", f"{parts_ms.sum() / 1000 / bare_s:.2f}x")


def create_simulated_rig(clock, rng):
    """Return a rig with random latencies, rates and seed, and a correct rig file."""
    thermal_ms, visible_ms = rng.uniform(5, 60), rng.uniform(20, 250)
    visible = {"width": 320, "height": 240, "rate_hz": rng.choice([15, 25, 29.97])}
    settings = RigSettings(
        thermal={"driver": "simulated", "latency_ms": thermal_ms, "correction_interval_s": 3},
        visible={"driver": "simulated", "latency_ms": visible_ms, **visible},
        lights={"driver": "simulated", "settle_s": 0.3},
        simulation={
            "seed": rng.integers(10**6),
            "thermal_latency_ms": thermal_ms,
            "visible_latency_ms": visible_ms,
        },
    )
    return Rig(settings, clock, Path())


def measure_pair_timing(rng, rig_count=4, trigger_count=5):
    gaps_s, margins_s = [], []
    for _ in range(rig_count):
        with create_simulated_rig(SystemClock(), rng) as rig:
            for trigger in range(trigger_count):
                rig.lights.set_levels({"left": 1, "centre": trigger % 2})
                after_s = rig.lights.settled_s
                for pair in acquire_pairs(rig.cameras, after_s, count=3):
                    true_s = [
                        truth.of_frame(rig.scene, m, pair[m].frame_id).exposed_s for m in pair
                    ]
                    gaps_s.append(max(true_s) - min(true_s))
                    margins_s.append(min(true_s) - after_s)
    print_figure(
        f"simulated: true gap within {len(gaps_s)} pairs, in real time",
        f"at most {1000 * max(gaps_s):.2f} ms (half a frame is 8.33)",
    )
    print_figure(
        "  frames exposed before the lamps settled", sum(margin < 0 for margin in margins_s)
    )


def measure_latency_error(rng, rig_count=20):
    errors_ms = []
    for _ in range(rig_count):
        with create_simulated_rig(VirtualClock(), rng) as rig:
            measured_ms = 1000 * measure_latency_s(rig, rig.visible, "left")
            errors_ms.append(measured_ms - rig.settings.simulation.visible_latency_ms)
    print_figure(
        f"simulated: doctor's visible latency, error over {rig_count} rigs",
        f"mean {np.mean(errors_ms):+.1f} ms, worst {max(errors_ms, key=abs):+.1f} ms",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", type=int, default=20, metavar="SECONDS")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        measure_soak(Path(directory), arguments.soak)
    rng = np.random.default_rng(2024)
    measure_pair_timing(rng)
    measure_latency_error(rng)


if __name__ == "__main__":
    main()
