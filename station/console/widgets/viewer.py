"""The image viewer: zoom, pan, palette, range, and a comparison of two weeks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QCheckBox, QDialog, QDoubleSpinBox, QWidget

from sessions.formats.thermal import ZERO_CELSIUS_K
from sessions.model import CAMERA_MODALITIES, Shot
from station.algorithms.geometry.calibration import get_image_size
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.types import Image
from station.analysis.analyser import read_image
from station.console import display
from station.console.controller import ConsoleController
from station.console.display import ThermalDisplay
from station.console.messages import format_error
from station.console.theme import Severity
from station.console.widgets.basic import (
    ImageLabel,
    Label,
    create_button,
    create_column,
    create_note,
    create_row,
)
from station.console.widgets.forms import create_combo_box
from station.exchange.views import load_kelvin

_LIVE_INTERVAL_MS = 33
_MIN_RANGE_WIDTH = 0.1


@dataclass(frozen=True, eq=False)
class ViewerImage:
    """An image to inspect.

    Attributes:
        rgb: The pixels, for an image that takes no palette.
        values: Thermal values (H, W), shown under the cursor and coloured if `rgb` is None.
        is_celsius: Whether `values` are temperatures rather than counts.
    """

    caption: str
    rgb: Image | None = None
    values: Image | None = None
    is_celsius: bool = False


class ZoomView(pg.GraphicsView):  # type: ignore[misc]
    """An image with zoom and pan. Integer coordinates are the centres of its pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.image_item = pg.ImageItem()
        self.view_box = pg.ViewBox(
            lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0
        )
        self.view_box.addItem(self.image_item)
        self.setCentralItem(self.view_box)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._size: tuple[int, int] | None = None

    def set_image(self, pixels: Image) -> None:
        """Show the RGB `pixels`. The zoom is kept unless their size has changed."""
        self.image_item.setImage(pixels, autoLevels=False, levels=None)
        if (size := get_image_size(pixels)) != self._size:
            self._size = size
            self.image_item.setRect(-0.5, -0.5, *size)
            self.view_box.autoRange(padding=0)

    def copy_zoom(self, source: "ZoomView", *_: object) -> None:
        """Show the same region as `source`, if the two images have the same size."""
        if source._size == self._size:
            self.view_box.setRange(source.view_box.viewRect(), padding=0)


