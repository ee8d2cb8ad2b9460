"""The subject's screen. It shows no name, no stored image and no result."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from station.console.widgets.basic import Label, create_column, create_row
from station.console.widgets.live_view import FrameCanvas


class SubjectScreen(QWidget):
    """The prompt, a mirrored preview with a positioning guide, the hint and the countdown."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("screen")
        self.setWindowTitle("Subject's screen - Station")
        # The operator's keys must still reach the console.
        self.setWindowFlag(Qt.WindowType.WindowDoesNotAcceptFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
        self.canvas = FrameCanvas(is_mirrored=True)
        self.canvas.is_guide_visible = True
        self.prompt_label, self.hint_label = (
            Label("", "huge", wrap=True),
            Label("", "large", wrap=True),
        )
        self.countdown_label, self.progress_label = Label("", "countdown"), Label("", "prompt")
        for label in (
            self.prompt_label,
            self.hint_label,
            self.countdown_label,
            self.progress_label,
        ):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.hint_label.setMinimumHeight(96)  # Two lines, so that the preview does not jump.
        self.canvas.setLayout(create_row(None, create_column(None, self.countdown_label, None)))
        self.countdown_label.hide()
        self.setLayout(
            create_column(
                self.prompt_label, (self.canvas, 1), self.hint_label, self.progress_label, margin=20
            )
        )
        self.resize(900, 700)

    def show_countdown(self, count: int) -> None:
        """Show `count` over the preview, or nothing if it is 0."""
        self.countdown_label.setText(str(count))
        self.countdown_label.setVisible(count > 0)

    def toggle_visibility(self, console: QWidget) -> None:
        """Hide the screen, or show it: full screen on another monitor than `console`, if any."""
        screens = [screen for screen in QGuiApplication.screens() if screen is not console.screen()]
        if self.isVisible():
            self.hide()
        elif screens:
            self.setGeometry(screens[0].geometry())
            self.showFullScreen()
        else:
            self.show()
