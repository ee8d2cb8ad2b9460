"""The first dialog when no study is named: recent studies, a new study, or the demo."""

import itertools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from PySide6.QtCore import QSettings, Qt
from PySide6.QtWidgets import QDialog, QFileDialog, QListWidget, QRadioButton

from sessions.model import Progress
from station.console.theme import Severity
from station.console.widgets.basic import (
    Label,
    Message,
    create_column,
    create_command,
    create_note,
    create_row,
)
from station.console.widgets.forms import Fields, FormDialog, PathEdit
from station.console.widgets.progress_task import ProgressTask
from station.console.workers import SerialWorker
from station.demo import semester
from station.study import Study

_RECENT_STUDIES_KEY = "recent_studies"
_MAX_RECENT_COUNT = 8
DEMO_SUBJECT_COUNT = 8
DEMO_WEEK_COUNT = 2
_PRESETS = {
    "&Detect and choose my devices": None,
    "A &webcam, with no thermal camera and no lamps": "webcam",
    "The &simulator, to practise": "simulated-small",
}


@dataclass(frozen=True)
class StudyChoice:
    """An open study, and how the console should start on it.

    Attributes:
        is_new: The study has no rig yet, so the console begins with the setup.
        preset: The shipped rig that the setup starts from.
        scenario_seed: Seed of the demo's scenario, or None for no scenario.
    """

    study: Study
    is_new: bool = False
    preset: str | None = None
    scenario_seed: int | None = None


def open_study(path: Path) -> Study:
    """Open the study at `path` and read its protocol, which the pages need."""
    study = Study.open(path)
    try:
        _ = study.protocol
    except BaseException:
        study.close()
        raise
    return study


def _open_user_settings() -> QSettings:
    return QSettings(
        QSettings.Format.IniFormat, QSettings.Scope.UserScope, "face-station", "console"
    )


def list_recent_studies() -> list[str]:
    """Return the paths of this user's recently opened studies, the latest first."""
    return cast(list[str], _open_user_settings().value(_RECENT_STUDIES_KEY, [], list))


def add_recent_study(path: Path) -> None:
    """Make `path` the first of the recent studies."""
    paths = [*dict.fromkeys([str(path.absolute()), *list_recent_studies()])]
    _open_user_settings().setValue(_RECENT_STUDIES_KEY, paths[:_MAX_RECENT_COUNT])


class WelcomeDialog(QDialog):
    """Opens or creates a study.

    Attributes:
        choice: The result, once the dialog is accepted. The caller closes its study.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("Station")
        self.setMinimumWidth(620)
        self.choice: StudyChoice | None = None
        self._worker = SerialWorker("welcome", lambda _: None)
        self.task = ProgressTask(self._worker, shortcut="")
        self.recent_list = QListWidget()
        self.recent_list.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.recent_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.recent_list.addItems(list_recent_studies())
        self.recent_list.setCurrentRow(0)
        self.recent_list.itemActivated.connect(lambda item: self._open_recent_study(item.text()))
        has_recent = self.recent_list.count() > 0
        recent_widgets = (
            (Label("RECENT STUDIES", "caption"), self.recent_list) if has_recent else ()
        )
        self.new_button = create_command(
            self, "New study…", "Alt+N", self._prompt_new_study, primary=not has_recent
        )
        button_row = create_row(
            self.new_button,
            create_command(self, "Open…", "Alt+O", self._prompt_existing_study),
            create_command(self, "Try the demo", "Alt+D", self._create_demo),
        )
        self.setLayout(
            create_column(
                Label("Station", "prompt"),
                create_note("A study is one folder, with its settings, catalogue and images."),
                *recent_widgets,
                button_row,
                self.task,
                margin=20,
                spacing=12,
            )
        )
        self.finished.connect(self._worker.close)

    def _open_recent_study(self, path: str) -> None:
        self._start_task("Opening", lambda _: StudyChoice(open_study(Path(path))))

    def _create_demo(self) -> None:
        self._start_task("Simulating the first weeks", _create_demo_study)

    def _start_task(self, label: str, task: Callable[[Progress], StudyChoice]) -> None:
        if not self.task.is_running:
            self.task.start_task(label, task, self._accept_choice)

    def _accept_choice(self, choice: StudyChoice) -> Message:
        self.choice = choice
        self.accept()
        return "", Severity.PLAIN

    def _prompt_existing_study(self) -> None:
        path_edit = PathEdit(QFileDialog.FileMode.Directory, placeholder="The study's folder")

        def submit_form(dialog: FormDialog) -> None:
            path = path_edit.get_path()
            self._submit_form(dialog, lambda: StudyChoice(open_study(path)))

        FormDialog(self, "Open a study", "", {"Folder": path_edit}, "Open", submit_form).open()

    def _prompt_new_study(self) -> None:
        path_edit = PathEdit(QFileDialog.FileMode.AnyFile, Path.home() / "face-study")
        path_edit.line_edit.selectAll()
        buttons = {QRadioButton(text): preset for text, preset in _PRESETS.items()}
        next(iter(buttons)).setChecked(True)

        def submit_form(dialog: FormDialog) -> None:
            path = path_edit.get_path()
            preset = next(preset for button, preset in buttons.items() if button.isChecked())

            def create_study() -> StudyChoice:
                Study.create(path).close()
                return StudyChoice(open_study(path), is_new=True, preset=preset)

            self._submit_form(dialog, create_study)

        fields: Fields = {"Folder": path_edit, "Devices": create_column(*buttons)}
        text = "Choose a new or empty folder. The setup of the devices follows."
        FormDialog(self, "New study", text, fields, "Create", submit_form).open()

    def _submit_form(self, dialog: FormDialog, task: Callable[[], StudyChoice]) -> None:
        def accept_choice(choice: StudyChoice) -> None:
            dialog.finish_submission()
            self._accept_choice(choice)

        self._worker.submit_task(task, accept_choice, dialog.show_error)


def _create_demo_study(progress: Progress) -> StudyChoice:
    directory = Path(tempfile.mkdtemp(prefix="station-demo-"))
    visit_numbers = itertools.count(1)
    with semester.create_demo_study(directory, DEMO_SUBJECT_COUNT, seed=0) as study:
        semester.run_weeks(
            study,
            DEMO_WEEK_COUNT,
            on_visit=lambda _: progress(next(visit_numbers), DEMO_SUBJECT_COUNT * DEMO_WEEK_COUNT),
        )
    return StudyChoice(open_study(directory), scenario_seed=0)
