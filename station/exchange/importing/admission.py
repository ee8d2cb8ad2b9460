"""Planning an import: which rows enter the study, and under what consent. Nothing is changed."""

import hashlib
import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from sessions.formats.consent_columns import ALL_SCOPES
from sessions.formats.roster import format_case_conflict
from sessions.formats.tables import RowErrorCollector
from sessions.model import Consent, Scope, Shot, Subject
from sessions.operations.subject_lookup import SubjectLookup
from sessions.record import Record
from sessions.validation import fold_subject_id
from station.exchange.manifest import ManifestRow

ASSUMED_SCOPES = frozenset({Scope.MATCHING.value})
"""Recorded for a new subject when neither the file nor the caller states any consent."""
_USAGE_SCOPES = frozenset({Scope.MATCHING.value, Scope.SHARING.value})


@dataclass(frozen=True)
class HashedRow:
    """A row, with the SHA-256 of each of its files by modality, and the EXIF time of one."""

    row: ManifestRow
    hashes: Mapping[str, str]
    exif_time: datetime | None = None

    @property
    def all_hashes(self) -> set[str]:
        """The hashes of its files, and of the files that an export derived them from."""
        source_hashes = (image.source_sha256 for image in self.row.images.values())
        return {*self.hashes.values(), *filter(None, source_hashes)}


@dataclass
class ImportPlan:
    """What an import will do.

    Attributes:
        new: The rows to add, by the UUID that their shot will have.
        present: The rows whose shot is already stored.
        withdrawn: Number of rows skipped because their subject has withdrawn, by subject.
        erased: Numbers of the rows of current subjects that are skipped because their shot was
            erased.
        new_subjects: The subjects to enrol.
        quarantined: Ids of the new subjects who share an id, but no shot, with a withdrawn one.
        held: UUIDs of the new shots of a subject under whom the file lists an erased shot. They
            may show a subject who has withdrawn, so they are disputed.
        first_consents: Consent for enrolled subjects who had none on record, by id.
        consent_assumed: Ids that get `ASSUMED_SCOPES`.
        consent_kept: Ids of known subjects for whom the import states a scope that they lack.
    """

    new: dict[str, HashedRow] = field(default_factory=dict)
    present: list[tuple[HashedRow, Shot]] = field(default_factory=list)
    withdrawn: Counter[str] = field(default_factory=Counter)
    erased: list[int] = field(default_factory=list)
    new_subjects: list[Subject] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    first_consents: dict[str, Consent] = field(default_factory=dict)
    consent_assumed: list[str] = field(default_factory=list)
    consent_kept: list[str] = field(default_factory=list)


def plan_import(
    record: Record,
    hashed_rows: Sequence[HashedRow],
    scopes: frozenset[str] | None,
    allow_repeats: bool,
    errors: RowErrorCollector,
) -> ImportPlan:
    """Decide what happens to each of `hashed_rows`, adding the invalid ones to `errors`.

    Args:
        record: The study's record.
        hashed_rows: The rows of the manifest.
        scopes: The scopes that the caller states, or None.
        allow_repeats: Accept images that the study holds under other labels.
        errors: Collects the errors by row.
    """
    plan, index = ImportPlan(), SubjectLookup(record)
    _check_simulated_flags(record, hashed_rows, errors)
    rows_by_shot = _assign_shot_ids(hashed_rows, errors)
    erased_shots = _find_erased_shots(record, rows_by_shot)
    # An erased shot identifies a withdrawn subject under any id that is not enrolled.
    erased_ids = {rows_by_shot[shot_id].row.subject for shot_id in erased_shots}
    withdrawn_ids = {fold_subject_id(key) for key in erased_ids if not index.is_enrolled(key)}
    stored = {shot.uuid: shot for shot in record.shots.list_shots(uuids=rows_by_shot, status=None)}
    rows_by_subject: dict[str, list[ManifestRow]] = defaultdict(list)
    for shot_id, hashed_row in rows_by_shot.items():
        row = hashed_row.row
        if fold_subject_id(row.subject) in withdrawn_ids and not index.is_enrolled(row.subject):
            plan.withdrawn[row.subject] += 1
        elif shot_id in erased_shots:
            plan.erased.append(row.number)
        else:
            rows_by_subject[row.subject].append(row)
            if shot := stored.get(shot_id):
                plan.present.append((hashed_row, shot))
            else:
                plan.new[shot_id] = hashed_row
    _check_stored_rows(record, plan.present, index, errors)
    if not allow_repeats:
        _find_duplicates(record, plan, errors)
    if record.subjects.list_withdrawn_ids():
        plan.held = [key for key, each in plan.new.items() if each.row.subject in erased_ids]
    ids_with_new_shots = {hashed_row.row.subject for hashed_row in plan.new.values()}
    spellings: dict[str, str] = {}
    for subject_id, rows in rows_by_subject.items():
        with errors.catch_row_errors(rows[0].number):
            first_spelling = spellings.setdefault(fold_subject_id(subject_id), subject_id)
            if first_spelling != subject_id and not index.is_enrolled(subject_id):
                raise ValueError(format_case_conflict(first_spelling, subject_id))
            _plan_consent(plan, index, rows, scopes, subject_id in ids_with_new_shots)
    return plan


