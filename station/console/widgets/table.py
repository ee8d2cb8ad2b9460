"""A table that requests only its visible cells, so that its row count costs nothing."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor, QPalette, QStandardItemModel
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from station.console.theme import Severity
from station.console.widgets.basic import Message

Index = QModelIndex | QPersistentModelIndex
CellGetter = Callable[[int, int], Message]
"""Returns the content of the cell at (row, column)."""

_TEXT_ROLE = Qt.ItemDataRole.DisplayRole.value
_COLOURS = {severity: QColor(severity.colour) for severity in Severity}


class _CellModel(QStandardItemModel):
    """Holds no items. The base class keeps the row and column counts, which Qt reads for every
    index: each call into Python can wait for the GIL while a worker runs.
    """

    def __init__(self) -> None:
        super().__init__()
        self.column_names: Sequence[str] = ()
        self.row_names: Sequence[str] = ()
        self.get_cell: CellGetter = lambda row, column: ("", Severity.PLAIN)

    def data(self, index: Index, role: int = _TEXT_ROLE) -> object:
        if role != _TEXT_ROLE:
            return None
        text, severity = self.get_cell(index.row(), index.column())
        return severity.add_symbol(text)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _TEXT_ROLE
    ) -> object:
        if role != _TEXT_ROLE:
            return None
        names = self.column_names if orientation == Qt.Orientation.Horizontal else self.row_names
        return names[section] if section < len(names) else None


class _CellDelegate(QStyledItemDelegate):
    """Styles a cell in one call into Python. The default delegate makes one for each role."""

    def __init__(self, parent: QTableView, model: _CellModel, *, is_centred: bool) -> None:
        super().__init__(parent)
        self._model, self._is_centred = model, is_centred

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        text, severity = self._model.get_cell(index.row(), index.column())
        option.text = severity.add_symbol(text).replace("\n", "\N{LINE SEPARATOR}")
        option.features |= QStyleOptionViewItem.ViewItemFeature.HasDisplay
        palette = option.palette
        palette.setColor(QPalette.ColorRole.Text, _COLOURS[severity])
        option.palette = palette
        if self._is_centred:
            option.displayAlignment = Qt.AlignmentFlag.AlignCenter


class Table(QTableView):
    """A read-only table that takes no focus.

    Args:
        widths: Width of each column in pixels; 0 stretches. With no widths the table is a grid,
            which has named rows and selects cells instead of rows.
        row_height_px: Height of every row.
    """

    selection_moved = Signal()

    def __init__(self, widths: Sequence[int] = (), row_height_px: int = 28) -> None:
        super().__init__()
        is_grid = not widths
        self._model, self._widths = _CellModel(), widths
        self._is_filling = False
        self.setModel(self._model)
        self.setItemDelegate(_CellDelegate(self, self._model, is_centred=is_grid))
        self.setShowGrid(is_grid)
        self.setWordWrap(False)
        self.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setCornerButtonEnabled(False)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().setVisible(is_grid)
        self.verticalHeader().setDefaultSectionSize(row_height_px)
        for header in (self.verticalHeader(), self.horizontalHeader()):
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
            header.setSectionsClickable(False)
        if not is_grid:
            self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
            self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.selectionModel().currentChanged.connect(self._emit_selection_moved)

    @property
    def current_row(self) -> int | None:
        """The index of the selected row."""
        return self.currentIndex().row() if self.currentIndex().isValid() else None

    def set_contents(
        self,
        column_names: Sequence[str],
        rows: int | Sequence[str],
        get_cell: CellGetter,
        current_row: int | None = None,
        current_column: int = 0,
    ) -> None:
        """Replace the contents without emitting `selection_moved`.

        The scroll position is kept unless the selection changes. `rows` is a count, or the names.
        """
        model, bars = self._model, (self.horizontalScrollBar(), self.verticalScrollBar())
        positions = [bar.value() for bar in bars]
        previous_cell = (self.current_row, self.currentIndex().column())
        self._is_filling = True
        model.beginResetModel()
        model.column_names, model.get_cell = column_names, get_cell
        row_count, model.row_names = (rows, ()) if isinstance(rows, int) else (len(rows), rows)
        with QSignalBlocker(model):
            model.setRowCount(row_count)
            model.setColumnCount(len(column_names))
        model.endResetModel()
        for column, width in enumerate(self._widths):
            if width:
                self.setColumnWidth(column, width)
            else:
                self.horizontalHeader().setSectionResizeMode(column, QHeaderView.ResizeMode.Stretch)
        self.updateGeometries()  # The scroll ranges are otherwise updated at the next paint.
        if current_row is not None and current_row < model.rowCount():
            self.select_cell(current_row, current_column)
        if current_row in (None, previous_cell[0]) and previous_cell[1] >= 0:
            for bar, position in zip(bars, positions, strict=True):
                bar.setValue(position)
        self._is_filling = False

    def select_cell(self, row: int, column: int = 0) -> None:
        """Select a cell, and scroll it into view."""
        index = self._model.index(row, column)
        self.setCurrentIndex(index)
        self.scrollTo(index)

    def move_selection(self, step: int) -> None:
        """Select the row that is `step` rows from the selected one, if there is such a row."""
        row = (self.current_row or 0) + step
        if 0 <= row < self._model.rowCount():
            self.select_cell(row)

    def get_text(self, row: int, column: int) -> str:
        """Return the displayed text of a cell."""
        return str(self._model.data(self._model.index(row, column)))

    def _emit_selection_moved(self) -> None:
        if not self._is_filling:
            self.selection_moved.emit()
