"""Labels, buttons and layout helpers that every page uses."""

from collections.abc import Callable, Iterable

import numpy as np
from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from station.algorithms.imaging.types import Image
from station.console import theme
from station.console.messages import format_remedy
from station.console.theme import Severity

LayoutItem = QWidget | QLayout | None
"""None is a stretchable spacer."""
LayoutEntry = LayoutItem | tuple[LayoutItem, int]
"""An item, optionally with its stretch factor."""
Message = tuple[str, Severity]


class Label(QLabel):
    """A plain-text label: a name such as `<b>` is not interpreted as markup."""

    def __init__(self, text: str = "", style: str = "", *, wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setObjectName(style)
        self.setWordWrap(wrap)
        self.setText(text)
        self._severity: Severity | None = None
        if wrap:  # Long text must not widen the window.
            self.setMinimumWidth(40)

    def set_message(self, text: str, severity: Severity = Severity.PLAIN) -> None:
        """Show `text` with the colour and symbol of `severity`."""
        if severity is not self._severity:
            self._severity = severity
            self.setStyleSheet(f"color: {severity.colour}")
        self.setText(severity.add_symbol(format_remedy(text)))

    def enable_clipping(self) -> "Label":
        """Clip text that does not fit instead of widening the layout, and return `self`."""
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        return self


def create_note(text: str) -> Label:
    """Return a small, muted, wrapping label."""
    return Label(text, "note", wrap=True)


def create_button(text: str, action: Callable[[], object], *, primary: bool = False) -> QPushButton:
    """Return a button that calls `action` with no arguments."""
    button = QPushButton(text)
    button.setObjectName("primary" if primary else "")
    button.setAutoDefault(False)
    button.clicked.connect(lambda: action())
    return button


def create_command(
    owner: QWidget,
    text: str,
    shortcut: str,
    action: Callable[[], object],
    *,
    primary: bool = False,
    stacked: bool = False,
) -> QPushButton:
    """Return a button that takes no focus, with a shortcut that works while `owner` is visible.

    Args:
        owner: Widget that owns the shortcut.
        text: Label, without the shortcut.
        shortcut: Key sequence. It must not be a printable key, which could be part of an id.
        action: Called when the button is clicked.
        primary: Highlight the button.
        stacked: Show the shortcut on a second line, for a narrow button.
    """
    key_name = shortcut.replace("Return", "Enter")
    label = f"{text}\n{key_name}" if stacked else f"{text} ({key_name})"
    button = create_button(label, action, primary=primary)
    button.setProperty("stacked", stacked)
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    # QPushButton.setShortcut would delay the click by 100 ms.
    owner.addAction("", shortcut, button.click).setAutoRepeat(False)
    return button


def _fill_layout(
    layout: QBoxLayout, entries: Iterable[LayoutEntry], margin: int, spacing: int
) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for entry in entries:
        item, stretch = entry if isinstance(entry, tuple) else (entry, 0)
        if item is None:
            layout.addStretch(stretch or 1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, stretch)
        else:
            layout.addWidget(item, stretch)
    return layout


def create_row(*entries: LayoutEntry, margin: int = 0, spacing: int = 8) -> QBoxLayout:
    """Return a horizontal layout of `entries`."""
    return _fill_layout(QHBoxLayout(), entries, margin, spacing)


def create_column(*entries: LayoutEntry, margin: int = 0, spacing: int = 8) -> QBoxLayout:
    """Return a vertical layout of `entries`."""
    return _fill_layout(QVBoxLayout(), entries, margin, spacing)


def create_container(layout: QLayout) -> QWidget:
    """Return a plain widget that has `layout`."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def create_panel(caption: str, *entries: LayoutEntry, margin: int = 10, spacing: int = 6) -> QFrame:
    """Return a framed column of `entries`, under `caption` if that is not empty."""
    frame = QFrame()
    frame.setObjectName("panel")
    heading = [Label(caption.upper(), "caption")] if caption else []
    frame.setLayout(create_column(*heading, *entries, margin=margin, spacing=spacing))
    return frame


def create_scroll_area(content: QWidget) -> QScrollArea:
    """Return a scroll area whose size does not depend on `content`."""
    area = QScrollArea(widgetResizable=True)
    area.setWidget(content)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
    return area


class MessageList(QListWidget):
    """A read-only list of wrapped messages."""

    def __init__(self) -> None:
        super().__init__()
        self.setWordWrap(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def set_messages(self, messages: Iterable[Message]) -> None:
        """Replace the list's contents."""
        self.clear()
        for text, severity in messages:
            item = QListWidgetItem(severity.add_symbol(format_remedy(text)), self)
            item.setForeground(QColor(severity.colour))


class ImageLabel(QWidget):
    """An RGB image, scaled to fit."""

    clicked = Signal()

    def __init__(self, width: int = 64, height: int = 80, placeholder: str = "") -> None:
        super().__init__()
        self.image: QImage | None = None
        self._size, self._placeholder = QSize(width, height), placeholder
        self.setMinimumSize(self._size)

    @property
    def image_rect(self) -> QRectF:
        """The part of the widget that the image covers."""
        size = self.image.size() if self.image else self._size
        rect = QRectF()
        rect.setSize(size.scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
        rect.moveCenter(QRectF(self.rect()).center())
        return rect

    def set_image(self, pixels: Image | None) -> None:
        """Show `pixels` (H, W, 3; uint8), or the placeholder if None."""
        self.image = None
        if pixels is not None:
            height, width = pixels.shape[:2]
            data = np.ascontiguousarray(pixels).data
            self.image = QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
        self.update()

    def enable_click(self, action: Callable[[], object]) -> None:
        """Call `action` when the image is clicked."""
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.clicked.connect(action)

    def sizeHint(self) -> QSize:
        return self._size

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.image and event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        rect = self.image_rect
        with QPainter(self) as painter:
            if self.image:
                self._paint_image(painter, rect, self.image)
                return
            painter.fillRect(rect, QColor(theme.FIELD))
            painter.setPen(QColor(theme.MUTED))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(rect, flags, self._placeholder)

    def _paint_image(self, painter: QPainter, rect: QRectF, image: QImage) -> None:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(rect, image)
