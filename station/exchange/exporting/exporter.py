"""Runs an export: filtered by consent, logged for recall, and written atomically."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import assert_never

from sessions.errors import ConsentError, DiskFullError
from sessions.filesystem import resolve_path
from sessions.model import MODALITIES, Progress, Scope, Shot
from sessions.record import Record
from station.context import StudyContext
from station.errors import StationError
from station.exchange.exporting.context import ExportContext, WriteResult
from station.exchange.exporting.datasheet import DATASHEET_FILE, render_datasheet
from station.exchange.exporting.disclosure import DisclosurePolicy
from station.exchange.exporting.options import ExportOptions
from station.exchange.exporting.package import check_destination, stage_export
from station.exchange.selection import (
    Exclusion,
    ExportFormat,
    Selection,
    check_filter_values,
    count_exclusions,
    partition_by_consent,
)


@dataclass(frozen=True)
class ExportResult:
    """What an export holds, and what was excluded from it."""

    path: Path
    format: str
    shots: int
    subjects: int
    simulated: bool
    internal: bool
    left_out: tuple[Exclusion, ...]


class EmptyExportError(StationError):
    """No shot is selected, or every selected shot is excluded."""

    def __init__(self, left_out: Sequence[Exclusion], internal: bool) -> None:
        self.left_out = left_out
        lines = ["Nothing was exported: no shot " + ("is left." if left_out else "is selected.")]
        lines += format_exclusions(left_out) or ["`station shots` lists what the study holds."]
        if not internal and any(Scope.SHARING in exclusion.reason for exclusion in left_out):
            lines.append("For use inside the lab, --internal needs only the matching scope.")
        super().__init__("\n".join(lines))


def export_shots(
    study: StudyContext,
    path: Path | str,
    options: ExportOptions,
    selection: Selection | None = None,
    *,
    operator: str = "",
    progress: Progress | None = None,
) -> ExportResult:
    """Write the selected shots that consent covers to a new directory, and log the export.

    Args:
        study: The open study.
        path: A new or empty directory outside the study.
        options: The format and the contents.
        selection: The shots to export. By default, every accepted one.
        operator: Operator name for the export log.
        progress: Progress callback.

    Raises:
        EmptyExportError: No shot can be exported.
        ConsentError: A consent, a label or a dispute changed during the export.
        StationError: `path` is in use, or a filter or covariate is unknown.
    """
    record, target = study.record, resolve_path(path)
    check_destination(target, record.path)
    settings, protocol = study.settings, study.protocol
    selection = selection or Selection()
    check_filter_values(record, selection)
    shots, omitted = partition_by_consent(record, selection, options.scope)
    if not options.allows_disputed:
        omitted += [(shot, "the visit is disputed") for shot in shots if shot.disputed]
        shots = [shot for shot in shots if not shot.disputed]
    if not shots:
        raise EmptyExportError(count_exclusions(omitted), options.internal)

    disclosure = DisclosurePolicy(record, options)
    shots.sort(key=disclosure.get_subject_id)  # the study's order would link pseudonyms
    with stage_export(target) as directory:
        context = ExportContext(record, shots, directory, disclosure, options, progress)
        with _log_partial_export(context, operator):
            result = _load_writer(ExportFormat(options.format))(context)
            left_out = count_exclusions([*omitted, *result.omitted])
            if not result.shots:
                raise EmptyExportError(left_out, options.internal)
            datasheet = render_datasheet(context, result, settings, protocol)
            directory.write_file(DATASHEET_FILE, datasheet.encode())
            directory.write_checksums()
            # Logged before it appears: a crash may list an absent export, but never hides one.
            with record.transaction():
                _check_consent_unchanged(record, result.shots, options)
                _log_export(context, target, result.shots, operator)
    return ExportResult(
        path=target,
        format=options.format,
        shots=len(result.shots),
        subjects=len({shot.subject for shot in result.shots}),
        simulated=shots[0].simulated,
        internal=options.internal,
        left_out=left_out,
    )


def format_exclusions(left_out: Sequence[Exclusion]) -> list[str]:
    """Return one line for each reason, with the count and the subject IDs."""
    groups: dict[str, list[Exclusion]] = defaultdict(list)
    for exclusion in left_out:
        groups[exclusion.reason].append(exclusion)
    lines = []
    for reason, group in groups.items():
        modality, _, cause = reason.partition(": ")  # the shot's other images may be exported
        items = f"{modality} images ({cause})" if modality in MODALITIES else f"shots ({reason})"
        subject_ids = ", ".join(exclusion.subject for exclusion in group)
        lines.append(f"Left out {sum(each.shots for each in group)} {items} of: {subject_ids}")
    return lines


def _load_writer(export_format: ExportFormat) -> Callable[[ExportContext], WriteResult]:
    """Import one writer, so that copying raw files does not wait for the matchers to load."""
    match export_format:
        case ExportFormat.FOLDER:
            from station.exchange.exporting.folder import write_folder as write
        case ExportFormat.CSU:
            from station.exchange.exporting.csu import write_csu as write
        case ExportFormat.BOB:
            from station.exchange.exporting.bob import write_bob as write
        case ExportFormat.NPZ:
            from station.exchange.exporting.npz import write_npz as write
        case ExportFormat.IMAGEFOLDER:
            from station.exchange.exporting.imagefolder import write_imagefolder as write
        case _:
            assert_never(export_format)
    return write


def _log_export(context: ExportContext, path: Path, shots: Sequence[Shot], operator: str) -> str:
    pseudonyms = defaultdict(list)
    for shot in shots if context.options.recipient else ():
        pseudonyms[context.disclosure.get_subject_id(shot)].append(shot.uuid)
    return context.record.exports.log_export(
        path,
        context.options.format,
        shots=[shot.uuid for shot in shots],
        operator=operator,
        internal=context.options.internal,
        recipient=context.options.recipient or "",
        pseudonyms=pseudonyms,
    )


@contextmanager
def _log_partial_export(context: ExportContext, operator: str) -> Iterator[None]:
    """Log the staging directory, which a killed process leaves behind, until the block ends."""
    export_uuid = _log_export(context, context.directory.path, context.shots, operator)
    try:
        yield
    finally:
        with suppress(DiskFullError):
            context.record.exports.delete_export(export_uuid)


def _check_consent_unchanged(record: Record, shots: Sequence[Shot], options: ExportOptions) -> None:
    current = record.shots.list_shots(
        uuids=[shot.uuid for shot in shots],
        status=None,
        scope=options.scope,
        disputed=None if options.allows_disputed else False,
    )
    if {(s.uuid, s.subject) for s in current} != {(s.uuid, s.subject) for s in shots}:
        raise ConsentError(
            "A subject's consent, a shot's label or a visit's dispute changed during the export, "
            "so nothing was kept. Export again."
        )
