"""Adds shots to the record atomically: one from a capture, or many from an import."""

import hashlib
import socket
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from sessions.errors import StudyError, SubjectWithdrawnError
from sessions.model import MODALITIES, Eyes, NewShot, Progress, Status, Subject
from sessions.parallel import iter_with_progress
from sessions.repositories.audit_log import AuditLog
from sessions.repositories.subjects import SubjectRepository, require_subject_id
from sessions.repositories.visits import VisitRepository
from sessions.storage import facts
from sessions.storage.catalogue import (
    REVISION,
    Catalogue,
    Db,
    fetch_scalar,
    format_timestamp,
    to_json,
)
from sessions.storage.derived_tables import list_subject_ids, refresh_shots, refresh_visits
from sessions.storage.identity import list_enrolments
from sessions.storage.raw_files import build_raw_path
from sessions.storage.redaction import redact_names
from sessions.storage.staging import StagingDirectory
from sessions.validation import (
    parse_condition,
    validate_eyes,
    validate_subject_id,
    validate_uuid,
    validate_week,
)

if TYPE_CHECKING:
    from sessions.repositories.shots import ShotRepository


@cache
def _get_software_version() -> str:
    from importlib.metadata import version  # slow to import

    return f"face-station {version('face-station')}"


@dataclass(frozen=True)
class _StagedShot:
    """A shot whose files are in the staging directory. It holds no pixels."""

    uuid: str
    shot: NewShot
    order: int
    adds_session_day: bool
    images: str
    capture: str
    analysis: str | None
    paths: tuple[str, ...]
    corrected: dict[str, Eyes]


