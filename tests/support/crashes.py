"""Kills and full disks across capture, import, withdraw, backup, merge and restore.

Each trial runs a real command on a fresh copy of a simulated study, in a process forked from this
one, and then checks the study, runs the command again and checks once more. Half the kills come at
a random time, and half within 3 ms of a random write. The full disk is real: a small tmpfs in a
mount namespace of its own, filled just as a write begins. Linux only.
"""

import os

# Threads of the libraries' own would not survive the fork.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")

import argparse
import itertools
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from sessions.formats.png import encode_png
from sessions.model import NewImage
from sessions.operations.withdrawal import withdraw_subject
from sessions.record import Record
from sessions.replication.verify import verify_study
from sessions.storage.catalogue import Catalogue
from station.cli.main import main as run_cli
from tests.support.records import (
    enrol_subject,
    find_files_containing,
    list_image_hashes,
    save_captured_shot,
)

SUBJECT_NAME = "Zenobia Quixote"
# Each command line, and the number of accepted shots that it adds to the study.
COMMANDS = {
    "capture": ("capture study S1 --week 2 --yes", 4),
    "import": ("import study set/manifest.csv", 6),
    "withdraw": ("withdraw study S1 --yes", -4),
    "backup": ("backup study backup", 0),
    "merge": ("merge study other", 6),
    "restore": ("restore backup restored", 0),
}


def run_in_process(command):
    """Run a station command in this process, and return its exit code."""
    sys.argv = ["station", *command.split()]
    try:
        run_cli()
    except SystemExit as exit_request:
        return exit_request.code
    return 0


def run_forked(command, on_write=None, kill_after_s=None):
    """Run a command in a child process. Return its exit code (negative if killed) and output."""
    read_descriptor, write_descriptor = os.pipe()
    if (child := os.fork()) == 0:
        code = 70
        try:
            os.dup2(write_descriptor, 1)
            os.dup2(write_descriptor, 2)
            if on_write:
                install_write_hook(on_write)
            if kill_after_s:
                schedule_kill(kill_after_s)
            # The inherited streams may have cached the type of their former descriptors.
            sys.stdout = sys.stderr = os.fdopen(write_descriptor, "w", buffering=1)
            code = run_in_process(command)
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(code)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as pipe:
        output = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), output


def schedule_kill(seconds):
    """Arm SIGALRM, which ends the process as SIGKILL does: at once, and inside a C call too."""
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-6))


def install_write_hook(on_write):
    """Call `on_write(n)` just before the nth change to a file, a directory or a catalogue."""
    count, original_write = itertools.count(), Catalogue.write

    def on_audit_event(event, arguments):
        creates_file = event == "open" and arguments[2] & os.O_CREAT
        if (creates_file or event in ("os.rename", "os.mkdir", "os.remove")) and not any(
            part in str(arguments[0]) for part in ("lock", "filler", "__pycache__")
        ):
            on_write(next(count))

    def open_transaction(self, **options):
        if not self.in_write_transaction:
            on_write(next(count))
        return original_write(self, **options)

    Catalogue.write = open_transaction
    sys.addaudithook(on_audit_event)


