"""The Identify page: a live name or "Unknown", the candidates, and the score over time."""

import math
import threading
from collections import deque
from collections.abc import Mapping
from functools import partial

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox

from station.capture.events import CaptureEvent, DeviceDisconnected
from station.capture.live import LiveAnswer
from station.capture.reconnect import retry_on_disconnect
from station.capture.run import CaptureRun
from station.console import theme
from station.console.controller import ConsoleController, RigOwner
from station.console.messages import format_error
from station.console.pages.base import Page
from station.console.theme import Severity
from station.console.widgets.basic import (
    Label,
    create_column,
    create_note,
    create_panel,
    create_row,
)
from station.console.widgets.live_view import LiveViewRow
from station.console.widgets.profile import format_subject

_TRACE_DURATION_S = 15.0
_CANDIDATE_COUNT = 5
_SCORE_AXIS_STEP = 5


class IdentifyPage(Page):
    """Identifies whoever is in front of the cameras while the page is shown."""

    title = "Identify"
    shortcut = "F3"
    needs_devices = True
    shows_previews = True

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__(controller)
        self.view_row = LiveViewRow(controller, "visible", "thermal")
        self.name_label, self.detail_label = Label("", "prompt", wrap=True), Label(wrap=True)
        self._candidate_rows = [
            (Label().enable_clipping(), Label()) for _ in range(_CANDIDATE_COUNT)
        ]
        self.thermal_only_box = QCheckBox("Thermal only, with the lamps off (Alt+D)")
        self.thermal_only_box.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.thermal_only_box.toggled.connect(self._restart_identification)
        self.addAction("", "Alt+D", self.thermal_only_box.click)
        self._labels_by_id: Mapping[str, str] = {}
        self._trace: deque[tuple[float, float]] = deque()
        self._stop_event = threading.Event()

        self._plot = theme.create_plot("seconds ago", "best score")
        self._plot.setXRange(-_TRACE_DURATION_S, 0, padding=0.01)
        self._curve = self._plot.plot(pen=pg.mkPen(theme.ACCENT, width=2), connect="finite")
        self._threshold_line = self._plot.addLine(
            y=0,
            pen=pg.mkPen(theme.MUTED, style=Qt.PenStyle.DashLine),
            label="threshold",
            labelOpts={"position": 0.06, "anchors": [(0.5, 1), (0.5, 1)]},
        )
        answer_panel = create_panel("In the chair", self.name_label, self.detail_label, margin=16)
        candidate_panel = create_panel(
            "Candidates, with confidence",
            *(create_row((name, 1), confidence) for name, confidence in self._candidate_rows),
            None,
            create_note("Nothing that is seen here is stored."),
            self.thermal_only_box,
            margin=16,
            spacing=12,
        )
        left_column = create_column((self.view_row, 3), (create_panel("Score", (self._plot, 1)), 2))
        right_column = create_column(answer_panel, (candidate_panel, 1))
        self.setLayout(create_row((left_column, 2), (right_column, 1), margin=12, spacing=12))

    def activate_page(self) -> None:
        """Start identifying, if the rig is free."""
        controller, capture_run = self.controller, self.controller.capture_run
        self._show_answer(None)
        self.setFocus()
        if not (capture_run and controller.claim_rig(RigOwner.IDENTIFICATION)):
            return
        self.reload_data()
        self.thermal_only_box.setVisible(len(capture_run.rig.cameras) > 1)
        self.detail_label.set_message("Loading the gallery…")
        self._stop_event = threading.Event()
        thermal_only = self.thermal_only_box.isChecked() and capture_run.rig.thermal is not None
        controller.device_worker.submit_task(
            partial(self._run_identification, capture_run, thermal_only, self._stop_event),
            on_error=partial(self._show_error, self._stop_event),
        )

    def deactivate_page(self) -> None:
        """Stop identifying."""
        self._stop_event.set()
        self.controller.release_rig(RigOwner.IDENTIFICATION)

    def reload_data(self) -> None:
        """Read the subjects' names again."""
        study = self.controller.study
        self.controller.read_worker.submit_task(
            lambda: {subject.id: format_subject(subject) for subject in study.subjects()},
            self._store_labels,
        )

    def _store_labels(self, labels_by_id: Mapping[str, str]) -> None:
        self._labels_by_id = labels_by_id

    def _restart_identification(self) -> None:
        self.deactivate_page()
        self.activate_page()

    def _run_identification(
        self, capture_run: CaptureRun, thermal_only: bool, stop_event: threading.Event
    ) -> None:
        controller, rig = self.controller, capture_run.rig

        def post_answer(answer: LiveAnswer | None) -> None:
            controller.device_worker.post_callback(
                lambda: None if stop_event.is_set() else self._show_answer(answer)
            )

        def clear_on_disconnect(event: CaptureEvent) -> None:
            if isinstance(event, DeviceDisconnected):
                post_answer(None)

        try:
            with capture_run.identify_live(thermal_only=thermal_only) as identifier:
                while not (stop_event.is_set() or controller.closing_event.is_set()):
                    controller.probe_requested.emit(rig, capture_run.week)
                    answer = retry_on_disconnect(
                        rig,
                        identifier.answer,
                        timeout_s=math.inf,
                        listener=clear_on_disconnect,
                        cancel_event=stop_event,
                    )
                    post_answer(answer)
        finally:
            controller.identification_stopped.emit(rig)
            controller.preview_worker.discard_frames()

    def _show_error(self, stop_event: threading.Event, error: Exception) -> None:
        if not stop_event.is_set():
            self._show_answer(None)
            self.detail_label.set_message(format_error(error), Severity.BAD)

    def _show_answer(self, answer: LiveAnswer | None) -> None:
        identity = answer.identity if answer else None
        severity = Severity.GOOD if identity and identity.subject else Severity.DOUBT
        for modality, view in self.view_row.views.items():
            view.show_face_box(answer.faces.get(modality) if answer else None, severity)
        candidates = identity.candidates if identity else ()
        for index, (name_label, confidence_label) in enumerate(self._candidate_rows):
            candidate = candidates[index] if index < len(candidates) else None
            name_label.setText(self._get_label(candidate.subject) if candidate else "")
            confidence_label.setText(f"{candidate.confidence:.0%}" if candidate else "")
        if answer is None or identity is None:
            self.name_label.set_message("—", Severity.QUIET)
            self.detail_label.set_message("")
            self._trace.clear()
            self._curve.clear()
            return
        if identity.subject:
            self.name_label.set_message(self._get_label(identity.subject), severity)
        elif candidates and answer.settled:
            self.name_label.set_message("Unknown", severity)
        else:
            self.name_label.set_message("Looking…" if candidates else "—", Severity.QUIET)
        is_redundant = identity.subject or identity.message == "Unknown."
        self.detail_label.set_message("" if is_redundant else identity.message)
        self._plot_score(answer.time_s, candidates[0].score if candidates else math.nan)
        if identity.threshold is not None:
            self._threshold_line.setValue(identity.threshold)

    def _plot_score(self, time_s: float, score: float) -> None:
        self._trace.append((time_s, score))
        while self._trace[0][0] < time_s - _TRACE_DURATION_S:
            self._trace.popleft()
        scores = [score for _, score in self._trace]
        max_score = max(1.0, 2 * self._threshold_line.value(), *filter(math.isfinite, scores))
        self._plot.setYRange(0, _SCORE_AXIS_STEP * math.ceil(max_score / _SCORE_AXIS_STEP))
        self._curve.setData([sample_s - time_s for sample_s, _ in self._trace], scores)

    def _get_label(self, subject: str) -> str:
        return self._labels_by_id.get(subject, subject)
