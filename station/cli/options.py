"""Arguments and options that several commands share."""

import getpass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from station.cli.output import show_progress

if TYPE_CHECKING:
    from station.study import Study

StudyArgument = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's directory.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
YesOption = Annotated[bool, typer.Option("--yes", help="Ask no questions.")]
OperatorOption = Annotated[
    str,
    typer.Option(default_factory=getpass.getuser, show_default="your login", help="Who does this."),
]
DAY_FORMATS = ["%Y-%m-%d"]


def open_study(path: Path, *, read_only: bool = False) -> "Study":
    """Open the study at `path`, with a progress bar for the checks that follow a change."""
    from station.study import Study

    study = Study.open(path, read_only=read_only)
    study.open_recheck_progress = partial(show_progress, "Checking again")
    return study
