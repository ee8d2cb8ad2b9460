"""Every parameter of every command meets values that users mistype, and none gives a traceback."""

import os
import shlex
import shutil
from pathlib import Path

import pytest
import typer.main

from station.cli.main import create_app

FORMAT_1_STUDY = Path(__file__).parents[2] / "sessions" / "format_1"
# "\udce9" is how Python receives a byte that is not UTF-8, and "loop" is a symlink to itself.
INVALID_VALUES = ("", "caf\udce9", "x" * 5000, "loop", "9" * 30, "-1", "nan")
VALID_VALUES = {"study": "study", "backup": "study", "week": "1", "scopes": "all"}
# They open a window or run until they are stopped.
INTERACTIVE_COMMANDS = ("console", "demo")


def iter_commands(group, path=()):
    for name, child in group.commands.items():
        if hasattr(child, "commands"):
            yield from iter_commands(child, (*path, name))
        elif name not in INTERACTIVE_COMMANDS:
            yield pytest.param((*path, name), child, id="-".join((*path, name)))


def build_arguments(cli_command, target, value, subject_id):
    """Return the required arguments of `cli_command`, with `value` for the parameter `target`."""
    options, positionals = [], []
    for parameter in cli_command.params:
        is_positional = parameter.param_type_name == "argument"
        if parameter.name == "yes":
            options.append("--yes")
        elif parameter is target or parameter.required or is_positional:
            text = value if parameter is target else VALID_VALUES.get(parameter.name, subject_id)
            if is_positional:
                positionals.append(text)
            else:
                options.append(f"{parameter.opts[0]}={text}")
    return [*options, "--", *positionals]


@pytest.mark.parametrize(
    ("path", "cli_command"), list(iter_commands(typer.main.get_command(create_app())))
)
def test_invalid_argument_gives_message(path, cli_command, command, tmp_path):
    shutil.copytree(FORMAT_1_STUDY, tmp_path / "study")
    if os.name == "posix":
        Path("loop").symlink_to("loop")
    subject_id = command("visits study --json")[0]["subject"]
    failures = []
    for parameter in cli_command.params:
        for value in () if getattr(parameter, "is_flag", False) else INVALID_VALUES:
            arguments = build_arguments(cli_command, parameter, value, subject_id)
            try:
                command(shlex.join([*path, *arguments]), code=None)
            except Exception as error:
                failures.append(f"{parameter.name}={value[:10]!a}: {str(error)[:80]!a}")
    assert not failures, "\n".join(failures)
