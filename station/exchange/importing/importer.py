"""Importing the shots of a manifest or a directory into a study, in one transaction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

from sessions.formats.palettes import parse_palette
from sessions.formats.tables import RowErrorCollector
from sessions.formats.thermal import parse_thermal_unit
from sessions.model import CAMERA_MODALITIES, Progress
from sessions.parallel import ProgressRange, map_parallel
from sessions.record import Record
from sessions.storage.redaction import GeneratedText
from sessions.validation import parse_scopes
from sessions.worker_pool import map_with_workers
from station.analysis.analyser import MIN_POOL_SHOT_COUNT
from station.analysis.reprocess import reanalyse_shots
from station.context import StudyContext
from station.errors import StationError
from station.exchange.calibrations import read_calibrations
from station.exchange.importing.admission import HashedRow, ImportPlan, plan_import
from station.exchange.importing.amendments import (
    ImportCorrection,
    find_corrections,
    restore_corrections,
)
from station.exchange.importing.csu_lists import is_eye_file, read_eye_file
from station.exchange.importing.directories import find_manifest, read_directory
from station.exchange.importing.loading import RowLoader, hash_row
from station.exchange.importing.results import ImportResult, PreviewRow
from station.exchange.importing.weeks import assign_times_and_weeks
from station.exchange.manifest import Manifest, ManifestRow, read_manifest

__all__ = ["ImportResult", "import_shots"]

_PREVIEW_ROW_COUNT = 10


def import_shots(
    context: StudyContext,
    path: Path | str,
    *,
    pattern: str | None = None,
    modality: str | None = None,
    scopes: str | Iterable[str] | None = None,
    allow_repeats: bool = False,
    thermal_unit: str = "",
    palette: str = "",
    columns: Mapping[str, str] | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    image_directory: Path | None = None,
    lists: Mapping[str, Path] | None = None,
    dry_run: bool = False,
    operator: str = "",
    progress: Progress | None = None,
) -> ImportResult:
    """Import a manifest, a directory or a CSU eye file, as `Study.import_shots` documents."""
    path = Path(path)
    reading, hashing, loading, storing = (
        ProgressRange(progress, *span) for span in pairwise((0, 0.05, 0.1, 0.95, 1))
    )
    stated_scopes = None if scopes is None else parse_scopes(scopes)
    if modality not in (None, *CAMERA_MODALITIES):
        raise StationError(f"modality is {modality!r}. Use {' or '.join(CAMERA_MODALITIES)}.")
    if pattern and not path.is_dir():
        raise StationError(f"{path} is not a directory, so it takes no --pattern.")
    table_path = None if pattern else find_manifest(path) if path.is_dir() else path
    if is_eye_file(path):
        manifest = read_eye_file(path, image_directory, lists or {}, modality or "visible")
    elif image_directory or lists:
        raise StationError(f"{path} is not a CSU eye file, so it takes no --images or --list.")
    elif table_path is None:
        manifest = read_directory(path, pattern, modality, day_first)
    else:
        manifest = read_manifest(
            table_path,
            columns=columns,
            day_first=day_first,
            encoding=encoding,
            sheet=sheet,
            progress=reading,
        )
    rows = _apply_thermal_defaults(manifest.rows, thermal_unit, palette)

    record, errors = context.record, RowErrorCollector(manifest.path, manifest.row_labels)
    calibrations = read_calibrations(manifest, record)
    hashed_rows = list(filter(None, map_parallel(partial(hash_row, errors=errors), rows, hashing)))
    if not hashed_rows:
        errors.raise_if_any()
    hashed_rows = assign_times_and_weeks(hashed_rows, record.visits.list_sessions(), errors)
    plan = plan_import(record, hashed_rows, stated_scopes, allow_repeats, errors)
    corrections = find_corrections(record, plan.present, errors)
    loader = RowLoader(context, _find_shared_hashes(hashed_rows), errors)
    if dry_run:
        for shot_id, hashed_row in islice(plan.new.items(), _PREVIEW_ROW_COUNT):
            loader.load_shot(shot_id, hashed_row)
        errors.raise_if_any()
        preview = tuple(
            _build_preview(each.row, manifest) for each in hashed_rows[:_PREVIEW_ROW_COUNT]
        )
        return replace(
            _build_result(manifest, plan, corrections, loader), dry_run=True, preview=preview
        )

    with record.shots.open_import_batch(operator=operator, progress=storing) as batch:

        def stage_shot(shot_id: str) -> None:
            row = plan.new[shot_id].row
            if shot := loader.load_shot(shot_id, plan.new[shot_id]):
                batch.add_shot(shot, order=row.number, adds_session_day=False)

        is_large = len(plan.new) >= MIN_POOL_SHOT_COUNT
        map_with_workers(stage_shot, list(plan.new), loading, uses_processes=is_large)
        errors.raise_if_any()
        for subject in plan.new_subjects:
            batch.add_subject(subject, allow_withdrawn_id=True)
        batch.add_commit_hook(partial(_complete_import, record, plan, corrections, operator))
        for calibration in calibrations if plan.new else ():
            batch.add_commit_hook(partial(calibration.add_to_record, record))
    if changed_ids := [each.shot.uuid for each in corrections if each.needs_analysis]:
        reanalyse_shots(context, record.shots.list_shots(uuids=changed_ids, status=None))
    if not plan.new:
        storing(1, 1)
    return _build_result(manifest, plan, corrections, loader)


def _apply_thermal_defaults(
    rows: Sequence[ManifestRow], thermal_unit: str, palette: str
) -> Sequence[ManifestRow]:
    """Return `rows` with the unit and palette options on each thermal image that states none."""
    try:
        unit, palette = parse_thermal_unit(thermal_unit), parse_palette(palette)
    except ValueError as error:
        raise StationError(f"{error}.") from error

    def apply_defaults(row: ManifestRow) -> ManifestRow:
        if (image := row.images.get("thermal")) is None:
            return row
        hints = replace(image.hints, matrix_unit=unit, palette=image.hints.palette or palette)
        return replace(row, images={**row.images, "thermal": replace(image, hints=hints)})

    return list(map(apply_defaults, rows)) if unit or palette else rows


def _find_shared_hashes(hashed_rows: Sequence[HashedRow]) -> set[str]:
    subjects_by_hash = defaultdict(set)
    for hashed_row in hashed_rows:
        for sha256 in hashed_row.hashes.values():
            subjects_by_hash[sha256].add(hashed_row.row.subject)
    return {sha256 for sha256, subjects in subjects_by_hash.items() if len(subjects) > 1}


def _complete_import(
    record: Record, plan: ImportPlan, corrections: Sequence[ImportCorrection], operator: str
) -> None:
    """Write all that is not a shot or a subject, in the transaction of the import."""
    for subject_id, consent in plan.first_consents.items():
        record.subjects.update_subject(
            subject_id, consent=consent, operator=operator, reason=GeneratedText("import")
        )
    for subject_id in plan.consent_assumed:
        detail = "matching assumed at import"
        record.audit_log.log_event("consent", operator=operator, subject=subject_id, detail=detail)
    rows = [hashed_row.row for hashed_row in plan.new.values()]
    for week, days in {(row.week, (*row.session_days, row.day)) for row in rows}:
        record.visits.add_session_days(week, filter(None, days))
    restore_corrections(record, plan.new, operator)  # first, since corrections invalidate checks
    for shot_id, row in zip(plan.new, rows, strict=True):
        if row.checks:
            record.shots.set_checks(shot_id, [replace(check, other=None) for check in row.checks])
    record.shots.hold_shots(plan.held)
    for correction in corrections:
        correction.apply_to_record(record, operator)


def _build_preview(row: ManifestRow, manifest: Manifest) -> PreviewRow:
    root = manifest.path if manifest.row_labels else manifest.path.parent
    files = {
        modality: str(
            image.path.relative_to(root) if image.path.is_relative_to(root) else image.path
        )
        for modality, image in row.images.items()
    }
    return PreviewRow(row.subject, row.week, row.condition, row.time, files)


def _build_result(
    manifest: Manifest, plan: ImportPlan, corrections: Sequence[ImportCorrection], loader: RowLoader
) -> ImportResult:
    reported_rows = {*loader.rows_without_face, *plan.erased}
    return ImportResult(
        imported=len(plan.new),
        already_present=len(plan.present),
        amended=len(corrections),
        new_subjects=len(plan.new_subjects),
        no_face=tuple(sorted(loader.rows_without_face)),
        withdrawn=dict(plan.withdrawn),
        erased=tuple(plan.erased),
        consent_kept=tuple(dict.fromkeys(plan.consent_kept)),
        ignored_columns=manifest.ignored_columns,
        consent_assumed=tuple(dict.fromkeys(plan.consent_assumed)),
        quarantined=tuple(plan.quarantined),
        held=len(plan.held),
        skipped_rows=manifest.skipped_rows,
        unmatched_files=manifest.unmatched_files,
        unused_frames=dict(sorted(loader.unused_frames.items())),
        encodings=dict(sorted(loader.encodings.items())),
        row_files={n: label for n, label in manifest.row_labels.items() if n in reported_rows},
        dry_run=False,
        preview=(),
    )
