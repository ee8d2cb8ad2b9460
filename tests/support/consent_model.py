"""A model of who is in each image on two stations and a backup, with its invariants.

Each copy of the study has the set of events that must have reached it. The simulated operator
knows who everyone is, and reads the record only to choose a valid command.
"""

import shutil
import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
)

from sessions.errors import StudyError
from sessions.formats.png import encode_png
from sessions.model import Check, Consent, NewImage, Verdict
from sessions.operations import withdrawal
from sessions.replication.merge import merge_studies
from sessions.replication.verify import verify_study
from station.context import StudyContext
from tests.support.records import build_new_shot, enrol_subject, save_captured_shot


@dataclass(eq=False)
class Person:
    names: list[str]
    enrolments: set[str] = field(default_factory=set)
    has_withdrawn: bool = False


@dataclass(eq=False)
class Image:
    """`filed_as` differs from `person` where the operator scanned the wrong card."""

    uuid: str
    data: bytes = field(repr=False)
    person: Person
    filed_as: Person
    subject_id: str
    may_be_lost: bool = False


@dataclass(frozen=True, eq=False)
class ConsentEvent:
    person: Person
    subject_ids: frozenset[str]
    allows_sharing: bool
    replaces: frozenset["ConsentEvent"] = field(repr=False)


@dataclass(frozen=True, eq=False)
class RelabelEvent:
    image: Image
    subject_id: str


@dataclass(frozen=True, eq=False)
class WrongJoinEvent:
    people: frozenset[Person]


@dataclass(frozen=True, eq=False)
class SeparateEvent:
    join: WrongJoinEvent


@dataclass(frozen=True, eq=False)
class ErasureEvent:
    """A withdrawal or, with no `person`, the erasure of a visit."""

    images: frozenset[Image]
    person: Person | None = None
    enrolments: frozenset[str] = frozenset()


@dataclass
class Copy:
    """A station or the backup. It may also know of `possible` events, after a restore."""

    path: Path
    context: StudyContext | None = None
    events: set = field(default_factory=set)
    possible: set = field(default_factory=set)
    images: set[Image] = field(default_factory=set)
    export_path: Path | None = None

    @property
    def record(self):
        return self.context.record

    def list_events(self, event_type, *, possible=False):
        events = self.events | self.possible if possible else self.events
        return [event for event in events if isinstance(event, event_type)]

    def read_bytes(self):
        return b"".join(path.read_bytes() for path in self.path.rglob("*") if path.is_file())


