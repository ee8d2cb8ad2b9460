"""The commands `verify`, `backup`, `restore` and `merge`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sessions.text import format_truncated_list
from station.cli.listings import format_conflict_lines
from station.cli.options import JsonOption, OperatorOption, StudyArgument, open_study
from station.cli.output import print_result, show_progress

if TYPE_CHECKING:
    from sessions.replication.verify import VerificationResult

app = typer.Typer()

_MAX_LINE_COUNT = 20


def _truncate_lines(lines: Sequence[str]) -> str:
    text = format_truncated_list(lines, _MAX_LINE_COUNT, "\n")
    return text + " (--json lists them all)" * (len(lines) > _MAX_LINE_COUNT)


def _emit_result(ok: bool, as_json: bool, data: object, lines: Iterable[str]) -> None:
    """Print the result without its empty lines, and exit with status 1 unless it is `ok`."""
    print_result(as_json, data, "\n".join(filter(None, lines)))
    if not ok:
        raise typer.Exit(1)


def _format_verification(result: "VerificationResult") -> list[str]:
    invalid = [
        f"{file.problem}: {file.path} (subject {file.subject}, week {file.week}, {file.condition})"
        for file in result.bad_files
    ]
    if result.ok:
        size = f"{result.size_bytes / 1e6:,.1f} MB"
        summary = f"OK: {result.shots:,} shots in use; all {result.files:,} files match ({size})."
    elif result.catalogue_problems:
        summary = "FAILED. Repair the catalogue with: station restore BACKUP STUDY"
    else:
        summary = (
            f"FAILED: {len(invalid):,} of {result.files:,} files. "
            "Repair them with --repair, or --from a backup that has them."
        )
    return [
        _truncate_lines([f"repaired: {path}" for path in result.repaired]),
        _truncate_lines([f"stray, and left alone: {path}" for path in result.strays]),
        _truncate_lines(invalid),
        *(f"catalogue: {problem}" for problem in result.catalogue_problems),
        summary,
    ]


@app.command("verify")
def verify_study(
    study_path: Annotated[Path, typer.Argument(metavar="STUDY", help="A study, or a backup.")],
    repair: Annotated[
        bool, typer.Option("--repair", help="Replace bad files from the study's backups.")
    ] = False,
    sources: Annotated[
        list[Path] | None, typer.Option("--from", help="Repair from this backup or study.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check every image against its hash, and find missing and stray files."""
    from sessions.errors import CorruptCatalogueError
    from sessions.replication.verify import VerificationResult

    try:
        with open_study(study_path) as study, show_progress("Verifying") as progress:
            result = study.verify(repair=repair, sources=sources or (), progress=progress)
    except CorruptCatalogueError as error:
        result = VerificationResult(ok=False, catalogue_problems=(str(error),))
    _emit_result(result.ok, as_json, asdict(result), _format_verification(result))


@app.command("backup")
def create_backup(
    study_path: StudyArgument,
    directory: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FOLDER]",
            show_default="the latest in reach",
            help="A new directory, or an earlier backup.",
        ),
    ] = None,
    *,
    full: Annotated[
        bool, typer.Option("--full", help="Verify again all that the backup holds already.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="FOLDER was destroyed: stop waiting to purge it.")
    ] = False,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Back the study up, copying only what is new. A session may continue meanwhile."""
    with open_study(study_path) as study:
        if forget:
            if directory is None:
                raise typer.BadParameter("name the FOLDER to forget")
            study.forget_backup(directory, operator=operator)
            print_result(as_json, {"ok": True, "path": directory}, f"{directory} is forgotten.")
            return
        with show_progress("Backing up") as progress:
            result = study.backup(directory, full=full, progress=progress)
    lines = [
        f"{result.path} holds {result.shots:,} shots in use. Copied and checked "
        f"{result.files_copied:,} files ({result.bytes_copied / 1e6:,.1f} MB).",
        _truncate_lines([f"NOT BACKED UP, being missing or damaged: {p}" for p in result.failed]),
        *result.warnings,
    ]
    _emit_result(result.ok, as_json, asdict(result), lines)


@app.command("restore")
def restore_backup(
    backup_path: Annotated[Path, typer.Argument(metavar="BACKUP", help="The backup's directory.")],
    study_path: Annotated[
        Path, typer.Argument(metavar="STUDY", help="A new directory, or the backup's own study.")
    ],
    *,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Restore a backup. Newer work, withdrawals and consent changes that are in reach are kept."""
    from sessions.operations.withdrawal import format_quarantine_lines
    from station.study import Study

    with show_progress("Restoring") as progress:
        result = Study.restore(backup_path, study_path, operator=operator, progress=progress)
    lines = [
        *(f"Subject {subject} has withdrawn, and was left out." for subject in result.left_out),
        *format_quarantine_lines(result.quarantined),
        f"The damaged catalogue is in {result.set_aside}." if result.set_aside else "",
        f"{result.salvaged:,} newer shots were read from it." if result.salvaged else "",
        *_format_verification(result.verification),
    ]
    data = asdict(result)
    data |= data.pop("verification")
    _emit_result(result.verification.ok, as_json, data, lines)


@app.command("merge")
def merge_studies(
    study_path: StudyArgument,
    sources: Annotated[
        list[Path], typer.Argument(metavar="OTHER...", help="Other stations' studies or backups.")
    ],
    *,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Merge other stations' work into STUDY, and show where they conflict."""
    from sessions.operations.withdrawal import (
        format_quarantine_lines,
        format_recall_lines,
        format_unpurged_lines,
    )

    with open_study(study_path) as study:
        with show_progress("Merging") as progress:
            result = study.merge(sources, operator=operator, dry_run=dry_run, progress=progress)
        unpurged = [backup.path for backup in study.status().backups if not backup.purged]
    prefix, verb = ("Dry run. ", "would be") if dry_run else ("", "is")
    lines = [
        f"{prefix}New: {result.subjects:,} subjects, {result.shots:,} shots. "
        f"Changed: {result.updated:,}."
        + (f" Erased: {result.erased_shots:,} shots." if result.erased_shots else ""),
        *(
            f"Subject {key} withdrew on another station, and {verb} erased."
            for key in result.erased
        ),
        *format_quarantine_lines(result.quarantined),
        *(
            f"{path} still holds data that was erased here. Merge {study_path} into its study."
            for path in result.still_holding
        ),
        *format_recall_lines(result.recalls),
        *format_unpurged_lines((path, "Attach its disk.") for path in unpurged),
        *format_conflict_lines(result.conflicts),
        _truncate_lines([f"LEFT OUT, being missing or damaged: {path}" for path in result.failed]),
    ]
    _emit_result(not result.failed, as_json, {"ok": not result.failed} | asdict(result), lines)
