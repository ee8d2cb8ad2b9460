"""Commands that list and check the hardware."""

import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from station.cli.options import JsonOption, StudyArgument, YesOption, open_study
from station.cli.output import (
    format_table,
    print_message,
    print_result,
    prompt_for_lights,
    show_progress,
)

app = typer.Typer()


@app.command("devices")
def list_devices(
    study: Annotated[
        Path | None, typer.Argument(metavar="[STUDY]", help="Also use its rig's producers.")
    ] = None,
    producer: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A GenTL producer (.cti) to load.")
    ] = None,
    network: Annotated[
        bool, typer.Option("--network", help="Broadcast a search for GigE Vision cameras.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the attached cameras and serial ports."""
    from drivers.discovery import discover_devices

    producers = [(name, Path()) for name in producer or ()]
    if study:
        with open_study(study, read_only=True) as opened_study:
            rig = opened_study.rig
        producers += [(name, study) for name in rig.producers] if rig else []
    inventory = discover_devices(producers, network=network)
    for note in inventory.notes:
        print_message(note)
    rows = [
        (device.kind, device.model, device.serial or "-", device.where)
        for device in inventory.devices
    ]
    table = format_table(("kind", "model", "serial", "where"), rows)
    print_result(as_json, asdict(inventory), table if rows else "No device was found.")


@app.command("doctor")
def run_doctor(
    study: StudyArgument,
    soak: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Stream this long, and count drops.")
    ] = 0.0,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.zip", help="Write an anonymous archive for a bug report."),
    ] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Check the devices, lamps, optics, calibration and disk before a session."""
    prompt_operator = None if yes or not sys.stdin.isatty() else prompt_for_lights
    with (
        open_study(study) as opened_study,
        show_progress("seconds") if soak else nullcontext() as progress,
    ):
        results = opened_study.doctor(
            soak_s=soak, report=report, ask=prompt_operator, progress=progress
        )
    rows = []
    for finding in results.findings:
        level = finding.level if finding.level == "ok" else finding.level.upper()
        rows.append((level, finding.topic, finding.message))
        if finding.remedy:
            rows.append(("", "", f"> {finding.remedy}"))
    verdict = "Ready for a session." if results.ok else "Not ready for a session."
    if results.simulated:
        verdict = f"SIMULATED rig. {verdict}"
    if report:
        verdict += f"\nWrote {report}. It holds no image, personal name or host name."
    values = asdict(results)
    print_result(
        as_json,
        {"ok": results.ok, "report": report, **values.pop("cameras"), **values},
        f"{format_table(('result', 'check', 'found'), rows)}\n\n{verdict}",
    )
    if not results.ok:
        raise typer.Exit(1)
