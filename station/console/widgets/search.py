"""The search field that receives everything typed or scanned on a page."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QLineEdit, QWidget

from sessions.model import Subject
from sessions.text import fold_text
from sessions.validation import fold_subject_id

Item = TypeVar("Item")

_NAVIGATION_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)
_CURSOR_KEYS = (Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Home, Qt.Key.Key_End)


class SubjectIndex(Generic[Item]):
    """An in-memory search over `items`, each of which belongs to one subject.

    Construction takes time proportional to the item count, so do it on a worker thread.
    """

    def __init__(self, items: Iterable[Item], get_subject: Callable[[Item], Subject]) -> None:
        self.items = list(items)
        self._items_by_id: dict[str, Item] = {}
        self._search_texts = []
        for item in self.items:
            subject = get_subject(item)
            ids = (subject.id, *subject.aliases)
            self._items_by_id |= dict.fromkeys(map(fold_subject_id, ids), item)
            self._search_texts.append(fold_text(" ".join((*ids, subject.name))))

    def find_by_id(self, text: str) -> Item | None:
        """Return the item whose subject has exactly the id `text`, ignoring case."""
        return self._items_by_id.get(fold_subject_id(text.strip()))

    def search_items(self, text: str) -> list[Item]:
        """Return the items that match every word of `text`, with an exact id first."""
        words, exact = fold_text(text).split(), self.find_by_id(text)
        matches = [
            item
            for item, search_text in zip(self.items, self._search_texts, strict=True)
            if item is not exact and all(word in search_text for word in words)
        ]
        return matches if exact is None else [exact, *matches]

    def find_unique(self, text: str) -> Item | None:
        """Return the item with the exact id `text`, or else the only match, or else None."""
        matches = self.search_items(text) if text.strip() else []
        return matches[0] if len(matches) == 1 else self.find_by_id(text)


class SearchEdit(QLineEdit):
    """A search field that keeps the focus, and forwards navigation keys to `target`."""

    def __init__(self, target: QWidget) -> None:
        super().__init__(placeholderText="Id, name or barcode", clearButtonEnabled=True)
        self.target = target
        # The next barcode then replaces this one.
        self.returnPressed.connect(self.selectAll)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_editing = bool(self.text()) and not self.hasSelectedText()
        if event.key() in _NAVIGATION_KEYS or (event.key() in _CURSOR_KEYS and not is_editing):
            QApplication.sendEvent(self.target, event)
            event.accept()
        elif event.key() == Qt.Key.Key_Escape and self.text():
            self.clear()
        else:
            super().keyPressEvent(event)