class ConsentModel(RuleBasedStateMachine):
    """Station 0 owns the backup. Station 1 starts empty, or as a restored copy."""

    sequence_count = 0

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.stations = [Copy(self.root / "first"), Copy(self.root / "second")]
        self.backup = Copy(self.root / "backup")
        self.people, self.images, self.all_events = [], {}, set()
        self.tombstone_events = set()  # those that survive the loss of station 0's catalogue
        self.first_consents = {}
        self.counter = count(1)

    def teardown(self):
        ConsentModel.sequence_count += 1
        try:
            for station in self.stations:
                if station.context:
                    assert verify_study(station.record).ok
        finally:
            for station in self.stations:
                if station.context:
                    station.context.close()
            shutil.rmtree(self.root)

    # What the operator sees

    def list_people(self, station, subject):
        names = station.record.subjects.list_names(subject.id)
        return [person for person in self.people if set(person.names) & set(names)]

    def list_subjects(self, station, scope=None):
        """Return (subject, person) for each ID that stands for one person and is not in doubt."""
        subjects = station.record.subjects.list_subjects(scope)
        pairs = [(each, self.list_people(station, each)) for each in subjects]
        return [(s, people[0]) for s, people in pairs if len(people) == 1 and not s.quarantined]

    def list_shots(self, station):
        return [
            (shot, self.images[shot.uuid]) for shot in station.record.shots.list_shots(status=None)
        ]

    @staticmethod
    def list_enrolments(station, subject_ids=None):
        events = station.record.audit_log.list_events(action="enrol")
        return {e.uuid for e in events if subject_ids is None or e.subject in subject_ids}

    # The model

    def add_event(self, station, event, *, is_durable=False):
        station.events.add(event)
        self.all_events.add(event)
        if is_durable:
            self.propagate_events(station, {event})

    def propagate_events(self, station, events):
        """Record that `events` are in the tombstones of `station`, and so in a reachable backup."""
        if station is self.stations[0]:
            self.tombstone_events |= events
            if self.backup.path.exists():
                self.backup.events |= self.tombstone_events

    def excuse_uncorrected_mistakes(self, station, images):
        """Allow a withdrawal to erase what is filed under its ID, until a correction arrives."""
        withdrawn = {event.person for event in station.list_events(ErasureEvent)}
        undone = {event.join for event in station.list_events(SeparateEvent)}
        for join in set(station.list_events(WrongJoinEvent, possible=True)) - undone:
            if join.people & withdrawn:
                withdrawn |= join.people
                for person in join.people:
                    person.has_withdrawn = True
        for image in images - {event.image for event in station.list_events(RelabelEvent)}:
            image.may_be_lost |= image.filed_as in withdrawn

    def add_consent_event(self, station, person, subject_ids, scopes, *, is_change):
        events = station.list_events(ConsentEvent, possible=True) if is_change else ()
        replaced = frozenset(event for event in events if event.subject_ids & subject_ids)
        event = ConsentEvent(person, frozenset(subject_ids), "sharing" in scopes, replaced)
        if not is_change:  # one signed form that is entered on both stations is one consent
            event = self.first_consents.setdefault((person, *subject_ids, scopes), event)
        self.add_event(station, event, is_durable=is_change and not event.allows_sharing)

    def create_name(self):
        number = next(self.counter)
        return f"Given{number}x Family{number}x"

    # Commands that several rules use

    def enrol_person(self, station, subject_id, person, scopes):
        consent = Consent(scopes, "v1")
        old_enrolments = self.list_enrolments(station)
        try:
            enrol_subject(station.record, subject_id, person.names[-1], consent)
        except StudyError:  # the ID is taken or withdrawn
            return
        person.enrolments |= self.list_enrolments(station) - old_enrolments
        self.people += [person] * (person not in self.people)
        self.add_consent_event(station, person, {subject_id}, scopes, is_change=False)

    def save_image(self, station, subject, filed_as, person, week, *, is_import=False):
        pixels = np.random.default_rng(next(self.counter)).integers(0, 256, (8, 8), np.uint8)
        files = {"visible": NewImage(encode_png(pixels), ".png", (8, 8), aligned=True)}
        if is_import:
            with station.record.shots.open_import_batch() as batch:
                uuid = batch.add_shot(build_new_shot(subject.id, week, images=files))
        else:
            uuid = save_captured_shot(station.record, subject.id, week, images=files).uuid
        self.images[uuid] = Image(uuid, files["visible"].data, person, filed_as, subject.id)
        station.images.add(self.images[uuid])
        self.check_shots(station, [uuid])
        return self.images[uuid]

    def check_shots(self, station, uuids=None):
        """Stand in for the matcher, which raises an alarm only if the person is in its gallery."""
        record = station.record
        gallery = {person: s.id for s, person in self.list_subjects(station, "matching")}
        for uuid in record.shots.list_stale_shots() if uuids is None else uuids:
            person = self.images[uuid].person
            subject = record.subjects.get_subject(record.shots.get_shot(uuid).subject)
            check = Check("time-lapse", Verdict.NO_DATA, "")
            if person in gallery and person not in self.list_people(station, subject):
                check = Check("time-lapse", Verdict.ALARM, "", gallery[person])
            record.shots.set_checks(uuid, [check])

    def erase_person(self, station, subject, person, erase):
        """Call `erase` for one person of `subject`, and record what it must have erased."""
        subject_ids = {subject.id, *subject.aliases}
        is_shared_id = len(self.list_people(station, subject)) > 1
        images = frozenset(
            image
            for shot, image in self.list_shots(station)
            if shot.subject == subject.id
            and image.person is person
            and (image.filed_as is person or not (is_shared_id or shot.disputed))
        )
        enrolments = self.list_enrolments(station, subject_ids) & person.enrolments
        erase()
        person.has_withdrawn = True
        self.add_event(
            station, ErasureEvent(images, person, frozenset(enrolments)), is_durable=True
        )
        self.propagate_events(station, set(station.list_events(RelabelEvent | SeparateEvent)))
        self.excuse_uncorrected_mistakes(station, station.images)
        self.check_shots(station)

    def withdraw_person(self, station, subject, person):
        names = [n for n in station.record.subjects.list_names(subject.id) if n in person.names]
        self.erase_person(
            station,
            subject,
            person,
            lambda: withdrawal.withdraw_subject(station.record, subject.id, names=names),
        )

    def merge_copy(self, station, source):
        merge_studies(station.record, [source.path])
        self.receive_events(station, source)

    def receive_events(self, station, source):
        station.events |= source.events
        station.possible |= source.possible
        station.images |= {image for _, image in self.list_shots(station)}
        self.propagate_events(station, set(station.list_events(ErasureEvent)))
        self.excuse_uncorrected_mistakes(station, station.images | source.images)
        self.check_shots(station)

    def attach_disk(self):
        if not self.backup.path.exists():
            (self.root / "detached").rename(self.backup.path)

    # Invariants

    def check_shareable(self, station, shot, image):
        assert not shot.disputed
        relabelled = {e.image for e in station.list_events(RelabelEvent, possible=True)}
        subject = station.record.subjects.get_subject(shot.subject)
        subject_ids = {subject.id, *subject.aliases}
        is_joined = image.person in self.list_people(station, subject)
        assert image.filed_as is image.person or image in relabelled or is_joined, "misfiled"
        consents = station.list_events(ConsentEvent, possible=True)
        replaced = {old for event in consents for old in event.replaces}
        for event in station.list_events(ConsentEvent):
            if event.person is image.person and event.subject_ids & subject_ids:
                assert event.allows_sharing or event in replaced, "refused sharing"
        for event in station.list_events(ErasureEvent):
            enrolments = self.list_enrolments(station, subject_ids)
            assert event.person is not image.person or not event.enrolments & enrolments, "withdrew"

    @invariant()
    def check_shareable_shots(self):
        """Check what an export would hold, whether or not one is made."""
        for station in self.stations:
            for shot in station.record.shots.list_shots(scope="sharing", disputed=False):
                self.check_shareable(station, shot, self.images[shot.uuid])

    @invariant()
    def check_files(self):
        for copy in (*self.stations, *[self.backup] * self.backup.path.exists()):
            contents = copy.read_bytes()
            for image in copy.images:
                is_erasable = image.person.has_withdrawn or image.may_be_lost
                assert is_erasable or image.data in contents, f"{copy.path.name} lost {image}"
            erasures = copy.list_events(ErasureEvent)
            erased_enrolments = {uuid for event in erasures for uuid in event.enrolments}
            for event in erasures:
                for image in event.images:
                    assert image.data not in contents, f"{copy.path.name} still has {image}"
                if event.person and event.person.enrolments <= erased_enrolments:
                    for word in " ".join(event.person.names).split():
                        assert word.encode() not in contents, f"{copy.path.name} still has {word}"
