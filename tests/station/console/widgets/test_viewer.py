import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication

from tests.support.console_driver import process_events, wait_until


def hover_pixel(pane, x, y):
    position = pane.view.mapFromScene(pane.view.view_box.mapViewToScene(QPointF(x, y)))
    process_events(20)  # pyqtgraph limits the rate of mouse moves.
    no_button, no_modifier = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    global_position = pane.view.viewport().mapToGlobal(position)
    event = QMouseEvent(
        QEvent.Type.MouseMove, position, global_position, no_button, no_button, no_modifier
    )
    QApplication.sendEvent(pane.view.viewport(), event)


def test_shot_viewer_shows_temperature_palette_range_and_second_week(console):
    study = console.study
    (shot,) = study.shots(subjects="001", conditions="FA-LM")
    other_shot = study.record.shots.list_shots(subject="001")[1]
    study.relabel("001", 1, to_week=0, shots=[other_shot.uuid], reason="test")
    console.run_command("F4")
    console.click_widget(console.window.review.detail.selected_pair.photos["thermal"])
    console.wait_until_idle()
    viewer = console.dialog
    first, second = viewer.panes
    x, y = (round(value) for value in np.reshape(shot.eyes("thermal"), (2, 2)).mean(axis=0))
    hover_pixel(first, x, y)
    assert first.value_label.text() == f"{shot.kelvin[y, x] - 273.15:.1f} °C at ({x}, {y})"

    console.select_option(viewer.palette_box, "White hot")
    console.click_widget(viewer.fixed_box)
    for box, text in zip(viewer.limit_boxes, ("0", "50"), strict=True):
        box.setFocus()
        console.press_keys("Ctrl+A")
        console.type_text(text)
        console.press_keys("Tab")
    expected_level = 255 * (shot.kelvin[y, x] - 273.15) / 50
    assert first.view.image_item.image[y, x] == pytest.approx([expected_level] * 3, abs=1)

    console.select_option(viewer.compare_box, "Compare with week 0")
    console.wait_until_idle()
    assert second.caption_label.text() == f"001, week 0, {other_shot.condition}"
    process_events(50)
    width = first.view.view_box.viewRect().width()
    centre = QPointF(first.view.viewport().rect().center())
    wheel_event = QWheelEvent(
        centre,
        first.view.viewport().mapToGlobal(centre),
        QPoint(),
        QPoint(0, 480),
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(first.view.viewport(), wheel_event)
    zoomed_width = first.view.view_box.viewRect().width()
    assert zoomed_width < width / 2
    assert second.view.view_box.viewRect().width() == pytest.approx(zoomed_width, rel=0.02)


def test_live_view_click_opens_viewer_with_room_temperature(capture_console):
    console = capture_console
    canvas = console.capture.prompt_panel.view_row.views["thermal"].canvas
    wait_until(lambda: canvas.image)
    console.click_widget(canvas)
    pane = console.dialog.panes[0]
    hover_pixel(pane, 160, 120)
    assert 15 < float(wait_until(pane.value_label.text).split()[0]) < 28
