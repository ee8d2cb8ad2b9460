"""Capture, training and evaluation at 12 and 24 megapixels, beside OpenCV's codecs."""

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import (
    REAL_DATA,
    measure_best_time,
    measure_decoding_time,
    print_figure,
    run_station,
)
from benchmarks.portraits import SIZE_12_MP, SIZE_24_MP, attach_dslr, write_portraits
from station import Study

_REPLAY_RIG = "visible: {driver: replay, manifest: manifest.csv}\nlights: {driver: replay}"
_DSLR_RIG = "visible: {driver: dslr}\nlights: {driver: none}"
_EXPERIMENT = (
    "matcher: {}\ngallery: {{conditions: [FA-LM]}}\nprobe: {{conditions: [FB-LM], visit: first}}\n"
)
_VISIT_COUNT = 10


def measure_verdict_time(directory, rig, paths_by_subject, before_trigger=lambda path: None):
    """Return the median time of `trigger()`, once enough subjects are enrolled for the checks."""
    (directory / "rig.yaml").write_text(rig)
    times_s = []
    with (
        Study.create(directory / "capture", directory / "rig.yaml") as study,
        study.sitting(week=1) as run,
    ):
        for subject, paths in list(paths_by_subject.items())[:_VISIT_COUNT]:
            study.add_subject(subject, scopes="all")
            with run.visit(subject, override="benchmark") as visit:
                for path in paths:
                    before_trigger(path)
                    visit.prepare()
                    time.sleep(0.3)  # The subject reads the prompt.
                    start_s = time.perf_counter()
                    shot = visit.trigger()
                    times_s.append(time.perf_counter() - start_s)
                    assert shot.eyes("visible"), "no face was found"
    shutil.rmtree(directory / "capture")
    return np.median(times_s[len(times_s) // 2 :])


def print_ratio(label, elapsed_s, floor_s, floor_name):
    print_figure(label, f"{elapsed_s:.2f} s: {elapsed_s / floor_s:.2f}× {floor_name}")


def benchmark_jpeg_capture(directory, paths_by_subject):
    paths = [str(path) for paths in paths_by_subject.values() for path in paths]
    decode_s = np.median([measure_best_time(partial(cv2.imread, path), 3) for path in paths[:5]])
    replay_s = measure_verdict_time(directory, _REPLAY_RIG, paths_by_subject)
    print_ratio("trigger to verdict, replayed 6000×4000 JPEG", replay_s, decode_s, "one decode")
    with attach_dslr() as dslr:

        def load_jpeg(path):
            dslr.jpeg = path.read_bytes()

        dslr_s = measure_verdict_time(directory, _DSLR_RIG, paths_by_subject, load_jpeg)
    print_ratio("trigger to verdict, a DSLR's 6000×4000 JPEG", dslr_s, decode_s, "one decode")


def benchmark_lossless_capture(directory):
    paths_by_subject = write_portraits(directory, _VISIT_COUNT, SIZE_12_MP, ".ppm")
    pixels = cv2.imread(str(directory / "0.ppm"))
    encode_s = measure_best_time(lambda: cv2.imencode(".png", pixels), 3)
    verdict_s = measure_verdict_time(directory, _REPLAY_RIG, paths_by_subject)
    print_ratio("trigger to verdict, 4000×3000 stored as PNG", verdict_s, encode_s, "one encoding")


def benchmark_matching(directory, paths_by_subject):
    """Time `train` and `evaluate` with an empty cache, in Python and as commands."""
    paths = [path for paths in paths_by_subject.values() for path in paths]
    path = directory / "study"
    with Study.create(path) as study:
        study.import_shots(directory / "manifest.csv", scopes="all")
    steps = {"train": (Study.train, ("train", path))}
    for matcher in ("pca", "csu"):
        experiment = directory / f"{matcher}.yaml"
        experiment.write_text(_EXPERIMENT.format(matcher))
        call = partial(Study.evaluate, experiment=experiment)
        steps[f"evaluate {matcher}"] = call, ("evaluate", path, experiment)
    for name, (call, arguments) in steps.items():
        floor_s = measure_decoding_time(paths)
        with Study.open(path) as study:
            for interface, work in (
                ("Python", partial(call, study)),
                ("command", partial(run_station, *arguments)),
            ):
                shutil.rmtree(path / "cache", ignore_errors=True)
                label = f"{name}, {len(paths)} JPEGs of 24 MP, {interface}"
                print_ratio(label, measure_best_time(work, 1), floor_s, "decoding")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=12, help="up to London's 51")
    options = parser.parse_args()
    if not REAL_DATA.is_dir():
        print_figure("resolution", f"skipped: {REAL_DATA} is missing")
        return
    with tempfile.TemporaryDirectory() as name:
        paths_by_subject = write_portraits(Path(name), options.subjects, SIZE_24_MP, ".jpg")
        benchmark_jpeg_capture(Path(name), paths_by_subject)
        benchmark_matching(Path(name), paths_by_subject)
        benchmark_lossless_capture(Path(name))


if __name__ == "__main__":
    main()
