"""The record's speed at a given size, and `station verify` beside sha256sum.

The catalogue is filled with rows of a realistic size and tiny files, so that the record's own cost
shows. Hashing is timed on files as large as the full rig's.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import measure_best_time, print_figure
from sessions.model import Analysis, CaptureMetadata, FrameMetadata, NewImage, Status, Subject
from sessions.operations import corrections, summary
from sessions.operations.schedule import get_queue
from sessions.operations.withdrawal import withdraw_subject
from sessions.parallel import map_parallel
from sessions.record import Record
from sessions.replication.backup import create_backup
from sessions.replication.merge import merge_studies
from sessions.replication.restore import restore_backup
from sessions.replication.verify import verify_study
from tests.support.records import CONDITIONS, FULL_CONSENT, build_new_shot, save_captured_shot

WEEKS = 6
FRAME = FrameMetadata(
    "camera", "123456", {"exposure_ms": 8.0, "gain_db": 0.0}, 12, 0.01, 0.0, 9, 1.5
)
CAPTURE = CaptureMetadata(
    "op", frames={"visible": FRAME, "thermal": FRAME}, lamps={"left": 1, "right": 1}
)
ANALYSIS = Analysis(
    "method 1",
    {"visible": (1 / 3,) * 4, "thermal": (1 / 7,) * 4},
    transform=((1 / 3,) * 3,) * 3,
    quality={f"measure_{number}": number / 7 for number in range(20)},
)


def fill_record(record, shots, **changes):
    def add_row(row):
        subject, week = f"S{row // (4 * WEEKS):05}", row // 4 % WEEKS + 1
        shot = build_new_shot(
            subject, week, CONDITIONS[row % 4], capture=CAPTURE, analysis=ANALYSIS, **changes
        )
        batch.add_shot(shot, order=row)

    with record.shots.open_import_batch() as batch:
        for number in range(-(-shots // (4 * WEEKS))):
            batch.add_subject(
                Subject(f"S{number:05}", f"Given{number} Family{number}", FULL_CONSENT)
            )
        map_parallel(add_row, range(shots))


def time_operation(label, operation, repeats=1):
    cpu_s = time.process_time()
    wall_s = measure_best_time(operation, repeats)
    cpu_s = (time.process_time() - cpu_s) / repeats
    print_figure(f"  {label}", f"{wall_s * 1000:10,.2f} ms ({cpu_s * 1000:,.2f} ms of CPU)")


def time_record(directory, shots):
    print(f"{shots:,} shots")
    with Record.create(directory / "study") as record, Record.create(directory / "other") as other:
        time_operation("import, two files a shot", lambda: fill_record(record, shots))
        revision = record.shots.get_revision()
        for label, operation in {
            "open": lambda: Record.open(record.path).close(),
            "one visit's shots": lambda: record.shots.list_shots(subject="S00000", week=2),
            "one subject's shots": lambda: record.shots.list_shots(
                subject="S00000", scope="matching"
            ),
            "pending shots": lambda: record.shots.list_shots(status=Status.PENDING),
            "changes, when there are none": lambda: record.shots.get_changes(revision),
            "begin a visit, save and accept a shot": lambda: save_captured_shot(
                record, "S00000", WEEKS + 1
            ),
            "one week's visits": lambda: record.visits.list_visits(week=2),
            "one week's queue": lambda: get_queue(record, 2),
            "search": lambda: record.subjects.search_subjects("family1"),
            "session summary": lambda: summary.get_session_summary(record, 2),
            "all subjects": record.subjects.list_subjects,
            "the subjects × weeks grid": record.visits.list_visits,
            "status and flags": lambda: (
                summary.get_study_status(record),
                summary.get_flags(record),
            ),
        }.items():
            time_operation(label, operation, repeats=3)
        time_operation("all shots", record.shots.list_shots)
        time_operation(
            "relabel",
            lambda: corrections.relabel_visit(record, "S00000", 1, to_week=99, reason="x"),
        )
        time_operation("verify", lambda: verify_study(record))
        time_operation("withdraw", lambda: withdraw_subject(record, "S00001"))
        time_operation("first backup", lambda: create_backup(record, directory / "backup"))
        time.sleep(2.1)  # files written just before a backup ends are read again by the next
        create_backup(record)
        time_operation("backup with nothing new", lambda: create_backup(record))
        time_operation("withdraw, purging a backup", lambda: withdraw_subject(record, "S00002"))
        time_operation("merge into an empty study", lambda: merge_studies(other, [record.path]))
        time_operation("merge with nothing new", lambda: merge_studies(other, [record.path]))
        time_operation(
            "restore, and verify",
            lambda: restore_backup(directory / "backup", directory / "restored"),
        )


def time_verify(directory, shots):
    if not shutil.which("sha256sum"):
        print_figure("verify beside sha256sum", "skipped: sha256sum is not installed")
        return
    images = {
        modality: NewImage(os.urandom(size_bytes), ".png", (64, 48))
        for modality, size_bytes in (("visible", 2_700_000), ("thermal", 80_000))
    }
    with Record.create(directory) as record:
        fill_record(record, shots, images=images)
    files = [path.relative_to(directory) for path in directory.glob("raw/*/*")]
    station = Path(sys.executable).with_name("station")

    def time_command(*command):
        return measure_best_time(
            lambda: subprocess.run(command, cwd=directory, capture_output=True, check=True), 3
        )

    ours_s, floor_s = time_command(station, "verify", "."), time_command("sha256sum", *files)
    print_figure(
        f"station verify, {shots} full-size shots, with start-up",
        f"{ours_s:.2f} s; sha256sum {floor_s:.2f} s; ratio {ours_s / floor_s:.2f} (at most 1.2)",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, nargs="*", default=[288, 10_916])
    parser.add_argument("--verify-shots", type=int, default=200)
    options = parser.parse_args()
    for shots in options.shots:
        with tempfile.TemporaryDirectory() as directory:
            time_record(Path(directory), shots)
    if options.verify_shots:
        with tempfile.TemporaryDirectory() as directory:
            time_verify(Path(directory), options.verify_shots)


if __name__ == "__main__":
    main()