class CrashHarness:
    """A study, a backup of it, a second station and a set to import, all reset for each trial."""

    def __init__(self, disk, template):
        self.directory, self.template = disk / "trial", template
        self.directory.mkdir()
        os.chdir(self.directory)
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as output:
            assert not any(map(run_in_process, self._iter_setup_commands())), output.getvalue()
        with Record.open("study") as record:
            self.initial_shots = {shot.uuid: shot.subject for shot in record.shots.list_shots()}
        shutil.copytree(self.directory, template)
        self.durations_s, self.write_counts = {}, {}
        for name, (command, _) in COMMANDS.items():
            self.reset_directory()
            start = time.perf_counter()
            code, output = run_forked(command, lambda _: os.write(2, b"<write>"))
            assert code == 0, output
            self.durations_s[name], self.write_counts[name] = (
                time.perf_counter() - start,
                output.count("<write>"),
            )

    @staticmethod
    def _iter_setup_commands():
        yield "init study --rig simulated-small"
        with Record.open("study") as record:
            enrol_subject(record, "S1", SUBJECT_NAME)
            enrol_subject(record, "S2", "Otto Other")
        yield "capture study S1 --week 1 --yes"
        yield "backup study backup"
        yield "capture study S2 --week 1 --yes"
        noise = np.random.default_rng(0).integers(0, 255, (12, 48, 64), np.uint8)
        Path("set").mkdir()
        rows = ["subject,week,condition,visible,aligned,simulated"]
        with Record.create("other") as other:
            enrol_subject(other, "S1", SUBJECT_NAME)
            for week in range(3, 9):
                Path(f"set/{week}.png").write_bytes(encode_png(noise[week]))
                rows.append(f"S1,{week},FA-LM,{week}.png,yes,yes")
                image = NewImage(
                    encode_png(noise[week + 3].T.copy()), ".png", (48, 64), aligned=True
                )
                save_captured_shot(other, "S1", week, images={"visible": image}, simulated=True)
        Path("set/manifest.csv").write_text("\n".join(rows))
        yield "init scratch"
        yield "import scratch set/manifest.csv"  # loads what importing needs, before any fork
        shutil.rmtree("scratch")

    def reset_directory(self):
        os.chdir(self.directory.parent)
        shutil.rmtree(self.directory)
        os.chdir(shutil.copytree(self.template, self.directory))

    def check_recovery(self, name, output):
        """Assert that nothing was lost or partly applied, and that the command can be repeated."""
        command, added_count = COMMANDS[name]
        assert "Traceback" not in output, output
        with Record.open("study") as record:
            stored_uuids = {shot.uuid for shot in record.shots.list_shots(status=None)}
            assert set(re.findall(r"^saved .* (\S{36})$", output, re.MULTILINE)) <= stored_uuids, (
                "lost a shot"
            )
            withdrawn_ids = record.subjects.list_withdrawn_ids()
            assert {
                key for key, subject in self.initial_shots.items() if subject not in withdrawn_ids
            } <= stored_uuids, "lost a shot"
            if name != "capture":
                assert len(record.shots.list_shots()) - len(self.initial_shots) in (
                    0,
                    added_count,
                ), "half done"
        self._verify_directories("study", "backup")
        if withdrawn_ids:
            assert not self._find_traces(SUBJECT_NAME), "a withdrawal did not finish itself"
        code, output = run_forked(command)
        assert code == 0, output
        with Record.open("study") as record:
            assert len(record.shots.list_shots()) == len(self.initial_shots) + added_count, (
                "did not resume"
            )
            assert not record.shots.list_shots(status="pending"), "left a shot pending"
            hashes = list_image_hashes(record.shots.list_shots(subject="S1", status=None))
            withdraw_subject(record, "S1")
        self._verify_directories("study", "backup", *["restored"] * (name == "restore"))
        assert not self._find_traces(SUBJECT_NAME, *hashes), "a withdrawal left a trace"
        assert len(list(Path("study").rglob("*.png*"))) == 8, "a leftover outlived a withdrawal"
        assert len(list(Path("backup").rglob("*.png*"))) == 8 * (name == "backup")

    @staticmethod
    def _find_traces(*patterns):
        return find_files_containing(Path("study"), *patterns) + find_files_containing(
            Path("backup"), *patterns
        )

    @staticmethod
    def _verify_directories(*directories):
        for directory in directories:
            with Record.open(directory) as record:
                result = verify_study(record)
            assert result.ok, result
            assert directory == "backup" or not result.strays, result

    def is_recoverable(self, name, output, trial):
        try:
            self.check_recovery(name, output)
        except Exception as error:
            print(f"FAILED {name}, {trial}: {error!r}", flush=True)
            return False
        return True