def _check_simulated_flags(
    record: Record, hashed_rows: Sequence[HashedRow], errors: RowErrorCollector
) -> None:
    is_simulated = hashed_rows[0].row.simulated
    if other := next((each for each in hashed_rows if each.row.simulated != is_simulated), None):
        errors.add_error(other.row.number, "simulated and real shots never mix. Import them apart")
    else:
        record.shots.check_simulated_flag(is_simulated)


def _assign_shot_ids(
    hashed_rows: Sequence[HashedRow], errors: RowErrorCollector
) -> dict[str, HashedRow]:
    """Key the rows by shot UUID, deriving a missing one from the row's labels and files."""
    rows_by_shot: dict[str, HashedRow] = {}
    occurrences: Counter[str] = Counter()
    for hashed_row in hashed_rows:
        row, shot_id = hashed_row.row, hashed_row.row.shot_id
        if shot_id is None:
            hashes = sorted(hashed_row.hashes.items())
            content = repr((row.subject, row.week, row.condition, hashes))
            content += f"frame {row.frame}" if row.frame > 1 else ""
            occurrences[content] += 1
            digest = hashlib.sha256(f"{content}{occurrences[content]}".encode()).digest()
            shot_id = str(uuid.UUID(bytes=digest[:16], version=5))
        if (first := rows_by_shot.setdefault(shot_id, hashed_row)) is not hashed_row:
            errors.add_error(row.number, f"row {first.row.number} has this shot_id too. Empty one")
    return rows_by_shot


def _find_erased_shots(record: Record, rows_by_shot: Mapping[str, HashedRow]) -> set[str]:
    return {
        shot_id
        for shot_id, hashed_row in rows_by_shot.items()
        if any(record.shots.is_erased(shot=shot_id, sha256=each) for each in hashed_row.all_hashes)
    }


def _check_stored_rows(
    record: Record,
    present: Sequence[tuple[HashedRow, Shot]],
    index: SubjectLookup,
    errors: RowErrorCollector,
) -> None:
    """Require each row with a shot_id to agree with that shot, unless it was relabelled here."""
    corrected_visits = {
        (index.get_current_id(event.subject), event.week)
        for action in ("relabel", "swap")
        for event in record.audit_log.list_events(action=action)
        if event.subject
    }
    for hashed_row, shot in present:
        row, visit = hashed_row.row, (shot.subject, shot.week)
        if row.shot_id is None:  # its UUID was derived from its labels and files
            continue
        is_moved = (index.get_current_id(row.subject), row.week) != visit
        if not _has_images_of(hashed_row, shot):
            errors.add_error(
                row.number,
                f"shot {shot.uuid} is in the study, with other images. "
                "If this is another shot, empty its shot_id",
            )
        elif (is_moved and visit not in corrected_visits) or row.condition != shot.condition:
            errors.add_error(
                row.number,
                f"the study has shot {shot.uuid} as subject {shot.subject}, week {shot.week}, "
                f"{shot.condition}. Correct the study with `station relabel`, or else the row",
            )


def _has_images_of(hashed_row: HashedRow, shot: Shot) -> bool:
    return {image.sha256 for image in shot.images.values()} <= hashed_row.all_hashes


def _has_frames_of(hashed_row: HashedRow, shot: Shot) -> bool:
    frame = max(1, *(image.frame for image in shot.images.values()))
    return frame == hashed_row.row.frame and _has_images_of(hashed_row, shot)


