"""Errors that are shown to users as messages, with no traceback."""

from drivers.errors import DeviceError
from sessions.errors import StudyError


class StationError(Exception):
    """A refusal or invalid input. The message names the file, row or device, and the remedy."""


USER_ERRORS = (DeviceError, StudyError, StationError, OSError)
"""Exceptions that input, a device or the file system causes. Any other is a defect."""


def format_error(error: BaseException) -> str:
    """Return the message for `error`, with a remedy where the operating system gives none."""
    if isinstance(error, OSError):
        location = f"{error.filename}: " if error.filename else ""
        return f"{location}{error.strerror or error}. Check the path and the disk."
    return str(error) or type(error).__name__
