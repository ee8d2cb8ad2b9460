"""Non-blocking form dialogs and their input fields."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import cast

from PySide6.QtCore import QDate, Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDateEdit,
    QDialog,
    QFileDialog,
    QFormLayout,
    QLayout,
    QLineEdit,
    QWidget,
)

from station.console.messages import format_error
from station.console.theme import Severity
from station.console.widgets.basic import Label, create_button, create_column, create_row
from station.errors import USER_ERRORS, StationError

Fields = Mapping[str, QWidget | QLayout]
"""Input widgets by label."""


def create_form_layout(fields: Fields) -> QFormLayout:
    """Return a layout with one labelled row for each of `fields`."""
    layout = QFormLayout()
    layout.setVerticalSpacing(8)
    for label, field in fields.items():
        layout.addRow(Label(label), field)
    return layout


class FormDialog(QDialog):
    """A dialog that Enter submits and Escape cancels.

    `on_submit` must eventually call `finish_submission`, which closes the dialog, or `show_error`.
    A user error that it raises is shown in the dialog.
    """

    def __init__(
        self,
        parent: QWidget | None,
        title: str,
        text: str,
        fields: Fields | QLayout,
        submit_text: str,
        on_submit: Callable[["FormDialog"], object],
        *,
        cancel_text: str = "Cancel",
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"{title} - Station")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(600)
        self.title_label = Label(title, "title", wrap=True)
        self.text_label, self.error_label = Label(wrap=True), Label(wrap=True)
        self.text_label.set_message(text)
        self._on_submit = on_submit
        self._is_submitting = False
        self.submit_button = create_button(submit_text, self._start_submission, primary=True)
        self.submit_button.setDefault(True)
        cancel_buttons = [create_button(cancel_text, self.reject)] if cancel_text else []
        self.button_row = create_row(None, *cancel_buttons, self.submit_button)
        self.setLayout(
            create_column(
                self.title_label,
                self.text_label,
                (fields if isinstance(fields, QLayout) else create_form_layout(fields), 1),
                self.error_label,
                self.button_row,
                margin=18,
                spacing=12,
            )
        )
        if fields == {}:
            # The pedal sends Space, which must not confirm a warning.
            (*cancel_buttons, self.submit_button)[0].setFocus()

    def show_error(self, error: Exception | str, severity: Severity = Severity.BAD) -> None:
        """End the submission, and keep the dialog open with a message."""
        self._is_submitting = False
        text = error if isinstance(error, str) else format_error(error)
        self.error_label.set_message(text, severity)

    def finish_submission(self, _result: object = None) -> None:
        """End the submission, and close the dialog."""
        self._is_submitting = False
        self.accept()

    def open(self) -> None:
        """Show the dialog without blocking. Wrapped text would otherwise make it too tall."""
        if not self.testAttribute(Qt.WidgetAttribute.WA_Resized):
            width = max(self.minimumWidth(), self.sizeHint().width())
            self.resize(width, self.heightForWidth(width))
        super().open()

    def reject(self) -> None:
        if not self._is_submitting:  # The outcome needs a dialog to be shown in.
            super().reject()

    def _start_submission(self) -> None:
        if not self._is_submitting:
            self._is_submitting = True
            self.error_label.clear()
            try:
                self._on_submit(self)
            except USER_ERRORS as error:
                self.show_error(error)


def open_confirmation(
    parent: QWidget,
    title: str,
    text: str,
    submit_text: str,
    on_confirmed: Callable[[], object],
    cancel_text: str = "Cancel",
) -> FormDialog:
    """Open a dialog with no fields, and call `on_confirmed` if it is submitted."""

    def submit_form(dialog: FormDialog) -> None:
        dialog.finish_submission()
        on_confirmed()

    dialog = FormDialog(parent, title, text, {}, submit_text, submit_form, cancel_text=cancel_text)
    dialog.open()
    return dialog


def open_notice(parent: QWidget, title: str, text: str) -> None:
    """Open a dialog that only shows `text`."""
    open_confirmation(parent, title, text, "Close", lambda: None, cancel_text="")


class IdLineEdit(QLineEdit):
    """The only kind of dialog field that accepts a scanned barcode."""


def create_line_edit(text: str = "", placeholder: str = "") -> QLineEdit:
    """Return a single-line text field."""
    return QLineEdit(text, placeholderText=placeholder)


def create_combo_box(options: Sequence[str]) -> QComboBox:
    """Return a drop-down list whose width does not depend on `options`."""
    box = QComboBox(minimumContentsLength=12)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.addItems(options)
    return box


def create_reason_box(suggestions: Sequence[str]) -> QComboBox:
    """Return an editable drop-down list. It starts empty, so that no reason is a default."""
    box = create_combo_box(suggestions)
    box.setEditable(True)
    box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    box.setCurrentIndex(-1)
    if editor := box.lineEdit():
        editor.setPlaceholderText("Type one, or press ↓")
    return box


class DateEdit(QDateEdit):
    """A date field with a calendar."""

    def __init__(self, day: date) -> None:
        super().__init__(QDate(day.year, day.month, day.day))
        self.setDisplayFormat("yyyy-MM-dd")
        self.setCalendarPopup(True)

    @property
    def day(self) -> date:
        """The date that is shown."""
        self.interpretText()
        return cast(date, self.date().toPython())


class PathEdit(QWidget):
    """A path field with a Browse button. `mode` selects the kind of file dialog.

    Attributes:
        last_path: The last result of `get_path`, which outlives the widget.
    """

    def __init__(
        self, mode: QFileDialog.FileMode, text: Path | str = "", placeholder: str = ""
    ) -> None:
        super().__init__()
        self.line_edit = create_line_edit(str(text), placeholder)
        self.last_path = Path(text)
        self._mode = mode
        self.setFocusProxy(self.line_edit)
        browse_button = create_button("Browse…", self._open_file_dialog)
        self.setLayout(create_row((self.line_edit, 1), browse_button))

    def get_path(self) -> Path:
        """Return the typed path.

        Raises:
            StationError: The field is empty.
        """
        if not (text := self.line_edit.text().strip()):
            raise StationError("Type a path, or press Browse.")
        try:
            self.last_path = Path(text).expanduser()
        except RuntimeError:  # "~name" is not a user's home directory.
            self.last_path = Path(text)
        return self.last_path

    def _open_file_dialog(self) -> None:
        dialog = QFileDialog(self, "Station", self.line_edit.text())
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(self._mode)
        if self._mode is QFileDialog.FileMode.AnyFile:
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.fileSelected.connect(self._set_selected_path)
        dialog.open()

    def _set_selected_path(self, path: str) -> None:
        self.line_edit.setText(path)
        self.line_edit.editingFinished.emit()