def _find_duplicates(record: Record, plan: ImportPlan, errors: RowErrorCollector) -> None:
    """Keep a row whose labels were edited since its import from becoming a second shot."""
    shots_by_hash = record.shots.index_image_hashes()
    matched_ids = {shot.uuid for _, shot in plan.present}
    for shot_id, hashed_row in list(plan.new.items()):
        row = hashed_row.row
        candidates = {key for each in hashed_row.all_hashes for key in shots_by_hash.get(each, ())}
        candidates -= matched_ids
        shots = record.shots.list_shots(uuids=candidates, status=None) if candidates else ()
        if (shot := next((s for s in shots if _has_frames_of(hashed_row, s)), None)) is None:
            continue
        stored_labels = shot.subject, shot.week, shot.condition, set(shot.images)
        if stored_labels == (row.subject, row.week, row.condition, set(row.images)):
            plan.present.append((plan.new.pop(shot_id), shot))
            matched_ids.add(shot.uuid)
        else:
            errors.add_error(
                row.number,
                f"the study has this image as subject {shot.subject}, week {shot.week}, "
                f"{shot.condition}. Correct a label with `station relabel`, or add a second "
                "shot with --allow-repeats",
            )


def _plan_consent(
    plan: ImportPlan,
    index: SubjectLookup,
    rows: Sequence[ManifestRow],
    scopes: frozenset[str] | None,
    has_new_shots: bool,
) -> None:
    """Add the consent of the subject of `rows` to `plan`."""
    subject_id = rows[0].subject
    consent = _resolve_consent(rows, scopes)
    is_stated = any(row.stated.decided_scopes for row in rows)
    is_assumed = not is_stated and scopes is None
    stored = index.find_subject(subject_id)
    if stored is not None and (index.has_consent_decision(stored) or stored.consent.expired):
        if has_new_shots:
            _check_consent_covers(stored, consent, is_stated)
        if not is_assumed and consent.scopes - stored.consent.scopes:
            plan.consent_kept.append(stored.id)
    elif has_new_shots:
        if stored is None:
            covariates = {key: text for row in rows[::-1] for key, text in row.covariates.items()}
            plan.new_subjects.append(Subject(subject_id, consent=consent, covariates=covariates))
            plan.quarantined += [subject_id] if index.is_withdrawn(subject_id) else []
        else:
            plan.first_consents[stored.id] = _fill_consent(consent, stored.consent)
        plan.consent_assumed += [index.get_current_id(subject_id)] if is_assumed else []


def _fill_consent(consent: Consent, stored: Consent) -> Consent:
    """Return `consent` with the form and dates that a roster without scopes has recorded."""
    return Consent(
        consent.scopes,
        consent.form_version or stored.form_version,
        consent.signed_on or stored.signed_on,
        min(filter(None, (consent.retain_until, stored.retain_until)), default=None),
    )


def _resolve_consent(rows: Sequence[ManifestRow], scopes: frozenset[str] | None) -> Consent:
    """Return the consent of one subject's `rows`: what they state, limited by `scopes`."""
    subject_id = rows[0].subject
    consents = {row.stated.consent for row in rows} - {Consent()}
    if len(consents) > 1:
        raise ValueError(f"the rows of {subject_id} differ in consent. Make them agree")
    consent = consents.pop() if consents else Consent()
    if consent.expired:
        raise ValueError(
            f"the data of {subject_id} was to be kept only until {consent.retain_until}. "
            "Remove their rows"
        )
    refused = frozenset().union(*(r.stated.decided_scopes - r.stated.consent.scopes for r in rows))
    if scopes is None:
        scopes = consent.scopes if any(r.stated.decided_scopes for r in rows) else ASSUMED_SCOPES
    if not (granted := (ALL_SCOPES - refused) & scopes):
        raise ValueError(
            f"subject {subject_id} would have no scope of consent. "
            "Check their scopes and --scopes, or remove their rows"
        )
    return replace(consent, scopes=granted)


def _check_consent_covers(subject: Subject, imported: Consent, is_stated: bool) -> None:
    """Require the recorded consent, which new images fall under, to be no wider than their own."""
    recorded = subject.consent
    if recorded.expired or not recorded.scopes:
        raise ValueError(
            f"subject {subject.id} has no valid consent in this study. "
            "Record it with `station consent`, or remove their rows"
        )
    if is_stated and (extra_scopes := (recorded.scopes - imported.scopes) & _USAGE_SCOPES):
        raise ValueError(
            f"these images of {subject.id} are not for {min(extra_scopes)}, which the study allows "
            "for that subject. Narrow their consent with `station consent`, or use another study"
        )
    until = imported.retain_until
    if until and (recorded.retain_until is None or recorded.retain_until > until):
        raise ValueError(
            f"these images of {subject.id} may be kept until {until}, and the study would keep "
            "them longer. Set that date with `station consent`, or use another study"
        )
