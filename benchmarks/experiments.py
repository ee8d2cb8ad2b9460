"""The whole report, beside the time to decode its images and to do its matrix products.

python -m benchmarks.experiments                  a simulated semester of 40 subjects
python -m benchmarks.experiments --paper-scale    488 subjects and 10,916 shots; some minutes
python -m benchmarks.experiments --ten-times      ten times that, of 64×80 crops; an hour
python -m benchmarks.experiments --study DIR      a study of your own, whose cache is emptied
python -m benchmarks.experiments --coverage 300   simulated coverage of the confidence intervals
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import psutil

from benchmarks.bulk import write_study
from benchmarks.harness import REAL_DATA, measure_decoding_time, print_figure
from benchmarks.products import measure_multiplication_rate
from station.context import StudyContext
from station.evaluation.evaluation import evaluate_experiment
from station.exchange.importing.importer import import_shots
from tests.support.coverage import measure_eer_coverage, measure_rate_coverage


def compare_with_csu(directory):
    scraps = REAL_DATA / "csu-scraps"
    if not scraps.is_dir():
        print_figure("csu against CSU's own output", "skipped: ../shared/data is not here")
        return
    references = {
        "mahcosine": "MahCosine",
        "euclidean": "Euclidean",
        "cityblock": "CityBlock",
        "mahalanobis": "MahL2",
    }
    experiment = {role: {"tag": role} for role in ("train", "gallery", "probe")}
    experiment |= {"matcher": "csu", "allow_overlap": True}
    with StudyContext.create(directory / "scraps") as context:
        import_shots(context, scraps / "manifest.csv")
        for distance, name in references.items():
            file = directory / "scores.csv"
            evaluation = evaluate_experiment(
                context, experiment | {"distance": distance}, scores=file
            )
            actual = -np.loadtxt(file, delimiter=",", skiprows=1, usecols=3).reshape(30, 30)
            expected = np.loadtxt(
                scraps / "reference" / f"{name}.csv",
                delimiter=",",
                skiprows=1,
                usecols=range(1, 31),
            )
            print_figure(
                f"csu-scraps, {distance}: right of 30 (CSU's own)",
                f"{30 * evaluation.results[0].rank1:.0f} "
                f"({np.sum(expected.argmin(axis=1) == np.arange(30))}), "
                f"distances within {np.abs(actual - expected).max():.3f}",
            )


def time_report(study, directory):
    """Return the command's seconds, its peak bytes with its workers, and its multiplications."""
    command = [sys.executable, "-m", "benchmarks.products", "report", study]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        [*command, "--out", directory / "report.html"], stdout=subprocess.PIPE, text=True
    ) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = process, *process.children()
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.2)
        output = process.stdout.read()
    if process.returncode:
        raise SystemExit(f"station report failed on {study}")
    return time.perf_counter() - start, peak, float(output.split()[-1])


def print_timings(study, directory, is_repeated):
    files = sorted(study.glob("raw/*/*"))
    decoding_s = measure_decoding_time(files)
    print_figure(f"floor: OpenCV decodes {len(files):,} images", f"{decoding_s:.1f} s")
    shutil.rmtree(study / "cache", ignore_errors=True)
    report_s, peak, multiplication_count = time_report(study, directory)
    products_s = multiplication_count / measure_multiplication_rate()
    print_figure("floor: the bare matrix products", f"{products_s:.1f} s")
    print_figure(
        "report from raw images",
        f"{report_s:.0f} s, {peak / 1e9:.2f} GB: {report_s / decoding_s:.1f}× decoding, "
        f"{report_s / (decoding_s + products_s):.1f}× both floors",
    )
    if is_repeated:
        report_s, peak, _ = time_report(study, directory)
        print_figure("report again", f"{report_s:.0f} s, {peak / 1e9:.2f} GB")


def print_interval_coverage(study_count):
    for subject_count in (10, 20, 50, 150, 500):
        rates = [
            measure_rate_coverage(subject_count, rate, correlation, 10 * study_count)
            for rate, correlation in product((0.5, 0.8, 0.95, 0.995), (0.01, 0.3, 0.9))
        ]
        eers = [
            measure_eer_coverage(subject_count, eer, correlation, study_count)
            for eer, correlation in product((0.01, 0.2), (0.1, 0.8))
        ]
        print_figure(
            f"lowest coverage of 95% intervals, {subject_count} subjects",
            f"rank-1 {min(rates):.1%}, EER {min(eers):.1%}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--paper-scale", action="store_true")
    parser.add_argument("--ten-times", action="store_true")
    parser.add_argument("--study", type=Path)
    parser.add_argument("--coverage", type=int, metavar="STUDIES")
    options = parser.parse_args()
    if options.coverage:
        print_interval_coverage(options.coverage)
        return
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        compare_with_csu(directory)
        size = (488, 10_916) if options.paper_scale else (40, 640)
        size = (4880, 109_160) if options.ten_times else size
        study = options.study or write_study(directory / "study", *size, tiny=options.ten_times)
        print_timings(study, directory, is_repeated=not options.ten_times)


if __name__ == "__main__":
    main()
