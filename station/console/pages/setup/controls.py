"""Input widgets for a device's controls, and the exposure and focus meters."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QRectF, QSignalBlocker, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QLineEdit, QProgressBar, QSlider, QWidget

from station.capture.setup.preview import SetupPreview
from station.capture.setup.rig_draft import DeviceControl
from station.console import theme
from station.console.theme import Severity
from station.console.widgets.basic import Label, create_column, create_row
from station.console.widgets.forms import create_combo_box, create_form_layout

ControlSetter = Callable[[str, float | str], object]
"""Takes a control's key and its new value."""

_MANUAL = "manual"
_SLIDER_STEP_COUNT = 200
_MAX_CLIPPED_FRACTION = 0.01


def is_text_control(control: DeviceControl) -> bool:
    """Return whether `control` takes free text, as a serial number or a port does."""
    return control.minimum is None and not control.choices and isinstance(control.value, str)


class ControlEditor(QWidget):
    """Edits one control: as text, as one of its choices, or as a number in its range."""

    def __init__(self, control: DeviceControl, set_value: Callable[[float | str], object]) -> None:
        super().__init__()
        self._set_value = set_value
        self.line_edit: QLineEdit | None = None
        self.combo_box: QComboBox | None = None
        self.spin_box: QDoubleSpinBox | None = None
        self._slider: QSlider | None = None
        has_range = control.minimum is not None and control.maximum is not None
        if control.choices:
            self.combo_box = create_combo_box([*control.choices, *[_MANUAL] * has_range])
            self.combo_box.setMinimumContentsLength(6)
            self.combo_box.textActivated.connect(self._apply_choice)
        if control.minimum is not None and control.maximum is not None:
            self._create_number_widgets(control.minimum, control.maximum, control.step)
        elif not control.choices:
            self.line_edit = QLineEdit()
            self.line_edit.editingFinished.connect(self._apply_text)
        widgets = (self.line_edit, self.combo_box, self._slider, self.spin_box)
        self.setLayout(create_row(*((widget, 1) for widget in widgets if widget), spacing=6))

    def update_view(self, value: float | str) -> None:
        """Show `value`, except in a field that is being edited."""
        is_number = not isinstance(value, str)
        if self.line_edit and not self.line_edit.isModified():
            self.line_edit.setText(str(value))
        if self.combo_box:
            self.combo_box.setCurrentText(_MANUAL if is_number and self.spin_box else str(value))
        if self.spin_box:
            self.spin_box.setEnabled(is_number)
            if not isinstance(value, str):
                with QSignalBlocker(self.spin_box):
                    self.spin_box.setValue(value)
        if self.spin_box and self._slider and not self._slider.isSliderDown():
            self._slider.setEnabled(is_number)
            low, high = self.spin_box.minimum(), self.spin_box.maximum()
            fraction = (self.spin_box.value() - low) / (high - low or 1)
            with QSignalBlocker(self._slider):
                self._slider.setValue(round(_SLIDER_STEP_COUNT * fraction))

    def _create_number_widgets(self, minimum: float, maximum: float, step: float | None) -> None:
        self.spin_box = spin_box = QDoubleSpinBox(minimum=minimum, maximum=maximum)
        spin_box.setDecimals(0 if maximum - minimum >= 2000 else 2)
        spin_box.setSingleStep(step or (maximum - minimum) / _SLIDER_STEP_COUNT)
        spin_box.setKeyboardTracking(False)
        spin_box.valueChanged.connect(self._set_value)
        if step is None:  # A camera's own control, which is adjusted by eye.
            self._slider = QSlider(Qt.Orientation.Horizontal)
            self._slider.setMaximum(_SLIDER_STEP_COUNT)
            self._slider.setTracking(False)
            self._slider.valueChanged.connect(
                lambda position: spin_box.setValue(
                    minimum + (maximum - minimum) * position / _SLIDER_STEP_COUNT
                )
            )

    def _apply_choice(self, text: str) -> None:
        self._set_value(self.spin_box.value() if self.spin_box and text == _MANUAL else text)

    def _apply_text(self) -> None:
        if self.line_edit and self.line_edit.isModified():
            self.line_edit.setModified(False)
            self._set_value(self.line_edit.text())


class ControlForm(QWidget):
    """A labelled editor for each control. `editors` holds them by key."""

    def __init__(self, set_control: ControlSetter) -> None:
        super().__init__()
        self.editors: dict[str, ControlEditor] = {}
        self._set_control = set_control
        self._signature: list[tuple[object, ...]] = []
        self._form = create_form_layout({})
        self._form.setContentsMargins(0, 0, 0, 0)
        self.setLayout(self._form)

    def update_view(self, controls: Sequence[DeviceControl]) -> None:
        """Show `controls`. The editors are kept unless the controls themselves differ."""
        signature: list[tuple[object, ...]] = [
            (control.key, control.minimum, control.maximum, control.choices) for control in controls
        ]
        if signature != self._signature:
            self._signature, self.editors = signature, {}
            while self._form.rowCount():
                self._form.removeRow(0)
            for control in controls:
                editor = ControlEditor(control, partial(self._set_control, control.key))
                self.editors[control.key] = editor
                self._form.addRow(Label(control.label), editor)
        for control in controls:
            self.editors[control.key].update_view(control.value)
        self.setVisible(bool(controls))


class _Histogram(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.fractions: Sequence[float] = ()
        self.setFixedHeight(80)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.FIELD))
            bar_width = self.width() / max(len(self.fractions), 1)
            peak = max(self.fractions, default=0) or 1
            for index, fraction in enumerate(self.fractions):
                # The square root keeps a small face visible beside a large, even background.
                height = self.height() * (fraction / peak) ** 0.5
                bar = QRectF(index * bar_width, self.height() - height, bar_width, height)
                painter.fillRect(bar, QColor(theme.ACCENT))


class ImageMeter(QWidget):
    """The histogram and the focus meter of one camera."""

    def __init__(self) -> None:
        super().__init__()
        self.histogram = _Histogram()
        self.exposure_label = Label("", "small").enable_clipping()
        self.focus_bar, self.focus_label = QProgressBar(textVisible=False), Label("", "small")
        self.setLayout(
            create_column(
                create_row(Label("HISTOGRAM", "caption"), (self.exposure_label, 1)),
                self.histogram,
                create_row(Label("FOCUS", "caption"), (self.focus_bar, 1), self.focus_label),
                spacing=4,
            )
        )

    def update_view(self, preview: SetupPreview | None) -> None:
        """Show the readings of `preview`. None keeps the last ones."""
        if preview is None:
            return
        self.histogram.fractions = preview.histogram.tolist()
        self.histogram.update()
        is_clipped = preview.clipped_fraction > _MAX_CLIPPED_FRACTION
        self.exposure_label.set_message(
            f"{preview.clipped_fraction:.1%} at full scale",
            Severity.WARNING if is_clipped else Severity.QUIET,
        )
        fraction = preview.focus / preview.best_focus if preview.best_focus else 0.0
        self.focus_bar.setValue(round(100 * fraction))
        self.focus_label.setText(f"{fraction:.0%} of the best so far")
