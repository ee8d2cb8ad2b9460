"""Live camera views, with the framing guide, the temperature scale and the cursor's value."""

from functools import partial

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QWidget

from drivers.rig import Rig
from station.algorithms.geometry.calibration import get_image_size
from station.algorithms.imaging.types import Face, Points
from station.capture.shot_builder import is_registered
from station.console import display
from station.console.controller import ConsoleController
from station.console.preview import PreviewFrame
from station.console.theme import Severity
from station.console.widgets.basic import ImageLabel, Label, Message, create_column, create_row
from station.console.widgets.viewer import LiveViewer

_REFRESH_INTERVAL_MS = 10
_FRAMES_PER_SCALE_UPDATE = 16
_GUIDE_RADII = (0.19, 0.28)
"""Of the positioning ellipse, as fractions of the image height."""


class FrameCanvas(ImageLabel):
    """Paints a preview frame and its annotations, which are in full-size pixel coordinates.

    Attributes:
        guide_centre: Centre of the positioning guide, as fractions of the image's size.
        points: (N, 2) calibration markers to draw.
    """

    def __init__(self, *, is_mirrored: bool = False) -> None:
        super().__init__(160, 120)
        self.frame: PreviewFrame | None = None
        self.is_mirrored = is_mirrored
        self.is_guide_visible = False
        self.guide_centre: tuple[float, float] | None = None
        self.face: Face | None = None
        self.points: Points | None = None
        self.severity = Severity.PLAIN
        self._cursor: QPointF | None = None
        self.setMouseTracking(True)

    @property
    def image_rect(self) -> QRectF:
        """The part of the widget that the image covers, directly under any heading."""
        rect = super().image_rect
        rect.moveTop(0)
        return rect

    def set_frame(self, frame: PreviewFrame | None) -> None:
        """Show `frame`, or an empty view if None."""
        self.frame = frame
        self.set_image(frame.pixels if frame else None)

    def get_cursor_value(self) -> float | None:
        """Return the frame's value under the mouse cursor, if it is over the image."""
        rect = self.image_rect
        if self.frame is None or self._cursor is None or not rect.contains(self._cursor):
            return None
        width, height = get_image_size(self.frame.values)
        x, y = ((self._cursor - rect.topLeft()) * (width / rect.width())).toTuple()
        return float(self.frame.values[min(int(y), height - 1), min(int(x), width - 1)])

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._cursor = event.position()

    def leaveEvent(self, event: QEvent) -> None:
        self._cursor = None

    def _paint_image(self, painter: QPainter, rect: QRectF, image: QImage) -> None:
        assert self.frame
        if self.is_mirrored:
            painter.translate(self.width(), 0)
            painter.scale(-1, 1)
        super()._paint_image(painter, rect, image)
        if not (self.is_guide_visible or self.face or self.points is not None):
            return
        width, height = get_image_size(self.frame.values)
        scale = rect.width() / width
        painter.setClipRect(rect)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate(rect.topLeft())
        painter.scale(scale, scale)
        painter.translate(0.5, 0.5)  # An integer coordinate is the centre of a pixel.
        colour = QColor(self.severity.colour)
        if self.is_guide_visible:
            pen_width = max(1.0, rect.height() / 200) / scale
            painter.setPen(QPen(colour, pen_width, Qt.PenStyle.DashLine))
            x, y = self.guide_centre or (0.5, 0.5)
            centre = QPointF(x * width, y * height)
            painter.drawEllipse(centre, *(radius * height for radius in _GUIDE_RADII))
        painter.setPen(QPen(colour, 2 / scale))
        if self.face:
            painter.drawRect(QRectF(*self.face.box))
        if self.points is not None:
            painter.setPen(QPen(colour, 6 / scale, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoints([QPointF(x, y) for x, y in self.points])


class LiveView(QWidget):
    """The canvas of one view ("visible", "thermal" or "overlay") under its heading."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.frame_count = 0
        self.canvas = FrameCanvas()
        self.canvas.setToolTip("Click to enlarge")
        self.status_label, self.value_label = Label("", "small"), Label("", "small")
        self._low_label, self._high_label = Label("", "caption"), Label("", "caption")
        self._colour_bar = ImageLabel(56, 9)
        heading = create_row(
            Label(name.upper(), "caption"),
            self.status_label,
            (self.value_label.enable_clipping(), 1),
            spacing=6,
        )
        heading.setContentsMargins(0, 0, 12, 0)
        if name == "thermal":
            for widget in (self._low_label, self._colour_bar, self._high_label):
                heading.addWidget(widget)
        self.setLayout(create_column(heading, (self.canvas, 1), spacing=3))

    def update_view(self, frame: PreviewFrame | None, palette: str) -> None:
        """Show `frame`, unless it is the one that is already shown."""
        if frame is self.canvas.frame:
            return
        is_first = self.canvas.frame is None
        self.canvas.set_frame(frame)
        if frame is None:
            return
        self.frame_count += 1
        if frame.value_range and (is_first or self.frame_count % _FRAMES_PER_SCALE_UPDATE == 0):
            for label, limit in zip(
                (self._low_label, self._high_label), frame.value_range, strict=True
            ):
                label.setText(display.format_thermal_value(limit, frame.is_celsius))
            self._colour_bar.set_image(display.create_colour_bar(palette))
        if self.name != "visible":
            value = self.canvas.get_cursor_value()
            text = "" if value is None else display.format_thermal_value(value, frame.is_celsius)
            self.value_label.setText(text)

    def show_face_box(
        self, face: Face | None, severity: Severity = Severity.PLAIN, *, guide: bool = False
    ) -> None:
        """Draw a box around `face`, and the positioning guide if `guide`."""
        canvas = self.canvas
        canvas.face, canvas.severity, canvas.is_guide_visible = face, severity, guide


class LiveViewRow(QWidget):
    """Views side by side, refreshed while visible. A view that the rig lacks is hidden."""

    refreshed = Signal()

    def __init__(self, controller: ConsoleController, *names: str) -> None:
        super().__init__()
        self.views = {name: LiveView(name) for name in names}
        self._controller = controller
        for name, view in self.views.items():
            view.canvas.enable_click(partial(self._enlarge_view, name))
        self.setLayout(create_row(*((view, 1) for view in self.views.values())))
        self._timer = QTimer(
            self, interval=_REFRESH_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer
        )
        self._timer.timeout.connect(self._refresh_views)

    def showEvent(self, event: QEvent) -> None:
        self._refresh_views()
        self._timer.start()

    def hideEvent(self, event: QEvent) -> None:
        self._timer.stop()

    def _enlarge_view(self, name: str) -> None:
        names = [view.name for view in self.views.values() if view.isVisible()]
        LiveViewer(self, self._controller, names, name).open()

    def _refresh_views(self) -> None:
        worker = self._controller.preview_worker
        rig, previews = worker.rig, worker.previews
        for name, view in self.views.items():
            camera = rig.cameras.get("thermal" if name == "overlay" else name) if rig else None
            if rig is None or camera is None or (name == "overlay" and not is_registered(rig)):
                view.hide()
                continue
            if view.isHidden():
                view.show()
            view.canvas.guide_centre = worker.guide_centres.get(name)
            view.status_label.set_message(*_get_view_status(name, rig))
            # The last frame of a disconnected camera would look live.
            frame = None if camera.fault else previews.get(name)
            view.update_view(frame, worker.thermal_display.palette)
        self.refreshed.emit()


def _get_view_status(name: str, rig: Rig) -> Message:
    """Return why the view `name` is not a live image of the subject, or an empty message."""
    camera = rig.cameras["thermal" if name == "overlay" else name]
    if camera.fault:
        return "disconnected", Severity.BAD
    if name != "overlay" and name not in rig.live_cameras:
        return "stills only", Severity.QUIET
    is_dark = (
        name == "visible"
        and rig.settings.has_lamps
        and not (rig.lights.is_manual or any(rig.lights.levels.values()))
    )
    return "lamps off" if is_dark else "", Severity.QUIET
