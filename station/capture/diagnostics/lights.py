"""Checks of the lamps through the visible camera, and measurement of that camera's latency."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from drivers.errors import DeviceError
from drivers.interfaces import LAMPS, LampLevels
from drivers.rig import Rig
from drivers.streaming.camera_stream import CameraStream
from drivers.streaming.timeline import TimedFrame
from station.capture.diagnostics.results import Finding, Level
from station.settings.protocol import Protocol

_GRID_SIZE = 24
_MIN_BRIGHTNESS_RISE = 0.015
"""A fraction of full scale: about four grey levels."""
_MAX_LATENCY_S = 1.0
_TRANSITION_COUNT = 8
_ONSET_FRACTION = 0.005
_CONFIRMED_FRACTION = 0.3
_GAMMA = 2.2
_LATENCY_TOLERANCE_MS = 10.0


def check_lights(rig: Rig) -> tuple[list[Finding], float | None]:
    """Check the controller and each lamp. Return the findings, and any measured latency in ms."""
    lights, camera = rig.lights, rig.visible
    if lights.fault:
        return [], None
    findings: list[Finding] = []
    try:
        if not lights.is_manual:
            lights.set_levels({})
        serial = f", serial {lights.info.serial}" if lights.info.serial else ""
        findings.append(Finding("lights", Level.OK, f"{lights.info.model}{serial}"))
        if not rig.settings.has_lamps:
            return findings, None
        if skipped := _check_lamp_visibility(rig):
            return [*findings, skipped], None
        assert camera
        lamp_findings = dict(zip(LAMPS, check_lamps(rig, camera), strict=True))
        findings += lamp_findings.values()
        working = [lamp for lamp, finding in lamp_findings.items() if finding.level is Level.OK]
        if lights.is_manual or camera.settings.stills or not working:
            return findings, None
        # Relays are switched in sequence, so the first lamp's switching time is the most exact.
        latency_s = measure_latency_s(rig, camera, working[0])
        latency_ms = None if latency_s is None else round(1000 * latency_s, 1)
        return [*findings, _check_latency(latency_ms, camera.settings.latency_ms)], latency_ms
    except DeviceError as error:
        return [*findings, Finding.from_error(error)], None
    finally:
        lights.switch_off()


def check_protocol_lighting(rig: Rig, protocol: Protocol) -> Iterator[Finding]:
    """Check that a rig without lamps accepts every lighting of `protocol`."""
    if rig.settings.has_lamps:
        return
    try:
        for condition in protocol.shots:
            rig.lights.set_levels(protocol.get_step(condition).lamps)
    except DeviceError as error:
        yield Finding.from_error(error)
    finally:
        rig.lights.switch_off()


def check_lamps(rig: Rig, camera: CameraStream) -> Iterator[Finding]:
    """Switch on each lamp alone, and check the image: a relay's read-back misses a dead bulb."""
    dark = _capture_settled_blocks(rig, camera, {})
    for lamp in LAMPS:
        change = _capture_settled_blocks(rig, camera, {lamp: 1.0}) - dark
        # Motion darkens as many blocks as it brightens, and a lamp darkens none.
        darker, brighter = np.percentile(change, (20, 80))
        if brighter > _MIN_BRIGHTNESS_RISE + 2 * max(-darker, 0):
            message = f"brightens the image by {255 * brighter:.0f} grey levels"
            yield Finding(f"{lamp} lamp", Level.OK, message)
        else:
            yield Finding(
                f"{lamp} lamp",
                Level.FAILED,
                "does not brighten the image",
                "Check its bulb, its plug and its channel in the rig file, and the lens cap.",
            )


