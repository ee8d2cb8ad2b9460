"""The steps after a shot is saved: its analysis, its identity checks and its status."""

import logging
import threading
from collections.abc import Mapping, Sequence
from datetime import timedelta

from sessions.model import Analysis, Check, Fault, Shot, Status, Verdict
from station.algorithms.imaging.types import Image
from station.analysis.analyser import ShotAnalyser, read_pixels
from station.analysis.expressions import update_expression_faults
from station.context import StudyContext
from station.errors import USER_ERRORS
from station.recognition.messages import TIME_LAPSE
from station.recognition.service import RecognitionService

_log = logging.getLogger(__name__)

# The lighting is compared with that of the latest shots, while the room is unchanged.
_REFERENCE_SHOT_COUNT = 16
_MAX_REFERENCE_AGE = timedelta(hours=2)


def get_rejection_message(shot: Shot) -> str:
    """Return the messages of the faults that refuse `shot`, or an empty string."""
    return " ".join(fault.message for fault in _get_faults(shot) if fault.refuses)


def get_warning_message(shot: Shot) -> str:
    """Return the messages of the faults that do not refuse `shot`, or an empty string."""
    return " ".join(fault.message for fault in _get_faults(shot) if not fault.refuses)


def has_fault(shot: Shot, code: str) -> bool:
    return any(fault.code == code for fault in _get_faults(shot))


class ShotAssessor:
    """Decides pending shots. A failure of the analysis or the matcher becomes the verdict."""

    def __init__(self, context: StudyContext, recognition_service: RecognitionService) -> None:
        self.analyser = ShotAnalyser(context)
        self.recognition_service = recognition_service
        self._context = context
        self._shots = context.record.shots
        self._lock = threading.Lock()

    def assess_shot(
        self,
        shot: Shot,
        *,
        pixels: Mapping[str, Image] | None = None,
        other_frames: Mapping[str, Image] | None = None,
        override_reason: str = "",
        operator: str = "",
    ) -> Shot:
        """Accept or refuse a pending shot, and refuse earlier ones that it exposes as wrong.

        The status is written last, so an interrupted shot stays pending and is assessed again.

        Args:
            shot: A saved shot. One that is no longer pending is returned unchanged.
            pixels: Its raw images by modality, which saves decoding them.
            other_frames: Another pair of the same burst, by modality.
            override_reason: If not empty, shots are accepted despite their faults.
            operator: Operator name for the audit entry of an override.
        """
        with self._lock:
            shot = self._shots.get_shot(shot.uuid)
            if shot.status is not Status.PENDING:
                return shot
            try:
                pixels = pixels or read_pixels(shot)
                for exposed_shot in self._analyse_shot(shot, pixels, other_frames):
                    self._decide_status(exposed_shot.uuid, override_reason, operator)
            except Exception as error:
                cause = _log_failure(error)
                message = f"The shot is saved, but could not be analysed ({cause}). Retake it."
                faults = (Fault("not_examined", message),)
                self._shots.set_analysis(shot.uuid, Analysis("none", faults=faults))
            self._check_identity(shot.uuid, pixels)
            return self._decide_status(shot.uuid, override_reason, operator)

    def recheck_shots(self, shots: Sequence[Shot]) -> None:
        """Recompute one visit's checks with the current models, without waiting for training."""
        uuids = [shot.uuid for shot in shots]
        for uuid in uuids:
            self.recognition_service.recheck_shot(uuid, uuids)

    def _analyse_shot(
        self, shot: Shot, pixels: Mapping[str, Image], other_frames: Mapping[str, Image] | None
    ) -> list[Shot]:
        """Store the analysis, and return the earlier shots whose expression proves wrong."""
        self.analyser.analyse_shot(
            shot,
            pixels,
            calibration_id=shot.capture.calibration,
            previous_shots=self._list_reference_shots(shot),
            other_frames=other_frames,
        )
        exposed_shots = update_expression_faults(self._context, shot.subject, shot.week)
        return [each for each in exposed_shots if not each.imported]

    def _check_identity(self, uuid: str, pixels: Mapping[str, Image] | None) -> None:
        revision = self._shots.get_revision()
        shot = self._shots.get_shot(uuid)
        try:
            checks = self.recognition_service.check_shot(shot, pixels)
        except Exception as error:
            message = f"Not checked: the matcher failed ({_log_failure(error)})."
            checks = (Check(TIME_LAPSE, Verdict.NOT_CHECKED, message),)
        self._shots.set_checks(uuid, checks, as_of=revision)

    def _decide_status(self, uuid: str, override_reason: str, operator: str) -> Shot:
        has_faults = bool(get_rejection_message(self._shots.get_shot(uuid)))
        status = Status.REFUSED if has_faults and not override_reason else Status.ACCEPTED
        reason = override_reason if has_faults else ""
        return self._shots.set_status(uuid, status, override=reason, operator=operator)

    def _list_reference_shots(self, shot: Shot) -> list[Shot]:
        def is_recent(other: Shot) -> bool:
            then, now = other.taken_at, shot.taken_at
            return bool(then and now and abs(now - then) < _MAX_REFERENCE_AGE)

        visit_shots = [
            other
            for other in self._shots.list_shots(subject=shot.subject, week=shot.week)
            if other.condition != shot.condition and is_recent(other)
        ]
        other_shots = [
            other
            for other in reversed(self._shots.list_latest_shots(_REFERENCE_SHOT_COUNT))
            if other.visit != shot.visit and other.status is Status.ACCEPTED and not other.override
        ]
        # A day's first shots use the previous day's, so that a lamp that failed overnight shows.
        return [*(list(filter(is_recent, other_shots)) or other_shots), *visit_shots]


def _get_faults(shot: Shot) -> tuple[Fault, ...]:
    return shot.analysis.faults if shot.analysis else ()


def _log_failure(error: Exception) -> str:
    """Log `error` and return its type, which unlike its text holds no path or subject ID."""
    is_defect = not isinstance(error, USER_ERRORS)
    _log.warning("Assessing a saved shot failed: %s", error, exc_info=is_defect)
    return type(error).__name__
