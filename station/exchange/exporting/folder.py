"""The `folder` export: raw files, co-registered pairs, and a manifest that imports with no loss."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from sessions.formats.decoding import load_pixels
from sessions.model import Consent, Shot
from sessions.parallel import ProgressRange, iter_with_progress, map_parallel
from station.algorithms.geometry.warping import warp_image
from station.exchange.calibrations import (
    CALIBRATIONS_FILE,
    ExportedCalibration,
    serialise_calibrations,
)
from station.exchange.exporting.context import LABEL_COLUMNS, ExportContext, WriteResult
from station.exchange.exporting.image_files import (
    encode_derived_png,
    encode_raw_image,
    read_verified_image,
)
from station.exchange.exporting.temperatures import (
    CONVERSION_GUIDE,
    format_scale_cells,
    get_shot_scale,
)
from station.exchange.manifest import (
    ANALYSIS_JSON,
    CAPTURE_JSON,
    CHECKS_JSON,
    COVARIATE_PREFIX,
    KNOWN_COLUMNS,
)

_GUIDE = f"""\
- `manifest.csv` has a row for each shot. `station import` reads it back. Eyes are `x1 y1 x2 y2`
  in the upright image, the image-left eye first, and an integer is a pixel's centre. Text that a
  spreadsheet would run as a formula has an apostrophe in front. Where an operator corrected eyes
  that came with an image, `*_original_eyes` holds those.
- `raw/` holds the images with their values unchanged. Camera metadata is removed, except the
  orientation and the ICC profile: `*_sha256` is of the file here, `*_source_sha256` of the study's.
  A FLIR file's sensor counts, a palette's indices and a HEIC photograph are PNG files here, and a
  matrix of temperatures is a floating-point TIFF.
- Where a thermal image has a known temperature,
  {CONVERSION_GUIDE}.
- `coregistered/`, where present, holds each visible image warped into the frame of its thermal
  image by `transform` (3×3, by rows).
