"""The commands and mistakes with which Hypothesis drives the consent model."""

from contextlib import suppress
from datetime import date

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule, run_state_machine_as_test

from sessions.errors import StudyError
from sessions.model import Consent
from sessions.operations import corrections, withdrawal
from sessions.operations.shot_erasure import erase_visit
from sessions.record import Record
from sessions.replication.backup import create_backup
from sessions.replication.restore import restore_backup
from station.context import StudyContext
from station.errors import StationError
from station.exchange.exporting.exporter import EmptyExportError, export_shots
from station.exchange.exporting.options import ExportOptions
from station.exchange.importing.importer import import_shots
from tests.support.consent_model import (
    ConsentModel,
    ErasureEvent,
    Person,
    RelabelEvent,
    SeparateEvent,
    WrongJoinEvent,
)

SUBJECT_IDS = ("ab1", "AB1", "002", "003", "004")
ALL_SCOPES = frozenset({"capture", "matching", "sharing"})
SCOPE_SETS = (ALL_SCOPES, ALL_SCOPES, ALL_SCOPES - {"sharing"}, frozenset({"capture"}))
REASON = {"reason": "checked"}

STATIONS = st.sampled_from((0, 1))
CHOICES = st.integers(0, 59)


def choose_item(items, index):
    return items[index % len(items)] if items else None