class _ViewerPane(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.image: ViewerImage | None = None
        self.view = ZoomView()
        self.caption_label, self.value_label = Label("", "strong"), Label("", "strong")
        self._cursor: QPointF | None = None
        self.view.scene().sigMouseMoved.connect(self._track_cursor)
        heading = create_row((self.caption_label.enable_clipping(), 1), self.value_label)
        self.setLayout(create_column(heading, (self.view, 1)))

    def update_view(self, value_range: tuple[float, float] | None, palette: str) -> None:
        image = self.image
        self.caption_label.setText(image.caption if image else "")
        if image and image.rgb is not None:
            self.view.set_image(image.rgb)
        elif image and image.values is not None and value_range:
            self.view.set_image(display.apply_palette(image.values, value_range, palette))
        else:
            self.view.image_item.clear()
        self._show_cursor_value()

    def _track_cursor(self, scene_point: QPointF) -> None:
        self._cursor = self.view.view_box.mapSceneToView(scene_point)
        self._show_cursor_value()

    def _show_cursor_value(self) -> None:
        image, text = self.image, ""
        if image and image.values is not None and self._cursor is not None:
            x, y = round(self._cursor.x()), round(self._cursor.y())
            width, height = get_image_size(image.values)
            if 0 <= x < width and 0 <= y < height:
                value = display.format_thermal_value(image.values[y, x], image.is_celsius)
                text = f"{value} at ({x}, {y})"
        self.value_label.setText(text)


class _ImageViewer(QDialog):
    """One or two panes under shared controls. The palette and range also apply to the previews."""

    def __init__(
        self, parent: QWidget, controller: ConsoleController, names: Sequence[str], name: str
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(parent.window().size() * 0.94)
        self._controller = controller
        self.panes = (_ViewerPane(), _ViewerPane())
        self.panes[1].hide()
        for pane, other in (self.panes, self.panes[::-1]):
            pane.view.view_box.sigRangeChangedManually.connect(
                partial(other.view.copy_zoom, pane.view)
            )
        settings = controller.preview_worker.thermal_display
        self.source_box = create_combo_box(names)
        self.source_box.setCurrentText(name)
        self.palette_box = create_combo_box(display.PALETTE_NAMES)
        self.palette_box.setCurrentText(settings.palette)
        self.fixed_box = QCheckBox("Fixed range")
        self.fixed_box.setChecked(settings.fixed_range is not None)
        self.limit_boxes = [
            QDoubleSpinBox(minimum=-300, maximum=65_535, decimals=1) for _ in range(2)
        ]
        for box, limit in zip(self.limit_boxes, settings.fixed_range or (0, 1), strict=True):
            box.setValue(limit)
            box.setKeyboardTracking(False)
            box.valueChanged.connect(self._apply_settings)
        self.palette_box.currentIndexChanged.connect(self._apply_settings)
        self.fixed_box.toggled.connect(self._apply_settings)
        self._colour_bar = ImageLabel(96, 15)
        self._thermal_controls = QWidget()
        low_box, high_box = self.limit_boxes
        self._thermal_controls.setLayout(
            create_row(self.palette_box, self.fixed_box, low_box, self._colour_bar, high_box)
        )
        self._control_row = create_row(self.source_box, self._thermal_controls, None)
        self.message_label = create_note("Scroll to zoom. Drag to pan.")
        footer = create_row(
            (self.message_label, 1),
            create_button("Fit", self._fit_images),
            create_button("Close (Esc)", self.reject),
        )
        pane_row = create_row(*((pane, 1) for pane in self.panes))
        self.setLayout(create_column(self._control_row, (pane_row, 1), footer, margin=12))

    def _fit_images(self) -> None:
        for pane in self.panes:
            pane.view.view_box.autoRange(padding=0)

    def _apply_settings(self) -> None:
        low, high = (box.value() for box in self.limit_boxes)
        value_range = (low, max(high, low + _MIN_RANGE_WIDTH))
        self._controller.preview_worker.thermal_display = ThermalDisplay(
            self.palette_box.currentText(), value_range if self.fixed_box.isChecked() else None
        )
        self._update_panes()

    def _update_panes(self) -> None:
        settings = self._controller.preview_worker.thermal_display
        thermal_images = [
            (image.is_celsius, display.get_display_range(image.values))
            for image in (pane.image for pane in self.panes)
            if image and image.rgb is None and image.values is not None
        ]
        # Images with the same unit share a range, so that equal colours are equal temperatures.
        ranges: dict[bool, tuple[float, float]] = {}
        for is_celsius, (low, high) in thermal_images:
            other_low, other_high = ranges.get(is_celsius, (low, high))
            ranges[is_celsius] = min(low, other_low), max(high, other_high)
        self._thermal_controls.setVisible(bool(ranges))
        if thermal_images:
            is_celsius = thermal_images[0][0]
            ranges[is_celsius] = settings.fixed_range or ranges[is_celsius]
            self._show_range(ranges[is_celsius], is_celsius, settings)
        for pane in self.panes:
            value_range = ranges.get(pane.image.is_celsius) if pane.image else None
            pane.update_view(value_range, settings.palette)

    def _show_range(
        self, value_range: tuple[float, float], is_celsius: bool, settings: ThermalDisplay
    ) -> None:
        for box, limit in zip(self.limit_boxes, value_range, strict=True):
            box.setEnabled(settings.fixed_range is not None)
            if not box.hasFocus():
                with QSignalBlocker(box):
                    box.setSuffix(" °C" if is_celsius else "")
                    box.setValue(limit)
        self._colour_bar.set_image(display.create_colour_bar(settings.palette))


class LiveViewer(_ImageViewer):
    """Shows the live view `name`, which can be switched among `names`."""

    def __init__(
        self, parent: QWidget, controller: ConsoleController, names: Sequence[str], name: str
    ) -> None:
        super().__init__(parent, controller, names, name)
        self.setWindowTitle("Live view - Station")
        self._timer = QTimer(self, interval=_LIVE_INTERVAL_MS)
        self._timer.timeout.connect(self._show_latest_frame)
        self._timer.start()
        self._show_latest_frame()

    def _show_latest_frame(self) -> None:
        name = self.source_box.currentText()
        frame, image = self._controller.preview_worker.previews.get(name), None
        if frame and name == "visible":
            is_rgb = frame.values.ndim == 3 and frame.values.dtype == np.uint8
            image = ViewerImage("Live", frame.values if is_rgb else frame.pixels)
        elif frame:
            rgb = frame.pixels if name == "overlay" else None
            image = ViewerImage("Live", rgb, frame.values, frame.is_celsius)
        self.panes[0].image = image
        self._update_panes()


class ShotViewer(_ImageViewer):
    """Shows the image `modality` of a stored shot, optionally beside that of another week."""

    def __init__(
        self, parent: QWidget, controller: ConsoleController, shot: Shot, modality: str
    ) -> None:
        super().__init__(
            parent, controller, [m for m in CAMERA_MODALITIES if m in shot.images], modality
        )
        self.setWindowTitle(f"Subject {shot.subject} - Station")
        self._shot = shot
        self._other_shots: list[Shot] = []
        self.compare_box = create_combo_box(["No comparison"])
        self.compare_box.setMinimumContentsLength(22)
        self._control_row.addWidget(self.compare_box)
        for box in (self.source_box, self.compare_box):
            box.currentIndexChanged.connect(self._load_images)
        self._load_images()
        record = controller.study.record
        controller.read_worker.submit_task(
            partial(record.shots.list_shots, subject=shot.subject), self._list_other_weeks
        )

    def _list_other_weeks(self, shots: Sequence[Shot]) -> None:
        by_week: dict[int, Shot] = {}
        for shot in sorted(shots, key=lambda shot: shot.condition != self._shot.condition):
            if shot.week != self._shot.week:
                by_week.setdefault(shot.week, shot)
        self._other_shots = [by_week[week] for week in sorted(by_week)]
        self.compare_box.addItems([f"Compare with week {shot.week}" for shot in self._other_shots])

    def _load_images(self) -> None:
        index, modality = self.compare_box.currentIndex(), self.source_box.currentText()
        shots = [self._shot, *(self._other_shots[index - 1 : index] if index else ())]
        self._controller.read_worker.submit_task(
            lambda: [_load_image(shot, modality) for shot in shots],
            self._show_images,
            self._show_error,
        )

    def _show_images(self, images: Sequence[ViewerImage]) -> None:
        first, second = self.panes
        first.image, second.image = (*images, None)[:2]
        second.setVisible(second.image is not None)
        self._update_panes()

    def _show_error(self, error: Exception) -> None:
        self.message_label.set_message(format_error(error), Severity.BAD)


def _load_image(shot: Shot, modality: str) -> ViewerImage:
    caption = f"{shot.subject}, week {shot.week}, {shot.condition}"
    if modality not in shot.images:
        return ViewerImage(f"{caption}: no {modality} image")
    if modality != "thermal":
        return ViewerImage(
            caption, display.convert_for_display(modality, read_image(shot, modality))
        )
    if (kelvin := load_kelvin(shot)) is None:
        return ViewerImage(caption, values=correct_bad_pixels(read_image(shot, modality)))
    celsius = (kelvin - ZERO_CELSIUS_K).astype(np.float32)
    return ViewerImage(caption, values=celsius, is_celsius=True)
