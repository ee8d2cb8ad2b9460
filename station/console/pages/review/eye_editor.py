"""A dialog for correcting the eye positions of a shot."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from sessions.model import Shot
from station.algorithms.geometry.calibration import get_image_size
from station.algorithms.imaging.types import Eyes, Image
from station.console import theme
from station.console.controller import ConsoleController
from station.console.widgets.basic import Label, create_column, create_container, create_row
from station.console.widgets.forms import FormDialog
from station.console.widgets.viewer import ZoomView

_ARROW_STEP_PX = 0.25
_ARROW_DIRECTIONS: Mapping[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_HELP = (
    "Drag a marker to the centre of the pupil, and zoom with the wheel. Or select a marker with "
    "Alt and its number, and move it with the arrow keys. Thermal eyes that you do not move follow "
    "the visible ones. Reprocessing keeps a correction."
)


class EyeEditor(FormDialog):
    """Shows `images` (RGB, by modality) of `shot`, with two draggable markers on each."""

    def __init__(
        self,
        parent: QWidget,
        controller: ConsoleController,
        shot: Shot,
        images: Mapping[str, Image],
    ) -> None:
        self._controller, self._shot = controller, shot
        self.markers: list[pg.TargetItem] = []
        self._initial_eyes: dict[str, Eyes] = {}
        panes = create_row(*((self._create_pane(*item), 1) for item in images.items()))
        title = f"Eyes of {shot.subject}, week {shot.week}, {shot.condition}"
        super().__init__(parent, title, _HELP, panes, "Save", self._save_eyes)
        for index in range(len(self.markers)):
            self.addAction("", f"Alt+{index + 1}", partial(self._select_marker, index))
        self.resize(1060, 600)
        self.setFocus()
        self._select_marker(0)
        self.accepted.connect(controller.poll_record)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if direction := _ARROW_DIRECTIONS.get(event.key()):
            offset = pg.Point(*np.multiply(direction, _ARROW_STEP_PX))
            self._selected_marker.setPos(self._selected_marker.pos() + offset)
        else:
            super().keyPressEvent(event)

    def _select_marker(self, index: int) -> None:
        self._selected_marker = self.markers[index]
        for marker in self.markers:
            is_selected = marker is self._selected_marker
            marker.setPen(pg.mkPen("#00ffa0" if is_selected else "#1e90ff", width=2 + is_selected))

    def _create_pane(self, modality: str, pixels: Image) -> QWidget:
        view = ZoomView()
        view.set_image(pixels)
        width, height = get_image_size(pixels)
        stored_eyes = self._shot.eyes(modality)
        eyes = Eyes(*(stored_eyes or (0.4 * width, 0.45 * height, 0.6 * width, 0.45 * height)))
        self._initial_eyes[modality] = eyes
        for point in eyes.points:
            marker = pg.TargetItem(
                tuple(point),
                size=16,
                brush=(0, 0, 0, 0),
                label=str(len(self.markers) + 1),
                labelOpts={"color": theme.TEXT, "fill": theme.FIELD},
            )
            self.markers.append(marker)
            view.view_box.addItem(marker)
        if stored_eyes:
            (x, y), radius = eyes.centre, eyes.distance
            view.view_box.setRange(
                xRange=(x - radius, x + radius), yRange=(y - 0.6 * radius, y + 0.6 * radius)
            )
        source = f"set by {self._shot.eyes_by(modality)}" if stored_eyes else "not detected"
        caption = Label(f"{modality}: {source}".upper(), "caption")
        return create_container(create_column(caption, (view, 1)))

    def _save_eyes(self, _: FormDialog) -> None:
        controller, uuid = self._controller, self._shot.uuid
        positions = np.array([(m.pos().x(), m.pos().y()) for m in self.markers]).reshape(-1, 4)
        moved_eyes = {
            modality: eyes.tolist()
            for (modality, initial), eyes in zip(self._initial_eyes.items(), positions, strict=True)
            if not np.allclose(eyes, initial)
        }

        def store_eyes() -> None:
            for modality, eyes in moved_eyes.items():
                controller.study.correct_eyes(uuid, modality, eyes, operator=controller.operator)

        controller.write_worker.submit_task(store_eyes, self.finish_submission, self.show_error)