def measure_latency_s(rig: Rig, camera: CameraStream, lamp: str) -> float | None:
    """Return the time from switching `lamp` to the first frame that shows it, or None on timeout.

    The transitions are spread over one frame period, which resolves a fraction of that period.
    """
    clock, lights = rig.clock, rig.lights
    period_s = 1 / (camera.info.rate_hz or 1.0)
    off, on = (
        _compute_luminance(_capture_settled_blocks(rig, camera, levels))
        for levels in ({}, {lamp: 1.0})
    )
    step = on - off
    if step <= 0:
        return None
    brackets_s = []
    for transition in range(_TRANSITION_COUNT):
        frames = camera.iter_frames_after(max(clock.now(), lights.settled_s))
        steady_frames = [next(frames) for _ in range(4)]
        baseline = [
            _compute_luminance(_compute_block_brightness(camera, frame)) for frame in steady_frames
        ]
        onset = max(_ONSET_FRACTION, 3 * float(np.ptp(baseline)) / step)
        phase_s = (
            _get_arrival_s(camera, steady_frames[-1]) + period_s * transition / _TRANSITION_COUNT
        )
        clock.sleep((phase_s - clock.now()) % period_s)
        lights.set_levels({lamp: transition % 2})
        unchanged_s, changed_s = -period_s, None
        for frame in frames:
            delay_s = _get_arrival_s(camera, frame) - lights.switched_s
            if delay_s > _MAX_LATENCY_S:
                return None
            luminance = _compute_luminance(_compute_block_brightness(camera, frame))
            fraction = (luminance - baseline[-1]) / (step if transition % 2 else -step)
            if fraction <= onset:  # Any earlier change was flicker.
                unchanged_s, changed_s = delay_s, None
                continue
            changed_s = delay_s if changed_s is None else changed_s
            if fraction > _CONFIRMED_FRACTION:
                brackets_s.append((unchanged_s, changed_s))
                break
    # A lamp can respond late but never early, so the earliest response is used.
    first_s = min(changed_s for _, changed_s in brackets_s)
    last_s = max((before_s for before_s, _ in brackets_s if before_s < first_s), default=first_s)
    return max((last_s + first_s) / 2, 0.0)


def _check_lamp_visibility(rig: Rig) -> Finding | None:
    """Return a finding if the image cannot confirm the lamps."""
    camera, lights = rig.settings.visible, rig.settings.lights
    if camera is None or rig.visible is None or rig.visible.fault:
        message = "not checked: no visible camera"
        return Finding("lamps", Level.WARNING, message, "Check them by eye.")
    drivers = (camera.driver, lights.driver)
    if "replay" in drivers or drivers.count("simulated") == 1:
        return Finding("lamps", Level.OK, "not checked: they do not light this camera's scene")
    if rig.lights.is_manual and rig.prompt_operator is None:
        remedy = "Run this check at a terminal, and answer its prompts."
        return Finding("lamps", Level.WARNING, "not checked: they are switched by hand", remedy)
    return None


def _check_latency(measured_ms: float | None, configured_ms: float) -> Finding:
    topic = "visible latency"
    if measured_ms is None:
        remedy = "Keep the scene still, and check that settle_s covers the lamps' rise time."
        return Finding(topic, Level.WARNING, "no lamp transition was seen within 1 s", remedy)
    message = f"{measured_ms:.0f} ms with the lamp's own delay; the rig file has {configured_ms:g}"
    if abs(measured_ms - configured_ms) <= _LATENCY_TOLERANCE_MS:
        return Finding(topic, Level.OK, message)
    remedy = f"Set latency_ms: {measured_ms:.0f} under visible in the rig file."
    return Finding(topic, Level.WARNING, message, remedy)


def _capture_settled_blocks(
    rig: Rig, camera: CameraStream, levels: LampLevels
) -> NDArray[np.float64]:
    rig.lights.set_levels(levels)
    # The latency is not known yet, so wait much longer than latency_ms.
    margin_s = 0.0 if camera.settings.stills else 0.25
    rig.clock.sleep(rig.lights.settled_s + margin_s - rig.clock.now())
    return _compute_block_brightness(camera, next(camera.iter_frames_after(rig.clock.now())))


def _get_arrival_s(camera: CameraStream, frame: TimedFrame) -> float:
    return frame.exposed_s + camera.settings.latency_ms / 1000


def _compute_block_brightness(camera: CameraStream, frame: TimedFrame) -> NDArray[np.float64]:
    """Return the brightness from 0 to 1 on a coarse grid."""
    pixels = frame.pixels
    stride = max(min(pixels.shape[:2]) // (4 * _GRID_SIZE), 1)
    sample = np.atleast_3d(pixels[::stride, ::stride]).mean(axis=2)
    rows, columns = len(sample) // 4, sample.shape[1] // 4
    blocks = sample[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4).mean(axis=(1, 3))
    return np.asarray(blocks / (2**camera.info.bit_depth - 1))


def _compute_luminance(blocks: NDArray[np.float64]) -> float:
    return float(np.mean(blocks**_GAMMA))
