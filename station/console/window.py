"""The console's main window: the pages, with the header, the banner and the status bar."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QDialog, QFrame, QMainWindow, QStackedWidget, QTabBar

from station.console.controller import ConsoleController, RigOwner
from station.console.pages.base import Page
from station.console.pages.capture.page import CapturePage
from station.console.pages.closing import ClosingDialog
from station.console.pages.finish import FinishPage
from station.console.pages.identify import IdentifyPage
from station.console.pages.people.page import PeoplePage
from station.console.pages.review.page import ReviewPage
from station.console.pages.setup.page import SetupPage
from station.console.pages.start import StartPage
from station.console.widgets import forms
from station.console.widgets.barcode_filter import BarcodeEventFilter
from station.console.widgets.basic import Label, create_column, create_container, create_row
from station.console.widgets.status import Banner, StatusBar
from station.study import Study


class ConsoleWindow(QMainWindow):
    """Shows one page at a time. The caller closes `study` after the window has closed."""

    def __init__(self, study: Study) -> None:
        super().__init__()
        self.controller = controller = ConsoleController(study)
        self.start, self.capture = StartPage(controller), CapturePage(controller)
        self.identify, self.review = IdentifyPage(controller), ReviewPage(controller)
        self.finish, self.people = FinishPage(controller), PeoplePage(controller)
        self.setup = SetupPage(controller)
        self._pages = (
            *(self.start, self.capture, self.identify, self.review, self.finish),
            *(self.people, self.setup),
        )
        self._is_close_confirmed = self._is_checking_backup = False
        self._stack, self.tab_bar = QStackedWidget(), QTabBar(drawBase=False)
        self.tab_bar.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for page in self._pages:
            self._stack.addWidget(page)
            self.tab_bar.addTab(f"{page.title}  {page.shortcut}")
            self.addAction("", page.shortcut, partial(self.show_page, page))
        self.tab_bar.tabBarClicked.connect(
            self._show_clicked_page, Qt.ConnectionType.QueuedConnection
        )

        self._session_label = Label().enable_clipping()
        self._session_label.setAlignment(
            Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        )
        self.simulated_badge = Label("SIMULATED", "badge")
        self.simulated_badge.hide()
        header = QFrame()
        header.setObjectName("bar")
        badge_column = create_column(None, self.simulated_badge, None, spacing=0)
        header.setLayout(create_row(self.tab_bar, (self._session_label, 1), badge_column))
        header.setContentsMargins(4, 0, 10, 0)
        self.banner = Banner(controller)
        self.status_bar = StatusBar(controller, self.banner)
        body = create_column(header, self.banner, (self._stack, 1), self.status_bar, spacing=0)
        self.setCentralWidget(create_container(body))
        self.setWindowTitle(f"{study.path.name} - Station")
        self.resize(1280, 680)

        BarcodeEventFilter(self, controller)
        self.start.capture_requested.connect(partial(self.show_page, self.capture))
        self.start.setup_requested.connect(self.open_setup)
        self.setup.finished.connect(partial(self.show_page, self.start))
        self.setup.rig_previewed.connect(self.simulated_badge.setVisible)
        controller.run_changed.connect(self._update_header)
        controller.record_changed.connect(lambda: self.page.reload_data())
        controller.lights_prompted.connect(self._prompt_for_lights)
        self._update_header()
        self.start.activate_page()
        controller.poll_record()

    @property
    def page(self) -> Page:
        """The page that is shown."""
        return self._pages[self._stack.currentIndex()]

    def show_page(self, page: Page) -> None:
        """Switch to `page`, if it is available."""
        if page is not self.page and self._is_available(page):
            self.page.deactivate_page()
            self._stack.setCurrentWidget(page)
            self.controller.preview_worker.set_active(page.shows_previews)
            page.activate_page()
        self.tab_bar.setCurrentIndex(self._stack.currentIndex())

    def open_setup(self, preset: str | None = None) -> None:
        """Show the Setup page and begin the setup, from the shipped rig `preset` if given."""
        self.show_page(self.setup)
        self.setup.begin_setup(preset)

    def force_close(self) -> None:
        """Close the window without a backup, whatever dialog is open."""
        self._is_close_confirmed = True
        for dialog in self.findChildren(QDialog):
            dialog.done(0)
        self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._is_close_confirmed:
            event.ignore()
            self._check_backup()
            return
        self.hide()  # Closing the devices takes a moment, which must not look like a hang.
        self.page.deactivate_page()
        self.capture.prompt_panel.subject_screen.close()
        self.controller.close()
        event.accept()

    def _is_available(self, page: Page) -> bool:
        if self.controller.rig_owner is RigOwner.SETUP:
            return page is self.setup
        return self.controller.capture_run is not None or not page.needs_devices

    def _show_clicked_page(self, index: int) -> None:
        self.show_page(self._pages[index] if index >= 0 else self.page)

    def _check_backup(self) -> None:
        controller = self.controller
        if self._is_checking_backup or self.findChild(ClosingDialog):
            return
        self._is_checking_backup = True
        if controller.capture_run:
            controller.capture_run.cancel_reconnect()

        def show_count(unbacked_count: int) -> None:
            self._is_checking_backup = False
            if unbacked_count:
                dialog = ClosingDialog(self, controller, unbacked_count)
                dialog.close_confirmed.connect(self.force_close)
                dialog.backup_requested.connect(self._open_backup_dialog)
                dialog.open()
            else:
                self.force_close()

        # A shot that is being taken counts too, so the count waits for it.
        is_shooting = self.capture.visit_controller.is_busy
        worker = controller.device_worker if is_shooting else controller.read_worker
        worker.submit_task(
            controller.study.record.shots.count_unbacked_shots, show_count, lambda _: show_count(0)
        )

    def _open_backup_dialog(self) -> None:
        self.show_page(self.finish)
        self.finish.prompt_backup()

    def _update_header(self) -> None:
        controller, study = self.controller, self.controller.study
        session = (f"week {controller.week}", controller.operator) if controller.capture_run else ()
        self._session_label.setText("  ·  ".join((study.path.name, *session)))
        for index, page in enumerate(self._pages):
            self.tab_bar.setTabEnabled(index, self._is_available(page))
        self.tab_bar.setCurrentIndex(self._stack.currentIndex())
        controller.read_worker.submit_task(
            lambda: bool(study.record.shots.simulated or (study.rig and study.rig.simulated)),
            self.simulated_badge.setVisible,
        )

    def _prompt_for_lights(self, instruction: str, answer: Callable[[bool], object]) -> None:
        dialog = forms.open_confirmation(
            self,
            "Set the lamps",
            instruction,
            "They are set (Enter)",
            partial(answer, True),
            "Not now (Esc)",
        )
        dialog.rejected.connect(partial(answer, False))
