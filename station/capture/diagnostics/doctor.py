"""The check before a session: every device, the optics, the calibration and the disk."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from drivers.clock import SystemClock, VirtualClock
from drivers.rig import Rig
from sessions.errors import StudyError
from sessions.model import Progress
from station.capture.devices import create_rig
from station.capture.diagnostics.cameras import check_shutter, monitor_cameras
from station.capture.diagnostics.geometry import check_calibration, check_optics
from station.capture.diagnostics.lights import check_lights, check_protocol_lighting
from station.capture.diagnostics.results import DiagnosticReport, Finding, Level
from station.capture.diagnostics.support_report import validate_report_path, write_support_report
from station.context import StudyContext
from station.errors import StationError

MAX_SOAK_S = 7 * 24 * 3600
_MIN_MONITOR_S = 2.0
_MIN_REMAINING_VISITS = 60


def run_diagnostics(
    context: StudyContext,
    *,
    soak_s: float = 0.0,
    report_path: Path | None = None,
    prompt_operator: Callable[[str], object] | None = None,
    progress: Progress | None = None,
) -> DiagnosticReport:
    """Open the available devices of the study's rig, run `diagnose_rig`, and close them.

    If `report_path` is given, a support report is written there, whatever the results.
    """
    if report_path:
        validate_report_path(report_path)
    is_real = context.rig is not None and context.rig.needs_real_time
    rig = create_rig(
        context, SystemClock() if is_real or soak_s else VirtualClock(), prompt_operator
    )
    with ExitStack() as stack:
        if is_real:  # The lamps must not switch during another process's visit.
            stack.enter_context(context.record.lock_study("check of the devices"))
        with closing(rig):
            rig.open_available_devices()
            results = diagnose_rig(context, rig, soak_s=soak_s, progress=progress)
        if report_path:
            write_support_report(report_path, context.path, rig, results)
        return results


def diagnose_rig(
    context: StudyContext, rig: Rig, *, soak_s: float = 0.0, progress: Progress | None = None
) -> DiagnosticReport:
    """Check an open `rig` between visits. This switches the lamps, and leaves them off.

    The cameras are monitored for `soak_s` seconds, and for at least two.
    """
    if not 0 <= soak_s <= MAX_SOAK_S:
        raise StationError(f"The soak must last from 0 to {MAX_SOAK_S} seconds, not {soak_s:g}.")
    rig.wait_for_reconnect(0)
    findings = list(map(Finding.from_error, rig.faults))
    monitors = monitor_cameras(rig, max(soak_s, _MIN_MONITOR_S), progress)
    statistics = {modality: monitor.statistics for modality, monitor in monitors.items()}
    for monitor in monitors.values():
        findings += monitor.iter_findings()
    if rig.thermal and not rig.thermal.fault and rig.thermal.info.driver != "replay":
        findings += check_shutter(rig.thermal, context.settings.quality.max_ghost_contrast)
    light_findings, latency_ms = check_lights(rig)
    visit_count = context.record.visits.estimate_remaining_visits(len(context.protocol.shots))
    findings += [
        *light_findings,
        *check_protocol_lighting(rig, context.protocol),
        *check_optics(rig, context.settings.quality),
        *check_calibration(context, rig),
        *_check_simulated_flag(context, rig),
        _check_disk_space(visit_count),
    ]
    unique_findings = tuple(dict.fromkeys(findings))
    return DiagnosticReport(unique_findings, statistics, latency_ms, visit_count, rig.simulated)


def _check_simulated_flag(context: StudyContext, rig: Rig) -> Iterator[Finding]:
    try:
        context.record.shots.check_simulated_flag(rig.simulated)
    except StudyError as error:
        yield Finding("study", Level.FAILED, "it would mix simulated and real shots", str(error))


def _check_disk_space(visit_count: int) -> Finding:
    message = f"space for {visit_count:,} more visits"
    if visit_count >= _MIN_REMAINING_VISITS:
        return Finding("disk", Level.OK, message)
    level = Level.WARNING if visit_count else Level.FAILED
    return Finding("disk", level, message, "Free some space, or move the study to a larger disk.")
