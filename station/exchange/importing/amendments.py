"""Corrections that a manifest brings: edits since its import, and those that an export lists."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from sessions.formats.tables import RowErrorCollector
from sessions.formats.thermal import get_temperature_scale
from sessions.model import Eyes, Shot
from sessions.operations.corrections import resolve_dispute
from sessions.operations.decoding_update import ThermalDecoding
from sessions.record import Record
from sessions.validation import validate_eyes
from station.exchange.importing.admission import HashedRow
from station.exchange.importing.loading import replace_transform, resolve_transform
from station.exchange.manifest import ManifestRow, Transform

_REASON = "import"
_IMMUTABLE_FIELDS = ("aligned", "landmarks", "mm_per_count", "mm_per_pixel")


@dataclass(frozen=True)
class ImportCorrection:
    """What a row changes in its stored shot.

    Attributes:
        shot: The shot as it is stored.
        tags: Its new tags.
        eyes: New eyes, by modality.
        transform: A new fixed registration, or None.
        thermal: A new reading of its thermal file, or None.
    """

    shot: Shot
    tags: tuple[str, ...]
    eyes: Mapping[str, Eyes]
    transform: Transform | None
    thermal: ThermalDecoding | None

    @property
    def needs_analysis(self) -> bool:
        """Whether the shot must be analysed again."""
        return bool(self.eyes or self.transform or self.thermal)

    def apply_to_record(self, record: Record, operator: str) -> None:
        """Write the changes to `record`."""
        shot = record.shots.set_tags(self.shot.uuid, self.tags, operator=operator)
        if self.transform:
            image, capture = shot.images["thermal"], replace_transform(shot.capture, self.transform)
            shot = record.shots.set_image_decoding(
                shot.uuid, "thermal", encoding=image.encoding, size=image.size, capture=capture
            )
        if self.thermal:
            self.thermal.apply_to_shot(record, shot)
        for modality, eyes in self.eyes.items():
            record.shots.correct_eyes(shot.uuid, modality, eyes, operator=operator, reason=_REASON)


def find_corrections(
    record: Record, present: Iterable[tuple[HashedRow, Shot]], errors: RowErrorCollector
) -> list[ImportCorrection]:
    """Compare each row in `present` with its shot. Eyes that an operator placed are kept."""
    operator_eyes = {
        (event.shot, event.detail.partition(":")[0])
        for event in record.audit_log.list_events(action="eyes")
        if event.reason != _REASON
    }
    corrections = []
    for hashed_row, shot in present:
        row = hashed_row.row
        with errors.catch_row_errors(row.number):
            eyes = {
                modality: new_eyes
                for modality, new_eyes in _find_changed_eyes(row, shot).items()
                if (shot.uuid, modality) not in operator_eyes
            }
            transform = resolve_transform(row, {m: each.size for m, each in shot.images.items()})
            if replace_transform(shot.capture, transform) == shot.capture:
                transform = None
            tags = row.tags if row.has_tags else shot.tags
            correction = ImportCorrection(
                shot, tags, eyes, transform, _find_new_decoding(row, shot)
            )
            if correction.needs_analysis or tags != shot.tags:
                corrections.append(correction)
    return corrections


def restore_corrections(record: Record, new: Mapping[str, HashedRow], operator: str) -> None:
    """Repeat on the `new` shots the corrections made in the study that exported them."""
    for shot_id, hashed_row in new.items():
        for modality, image in hashed_row.row.images.items():
            if image.original_eyes:
                record.shots.correct_eyes(
                    shot_id, modality, image.eyes, operator=operator, reason=_REASON
                )
    settled_rows = {shot_id: each.row for shot_id, each in new.items() if each.row.settled}
    for subject, week in sorted({(row.subject, row.week) for row in settled_rows.values()}):
        # A manifest cannot resolve a dispute over shots that it does not list.
        shots = record.shots.list_shots(subject=subject, week=week, status=None)
        if all(shot.uuid in settled_rows for shot in shots):
            resolve_dispute(record, subject, week, operator=operator, reason=_REASON)


def _find_changed_eyes(row: ManifestRow, shot: Shot) -> dict[str, Eyes]:
    eyes = {}
    for modality, stored in shot.images.items():
        if (listed := row.images.get(modality)) is None:
            continue
        if any(getattr(listed, name) != getattr(stored, name) for name in _IMMUTABLE_FIELDS):
            raise ValueError(
                "the study has this shot with other values of aligned, or of the range columns, "
                "which are fixed at import. Import it into a new study"
            )
        if listed.eyes and listed.eyes != shot.eyes(modality):
            eyes[modality] = validate_eyes(listed.eyes, stored.size)
    return eyes


def _find_new_decoding(row: ManifestRow, shot: Shot) -> ThermalDecoding | None:
    """Return the reading of the stored thermal file that `row` states, if it is another one."""
    listed, stored = row.images.get("thermal"), shot.images.get("thermal")
    if listed is None or stored is None or listed.hints.is_exported:
        return None
    hints, scale = listed.hints, get_temperature_scale(shot.capture.frames.get("thermal"))
    if {hints.palette, hints.unit, hints.matrix_unit} <= {"", stored.encoding} and hints.scale in (
        None,
        scale,
    ):
        return None
    stored_file = replace(listed, path=stored.path, hints=replace(hints, frame=stored.frame))
    decoding = ThermalDecoding.from_file(stored_file.decode_file("thermal"))
    return None if (decoding.encoding, decoding.scale) == (stored.encoding, scale) else decoding
