"""The bulk work, as a command and as a call. Each step finds the study as the last one left it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass

from station import Study

EXPERIMENT = "matcher: csu\ngallery: {visit: first, conditions: [FA-LF]}\nprobe: {visit: later}\n"


@dataclass(frozen=True)
class Step:
    name: str
    command: str
    call: Callable
    """Of the study that the command names, and a progress callback."""
    cleanup_directories: tuple[str, ...] = ()
    """Directories that are deleted afterwards."""

    @property
    def study(self):
        return "fresh" if "fresh" in self.command.split() else "study"

    def prepare_study(self, directory):
        if not (directory / self.study).exists():
            Study.create(directory / self.study).close()

    def delete_outputs(self, directory):
        for name in self.cleanup_directories:
            shutil.rmtree(directory / name, ignore_errors=True)


def _create_export_step(kind, cleanup_directories=("out",)):
    command = f"export study out --format {kind}"
    return Step(
        f"export {kind}",
        command,
        lambda s, p: s.export("out", kind, progress=p),
        cleanup_directories,
    )


def _create_repeated_steps(first, again, command, call, cleanup_directories=()):
    return Step(first, command, call), Step(again, command, call, cleanup_directories)


STEPS = (
    Step(
        "roster import",
        "roster import study roster.csv",
        lambda s, p: s.import_roster("roster.csv", progress=p),
    ),
    Step("verify", "verify study", lambda s, p: s.verify(progress=p)),
    *_create_repeated_steps(
        "train, from images", "train again", "train study", lambda s, p: s.train(p)
    ),
    Step("identify", "identify study --visible probe.png", lambda s, _: s.identify("probe.png")),
    *_create_repeated_steps(
        "evaluate, from images",
        "evaluate again",
        "evaluate study experiment.yaml",
        lambda s, p: s.evaluate("experiment.yaml", progress=p),
    ),
    Step(
        "report", "report study --out report.html", lambda s, p: s.report("report.html", progress=p)
    ),
    *map(_create_export_step, ("csu", "npz", "bob")),
    _create_export_step("folder", cleanup_directories=()),
    Step(
        "import",
        "import fresh out/manifest.csv",
        lambda s, p: s.import_shots("out/manifest.csv", progress=p),
        ("fresh", "out"),
    ),
    *_create_repeated_steps(
        "backup", "backup again", "backup study copy", lambda s, p: s.backup("copy", progress=p)
    ),
    *_create_repeated_steps(
        "merge into an empty study",
        "merge again",
        "merge fresh copy",
        lambda s, p: s.merge(["copy"], progress=p),
        ("fresh",),
    ),
    Step(
        "relabel",
        "relabel study S0002 --week 2 --to-week 40 --reason benchmark",
        lambda s, _: s.relabel("S0002", 2, to_week=40, reason="benchmark"),
    ),
    Step("withdraw", "withdraw study S0003 --yes", lambda s, _: s.withdraw("S0003")),
)


def write_inputs(directory):
    with Study.open(directory / "study") as study:
        rows = "".join(f"{each.id},{each.name},{each.id[-1]}\n" for each in study.subjects())
        probe = study.record.shots.list_shots(subject="S0001")[0].images["visible"].path
    shutil.copy(probe, directory / "probe.png")
    (directory / "roster.csv").write_text(f"id,name,group\n{rows}")
    (directory / "experiment.yaml").write_text(EXPERIMENT)
