"""Conversion of an acquired frame pair to the encoded files and metadata that the record stores."""

from dataclasses import replace
from datetime import timedelta

from drivers.rig import Rig
from drivers.streaming.camera_stream import CameraStream
from drivers.streaming.timeline import TimedFrame
from sessions.formats.png import encode_png
from sessions.model import CaptureMetadata, FrameMetadata, NewImage, NewShot
from station.algorithms.geometry.calibration import get_image_size
from station.calibration import store
from station.capture.acquirer import AcquiredBurst
from station.capture.pairing import FramePair, get_pair_gap_s
from station.context import StudyContext


def build_shot(context: StudyContext, rig: Rig, label: NewShot, burst: AcquiredBurst) -> NewShot:
    """Complete `label`, which has the subject, week, condition and operator, from `burst`."""
    pair = burst.pair
    exposed_s = min(frame.exposed_s for frame in pair.values())
    taken_at = rig.clock.utc() - timedelta(seconds=rig.clock.now() - exposed_s)
    visit = context.record.visits.get_visit(label.subject, label.week)
    calibration_id = None
    if is_registered(rig):
        sizes = get_image_size(pair["visible"].pixels), get_image_size(pair["thermal"].pixels)
        calibration_id, _ = store.get_current_calibration(context, *sizes)
    prompt = context.protocol.get_step(label.condition).prompt
    metadata = replace(
        _add_device_metadata(label.capture, rig, burst, prompt),
        indoors_s=visit.get_indoors_s(taken_at) if visit else None,
        calibration=calibration_id,
    )
    return replace(
        label,
        images=_encode_images(rig, pair),
        taken_at=taken_at,
        simulated=rig.simulated,
        capture=metadata,
    )


def is_registered(rig: Rig) -> bool:
    """Return whether `rig` has two cameras that see one scene."""
    full_frame_cameras = [camera for camera in rig.cameras.values() if not camera.settings.aligned]
    return rig.settings.registered and len(full_frame_cameras) == 2


def _encode_images(rig: Rig, pair: FramePair) -> dict[str, NewImage]:
    images = {
        modality: NewImage(
            frame.native.data if frame.native else encode_png(frame.pixels),
            frame.native.suffix if frame.native else ".png",
            get_image_size(frame.pixels),
            aligned=rig.cameras[modality].settings.aligned,
            sidecar=(frame.sidecar.data, frame.sidecar.suffix) if frame.sidecar else None,
        )
        for modality, frame in pair.items()
    }
    if scan := rig.scene and rig.scene.render_range_scan():
        images["range"] = NewImage(
            encode_png(scan.counts),
            ".png",
            get_image_size(scan.counts),
            landmarks=scan.landmarks,
            mm_per_count=scan.mm_per_count,
            mm_per_pixel=scan.mm_per_pixel,
        )
    return images


def _add_device_metadata(
    metadata: CaptureMetadata, rig: Rig, burst: AcquiredBurst, prompt: str
) -> CaptureMetadata:
    pair = burst.pair
    thermal = pair.get("thermal")
    extra = {
        "prompt": prompt,
        "lights": f"{rig.lights.info.model} {rig.lights.info.serial or ''}".strip(),
        "trigger_s": burst.trigger_s,
        "lamps_settled_s": rig.lights.settled_s,
        "exposed_s": {modality: frame.exposed_s for modality, frame in pair.items()},
    }
    if is_registered(rig):
        # Stored with the shot, so that reprocessing does not depend on later edits of rig.yaml.
        extra["optics"] = rig.settings.optics.model_dump()
    return replace(
        metadata,
        frames={
            modality: _build_frame_metadata(rig.cameras[modality], frame)
            for modality, frame in pair.items()
        },
        pair_gap_ms=1000 * get_pair_gap_s(pair) if len(pair) > 1 else None,
        since_correction_s=thermal.since_correction_s if thermal else None,
        lamps=dict(rig.lights.levels),
        extra=extra,
    )


def _build_frame_metadata(camera: CameraStream, frame: TimedFrame) -> FrameMetadata:
    info = camera.info
    return FrameMetadata(
        model=info.model,
        serial=info.serial or "",
        settings={"driver": info.driver, "latency_ms": camera.settings.latency_ms, **info.settings},
        bit_depth=info.bit_depth,
        kelvin_per_count=info.kelvin_per_count,
        kelvin_offset=info.kelvin_offset,
        frame_id=frame.frame_id,
        device_time_s=None if frame.device_time_ns is None else frame.device_time_ns / 1e9,
        host_time_s=frame.host_time_s,
    )
