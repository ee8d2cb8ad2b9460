"""The interface between the window and a page."""

from PySide6.QtWidgets import QWidget

from station.console.controller import ConsoleController


class Page(QWidget):
    """One tab of the window.

    Attributes:
        title: Text of the tab.
        shortcut: Key that shows the page.
        needs_devices: Whether the page is available only during a capture run.
        shows_previews: Whether live previews are rendered while the page is shown.
    """

    title = ""
    shortcut = ""
    needs_devices = False
    shows_previews = False

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self.controller = controller

    def activate_page(self) -> None:
        """Prepare the page after it is shown."""
        self.reload_data()

    def deactivate_page(self) -> None:
        """Stop the page's activity before it is hidden."""

    def reload_data(self) -> None:
        """Read the record again, after it changed while the page is shown."""
