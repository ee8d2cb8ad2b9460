"""Export, backup and merge beside `cp -r` with `sha256sum` or `sync`, on simulated images."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.bulk import write_study
from benchmarks.harness import print_figure
from drivers.simulated import truth
from sessions.formats.png import encode_png
from sessions.model import Consent, NewImage, NewShot, Scope, Subject
from station.context import StudyContext


def time_command(*command):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def time_station_command(*arguments):
    return time_command(sys.executable, "-m", "station", *arguments)


def write_copies(path, shots, size):
    """Create a study in which every shot has one rendered pair, which costs the same to copy."""
    pair = truth.pair("S1", size=size)
    files = {
        name: NewImage(encode_png(pixels), ".png", pixels.shape[1::-1])
        for name, pixels in (("visible", pair.visible), ("thermal", pair.thermal))
    }
    with (
        StudyContext.create(path) as study,
        study.record.shots.open_import_batch() as batch,
    ):
        for number in range(shots):
            subject, week = f"S{number // 22}", number % 22
            if week == 0:
                batch.add_subject(Subject(subject, consent=Consent(frozenset(Scope))))
            batch.add_shot(NewShot(subject, week, "FA-LM", files, simulated=True))


def benchmark_raw_export(label, study, output_directory):
    """Report the best of three runs each, alternated so that both see the same page cache."""
    floor = 'cp -r "$0" "$1" && find "$1" -type f -exec sha256sum {} +'
    export_times_s, floor_times_s = [], []
    for _ in range(3):
        floor_times_s.append(time_command("sh", "-c", floor, study / "raw", output_directory))
        shutil.rmtree(output_directory)
        export_times_s.append(time_station_command("export", study, output_directory, "--raw-only"))
        shutil.rmtree(output_directory)
    ratio = min(export_times_s) / min(floor_times_s)
    print_figure(
        f"raw export, {label}", f"{min(export_times_s):.2f} s, {ratio:.2f}× cp -r and sha256sum"
    )


def benchmark_export_formats(study, directory):
    for label in (
        "folder",
        "imagefolder",
        "bob",
        "npz",
        "npz with faces cached",
        "csu with faces cached",
    ):
        duration_s = time_station_command(
            "export", study, directory / "out", "--format", label.split()[0]
        )
        print_figure(f"export {label}", f"{duration_s:.2f} s")
        shutil.rmtree(directory / "out")


def benchmark_small_shots(study, directory):
    """Time the commands that copy every file, beside `cp -r` and `sync`. Best of three each."""
    output_path = directory / "out"
    floor_command = ("sh", "-c", 'cp -r "$0" "$1" && sync', study, output_path)
    station_command = (sys.executable, "-m", "station")
    commands = {
        "cp -r and sync": floor_command,
        "export": (*station_command, "export", study, output_path),
        "backup": (*station_command, "backup", study, output_path),
        "merge": (*station_command, "merge", output_path, study),
    }
    durations_s = defaultdict(list)
    for name, command in 3 * list(commands.items()):
        if name == "merge":
            StudyContext.create(output_path).close()
        os.sync()
        durations_s[name].append(time_command(*command))
        shutil.rmtree(output_path)
    floor_s = min(durations_s.pop("cp -r and sync"))
    for name, times_s in durations_s.items():
        print_figure(
            f"  {name}", f"{min(times_s):.2f} s, {min(times_s) / floor_s:.1f}× cp -r and sync"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=300, help="small rig; paper scale is 10916")
    parser.add_argument("--raw-shots", type=int, default=300, help="at 1600×1200, 2.7 MB each")
    parser.add_argument("--tiny-shots", type=int, default=10_916, help="of 64×80 pixels")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if shutil.which("sha256sum"):
            for label, size, count in (
                ("full-size", truth.FULL, options.raw_shots),
                ("small", truth.SMALL, options.raw_shots),
                ("small", truth.SMALL, 7 * options.raw_shots),
            ):
                write_copies(directory / "copies", count, size)
                benchmark_raw_export(
                    f"{count} {label} shots", directory / "copies", directory / "out"
                )
                shutil.rmtree(directory / "copies")
        else:
            print_figure("raw export", "skipped: there is no sha256sum to compare with")
        small_study = directory / "small"
        write_study(small_study, max(1, options.shots // 22), options.shots, seed=11)
        print_figure("the rest, on the small rig", f"{options.shots} shots")
        benchmark_export_formats(small_study, directory)
        if options.tiny_shots and shutil.which("sync"):
            tiny_study = directory / "tiny"
            write_study(tiny_study, max(1, options.tiny_shots // 22), options.tiny_shots, tiny=True)
            print_figure("64×80 images", f"{options.tiny_shots} shots")
            benchmark_small_shots(tiny_study, directory)


if __name__ == "__main__":
    main()
