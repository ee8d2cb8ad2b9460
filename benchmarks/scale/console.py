"""Through the console: the time from a key to its outcome on screen, and the stalls meanwhile.

With no display, set QT_QPA_PLATFORM=offscreen.
"""

import os
import time
from contextlib import contextmanager
from functools import partial

from benchmarks.console import StallMonitor, measure_opening
from station import Study
from station.console.application import create_garbage_collector
from tests.support.console_driver import ConsoleDriver, process_events, wait_until

_TIMEOUT_S = 4 * 3600


def run_measurements(directory, is_selected, report_figure):
    @contextmanager
    def measure_block(name):
        start_s, monitor = time.perf_counter(), StallMonitor()
        yield
        report_figure(name, f"{time.perf_counter() - start_s:.2f} s; stalls: {monitor.stop()}")

    study_path = directory / "study"
    os.environ["XDG_CONFIG_HOME"] = str(directory)  # for the list of recent studies
    with Study.open(study_path) as study:
        study.set_rig("simulated")
    if is_selected("open"):
        report_figure("open, to a filled Review page", f"{measure_opening(study_path):.1f} s")
    with ConsoleDriver(study_path) as console, create_garbage_collector(console.controller):
        console.start_session()
        with measure_block("train, from images, in the background"):
            wait_until(lambda: not console.controller.background_worker.pending_count, _TIMEOUT_S)
        for name, action in _ACTIONS.items():
            if is_selected(name):
                action(console, directory, partial(measure_block, name))


def _show_page(console, key):
    console.run_command(key)
    process_events(300)


def _measure_page(key, console, directory, measure_block):
    with measure_block():
        console.run_command(key)


def _measure_shot(console, directory, measure_block):
    _show_page(console, "F2")
    console.open_visit("S0005")
    console.capture_shot()
    if console.state.is_held:  # The stored crops are not of the simulated camera.
        console.run_command("Alt+L")
    process_events(1500)
    with measure_block():
        console.capture_shot()
    console.capture.visit_controller.end_visit()
    console.wait_until_idle()


def _measure_identification(console, directory, measure_block):
    console.scene.seat("S0006", 3)
    name_label = console.window.identify.name_label
    with measure_block():
        console.press_keys("F3")
        wait_until(lambda: name_label.text().strip("—✓? ") not in ("", "Looking…"))
    _show_page(console, "F1")
    console.scene.leave()


def _select_first_visit(console, subject):
    _show_page(console, "F4")
    console.scan_barcode(subject)
    console.run_command("Home")


def _measure_relabel(console, directory, measure_block):
    _select_first_visit(console, "S0002")
    console.run_command("Alt+L")
    with measure_block():
        console.submit_dialog(["Tab", "Ctrl+A"], "40", ["Tab", "Tab"], "benchmark")


def _measure_withdrawal(console, directory, measure_block):
    _select_first_visit(console, "S0003")
    console.press_keys("Alt+Del")
    question = wait_until(lambda: console.dialog)
    with measure_block():
        console.scan_barcode("S0003")
        wait_until(lambda: console.dialog not in (None, question), _TIMEOUT_S)
    console.dialog.accept()


def _measure_rates(console, directory, measure_block):
    with measure_block():
        console.run_command("F5")
        wait_until(lambda: not console.window.finish.rates_panel.task.is_running, _TIMEOUT_S)


def _measure_task(key, output_name, console, directory, measure_block):
    page = console.window.finish
    _show_page(console, "F5")
    page.rates_panel.task.cancel_task()
    wait_until(lambda: not console.controller.background_worker.pending_count, _TIMEOUT_S)
    console.press_keys(key)
    with measure_block():
        console.submit_dialog(["Ctrl+A"], str(directory / output_name))
        wait_until(lambda: not page.task.is_running, _TIMEOUT_S)
    if page.task.outcome_label.text().startswith("✕"):
        raise SystemExit(page.task.outcome_label.text())


_ACTIONS = {
    "queue": partial(_measure_page, "F2"),
    "trigger to verdict": _measure_shot,
    "identify, to a settled answer": _measure_identification,
    "people": partial(_measure_page, "F9"),
    "review": partial(_measure_page, "F4"),
    "evaluate, rank-1 by week": _measure_rates,
    "report": partial(_measure_task, "Alt+R", "report.html"),
    "export folder": partial(_measure_task, "Alt+E", "out"),
    "backup": partial(_measure_task, "Alt+B", "copy"),
    "relabel": _measure_relabel,
    "withdraw": _measure_withdrawal,
}