def run_kill_trials(harness, names, kill_count, rng):
    outcomes = Counter()
    for name in itertools.islice(itertools.cycle(names), kill_count):
        code = 0
        while code == 0:  # repeat a run that finished before the kill
            harness.reset_directory()
            if rng.random() < 0.5:
                after_s = rng.uniform(0, harness.durations_s[name])
                code, output = run_forked(COMMANDS[name][0], kill_after_s=after_s)
                trial = f"killed after {after_s:.3f} s"
            else:
                write_index, after_s = (
                    rng.randrange(harness.write_counts[name]),
                    rng.uniform(0, 0.003),
                )
                code, output = run_forked(
                    COMMANDS[name][0],
                    lambda n, write_index=write_index, s=after_s: (
                        n == write_index and schedule_kill(s)
                    ),
                )
                trial = f"killed at write {write_index}"
        outcomes[name, harness.is_recoverable(name, output, trial) and code == -signal.SIGALRM] += 1
    return outcomes


def run_full_disk_trials(harness, names, max_count, rng):
    outcomes, filler = Counter(), harness.directory.parent / "filler"

    def fill_disk(spare_bytes):
        with filler.open("wb") as file:
            free = shutil.disk_usage(filler).free
            os.posix_fallocate(file.fileno(), 0, max(free - spare_bytes, 1))

    for name in names:
        command, writes = COMMANDS[name][0], range(harness.write_counts[name])
        for write_index in sorted(rng.sample(writes, min(max_count or len(writes), len(writes)))):
            harness.reset_directory()
            free_bytes = rng.choice((0, 0, 4096, 40_960))
            code, output = run_forked(
                command,
                lambda n, write_index=write_index, s=free_bytes: n == write_index and fill_disk(s),
            )
            filler.unlink(missing_ok=True)
            is_clear = code == 0 or (code == 1 and re.search("is full|no room", output))
            if not is_clear:
                print(
                    f"UNCLEAR {name}, full at write {write_index}: exit {code}: {output[-300:]}",
                    flush=True,
                )
            outcomes[
                name,
                harness.is_recoverable(name, output, f"full at write {write_index}")
                and bool(is_clear),
            ] += 1
    return outcomes


def report_outcomes(label, outcomes, harness):
    for name in dict.fromkeys(name for name, _ in outcomes):
        passed_count, trial_count = (
            outcomes[name, True],
            outcomes[name, True] + outcomes[name, False],
        )
        heading = f"{label}: {name} ({harness.write_counts[name]} writes)"
        print(f"{heading:<58} {passed_count} of {trial_count} lost nothing", flush=True)
    return not any(count for (_, is_passed), count in outcomes.items() if not is_passed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=36)
    parser.add_argument("--full-disks", type=int, default=4, help="writes to try for each command")
    parser.add_argument("--every-write", action="store_true", help="a full disk at each write")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--small-disk", type=Path, help=argparse.SUPPRESS)
    arguments = sys.argv[1:]  # the trials replace sys.argv
    options = parser.parse_args(arguments)
    rng, original_directory, ok = random.Random(options.seed), Path.cwd(), True
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name).resolve()
        try:
            if options.small_disk:
                subprocess.run(
                    ["mount", "-t", "tmpfs", "-o", "size=96m", "disk", options.small_disk],
                    check=True,
                )
                harness = CrashHarness(options.small_disk, directory / "template")
                max_count = 0 if options.every_write else options.full_disks
                sys.exit(
                    not report_outcomes(
                        "full disk",
                        run_full_disk_trials(harness, options.commands, max_count, rng),
                        harness,
                    )
                )
            if options.kills:
                harness = CrashHarness(directory, directory / "template")
                ok = report_outcomes(
                    "kill", run_kill_trials(harness, options.commands, options.kills, rng), harness
                )
        finally:
            os.chdir(original_directory)
        if options.full_disks:
            unshare = ["unshare", "--map-root-user", "--mount"]
            if shutil.which("unshare") and not subprocess.run([*unshare, "true"]).returncode:
                (disk := directory / "disk").mkdir()
                command = [sys.executable, "-m", "tests.support.crashes", *arguments]
                ok &= not subprocess.run([*unshare, *command, "--small-disk", disk]).returncode
            else:
                print("full disk: skipped, since this system has no mount namespaces")
    sys.exit(not ok)


if __name__ == "__main__":
    main()