class ShotBatch:
    """Subjects and shots that are committed together. `add_shot` is thread-safe."""

    def __init__(
        self,
        catalogue: Catalogue,
        audit_log: AuditLog,
        subjects: SubjectRepository,
        visits: VisitRepository,
        shots: "ShotRepository",
        staging: StagingDirectory,
        *,
        imported: bool,
    ) -> None:
        self._catalogue = catalogue
        self._audit_log = audit_log
        self._subjects = subjects
        self._visits = visits
        self._shots = shots
        self._staging = staging
        self._imported = imported
        self._new_subjects: list[tuple[Subject, bool]] = []
        self._staged: dict[str, _StagedShot] = {}
        self._commit_hooks: list[Callable[[], object]] = []

    def add_subject(self, subject: Subject, *, allow_withdrawn_id: bool = False) -> None:
        """Enrol `subject` at commit, as `SubjectRepository.add_subject` does."""
        self._new_subjects.append((subject, allow_withdrawn_id))

    def add_commit_hook(self, hook: Callable[[], object]) -> None:
        """Call `hook` in the batch's transaction, after its shots are inserted."""
        self._commit_hooks.append(hook)

    def add_shot(
        self, shot: NewShot, order: int | None = None, *, adds_session_day: bool = True
    ) -> str:
        """Stage a shot's files, and return its UUID.

        `order` sorts it within its visit. With `adds_session_day`, the day of an imported shot
        becomes a day of its week's session.
        """
        key = validate_uuid(shot.uuid) if shot.uuid else str(uuid.uuid4())
        if key in self._staged:
            raise StudyError(f"Shot {key} is given twice.")
        if not shot.images or not set(shot.images) <= set(MODALITIES):
            raise StudyError(f"A shot needs at least one image, of: {', '.join(MODALITIES)}.")
        labelled = replace(
            shot,
            subject=validate_subject_id(shot.subject),
            week=validate_week(shot.week),
            condition=parse_condition(shot.condition),
            status=Status(shot.status) if self._imported else Status.PENDING,
            images={},
            analysis=None,
        )
        images, corrected, paths = {}, {}, []
        for modality, image in shot.images.items():
            path = build_raw_path(key, modality, image.suffix)
            sha256 = hashlib.sha256(image.data).hexdigest()
            if self._imported and self._shots.is_erased(shot=key, sha256=sha256):
                raise SubjectWithdrawnError(
                    f"A {modality} image given for subject {labelled.subject} was erased from "
                    "this study. Leave it out."
                )
            eyes = None if image.eyes is None else validate_eyes(image.eyes, image.size)
            if eyes and image.eyes_by == "operator":
                corrected[modality], eyes = eyes, None
            optional_fields = {
                "aligned": image.aligned,
                "eyes": eyes,
                "landmarks": image.landmarks,
                "mm_per_count": image.mm_per_count,
                "mm_per_pixel": image.mm_per_pixel,
                "frame": image.frame,
                "encoding": image.encoding,
            }
            images[modality] = {
                "path": path,
                "sha256": sha256,
                "size": image.size,
                "size_bytes": len(image.data),
            } | {name: value for name, value in optional_fields.items() if value}
            self._staging.write_file(path, image.data)
            paths.append(path)
            if image.sidecar:
                data, suffix = image.sidecar
                paths.append(build_raw_path(key, f"{modality}.sidecar", suffix))
                self._staging.write_file(paths[-1], data)
                images[modality]["sidecar"] = {
                    "path": paths[-1],
                    "sha256": hashlib.sha256(data).hexdigest(),
                    "size_bytes": len(data),
                }
        capture = replace(
            shot.capture,
            station=shot.capture.station or socket.gethostname(),
            software=shot.capture.software or _get_software_version(),
        )
        self._staged[key] = _StagedShot(
            key,
            labelled,
            len(self._staged) if order is None else order,
            adds_session_day,
            to_json(images),
            to_json(capture),
            to_json(shot.analysis) if shot.analysis else None,
            tuple(paths),
            corrected,
        )
        return key

    def commit(self, operator: str, progress: Progress | None = None) -> None:
        """Insert all subjects and shots, and move the files into raw/, in one transaction."""
        staged = sorted(self._staged.values(), key=lambda each: each.order)
        with self._catalogue.write() as db:
            for subject, allow_withdrawn_id in self._new_subjects:
                self._subjects.add_subject(
                    subject, operator=operator, allow_withdrawn_id=allow_withdrawn_id
                )
            canonical_ids = {
                key: require_subject_id(db, key) for key in {each.shot.subject for each in staged}
            }
            enrolments = {
                key: " ".join(
                    e for each in list_subject_ids(db, key) for e in list_enrolments(db, each)
                )
                for key in canonical_ids.values()
            }
            for each in iter_with_progress(staged, progress):
                key = canonical_ids[each.shot.subject]
                self._insert_shot(db, each, key, enrolments[key])
            for simulated in {each.shot.simulated for each in staged}:
                self._shots.check_simulated_flag(simulated)
            refresh_shots(db, [each.uuid for each in staged if each.corrected])
            refresh_visits(
                db, [(canonical_ids[each.shot.subject], each.shot.week) for each in staged]
            )
            if self._imported and staged:
                dated = [
                    (each.shot.week, each.shot.taken_at) for each in staged if each.adds_session_day
                ]
                for week, day in {(week, at.astimezone().date()) for week, at in dated if at}:
                    facts.write_fact(db, "session", str(week), day.isoformat(), True)
                self._audit_log.log_event(
                    "import", operator=operator, detail=f"{len(staged)} shots"
                )
            for hook in self._commit_hooks:
                hook()
            self._staging.commit_files(path for each in staged for path in each.paths)

    def _insert_shot(self, db: Db, staged: _StagedShot, canonical_id: str, enrolments: str) -> None:
        key, shot = staged.uuid, staged.shot
        if not self._imported:
            self._visits.require_confirmed_visit(canonical_id, shot.week)
        if shot.uuid and fetch_scalar(
            db, "SELECT 1 FROM facts WHERE kind = 'shot' AND key = ?", key
        ):
            raise StudyError(f"Shot {key} is in the study already, or was erased from it.")
        override = redact_names(db, shot.override)
        db.execute(
            "INSERT INTO shots (uuid, subject, week, condition, status, taken_at, tags, simulated, "
            "imported, local, override, enrolments, position, revision) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, NOT ?9, ?10, ?11, "
            "(SELECT coalesce(max(position), 0) + 1 FROM shots WHERE subject = ?2 AND week = ?3), "
            f"{REVISION})",
            (
                *(key, canonical_id, shot.week, shot.condition, shot.status.value),
                format_timestamp(shot.taken_at) if shot.taken_at or not self._imported else None,
                *(" ".join(shot.tags), shot.simulated, self._imported, override, enrolments),
            ),
        )
        db.execute(
            "INSERT INTO details (shot, images, capture, analysed_at, analysis) "
            "VALUES (?, ?, ?, ?, ?)",
            (
                key,
                staged.images,
                staged.capture,
                staged.analysis and format_timestamp(),
                staged.analysis,
            ),
        )
        values = {"label": [canonical_id, shot.week], "status": shot.status, "override": override}
        values["tags"] = " ".join(shot.tags)
        values |= {f"eyes:{modality}": eyes for modality, eyes in staged.corrected.items()}
        db.executemany(
            f"INSERT INTO facts ({facts.COLUMNS}) VALUES (?, ?, ?, ?, ?)",
            [
                facts.build_initial_row("shot", key, name, value)
                for name, value in values.items()
                if value
            ],
        )
