"""The values that a study records. Times are timezone-aware UTC; dates are local."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from sessions.contacts import select_contacts


class Modality(StrEnum):
    """The kind of an image."""

    VISIBLE = "visible"
    THERMAL = "thermal"
    RANGE = "range"


MODALITIES: tuple[str, ...] = tuple(modality.value for modality in Modality)
CAMERA_MODALITIES: tuple[str, ...] = (Modality.VISIBLE.value, Modality.THERMAL.value)
ERASURE_ACTIONS = ("withdraw", "expire")
"""The only audit events that are kept about an erased subject."""
WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

Eyes = tuple[float, float, float, float]
"""x1, y1, x2, y2 in the upright image, the image-left eye first."""

Progress = Callable[[int, int], None]
"""Called with (done, total). An exception raised from it cancels the operation cleanly."""


class Scope(StrEnum):
    """A use of data that consent can cover."""

    CAPTURE = "capture"
    MATCHING = "matching"
    SHARING = "sharing"


class Status(StrEnum):
    """The state of a shot."""

    PENDING = "pending"
    ACCEPTED = "accepted"
    REFUSED = "refused"
    SUPERSEDED = "superseded"
    EXCLUDED = "excluded"


ACTIVE_STATUSES = (Status.ACCEPTED, Status.PENDING)
"""The statuses of shots that are in use."""


class Verdict(StrEnum):
    """The result of an identity check."""

    CONFIRMED = "confirmed"
    UNSURE = "unsure"
    ALARM = "alarm"
    """Matches another subject, or does not match the claimed one. It disputes the visit."""
    NO_DATA = "not enough data"
    NOT_CHECKED = "not checked"


@dataclass(frozen=True)
class Consent:
    """The scopes that a subject signed for, with the form and its dates."""

    scopes: frozenset[str] = frozenset()
    form_version: str = ""
    signed_on: date | None = None
    retain_until: date | None = None
    """The last day on which the data may be kept."""

    @property
    def expired(self) -> bool:
        """Whether the retention date has passed."""
        return self.retain_until is not None and self.retain_until < date.today()  # noqa: DTZ011

    def allows(self, scope: str) -> bool:
        """Return whether the consent covers `scope` today."""
        return scope in self.scopes and not self.expired

    def get_denial_reason(self, scope: str) -> str | None:
        """Return why the consent does not cover `scope` today, or None if it does."""
        if self.expired:
            return f"past the retention date, {self.retain_until}"
        return None if scope in self.scopes else f"consent does not cover {scope}"


@dataclass(frozen=True)
class Slot:
    """A weekly appointment. `weekday` is 0 for Monday. Either part may be unspecified."""

    weekday: int | None = None
    start: time | None = None

    def __str__(self) -> str:
        day = "" if self.weekday is None else WEEKDAY_NAMES[self.weekday][:3]
        return day if self.start is None else f"{day} {self.start:%H:%M}".strip()


@dataclass(frozen=True)
class Subject:
    """A volunteer, known by a pseudonymous id."""

    id: str
    name: str = field(default="", repr=False)
    consent: Consent = Consent()
    covariates: Mapping[str, str] = field(default_factory=dict, repr=False)
    aliases: tuple[str, ...] = ()
    """The ids that were joined into this one."""
    uuid: str = ""
    """Derived from the id by the record."""
    contacts: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Email addresses and phone numbers, by heading. Identifying, and never exported."""
    slot: Slot | None = None
    quarantined: bool = False
    """Someone with this id withdrew elsewhere. No scope applies until an operator decides."""

    @property
    def email(self) -> str:
        """The first email address in `contacts`, or empty."""
        return next(iter(select_contacts(self.contacts, "email").values()), "")

    @property
    def phone(self) -> str:
        """The first phone number in `contacts`, or empty."""
        return next(iter(select_contacts(self.contacts, "phone").values()), "")

    def get_denial_reason(self, scope: str) -> str | None:
        """Return why the subject's data cannot be used for `scope` today, or None if it can."""
        if self.quarantined:
            return "quarantined, since someone with this id has withdrawn"
        return self.consent.get_denial_reason(scope)


@dataclass(frozen=True)
class Session:
    """One week of a study, with the days on which it is held."""

    week: int
    days: tuple[date, ...]


@dataclass(frozen=True)
class Visit:
    """One subject in one session, with the counts that a queue or a grid shows."""

    uuid: str
    subject: str
    week: int
    arrived_at: datetime | None
    """When the subject came indoors."""
    confirmed_at: datetime | None
    """When consent was last confirmed for this visit. None for an imported visit."""
    confirmed_by: str
    disputed: bool
    """The identity is in doubt. The visit is kept out of the gallery until it is settled."""
    settled: bool
    conditions: frozenset[str]
    """The conditions that have an accepted shot."""
    shots: int
    """The number of shots of any status."""
    accepted: int
    pending: int
    refused: int
    overrides: int
    unsure: int
    stale: int
    """The number of shots whose checks must be recomputed."""
    note: str = field(default="", repr=False)
    covariates: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """The answers to the protocol's questions."""

    def get_indoors_s(self, at: datetime) -> float | None:
        """Return the seconds from arrival to `at`, or None without an arrival on that day."""
        if self.arrived_at is None or self.arrived_at.astimezone().date() != at.astimezone().date():
            return None
        return max((at - self.arrived_at).total_seconds(), 0.0)


