"""Formatting of errors and remedies for the operator."""

import logging
import re

from station import errors
from station.console.workers import TaskCancelledError

_log = logging.getLogger(__name__)

_COMMAND_LOCATIONS = {
    "backup": "“Back up” on the Finish page",
    "calibrate": "“Calibrate” on the Start page",
    "consent": "“Consent” on the People page",
    "devices --network": "“Search the network too” on the Setup page",
    "devices": "“Detect devices” on the Setup page",
    "doctor": "“Check again” on the Start page",
    "erase --strays": "“Resolve” in Review's flagged list",
    "erase": "“Erase” on the Review page",
    "flags": "“Flagged” on the Review page",
    "init": "“New study”",
    "join": "“Join” on the People page",
    "quarantine": "“Resolve” on the Review page",
    "recall": "“Resolve” on the Review page",
    "relabel": "“Relabel” on the Review page",
    "reprocess": "“Reprocess” on the Finish page",
    "rig": "the Setup page",
    "roster list": "the People page",
    "settle": "“Resolve” on the Review page",
    "subject edit": "“Edit” on the People page",
    "subject show": "the People page",
    "verify": "“Verify” on the Finish page",
    "withdraw": "“Withdraw” on the People page",
}
_OPTION_LOCATIONS = {
    "column": "its meaning under “Read as”",
    "day-first": "“Day first”",
    "encoding": "“Encoding”",
    "internal": "“For use inside the lab”",
    "month-first": "“Month first”",
    "rename": "“Replace names”",
    "scopes": "“Signed for”",
    "sheet": "“Sheet”",
    "week": "“Week”",
    "widen-consent": "“Let the file widen”",
}
_OPTION_PATTERN = re.compile(
    rf"(?<!\S)--(?P<option>{'|'.join(_OPTION_LOCATIONS)})\b(?: [A-Z]+\b| \"[^\"]*=\w+\")?"
)
_NETWORK_PATTERN = re.compile(r"\b(?P<initial>[Aa])dd --network\b")
# A command is quoted, or follows "run" or a colon. Its placeholders and options go with it.
_COMMAND_PATTERN = re.compile(
    r"(?:(?P<verb>\b[Rr]un):? `?station |`(?:station )?|(?<=: )station )"
    rf"(?P<command>{'|'.join(_COMMAND_LOCATIONS)})\b(?! --report)"
    r"(?: (?:[A-Z][A-Z_]+|--[a-z-]+)\b)*`?"
)


def format_error(error: Exception) -> str:
    """Return the message to display for `error`, and log it if it is not a user error."""
    if isinstance(error, TaskCancelledError):
        return "Cancelled."
    if isinstance(error, errors.USER_ERRORS):
        return errors.format_error(error)
    _log.error("Unexpected exception", exc_info=error)
    return f"Internal error ({error!r}). Saved data is safe. Try again."


def format_remedy(text: str) -> str:
    """Return `text` with each terminal command or option replaced by the console's control."""

    def replace_command(match: re.Match[str]) -> str:
        verb = {"Run": "Use ", "run": "use ", None: ""}[match["verb"]]
        return verb + _COMMAND_LOCATIONS[match["command"]]

    text = _COMMAND_PATTERN.sub(replace_command, text)
    text = _NETWORK_PATTERN.sub(
        lambda match: f"{'U' if match['initial'] == 'A' else 'u'}se “Search the network too”", text
    )
    return _OPTION_PATTERN.sub(lambda match: _OPTION_LOCATIONS[match["option"]], text)
