"""Prevents a scanned or typed subject id from submitting an open dialog."""

import time

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QAbstractButton, QApplication, QLineEdit, QWidget

from sessions.validation import fold_subject_id
from station.console.controller import ConsoleController
from station.console.theme import Severity
from station.console.widgets.forms import FormDialog, IdLineEdit

# A scanner sends a character every few milliseconds. Typing is much slower.
_SCAN_INTERVAL_S = 0.06
_ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)


class BarcodeEventFilter(QObject):
    """Discards the Enter that terminates an id, in every dialog field but an `IdLineEdit`.

    In a text field, an id is a known id at scanner speed, and the field's text is restored. On a
    button or a check box, it is any text at any speed.
    """

    def __init__(self, window: QWidget, controller: ConsoleController) -> None:
        super().__init__(window)
        self._controller = controller
        self._typed_text = self._previous_text = ""
        self._last_key_s = 0.0
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        app.focusChanged.connect(self._follow_focus)

    def _follow_focus(self, _: QWidget | None, widget: QWidget | None) -> None:
        self._typed_text, self._last_key_s = "", 0.0
        if widget and isinstance(widget.window(), FormDialog):
            widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress):
            return False
        assert isinstance(watched, QWidget)
        if isinstance(watched, IdLineEdit) or not watched.hasFocus():
            return False
        if isinstance(watched, QAbstractButton):
            return self._filter_button_key(watched, event)
        field = watched if isinstance(watched, QLineEdit) else watched.findChild(QLineEdit)
        if time.monotonic() > self._last_key_s + _SCAN_INTERVAL_S:
            self._typed_text, self._previous_text = "", field.text() if field else ""
        self._last_key_s = time.monotonic()
        if event.key() not in _ENTER_KEYS:
            self._typed_text += event.text()
            return False
        if fold_subject_id(self._typed_text) not in self._controller.id_keys:
            return False
        if field:
            field.setText(self._previous_text)
        return self._discard_text(watched)

    def _filter_button_key(self, button: QAbstractButton, event: QKeyEvent) -> bool:
        if event.key() in _ENTER_KEYS:
            return bool(self._typed_text) and self._discard_text(button)
        is_text = event.text().isprintable() and (self._typed_text + event.text()).strip()
        has_modifier = event.modifiers() & (
            Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.ControlModifier
        )
        # A space is part of the text only if it continues a known id.
        if event.key() == Qt.Key.Key_Space and not self._controller.is_id_prefix(
            self._typed_text + " "
        ):
            self._typed_text = ""
            return False
        if event.text() and is_text and not has_modifier:
            self._typed_text += event.text()
            return True
        return False

    def _discard_text(self, widget: QWidget) -> bool:
        dialog = widget.window()
        assert isinstance(dialog, FormDialog)
        message = f"The barcode or id {self._typed_text[:64]} was ignored here."
        dialog.error_label.set_message(message, Severity.WARNING)
        self._typed_text, self._last_key_s = "", 0.0
        return True