@dataclass(frozen=True)
class NewImage:
    """An encoded image file, to be stored bit for bit."""

    data: bytes = field(repr=False)
    suffix: str
    """Such as ".png"."""
    size: tuple[int, int]
    """Width and height of the upright image."""
    aligned: bool = False
    eyes: Eyes | None = None
    """Eye coordinates from a manifest."""
    eyes_by: str = "manifest"
    """The source of `eyes`: "manifest", or "operator" for a correction from an export."""
    landmarks: tuple[float, ...] | None = None
    mm_per_count: float | None = None
    mm_per_pixel: float | None = None
    frame: int = 0
    """The frame of a multi-frame file, counted from 1. 0 for a file of one frame."""
    encoding: str = ""
    """How pixel values encode the measurement, such as a palette or a temperature unit."""
    sidecar: tuple[bytes, str] | None = field(default=None, repr=False)
    """The data and suffix of a second file of the same exposure, such as a camera's RAW file."""


@dataclass(frozen=True, slots=True)
class ImageFile:
    """A stored raw image."""

    path: Path
    sha256: str
    size: tuple[int, int]
    """Width and height of the upright image."""
    size_bytes: int
    aligned: bool = False
    eyes: Eyes | None = None
    """Eye coordinates from a manifest. `Shot.eyes` returns the ones to use."""
    landmarks: tuple[float, ...] | None = None
    mm_per_count: float | None = None
    mm_per_pixel: float | None = None
    frame: int = 0
    """The frame of a multi-frame file, counted from 1. 0 for a file of one frame."""
    encoding: str = ""
    """How pixel values encode the measurement, such as a palette or a temperature unit."""
    sidecar: Path | None = None
    """A second file of the same exposure. It is verified and backed up, and never exported."""


@dataclass(frozen=True)
class FrameMetadata:
    """The camera settings and frame identifiers of one image."""

    model: str = ""
    serial: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    bit_depth: int | None = None
    kelvin_per_count: float | None = None
    kelvin_offset: float = 0.0
    frame_id: int | None = None
    device_time_s: float | None = None
    host_time_s: float | None = None
    planck: tuple[float, ...] | None = None
    """(R, B, F, O), where kelvin = B / ln(R / (value + O) + F)."""

    def __post_init__(self) -> None:
        if isinstance(self.planck, list):  # as JSON gives it
            object.__setattr__(self, "planck", tuple(self.planck))


@dataclass(frozen=True)
class CaptureMetadata:
    """The acquisition metadata of a shot. The record fills in an empty `station` and `software`."""

    operator: str = ""
    station: str = ""
    software: str = ""
    frames: Mapping[str, FrameMetadata] = field(default_factory=dict)
    """By modality."""
    pair_gap_ms: float | None = None
    since_correction_s: float | None = None
    lamps: Mapping[str, float] = field(default_factory=dict)
    room_temperature_c: float | None = None
    indoors_s: float | None = None
    calibration: str | None = None
    """The id of the active calibration at the trigger."""
    extra: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "CaptureMetadata":
        """Build the metadata from its stored JSON object."""
        frames = {name: FrameMetadata(**facts) for name, facts in data.get("frames", {}).items()}
        return cls(**{**data, "frames": frames})


@dataclass(frozen=True)
class Fault:
    """A quality problem of a shot."""

    code: str
    message: str
    refuses: bool = True
    """False for a warning."""


@dataclass(frozen=True)
class Analysis:
    """The results derived from a shot's images, which `reprocess` can recompute."""

    method: str
    """The method and its version."""
    eyes: Mapping[str, Eyes] = field(default_factory=dict)
    """Detected eyes, by modality."""
    eyes_by: Mapping[str, str] = field(default_factory=dict)
    """The name of the detector, by modality."""
    calibration: str | None = None
    transform: tuple[tuple[float, ...], ...] | None = None
    """3×3, from visible pixels to thermal pixels."""
    residual_px: float | None = None
    registration: str = ""
    """How the transform was obtained, such as "refined" or "unsure"."""
    quality: Mapping[str, float] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Analysis":
        """Build the analysis from its stored JSON object."""
        rows = data.get("transform")
        typed = {
            "eyes": {name: tuple(eyes) for name, eyes in data.get("eyes", {}).items()},
            "transform": rows and tuple(map(tuple, rows)),
            "faults": tuple(Fault(**fault) for fault in data.get("faults", ())),
        }
        return cls(**{**data, **typed})


@dataclass(frozen=True)
class Check:
    """One identity check of a shot."""

    kind: str
    """Such as "same-session" or "time-lapse"."""
    verdict: Verdict
    message: str
    other: str | None = None
    """The one other subject that `message` or `scores` refer to. Erasure depends on it."""
    scores: Mapping[str, float] = field(default_factory=dict)
    method: str = ""


