"""Shots: saving and finding them, and their analysis, checks, status and eye corrections."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from sessions.errors import NotFoundError, StudyError, SubjectWithdrawnError
from sessions.model import (
    Analysis,
    CaptureMetadata,
    Changes,
    Check,
    ImageFile,
    NewShot,
    Progress,
    Shot,
    Status,
    Verdict,
)
from sessions.repositories.audit_log import AuditLog
from sessions.repositories.shot_batch import ShotBatch
from sessions.repositories.shot_rows import (
    build_scope_condition,
    encode_filter,
    find_superseded_shots,
    query_shots,
)
from sessions.repositories.subjects import SubjectRepository, build_consent_condition
from sessions.repositories.visits import VisitRepository
from sessions.storage import facts
from sessions.storage.cache import Cache
from sessions.storage.catalogue import (
    ANY_OF,
    REVISION,
    Catalogue,
    fetch_column,
    fetch_scalar,
    format_timestamp,
    to_json,
)
from sessions.storage.cleanup import run_pending_cleanup
from sessions.storage.derived_tables import (
    hold_shots,
    hold_visits,
    invalidate_checks,
    refresh_shots,
    refresh_visits,
    resolve_subject_id,
)
from sessions.storage.raw_files import list_latest_local_shots
from sessions.storage.redaction import redact_names
from sessions.storage.staging import StagingDirectory, open_staging_directory
from sessions.validation import (
    compute_image_tombstone,
    parse_condition,
    parse_scope,
    validate_eyes,
    validate_subject_id,
    validate_text,
    validate_week,
)

_MIN_UUID_PREFIX_LENGTH = 4


def _require_image(shot: Shot, modality: str) -> ImageFile:
    if modality not in shot.images:
        raise NotFoundError(f"Shot {shot.uuid} has no {modality} image.")
    return shot.images[modality]


class ShotRepository:
    """Saves, finds and updates shots."""

    def __init__(
        self,
        catalogue: Catalogue,
        audit_log: AuditLog,
        subjects: SubjectRepository,
        visits: VisitRepository,
    ) -> None:
        self._catalogue = catalogue
        self._audit_log = audit_log
        self._subjects = subjects
        self._visits = visits

    def save_shot(self, shot: NewShot) -> Shot:
        """Store a captured shot as pending. Its files and row are durable when this returns."""
        self._visits.require_confirmed_visit(shot.subject, shot.week)
        with open_staging_directory(self._catalogue) as staging:
            batch = self._create_batch(staging, imported=False)
            key = batch.add_shot(shot)
            batch.commit(shot.capture.operator)
        return self.get_shot(key)

    @contextmanager
    def open_import_batch(
        self, *, operator: str = "", progress: Progress | None = None
    ) -> Iterator[ShotBatch]:
        """Yield a batch that commits if the block succeeds. `progress` follows the commit."""
        with open_staging_directory(self._catalogue) as staging:
            batch = self._create_batch(staging, imported=True)
            yield batch
            batch.commit(operator, progress)
        run_pending_cleanup(self._catalogue)

    def _create_batch(self, staging: StagingDirectory, *, imported: bool) -> ShotBatch:
        return ShotBatch(
            self._catalogue,
            self._audit_log,
            self._subjects,
            self._visits,
            self,
            staging,
            imported=imported,
        )

    @property
    def simulated(self) -> bool | None:
        """Whether the study's shots are simulated. None while it has none."""
        with self._catalogue.read() as db:
            flag = fetch_scalar(db, "SELECT simulated FROM shots")
        return None if flag is None else bool(flag)

    def check_simulated_flag(self, simulated: bool) -> None:
        """Raise `StudyError` if `simulated` differs from the flag of the stored shots."""
        if self.simulated not in (None, simulated):
            stored, new = ("real", "simulated") if simulated else ("simulated", "real")
            raise StudyError(
                f"Cannot add {new} shots to {self._catalogue.directory}: it has {stored} shots, "
                "and the two never mix. Use a separate study directory."
            )

    def list_shots(
        self,
        *,
        subject: str | None = None,
        subjects: Iterable[str] | None = None,
        week: int | None = None,
        weeks: Iterable[int] | None = None,
        conditions: Iterable[str] | None = None,
        tag: str | None = None,
        uuids: Iterable[str] | None = None,
        status: Status | Iterable[Status] | None = Status.ACCEPTED,
        scope: str | None = None,
        outside: str | None = None,
        disputed: bool | None = None,
    ) -> list[Shot]:
        """Return the shots that match every filter, in order of subject, week and saving.

        None means no filter, and an empty collection matches nothing. `scope` selects the shots
        that a scope covers, and `outside` those that it does not.
        """
        in_scope = build_scope_condition()
        week = None if week is None else validate_week(week)
        with self._catalogue.read() as db:

            def resolve_id(key: str) -> str:
                return resolve_subject_id(db, validate_subject_id(key))

            filters = {
                "s.subject = ?": None if subject is None else resolve_id(subject),
                f"s.subject {ANY_OF}": encode_filter(subjects, resolve_id),
                "s.week = ?": week,
                # Redundant, but it lets SQLite use the index of `visits` by week.
                "s.subject IN (SELECT subject FROM visits WHERE week = ?)": (
                    week if subject is None and subjects is None else None
                ),
                f"+s.week {ANY_OF}": encode_filter(weeks, validate_week),
                f"condition {ANY_OF}": encode_filter(conditions, parse_condition),
                "instr(' ' || tags || ' ', ' ' || nullif(?, '') || ' ')": tag
                and validate_text(tag),
                f"s.uuid {ANY_OF}": encode_filter(uuids, str),
                f"status {ANY_OF}": encode_filter(status, str),
                "status = 'pending' AND ?": status == Status.PENDING or None,  # has an index
                in_scope: None if scope is None else parse_scope(scope),
                f"NOT ({in_scope})": None if outside is None else parse_scope(outside),
                "disputed = ?": disputed,
            }
            return query_shots(db, self._catalogue.directory, filters)

    def get_shot(self, uuid: str) -> Shot:
        """Return the shot with this UUID, or raise `NotFoundError`."""
        uuid = validate_text(uuid)
        with self._catalogue.read() as db:
            if shots := query_shots(db, self._catalogue.directory, {"s.uuid = ?": uuid}):
                return shots[0]
        if self.is_erased(shot=uuid):
            raise SubjectWithdrawnError(f"Shot {uuid} was erased.")
        raise NotFoundError(f"The study has no shot {uuid[:40]}. List them with: station shots")

    def list_latest_shots(self, count: int) -> list[Shot]:
        """Return the last `count` shots that this station captured, of any status, newest first."""
        with self._catalogue.read() as db:
            uuids = list_latest_local_shots(db, count)
            shots = {shot.uuid: shot for shot in self.list_shots(uuids=uuids, status=None)}
        return [shots[uuid] for uuid in uuids]

    def find_shot(self, uuid_prefix: str) -> Shot:
        """Return the one shot whose UUID starts with `uuid_prefix`, or raise `NotFoundError`."""
        uuid_prefix = validate_text(uuid_prefix).lower()
        with self._catalogue.read() as db:
            query = "SELECT uuid FROM shots WHERE uuid BETWEEN ?1 AND ?1 || 'g' LIMIT 2"
            uuids = fetch_column(db, query, uuid_prefix)
        if len(uuid_prefix) < _MIN_UUID_PREFIX_LENGTH or len(uuids) > 1:
            raise NotFoundError(
                f"{uuid_prefix!r} is too short to identify a shot. Give more of its UUID."
            )
        return self.get_shot(uuids[0] if uuids else uuid_prefix)

    def is_erased(self, *, shot: str | None = None, sha256: str | None = None) -> bool:
        """Return whether the shot UUID `shot`, or the image with the hash `sha256`, was erased."""
        with self._catalogue.read() as db:
            marks = (shot, sha256 and compute_image_tombstone(sha256))
            return bool(fetch_scalar(db, "SELECT 1 FROM erased WHERE mark IN (?, ?)", *marks))

    def hold_shots(self, uuids: Iterable[str]) -> None:
        """Dispute shots that may show an erased subject, until an operator decides."""
        with self._catalogue.write() as db:
            hold_shots(db, uuids)

    def count_shots(self) -> int:
        """Return the number of shots, of any status."""
        with self._catalogue.read() as db:
            return int(fetch_scalar(db, "SELECT count(*) FROM shots"))

    def count_unbacked_shots(self) -> int:
        """Return the number of shots, of any status, that no backup is known to have."""
        with self._catalogue.read() as db:
            query = "SELECT (SELECT count(*) FROM shots) - (SELECT count(*) FROM backed_up_shots)"
            return int(fetch_scalar(db, query))

    def index_image_hashes(self) -> dict[str, list[str]]:
        """Map each image file's SHA-256 to the UUIDs of the shots that have it."""
        shots_by_hash: dict[str, list[str]] = {}
        with self._catalogue.read() as db:
            for uuid, images in db.execute("SELECT shot, images FROM details"):
                for image in json.loads(images).values():
                    shots_by_hash.setdefault(image["sha256"], []).append(uuid)
        return shots_by_hash

    def get_revision(self) -> int:
        """Return a number that increases with every write by any process."""
        with self._catalogue.read() as db:
            return int(fetch_scalar(db, "SELECT revision FROM state"))

    def get_changes(self, since: int) -> Changes:
        """Return what changed after the revision `since`."""
        with self._catalogue.read() as db:
            revision, erased = db.execute("SELECT revision, erased FROM state").fetchone()
            shots = fetch_column(db, "SELECT uuid FROM shots WHERE revision > ?", since)
        return Changes(revision, tuple(shots), erased > since)

    def list_stale_shots(self) -> list[str]:
        """Return the UUIDs of the shots whose checks must be recomputed."""
        with self._catalogue.read() as db:
            return fetch_column(
                db, "SELECT uuid FROM shots WHERE stale ORDER BY subject, week, position"
            )

    def invalidate_checks(self, subject: str) -> None:
        """Delete a subject's checks and those that name them, and mark those shots stale."""
        with self._catalogue.write() as db:
            invalidate_checks(db, [subject])

    def set_analysis(self, uuid: str, analysis: Analysis) -> Shot:
        """Replace the analysis of a shot."""
        with self._catalogue.write(durable=False) as db:
            db.execute(
                "UPDATE details SET analysis = ?, analysed_at = ? WHERE shot = ?",
                (to_json(analysis), format_timestamp(), uuid),
            )
            db.execute(f"UPDATE shots SET revision = {REVISION} WHERE uuid = ?", (uuid,))
            return self.get_shot(uuid)

    def set_checks(self, uuid: str, checks: Sequence[Check], *, as_of: int | None = None) -> Shot:
        """Replace a shot's checks. An alarm disputes its visit.

        `as_of` is `get_revision()` from before they were computed. If a correction has been made
        since, or a subject whom they name was erased, they are dropped and the shot stays stale.
        """
        others = {check.other for check in checks if check.other}
        verdicts = {check.verdict for check in checks}
        with self._catalogue.write(durable=False) as db:
            shot = self.get_shot(uuid)
            query = f"SELECT id FROM subjects WHERE id {ANY_OF}"
            missing = others.difference(fetch_column(db, query, to_json(others)))
            is_outdated = (
                as_of is not None and fetch_scalar(db, "SELECT corrected FROM state") > as_of
            )
            # An alarm must outlast the subject whom it names: erased meanwhile, or expired.
            old_others = [check.other for check in shot.checks if check.verdict is Verdict.ALARM]
            can_match = build_consent_condition("'matching'")
            if any(c.verdict is Verdict.ALARM and c.other in missing for c in checks) or (
                old_others
                and fetch_scalar(db, f"{query} AND NOT ({can_match})", to_json(old_others))
            ):
                hold_visits(db, [(shot.subject, shot.week)])
            db.execute("DELETE FROM checks WHERE shot = ?", (uuid,))
            if is_outdated or missing:
                db.execute("UPDATE shots SET stale = 1, unsure = 0 WHERE uuid = ?", (uuid,))
            else:
                db.execute(
                    "INSERT INTO checks (shot, results) VALUES (?, ?)",
                    (uuid, to_json(list(checks))),
                )
                db.executemany(
                    "INSERT INTO mentions (shot, other) VALUES (?, ?)", [(uuid, o) for o in others]
                )
                db.execute(
                    "UPDATE shots SET alarm = ?, unsure = ?, stale = 0 WHERE uuid = ?",
                    (Verdict.ALARM in verdicts, Verdict.UNSURE in verdicts, uuid),
                )
            refresh_visits(db, [(shot.subject, shot.week)])
            return self.get_shot(uuid)

    def set_status(
        self, uuid: str, status: Status, *, override: str = "", operator: str = ""
    ) -> Shot:
        """Set a shot's status. Accepting a captured shot supersedes the accepted take before it.

        No other status affects another shot, so a refused retake leaves the accepted take in use.
        `override` is the reason for accepting against the quality verdict, and is logged.
        """
        with self._catalogue.write() as db:
            shot, status = self.get_shot(uuid), Status(status)
            statuses = {uuid: status}
            if status is Status.ACCEPTED and not shot.imported:
                statuses |= dict.fromkeys(find_superseded_shots(db, shot), Status.SUPERSEDED)
            for key, value in statuses.items():
                facts.write_fact(db, "shot", key, "status", value)
            if override:
                facts.write_fact(db, "shot", uuid, "override", redact_names(db, override))
                self.log_shot_event("override", shot, operator, override)
            refresh_shots(db, statuses)
            return self.get_shot(uuid)

    def set_image_decoding(
        self,
        uuid: str,
        modality: str,
        *,
        encoding: str,
        size: tuple[int, int],
        capture: CaptureMetadata,
    ) -> Shot:
        """Change how a raw file is decoded, and replace the shot's capture metadata.

        Manual eyes are rescaled to `size` (width, height), and the shot's cache files are deleted.
        """
        with self._catalogue.write() as db:
            shot = self.get_shot(uuid)
            image = _require_image(shot, modality)
            scales = [new / old for new, old in zip(size, image.size, strict=True)] * 2

            def scale_eyes(eyes: Sequence[float]) -> list[float]:
                return [(value + 0.5) * s - 0.5 for value, s in zip(eyes, scales, strict=True)]

            images = json.loads(fetch_scalar(db, "SELECT images FROM details WHERE shot = ?", uuid))
            images[modality] |= {"encoding": encoding, "size": size}
            if tuple(size) != image.size:
                if image.eyes:
                    images[modality]["eyes"] = scale_eyes(image.eyes)
                if corrected := shot.corrected_eyes.get(modality):
                    facts.write_fact(db, "shot", uuid, f"eyes:{modality}", scale_eyes(corrected))
            db.execute(
                "UPDATE details SET images = ?, capture = ? WHERE shot = ?",
                (to_json(images), to_json(capture), uuid),
            )
            refresh_shots(db, [uuid])
            Cache(self._catalogue).remove_shot(uuid)
            return self.get_shot(uuid)

    def set_tags(self, uuid: str, tags: Iterable[str], *, operator: str = "") -> Shot:
        """Replace the tags of a shot."""
        with self._catalogue.write() as db:
            shot, text = self.get_shot(uuid), " ".join(tags)
            if facts.write_fact(db, "shot", uuid, "tags", text):
                self.log_shot_event("tag", shot, operator, "", text or "no tags")
                refresh_shots(db, [uuid])
            return self.get_shot(uuid)

    def correct_eyes(
        self,
        uuid: str,
        modality: str,
        eyes: Sequence[float] | None,
        *,
        operator: str = "",
        reason: str = "",
    ) -> Shot:
        """Set manual eye coordinates, which reprocessing preserves. None removes them."""
        with self._catalogue.write() as db:
            shot = self.get_shot(uuid)
            image = _require_image(shot, modality)
            manual_eyes = None if eyes is None else validate_eyes(eyes, image.size)
            if facts.write_fact(db, "shot", uuid, f"eyes:{modality}", manual_eyes):
                coordinates = (
                    " ".join(f"{value:.2f}" for value in manual_eyes) if manual_eyes else "as found"
                )
                self.log_shot_event("eyes", shot, operator, reason, f"{modality}: {coordinates}")
                refresh_shots(db, [uuid])
                invalidate_checks(db, [shot.subject])
            return self.get_shot(uuid)

    def log_shot_event(
        self, action: str, shot: Shot, operator: str, reason: str, detail: str = ""
    ) -> None:
        """Append an audit event about `shot`. `detail` defaults to its condition."""
        self._audit_log.log_event(
            action,
            operator=operator,
            subject=shot.subject,
            week=shot.week,
            shot=shot.uuid,
            detail=detail or shot.condition,
            reason=reason,
        )