class ConsentMachine(ConsentModel):
    """Each rule does nothing if the record offers no valid argument for it."""

    @initialize(
        origin=st.sampled_from(("restored", "same roster", "unrelated")),
        scopes=st.sampled_from(SCOPE_SETS),
    )
    def create_stations(self, origin, scopes):
        """Start station 1 from the backup, or with its own 002, who may be another person."""
        first, second = self.stations
        first.context = StudyContext(Record.create(first.path))
        self.enrol_person(first, "ab1", Person([self.create_name()]), ALL_SCOPES)
        self.enrol_person(first, "002", Person([self.create_name()]), scopes)
        for subject, person in self.list_subjects(first):
            self.save_image(first, subject, person, person, 1)
        create_backup(first.record, self.backup.path)
        self.backup.events, self.backup.images = set(first.events), set(first.images)
        if origin == "restored":
            restore_backup(self.backup.path, second.path)
            second.context = StudyContext.open(second.path)
            self.receive_events(second, self.backup)
        else:
            second.context = StudyContext(Record.create(second.path))
            person = self.people[-1] if origin == "same roster" else Person([self.create_name()])
            self.enrol_person(second, "002", person, scopes)
            self.save_image(second, *self.list_subjects(second)[0], person, next(self.counter))

    @rule(
        index=STATIONS,
        subject_id=st.sampled_from(SUBJECT_IDS),
        scopes=st.sampled_from(SCOPE_SETS),
        choice=st.none() | CHOICES,
    )
    def add_subject(self, index, subject_id, scopes, choice):
        candidates = [person for person in self.people if not person.has_withdrawn]
        person = None if choice is None else choose_item(candidates, choice)
        self.enrol_person(
            self.stations[index], subject_id, person or Person([self.create_name()]), scopes
        )

    @rule(index=STATIONS, choice=CHOICES, is_import=st.booleans())
    def add_shot(self, index, choice, is_import):
        station = self.stations[index]
        if pair := choose_item(self.list_subjects(station, "capture"), choice):
            self.save_image(station, *pair, pair[1], next(self.counter), is_import=is_import)

    @rule(index=STATIONS, choice=CHOICES, other_choice=CHOICES, is_swap=st.booleans())
    def capture_under_wrong_id(self, index, choice, other_choice, is_swap):
        station, week = self.stations[index], next(self.counter)
        pairs = self.list_subjects(station, "matching")
        first = choose_item(pairs, choice)
        second = choose_item([pair for pair in pairs if pair[1] is not first[1]], other_choice)
        if second:
            image = self.save_image(station, *first, second[1], week)
            if is_swap:
                other_image = self.save_image(station, *second, first[1], week)
                corrections.swap_visits(station.record, first[0].id, second[0].id, week, **REASON)
                self.add_event(station, RelabelEvent(image, second[0].id))
                self.add_event(station, RelabelEvent(other_image, first[0].id))
                self.check_shots(station)

    @rule(index=STATIONS, choice=CHOICES)
    def resolve_dispute(self, index, choice):
        station = self.stations[index]
        disputed = [pair for pair in self.list_shots(station) if pair[0].disputed]
        if not disputed:
            return
        shot, image = choose_item(disputed, choice)
        ids = [s.id for s, p in self.list_subjects(station, "capture") if p is image.person]
        visit = (station.record, shot.subject, shot.week)
        if not ids and image.person.has_withdrawn:
            erase_visit(*visit, shots=[shot.uuid])
            self.add_event(station, ErasureEvent(frozenset({image})), is_durable=True)
        elif ids and shot.subject not in ids:
            corrections.relabel_visit(*visit, to=ids[0], shots=[shot.uuid], **REASON)
            self.add_event(station, RelabelEvent(image, ids[0]))
        elif ids and station.record.visits.get_visit(*visit[1:]).shots == 1:
            with suppress(StudyError):  # refused under a name conflict
                corrections.resolve_dispute(*visit, **REASON)
                self.add_event(station, RelabelEvent(image, shot.subject))
        self.check_shots(station)

    @rule(index=STATIONS, choice=CHOICES)
    def erase_shot(self, index, choice):
        station = self.stations[index]
        if pair := choose_item(self.list_shots(station), choice):
            shot, image = pair
            erase_visit(station.record, shot.subject, shot.week, shots=[shot.uuid])
            image.may_be_lost = True
            self.add_event(station, ErasureEvent(frozenset({image})), is_durable=True)
            self.check_shots(station)

    @rule(index=STATIONS, choice=CHOICES, other_choice=CHOICES, is_copied=st.booleans())
    def join_subjects(self, index, choice, other_choice, is_copied):
        """Join two IDs. A mistaken join is undone, but may have reached the other station."""
        station, other = self.stations[index], self.stations[1 - index]
        pairs = [pair for pair in self.list_subjects(station) if not pair[0].aliases]
        first = choose_item(pairs, choice)
        second = choose_item([pair for pair in pairs if pair is not first], other_choice)
        if not second:
            return
        corrections.join_subjects(station.record, first[0].id, second[0].id, **REASON)
        if first[1] is not second[1]:
            join = WrongJoinEvent(frozenset({first[1], second[1]}))
            self.add_event(station, join)
            if is_copied:
                self.merge_copy(other, station)
            corrections.separate_subject(station.record, second[0].id, **REASON)
            self.add_event(station, SeparateEvent(join), is_durable=True)
        self.check_shots(station)

    @rule(index=STATIONS, choice=CHOICES, is_rename=st.booleans())
    def write_note(self, index, choice, is_rename):
        station = self.stations[index]
        if pair := choose_item(self.list_subjects(station), choice):
            subject, person = pair
            stored_name = station.record.subjects.list_names(subject.id)[0]
            corrections.add_note(station.record, f"{stored_name.split()[0]} was late")
            if is_rename:
                person.names.append(self.create_name())
                station.record.subjects.update_subject(subject.id, name=person.names[-1])

    @rule(index=STATIONS, choice=CHOICES, scopes=st.sampled_from(SCOPE_SETS))
    def change_consent(self, index, choice, scopes):
        station = self.stations[index]
        pair = choose_item(self.list_subjects(station), choice)
        if pair and pair[0].consent.scopes != scopes:
            subject, person = pair
            station.record.subjects.update_subject(subject.id, consent=Consent(scopes, "v1"))
            subject_ids = {subject.id, *subject.aliases}
            if "sharing" in scopes or "sharing" in subject.consent.scopes:
                self.add_consent_event(station, person, subject_ids, scopes, is_change=True)
            self.check_shots(station)

    @rule(index=STATIONS, choice=CHOICES, person_choice=CHOICES)
    def withdraw_subject(self, index, choice, person_choice):
        station = self.stations[index]
        if subject := choose_item(station.record.subjects.list_subjects(), choice):
            people = self.list_people(station, subject)
            if people and (len(people) == 1 or not subject.aliases):
                self.withdraw_person(station, subject, choose_item(people, person_choice))

    @rule(index=STATIONS, choice=CHOICES)
    def expire_subject(self, index, choice):
        station = self.stations[index]
        pair = choose_item(self.list_subjects(station), choice)
        if pair and len(station.record.subjects.list_names(pair[0].id)) == 1:
            consent = Consent(ALL_SCOPES, "v1", retain_until=date(2001, 1, 1))
            station.record.subjects.update_subject(pair[0].id, consent=consent)
            self.erase_person(
                station, *pair, lambda: withdrawal.erase_expired_subjects(station.record)
            )

    @rule(index=STATIONS)
    def resolve_quarantine(self, index):
        station = self.stations[index]
        for subject in station.record.subjects.list_subjects():
            people = self.list_people(station, subject) if subject.quarantined else []
            if len(people) == 1 and people[0].has_withdrawn:
                return self.withdraw_person(station, subject, people[0])
            if people and not any(person.has_withdrawn for person in people):
                withdrawal.dismiss_withdrawal(station.record, subject.id, **REASON)
                return self.check_shots(station)
        return None

    @rule(index=STATIONS)
    def merge_other_station(self, index):
        self.merge_copy(self.stations[index], self.stations[1 - index])

    @rule(index=STATIONS)
    def import_own_export(self, index):
        """Import an old export, whose erased images must not come back."""
        station = self.stations[index]
        if station.export_path:
            with suppress(StudyError, StationError):  # a label or a consent has changed since
                assert import_shots(station.context, station.export_path).imported == 0

    @rule()
    def update_backup(self):
        station = self.stations[0]
        self.attach_disk()
        try:
            create_backup(station.record, self.backup.path)
        except StudyError as error:  # station 1 has applied its own erasures to the backup
            assert "Merge it" in str(error)
            self.backup.possible |= self.all_events
            self.merge_copy(station, self.backup)
            create_backup(station.record, self.backup.path)
        self.backup.events |= station.events
        self.backup.possible |= station.possible
        self.backup.images |= {image for _, image in self.list_shots(station)}

    @precondition(lambda self: self.backup.path.exists())
    @rule()
    def detach_backup(self):
        self.backup.path.rename(self.root / "detached")

    @rule(is_catalogue_lost=st.booleans())
    def restore_station(self, is_catalogue_lost):
        station = self.stations[0]
        station.context.close()
        self.attach_disk()
        if is_catalogue_lost:
            for path in station.path.glob("catalogue.sqlite*"):
                path.unlink()
            station.events, station.export_path = set(self.tombstone_events), None
        restore_backup(self.backup.path, station.path)
        station.context = StudyContext.open(station.path)
        station.possible |= self.all_events
        self.receive_events(station, self.backup)

    @rule(index=STATIONS)
    def export_study(self, index):
        station, path = self.stations[index], self.root / f"export{next(self.counter)}"
        with suppress(EmptyExportError):
            export_shots(station.context, path, ExportOptions(coregistered=False))
            station.export_path = path
            exported = {file.read_bytes() for file in path.rglob("*.png")}
            for shot, image in self.list_shots(station):
                if image.data in exported:
                    self.check_shareable(station, shot, image)


def run_sequences(sequence_count, random_seed, step_count=25):
    """Run seeded sequences, and return how many ran. A failure raises with its steps as notes."""
    start_count = ConsentModel.sequence_count
    run_state_machine_as_test(
        seed(random_seed)(lambda: ConsentMachine()),
        settings=settings(
            max_examples=sequence_count,
            stateful_step_count=step_count,
            database=None,
            deadline=None,
            phases=[Phase.generate],  # shrinking takes minutes
            suppress_health_check=list(HealthCheck),
            report_multiple_bugs=False,
        ),
    )
    return ConsentModel.sequence_count - start_count