@dataclass(frozen=True)
class NewShot:
    """A shot to be stored."""

    subject: str
    week: int
    condition: str
    images: Mapping[str, NewImage]
    """By modality."""
    taken_at: datetime | None = None
    simulated: bool = False
    capture: CaptureMetadata = CaptureMetadata()
    tags: tuple[str, ...] = ()
    analysis: Analysis | None = None
    status: Status = Status.ACCEPTED
    """Applies to an imported shot. A captured one always starts as pending."""
    override: str = ""
    uuid: str | None = None
    """Set to preserve the UUID when an export is imported."""


@dataclass(frozen=True)
class Shot:
    """A stored shot. Its JSON columns are parsed on first use, to keep long listings fast."""

    uuid: str
    visit: str
    subject: str
    week: int
    condition: str
    status: Status
    taken_at: datetime | None
    tags: tuple[str, ...]
    simulated: bool
    imported: bool
    override: str
    """Why the operator accepted it against the quality verdict, or empty."""
    disputed: bool
    """Whether its visit is disputed."""
    checks_stale: bool
    """A correction invalidated its checks, which are empty until they are recomputed."""
    revision: int
    """The record's revision when it last changed."""
    _study: Path = field(repr=False, compare=False)
    _images: str = field(repr=False)
    _capture: str = field(repr=False)
    _corrected: str | None = field(repr=False)
    _analysis: str | None = field(repr=False)
    _checks: str | None = field(repr=False)

    @cached_property
    def images(self) -> Mapping[str, ImageFile]:
        """The raw images, by modality."""
        images = {}
        for modality, stored in json.loads(self._images).items():
            values: dict[str, Any] = {
                key: tuple(value) if isinstance(value, list) else value
                for key, value in stored.items()
            }
            values["path"] = self._study / values["path"]
            if "sidecar" in values:
                values["sidecar"] = self._study / values["sidecar"]["path"]
            images[modality] = ImageFile(**values)
        return images

    @cached_property
    def capture(self) -> CaptureMetadata:
        """The acquisition metadata."""
        return CaptureMetadata.from_dict(json.loads(self._capture))

    @cached_property
    def analysis(self) -> Analysis | None:
        """The derived results, or None before the shot is analysed."""
        return Analysis.from_dict(json.loads(self._analysis)) if self._analysis else None

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """The identity checks."""
        return tuple(
            Check(**{**check, "verdict": Verdict(check["verdict"])})
            for check in json.loads(self._checks or "[]")
        )

    @cached_property
    def corrected_eyes(self) -> Mapping[str, Eyes]:
        """The operator's corrections, by modality."""
        return {name: tuple(eyes) for name, eyes in json.loads(self._corrected or "{}").items()}

    def get_manual_eyes(self, modality: str) -> Eyes | None:
        """Return the operator's correction, or else the manifest's eyes, or None."""
        image = self.images.get(modality)
        return self.corrected_eyes.get(modality) or (image.eyes if image else None)

    def eyes(self, modality: str) -> Eyes | None:
        """Return the eyes to use: the manual ones, or else the detected ones, or None."""
        manual = self.get_manual_eyes(modality)
        return manual or (self.analysis.eyes.get(modality) if self.analysis else None)

    def eyes_by(self, modality: str) -> str | None:
        """Return the source of `eyes(modality)`: "operator", "manifest" or a detector's name."""
        if modality in self.corrected_eyes:
            return "operator"
        if self.get_manual_eyes(modality):
            return "manifest"
        if self.analysis and modality in self.analysis.eyes:
            return self.analysis.eyes_by.get(modality, self.analysis.method)
        return None


@dataclass(frozen=True)
class Changes:
    """What changed in the record since an earlier revision."""

    revision: int
    """Pass this to the next call."""
    shots: tuple[str, ...]
    """Shots that are new, or whose label, status, eyes, analysis, dispute or consent changed."""
    erased: bool
    """Data was erased or consent was narrowed: discard all cached state, and reload."""


@dataclass(frozen=True)
class StoredCalibration:
    """One version of a calibration."""

    id: str
    created_at: datetime
    operator: str
    data: Mapping[str, Any]
    override: str
    local: bool
    """Made on this station. A merged or imported one describes another rig."""


@dataclass(frozen=True)
class Event:
    """An entry of the audit log. A note is an event whose action is "note"."""

    uuid: str
    at: datetime
    operator: str
    action: str
    subject: str | None
    other: str | None
    week: int | None
    shot: str | None
    detail: str
    reason: str


@dataclass(frozen=True)
class Export:
    """An entry of the export log."""

    uuid: str
    at: datetime
    operator: str
    path: str
    format: str
    internal: bool
    shots: int
    recipient: str = ""
    known_ids: tuple[str, ...] = ()
    """The pseudonyms under which the recipient knows the shots that were asked about."""
