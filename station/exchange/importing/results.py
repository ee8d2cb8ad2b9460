"""The result of an import, and the messages that it holds for the operator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sessions.formats.decoding import FLIR_COUNTS, FLIR_PHOTO
from sessions.formats.tables import describe_skipped_rows
from sessions.formats.thermal import UNIT_SCALES
from sessions.operations.withdrawal import format_quarantine_lines
from sessions.text import format_truncated_list


@dataclass(frozen=True)
class PreviewRow:
    """A row as it is read, with its files by modality."""

    subject: str
    week: int
    condition: str
    time: datetime | None
    files: Mapping[str, str]


@dataclass(frozen=True)
class ImportResult:
    """What an import did, or with `dry_run` what it would do.

    Attributes:
        imported: Number of new shots.
        already_present: Number of rows whose shot was already stored.
        amended: How many of those took new tags, eyes, a transform or a decoding from the file.
        new_subjects: Number of new subjects.
        no_face: Numbers of the imported rows with an image in which no face was found.
        withdrawn: Number of rows skipped because their subject has withdrawn, by subject.
        erased: Numbers of the rows of current subjects skipped because their shot was erased.
        consent_kept: Known subjects for whom the import states a scope that they lack.
        ignored_columns: Columns that have no effect.
        consent_assumed: Subjects for whom no consent was stated, and matching was assumed.
        quarantined: New subjects who share an id, but no shot, with a withdrawn subject.
        held: Number of new shots that are disputed because their subject has an erased row.
        skipped_rows: "hidden", "header" or "total" for each row that was not read, by number.
        unmatched_files: Files of a directory that were not imported.
        unused_frames: Number of frames that were not read, by file.
        encodings: Number of images by palette, temperature unit or other special encoding.
        row_files: For a directory, a file of each row in `no_face` and `erased`.
        dry_run: Whether nothing was changed.
        preview: The first rows, in a dry run.
    """

    imported: int
    already_present: int
    amended: int
    new_subjects: int
    no_face: tuple[int, ...]
    withdrawn: Mapping[str, int]
    erased: tuple[int, ...]
    consent_kept: tuple[str, ...]
    ignored_columns: tuple[str, ...]
    consent_assumed: tuple[str, ...]
    quarantined: tuple[str, ...]
    held: int
    skipped_rows: Mapping[int, str]
    unmatched_files: tuple[str, ...]
    unused_frames: Mapping[str, int]
    encodings: Mapping[str, int]
    row_files: Mapping[int, str]
    dry_run: bool
    preview: tuple[PreviewRow, ...]

    def list_notices(self) -> list[str]:
        """Return what the operator should know besides the counts."""
        unused_frames = [f"{count} in {name}" for name, count in self.unused_frames.items()]
        templates: tuple[tuple[Sequence[object], str], ...] = (
            (self.ignored_columns, "These columns were not read: {}."),
            (self.unmatched_files, f"{len(self.unmatched_files):,} files did not match: {{}}."),
            (list(self.withdrawn), "Left out, having withdrawn: {}."),
            (self._name_rows(self.erased), "Left out, as shots that were erased here: {}."),
            (
                self.consent_assumed,
                "No consent is stated for {}, so matching is recorded as assumed at import. "
                "Record what they signed with `station consent`.",
            ),
            (
                self.consent_kept,
                "Kept the consent on record for {}. "
                "To widen it, use `station consent`, or `station roster import --widen-consent`.",
            ),
            (
                unused_frames,
                "Only the first frame was read. Unused frames: {}. "
                "Choose others with a manifest's frame column.",
            ),
            (self._name_rows(self.no_face), "No face was found in: {}."),
        )
        notices = describe_skipped_rows(self.skipped_rows)
        notices += [text.format(format_truncated_list(items)) for items, text in templates if items]
        notices += [_describe_encoding(name, count) for name, count in self.encodings.items()]
        if self.held:
            notices.append(
                f"{self.held} new shots are disputed, since their subject also has a row that "
                "was erased. Review them with `station flags`."
            )
        return notices + format_quarantine_lines(self.quarantined)

    def _name_rows(self, numbers: Sequence[int]) -> list[str]:
        return [self.row_files.get(number, f"row {number}") for number in numbers]


def _describe_encoding(encoding: str, count: int) -> str:
    if encoding == FLIR_PHOTO:
        return (
            f"{count} visible images are the photographs embedded in FLIR files. "
            "Import those files as thermal to get their temperatures."
        )
    if encoding == FLIR_COUNTS:
        return f"{count} thermal images were read as FLIR radiometric data."
    if encoding in UNIT_SCALES:
        return f"{count} thermal images were read as temperatures in {encoding}."
    return (
        f"{count} thermal images were read with the palette {encoding}. "
        "If that is wrong, import them again with --palette."
    )
