"""Starts the console, or reports what is missing. Importing this module does not load Qt."""

import ctypes
import os
import sys
from pathlib import Path

from station.errors import StationError

_QT_INSTALL_HINT = (
    "On Debian or Ubuntu: apt install libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 "
    "libxkbcommon0 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)


def has_display() -> bool:
    """Return whether a window can be opened."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def require_qt() -> None:
    """Raise `StationError` if Qt cannot open a window, since Qt itself would abort the process."""
    platform_name = os.environ.get("QT_QPA_PLATFORM")
    if not (platform_name or has_display()):
        raise StationError(
            "The console needs a display, and neither DISPLAY nor WAYLAND_DISPLAY is set. Run it "
            "on the station's desktop, or take shots in the terminal with: station capture"
        )
    try:
        from PySide6 import QtCore, QtWidgets  # noqa: F401

        is_x11 = platform_name == "xcb" or not (platform_name or os.environ.get("WAYLAND_DISPLAY"))
        if sys.platform == "linux" and is_x11:
            plugin_directory = QtCore.QLibraryInfo.path(QtCore.QLibraryInfo.LibraryPath.PluginsPath)
            ctypes.CDLL(str(Path(plugin_directory, "platforms", "libqxcb.so")))
    except (ImportError, OSError) as error:
        raise StationError(f"The console cannot load Qt: {error}. {_QT_INSTALL_HINT}") from None


def launch_console(study: Path | None, *, scenario_seed: int | None = None) -> Path | None:
    """Run the console until it is closed.

    Args:
        study: The study directory. None offers recent studies, a new study and the demo.
        scenario_seed: If given, simulated subjects arrive and sometimes make a mistake.

    Returns:
        The directory of the study that was open, or None if none was chosen.

    Raises:
        StationError: There is no display, or Qt cannot be loaded.
    """
    require_qt()
    from station.console.application import run_console

    return run_console(study, scenario_seed)