- `calibrations.json` holds the calibrations that the rows name.
"""

Cells = dict[str, object]
"""Part of a manifest row, by column."""


def write_folder(context: ExportContext) -> WriteResult:
    """Write every image of every shot, with all of its metadata."""
    file_cells = map_parallel(
        partial(_write_images, context),
        context.shots,
        ProgressRange(context.progress, 0, 0.9),
        context.choose_worker_count(),
    )
    header = (*KNOWN_COLUMNS, *(COVARIATE_PREFIX + name for name in context.disclosure.covariates))
    context.directory.write_csv("manifest.csv", header, _iter_manifest_rows(context, file_cells))
    calibrations = serialise_calibrations(_list_calibrations(context))
    context.directory.write_file(CALIBRATIONS_FILE, calibrations)
    return WriteResult(context.shots, (), _GUIDE)


def _write_images(context: ExportContext, shot: Shot) -> Cells:
    """Write the images of `shot`, and return their paths and checksums."""
    cells: Cells = {}
    stem, thermal = context.get_file_stem(shot), shot.images.get("thermal")
    for modality, image in shot.images.items():
        data = read_verified_image(shot, modality)
        exported, suffix = encode_raw_image(image, modality, data)
        cells[modality] = path = f"raw/{stem}_{modality}{suffix}"
        known_sha256 = image.sha256 if exported is data else None
        cells[f"{modality}_sha256"] = context.directory.write_file(path, exported, known_sha256)
        cells[f"{modality}_source_sha256"] = image.sha256
        if modality == "visible" and thermal and (transform := context.get_transform(shot)):
            warped = warp_image(load_pixels(image, modality, data), transform, thermal.size)
            cells["coregistered"] = path = f"coregistered/{stem}_visible.png"
            context.directory.write_file(path, encode_derived_png(warped, image, modality, data))
    return cells


def _iter_manifest_rows(
    context: ExportContext, file_cells: Sequence[Cells]
) -> Iterator[list[object]]:
    visits, disclosure = context.record.visits, context.disclosure
    days = {session.week: " ".join(map(str, session.days)) for session in visits.list_sessions()}
    settled_visits = {visit.uuid for visit in visits.list_visits() if visit.settled}
    consent_cells = {key: _get_consent_cells(s.consent) for key, s in disclosure.subjects.items()}
    shots = iter_with_progress(context.shots, ProgressRange(context.progress, 0.9, 1))
    for shot, files in zip(shots, file_cells, strict=True):
        checks = tuple(map(disclosure.redact_check, shot.checks))
        cells = {
            **dict(zip(LABEL_COLUMNS, context.get_labels(shot), strict=True)),
            **files,
            **consent_cells[shot.subject],
            **format_scale_cells(get_shot_scale(shot)),
            **_get_geometry_cells(shot),
            "tags": " ".join(shot.tags),
            "time": shot.taken_at and shot.taken_at.isoformat(),
            "session_days": days.get(shot.week),
            "status": shot.status.value,
            "disputed": "yes" if shot.disputed else "no",
            "settled": "yes" if shot.visit in settled_visits and not shot.disputed else "no",
            "override": disclosure.redact_reason(shot.override),
            "capture_facts": CAPTURE_JSON.dump_json(
                disclosure.redact_capture(shot.capture)
            ).decode(),
            "analysis": shot.analysis and ANALYSIS_JSON.dump_json(shot.analysis).decode(),
            "checks": CHECKS_JSON.dump_json(checks).decode() if checks else None,
        }
        yield [*map(cells.get, KNOWN_COLUMNS), *disclosure.get_covariates(shot)]


def _get_consent_cells(consent: Consent) -> Cells:
    return {
        "scopes": " ".join(sorted(consent.scopes)),
        "consent_form": consent.form_version,
        "consent_date": consent.signed_on,
        "retain_until": consent.retain_until,
    }


def _get_geometry_cells(shot: Shot) -> Cells:
    aligned = [modality for modality, image in shot.images.items() if image.aligned]
    eye_sources = {modality: shot.eyes_by(modality) for modality in ("visible", "thermal")}
    cells: Cells = {
        "aligned": "yes" if len(aligned) == len(shot.images) else " ".join(aligned) or "no",
        "visible_eyes": _format_numbers(shot.eyes("visible")),
        "thermal_eyes": _format_numbers(shot.eyes("thermal")),
        "eyes_by": "; ".join(
            f"{modality}: {source}" for modality, source in eye_sources.items() if source
        ),
    }
    for modality in shot.corrected_eyes:
        cells[f"{modality}_original_eyes"] = _format_numbers(shot.images[modality].eyes)
    if scan := shot.images.get("range"):
        cells["range_landmarks"] = _format_numbers(scan.landmarks)
        cells["range_mm_per_count"] = scan.mm_per_count
        cells["range_mm_per_pixel"] = scan.mm_per_pixel
    if analysis := shot.analysis:
        cells["faults"] = " ".join(fault.code for fault in analysis.faults)
        cells["transform"] = _format_numbers(
            value for row in analysis.transform or () for value in row
        )
        cells["residual_px"] = analysis.residual_px
        cells["calibration"] = analysis.calibration
    return cells


def _format_numbers(values: Iterable[float] | None) -> str:
    """Join `values` with every digit, so that they are parsed back exactly."""
    return " ".join(repr(float(value)).removesuffix(".0") for value in values or ())


def _list_calibrations(context: ExportContext) -> list[ExportedCalibration]:
    """Return the calibrations that the exported shots refer to, oldest first."""
    referenced_ids = {shot.capture.calibration for shot in context.shots}
    referenced_ids |= {shot.analysis.calibration for shot in context.shots if shot.analysis}
    stored = context.record.calibrations.list_calibrations(local=None)
    return [
        ExportedCalibration(
            id=calibration.id,
            created_at=calibration.created_at,
            operator=context.disclosure.redact_operator(calibration.operator),
            override=context.disclosure.redact_reason(calibration.override),
            data=dict(calibration.data),
        )
        for calibration in sorted(stored, key=lambda each: (each.created_at, each.id))
        if calibration.id in referenced_ids
    ]
