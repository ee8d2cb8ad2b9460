"""Every feature at a dozen subjects, at paper scale and at ten times that, on simulated images.

By default they are 64×80, so that the figures show the station's own cost for each shot.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.bulk import write_study
from benchmarks.harness import measure_best_time, print_figure
from benchmarks.scale.steps import write_inputs
from sessions.formats import images
from sessions.parallel import map_parallel

SIZES = {12: 268, 488: 10_916, 4880: 109_160}
"""Subjects and shots."""
INTERFACES = ("command", "python", "console")


def time_floors(study, directory, report_figure):
    """Time the disk and the decoder alone."""
    files = sorted(study.glob("raw/*/*"))
    decoding_s = measure_best_time(
        lambda: map_parallel(lambda file: images.decode_image(file).size, files), 1
    )
    report_figure("decode every image, on both cores", f"{decoding_s:.1f} s")
    os.sync()
    for name, script in (
        ("sha256sum", 'find "$0" -type f -exec sha256sum {} + > /dev/null'),
        ("cp -r and sync", 'cp -r "$0" "$1" && sync'),
    ):
        arguments = ["sh", "-c", script, study / "raw", directory / "floor"]
        elapsed_s = measure_best_time(partial(subprocess.run, arguments, check=True), 1)
        report_figure(name, f"{elapsed_s:.1f} s")
    shutil.rmtree(directory / "floor")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, nargs="+", default=[12], choices=SIZES)
    parser.add_argument("--full-size", action="store_true", help="640×480 and 320×240 images")
    parser.add_argument(
        "--through", nargs="+", default=[*INTERFACES, "floors"], choices=[*INTERFACES, "floors"]
    )
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of the names to run")
    parser.add_argument("--written", type=Path, help="start from this study of benchmarks.bulk's")
    options = parser.parse_args()

    def is_selected(name):
        return name.startswith(tuple(options.only))

    for subjects in options.subjects:
        with tempfile.TemporaryDirectory() as scratch:
            source = options.written or write_study(
                Path(scratch, "source"),
                subjects,
                SIZES[subjects],
                seed=977,
                tiny=not options.full_size,
            )
            for interface in options.through:

                def report_figure(name, result, label=f"{subjects}, {interface}"):
                    print_figure(f"{label}: {name}", result)

                directory = Path(scratch, interface)
                directory.mkdir()
                if interface == "floors":
                    time_floors(source, directory, report_figure)
                    continue
                copy_study(source, directory / "study")
                write_inputs(directory)
                import_module(f"benchmarks.scale.{interface}").run_measurements(
                    directory, is_selected, report_figure
                )
                shutil.rmtree(directory)


def copy_study(source, target):
    """With no cache. Nothing writes to a raw file, so those are linked."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("cache", "raw"))
    shutil.copytree(source / "raw", target / "raw", copy_function=os.link)


if __name__ == "__main__":
    main()
