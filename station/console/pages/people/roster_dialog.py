"""Roster import, with a preview in which the meaning of each column can be changed."""

from functools import partial
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from sessions.formats.roster_columns import ROSTER_FIELDS
from sessions.model import Scope
from sessions.operations.roster_import import RosterPreview, RosterResult
from station.console.controller import ConsoleController
from station.console.messages import format_error
from station.console.theme import Severity
from station.console.widgets.basic import Label, MessageList, create_column, create_row
from station.console.widgets.forms import (
    FormDialog,
    PathEdit,
    create_combo_box,
    create_form_layout,
    create_line_edit,
    open_notice,
)

_DATE_ORDERS = {"Detect": None, "Day first": True, "Month first": False}
_PREVIEW_DELAY_MS = 250
_MAX_MESSAGE_COUNT = 50


class RosterDialog(FormDialog):
    """Imports a roster. The import is submitted only after its preview has been shown."""

    def __init__(self, parent: QWidget, controller: ConsoleController) -> None:
        self._controller = controller
        self._column_fields: dict[str, str] = {}
        self._previewed_options: dict[str, Any] | None = None
        self.path_edit = PathEdit(
            QFileDialog.FileMode.ExistingFile, placeholder="A CSV, Excel or OpenDocument file"
        )
        self.scope_boxes = {scope: QCheckBox(scope) for scope in Scope}
        self._sheet_box, self._date_order_box = (
            create_combo_box([]),
            create_combo_box([*_DATE_ORDERS]),
        )
        self._encoding_edit = create_line_edit(placeholder="Detect")
        self._rename_box = QCheckBox("Replace names that differ")
        self._widen_box = QCheckBox("Let the file widen recorded consent")
        self.field_boxes: dict[str, QComboBox] = {}
        self.column_table, self.message_list = QTableWidget(0, 3), MessageList()
        self.column_table.setHorizontalHeaderLabels(["Column", "Read as", "First values"])
        self.column_table.horizontalHeader().setStretchLastSection(True)
        self.column_table.verticalHeader().hide()
        self.column_table.verticalHeader().setDefaultSectionSize(34)
        self.column_table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.column_table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.column_table.setTabKeyNavigation(False)
        self.column_table.setWordWrap(False)
        for column in (0, 1):
            self.column_table.setColumnWidth(column, 210)
        consent_note = Label("for scopes that the file does not state", "note")
        options = create_form_layout(
            {
                "File": self.path_edit,
                "Signed for": create_row(*self.scope_boxes.values(), consent_note, None),
                "Sheet": create_row(
                    (self._sheet_box, 1),
                    Label("Dates"),
                    (self._date_order_box, 1),
                    Label("Encoding"),
                    (self._encoding_edit, 1),
                ),
                "Known ids": create_row(self._rename_box, self._widen_box, None),
            }
        )
        layout = create_column(options, (self.column_table, 3), (self.message_list, 1))
        super().__init__(parent, "Import a roster", "", layout, "Import", self._import_roster)
        self.resize(940, 660)
        self._timer = QTimer(self, singleShot=True, interval=_PREVIEW_DELAY_MS)
        self._timer.timeout.connect(self._preview_roster)
        self.path_edit.line_edit.textChanged.connect(self._reset_file_options)
        for signal in (
            self._encoding_edit.textChanged,
            self._sheet_box.activated,
            self._date_order_box.activated,
            *(
                box.toggled
                for box in (*self.scope_boxes.values(), self._rename_box, self._widen_box)
            ),
        ):
            signal.connect(self._schedule_preview)

    def _read_options(self) -> dict[str, Any]:
        return {
            "path": self.path_edit.get_path(),
            "columns": dict(self._column_fields),
            "scopes": [scope for scope, box in self.scope_boxes.items() if box.isChecked()] or None,
            "sheet": self._sheet_box.currentText() if self._sheet_box.currentIndex() > 0 else None,
            "day_first": _DATE_ORDERS[self._date_order_box.currentText()],
            "encoding": self._encoding_edit.text().strip() or None,
            "rename": self._rename_box.isChecked(),
            "widen_consent": self._widen_box.isChecked(),
        }

    def _reset_file_options(self) -> None:
        self._column_fields.clear()
        self._sheet_box.clear()
        self._schedule_preview()

    def _schedule_preview(self) -> None:
        self._timer.start()

    def _preview_roster(self) -> None:
        self._timer.stop()
        if not self.path_edit.line_edit.text().strip():
            return
        options, study = self._read_options(), self._controller.study
        self._controller.write_worker.submit_task(
            lambda: (options, study.preview_roster(**options)),
            self._show_preview,
            self._show_preview_error,
        )

    def _show_preview(self, result: tuple[dict[str, Any], RosterPreview]) -> None:
        self._previewed_options, preview = result
        if not self._sheet_box.count() and len(preview.sheet_names) > 1:
            self._sheet_box.addItems(["Detect", *preview.sheet_names])
        self._sheet_box.setEnabled(self._sheet_box.count() > 0)
        if [*self.field_boxes] != [column.heading for column in preview.columns]:
            self._create_field_boxes([column.heading for column in preview.columns])
        for row, column in enumerate(preview.columns):
            severity = Severity.BAD if column.problem else Severity.PLAIN
            heading_item = QTableWidgetItem(severity.add_symbol(column.heading))
            heading_item.setForeground(QColor(severity.colour))
            self.column_table.setItem(row, 0, heading_item)
            self.column_table.setItem(row, 2, QTableWidgetItem(",  ".join(column.samples)))
            box = self.field_boxes[column.heading]
            box.setCurrentIndex(-1 if column.problem else box.findText(column.field))
        errors = [
            f"Choose how to read the column “{column.heading}”."
            for column in preview.columns
            if column.problem
        ]
        messages = [
            (error, Severity.BAD) for error in (errors or preview.errors)[:_MAX_MESSAGE_COUNT]
        ]
        if not messages:
            messages.append((f"Ready to import: {_format_counts(preview.result)}.", Severity.GOOD))
            messages += [(notice, Severity.WARNING) for notice in preview.result.list_notices()]
        self.message_list.set_messages(messages)
        self.error_label.clear()

    def _create_field_boxes(self, headings: list[str]) -> None:
        self.column_table.setRowCount(0)
        self.column_table.setRowCount(len(headings))
        self.field_boxes = {heading: create_combo_box(ROSTER_FIELDS) for heading in headings}
        for row, (heading, box) in enumerate(self.field_boxes.items()):
            box.setPlaceholderText("Choose…")
            box.textActivated.connect(partial(self._set_column_field, heading))
            self.column_table.setCellWidget(row, 1, box)

    def _set_column_field(self, heading: str, field: str) -> None:
        self._column_fields[heading] = field
        self._preview_roster()

    def _show_preview_error(self, error: Exception) -> None:
        self._previewed_options = None
        self._create_field_boxes([])
        self.message_list.set_messages([(format_error(error), Severity.BAD)])
        self.error_label.clear()

    def _import_roster(self, _: FormDialog) -> None:
        options, controller = self._read_options(), self._controller
        if options != self._previewed_options:
            self.show_error("Reading the file…", Severity.QUIET)
            self._preview_roster()
            return
        controller.write_worker.submit_task(
            partial(controller.study.import_roster, **options, operator=controller.operator),
            self._show_result,
            self._show_import_error,
        )

    def _show_import_error(self, error: Exception) -> None:
        self.message_list.set_messages(
            (line, Severity.BAD) for line in format_error(error).splitlines()
        )
        self.show_error("Nothing was imported.")

    def _show_result(self, result: RosterResult) -> None:
        parent = self.parentWidget()
        self.finish_submission()
        self._controller.poll_record()
        if parent:
            text = "\n".join((f"Subjects: {_format_counts(result)}.", *result.list_notices()))
            open_notice(parent, "Roster imported", text)


def _format_counts(result: RosterResult) -> str:
    return f"{result.added:,} new, {result.updated:,} updated, {result.unchanged:,} unchanged"
