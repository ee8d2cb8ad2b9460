"""Commands that create a study and show its settings."""

from typing import Annotated

import typer

from station.cli.options import JsonOption, StudyArgument, open_study
from station.cli.output import print_result

app = typer.Typer()


@app.command("init")
def create_study(
    study: StudyArgument,
    rig: Annotated[
        str | None, typer.Option(metavar="NAME_OR_FILE", help="The devices. See: station rigs")
    ] = None,
    protocol: Annotated[
        str, typer.Option(metavar="NAME_OR_FILE", help="The shots of a visit.")
    ] = "default",
    as_json: JsonOption = False,
) -> None:
    """Start a study in a new directory."""
    from station.study import Study

    with Study.create(study, rig, protocol) as opened:
        simulated = bool(opened.rig and opened.rig.simulated)
    next_step = (
        f"Check the devices with: station doctor {study}"
        if rig
        else f"It has no devices. Import images, or add a rig with: station rig {study} NAME"
    )
    kind = "simulated study" if simulated else "study"
    print_result(
        as_json,
        {"study": opened.path, "rig": rig, "simulated": simulated},
        f"Started a {kind} in {study}. {next_step}",
    )


@app.command("rigs")
def list_rigs(as_json: JsonOption = False) -> None:
    """List the shipped rig files."""
    from station.settings.shipped import list_shipped_names

    names = list_shipped_names("rigs")
    print_result(as_json, names, "\n".join(names))


@app.command("rig")
def set_rig(
    study: StudyArgument,
    rig: Annotated[str, typer.Argument(metavar="NAME_OR_FILE", help="See: station rigs")],
    as_json: JsonOption = False,
) -> None:
    """Give a study a rig, or another one."""
    with open_study(study) as opened:
        opened.set_rig(rig)
    file = opened.path / "rig.yaml"
    print_result(as_json, {"rig": file}, f"Wrote {file}. Edit it, then run: station doctor {study}")


@app.command("settings")
def print_settings(study: StudyArgument, as_json: JsonOption = False) -> None:
    """Check a study's settings files, and print every setting with its value."""
    import yaml

    with open_study(study, read_only=True) as opened:
        files = {
            "study.yaml": opened.settings,
            "protocol.yaml": opened.protocol,
            "rig.yaml": opened.rig,
        }
    values = {name: model.model_dump(mode="json") for name, model in files.items() if model}
    text = "\n".join(
        f"# {name}\n{yaml.safe_dump(each, sort_keys=False, allow_unicode=True)}"
        for name, each in values.items()
    )
    print_result(as_json, values, text.rstrip())
