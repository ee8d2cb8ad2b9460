"""The Qt application around the console's window."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from station.console import theme
from station.console.controller import ConsoleController
from station.console.pages.welcome import StudyChoice, WelcomeDialog, add_recent_study, open_study
from station.console.runtime import GuiGarbageCollector
from station.console.window import ConsoleWindow
from station.demo.scenario import DemoScenario
from station.signals import register_stop_handler


def create_application() -> QApplication:
    """Return the themed application, creating it on the first call."""
    app = QApplication.instance() or QApplication(["Station"])
    assert isinstance(app, QApplication)
    if not app.styleSheet():
        theme.apply_theme(app)
    return app


def create_garbage_collector(controller: ConsoleController) -> GuiGarbageCollector:
    """Return a collector that defers full collections while a background task runs."""
    return GuiGarbageCollector(is_busy=lambda: controller.background_worker.pending_count > 0)


def connect_scenario(controller: ConsoleController, scenario: DemoScenario) -> None:
    """Subscribe `scenario` to `controller`."""
    for signal, slot in (
        (controller.run_polled, scenario.record_arrivals),
        (controller.visit_started, scenario.inject_mistake),
        (controller.shot_triggered, scenario.clear_fault),
        (controller.probe_requested, scenario.rotate_probe_subject),
        (controller.identification_stopped, scenario.remove_probe_subject),
    ):
        # Qt holds a bound method weakly, and the partial keeps `scenario` alive.
        signal.connect(partial(slot), Qt.ConnectionType.DirectConnection)


def open_window(choice: StudyChoice) -> ConsoleWindow:
    """Return a window on the chosen study, with its scenario connected or its setup begun."""
    window = ConsoleWindow(choice.study)
    if choice.scenario_seed is None:
        add_recent_study(choice.study.path)
    else:
        connect_scenario(window.controller, DemoScenario(choice.study.record, choice.scenario_seed))
    if choice.is_new:
        window.open_setup(choice.preset)
    return window


def run_console(path: Path | None, scenario_seed: int | None) -> Path | None:
    """Run the event loop until the window closes. See `launch_console`."""
    app = create_application()
    choice = (
        StudyChoice(open_study(path), scenario_seed=scenario_seed) if path else _ask_for_study()
    )
    if choice is None:
        return None
    with choice.study as study:
        window = open_window(choice)
        window.showMaximized()
        register_stop_handler(lambda _: window.force_close(), "SIGINT")
        with create_garbage_collector(window.controller):
            try:
                app.exec()
            finally:
                window.controller.close()
        return study.path


def _ask_for_study() -> StudyChoice | None:
    dialog = WelcomeDialog()
    dialog.exec()
    return dialog.choice
