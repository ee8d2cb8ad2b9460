import pytest
import typer.main

from station.cli.main import COMMANDS_BY_MODULE, create_app


@pytest.mark.parametrize("names", COMMANDS_BY_MODULE.values())
def test_create_app_loads_only_module_of_command(names):
    group = typer.main.get_command(create_app(names.split()[0]))
    assert sorted(group.commands) == sorted(names.split())


def test_help_lists_every_command(command):
    first_words = {line.split()[0] for line in command("--help").splitlines() if line.strip()}
    assert set(" ".join(COMMANDS_BY_MODULE.values()).split()) <= first_words
