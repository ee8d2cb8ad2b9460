"""The `station` command: registers the commands, and reports errors as messages."""

import io
import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

from station.cli.output import print_message
from station.errors import USER_ERRORS, format_error
from station.signals import register_stop_handler

COMMANDS_BY_MODULE = {
    "demo": "demo",
    "init": "init rigs rig settings",
    "devices": "devices doctor",
    "calibrate": "calibrate target",
    "roster": "roster",
    "capture": "console capture reprocess",
    "matching": "train recheck identify",
    "records": "consent note annotate subject",
    "listings": "status sessions session visits shots flags audit",
    "corrections": "relabel swap settle join separate exclude include eyes",
    "schedule": "plan queue arrive excuse cards attendance-sheet",
    "importing": "import",
    "exporting": "export",
    "experiments": "evaluate report experiments",
    "replication": "verify backup restore merge",
    "erasure": "withdraw expire erase quarantine recall",
}
"""Lets one command start without importing, or building the parsers of, all the others."""


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"station {version('face-station')}")
        raise typer.Exit


def _parse_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def create_app(command_name: str = "") -> typer.Typer:
    """Create the parser of the module that has `command_name`, or of all if none has it."""
    app = typer.Typer(
        help="Acquisition station for thermal and visible face research. Start with: station demo",
        callback=_parse_global_options,
        no_args_is_help=True,
        add_completion=False,
        # A traceback's locals could hold names, and rich's help pages triple the start-up time.
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    matches = [key for key, names in COMMANDS_BY_MODULE.items() if command_name in names.split()]
    for module_name in matches or COMMANDS_BY_MODULE:
        app.add_typer(import_module(f"station.cli.{module_name}").app)
    return app


class _MessageHandler(logging.Handler):
    """Prints the library's log messages for the operator."""

    def emit(self, record: logging.LogRecord) -> None:
        print_message(self.format(record))


def _configure_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a redirected stream the ANSI code page, which lacks most letters.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    logger = logging.getLogger("station")
    logger.setLevel(logging.INFO)
    logger.handlers = [_MessageHandler()]


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    # SystemExit unwinds the stack, which switches the lamps off. The default handler would not.
    register_stop_handler(lambda signal_number: sys.exit(128 + signal_number))
    _configure_output()
    try:
        create_app(*sys.argv[1:2])()
    except USER_ERRORS as error:
        print_message(f"error: {format_error(error)}")
        sys.exit(1)
