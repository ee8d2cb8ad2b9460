"""Colours, and symbols that carry the same meanings without colour."""

from enum import Enum
from pathlib import Path
from string import Template

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from sessions.model import Verdict

BACKGROUND = "#14171c"
PANEL = "#1d2128"
CONTROL = "#2a303a"
FIELD = "#0c0e11"
BORDER = "#39414e"
TEXT = "#e6e9ee"
MUTED = "#9aa5b4"
ACCENT = "#6cb2ff"


class Severity(Enum):
    """The symbol and colour of a message."""

    PLAIN = ("", TEXT)
    QUIET = ("", MUTED)
    NEXT = ("▶", ACCENT)
    GOOD = ("✓", "#62d196")
    DOUBT = ("?", "#f2c261")
    WARNING = ("▲", "#f2c261")
    BAD = ("✕", "#ff8078")

    def __init__(self, symbol: str, colour: str) -> None:
        self.symbol = symbol
        self.colour = colour

    def add_symbol(self, text: str) -> str:
        """Return `text` prefixed with the symbol, unless either is empty."""
        return f"{self.symbol} {text}" if self.symbol and text else text


VERDICT_SEVERITIES = {
    Verdict.CONFIRMED: Severity.GOOD,
    Verdict.UNSURE: Severity.DOUBT,
    Verdict.ALARM: Severity.BAD,
    Verdict.NO_DATA: Severity.QUIET,
    Verdict.NOT_CHECKED: Severity.QUIET,
}


def apply_theme(app: QApplication) -> None:
    """Set the palette and the style sheet, whose placeholders are this module's colour names."""
    app.setStyle("Fusion")
    palette = QPalette(QColor(CONTROL), QColor(BACKGROUND))
    palette.setColor(QPalette.ColorRole.Base, QColor(FIELD))
    palette.setColor(QPalette.ColorRole.PlaceholderText, QColor(MUTED))
    app.setPalette(palette)
    colours = {name: value for name, value in globals().items() if isinstance(value, str)}
    colours |= {severity.name: severity.colour for severity in Severity}
    style_sheet = Path(__file__).with_name("theme.qss").read_text(encoding="utf-8")
    app.setStyleSheet(Template(style_sheet).substitute(colours))
    pg.setConfigOptions(imageAxisOrder="row-major", background=FIELD, foreground=MUTED)


def create_plot(x_label: str, y_label: str) -> pg.PlotWidget:
    """Return a plot that takes no mouse or keyboard input."""
    plot = pg.PlotWidget(enableMenu=False)
    plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    plot.setMouseEnabled(False, False)
    plot.hideButtons()
    plot.setLabels(bottom=x_label, left=y_label)
    return plot
