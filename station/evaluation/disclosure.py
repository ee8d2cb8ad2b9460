"""What a result may reveal about subjects."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from sessions.model import Scope, Shot
from sessions.record import Record
from station.evaluation.results import ShotException

MIN_GROUP_SUBJECTS = 5
"""A report gives no figure for a smaller covariate group."""


@dataclass(frozen=True)
class Disclosure:
    """The default discloses everything, which suits results that stay in the lab."""

    is_shared: bool = False
    sharing_subjects: frozenset[str] = frozenset()
    aliases: Mapping[str, str] = field(default_factory=dict)
    """By id, for each subject whose consent does not cover sharing."""

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Return the policy for a report, which is made to be passed on."""
        sharing = frozenset(subject.id for subject in record.subjects.list_subjects(Scope.SHARING))
        subjects = record.subjects.list_subjects()
        prefix = "anonymous-"
        while any(subject.id.startswith(prefix) for subject in subjects):
            prefix = f"x{prefix}"
        # Unseeded, so that an alias says nothing about the id, and cannot link two reports.
        random.SystemRandom().shuffle(subjects)
        hidden = [subject.id for subject in subjects if subject.id not in sharing]
        return cls(True, sharing, {id_: f"{prefix}{n}" for n, id_ in enumerate(hidden, 1)})

    @property
    def min_group_subjects(self) -> int:
        return MIN_GROUP_SUBJECTS if self.is_shared else 1

    def allows_subject(self, subject: str) -> bool:
        return not self.is_shared or subject in self.sharing_subjects

    def allows_face(self, shot: Shot) -> bool:
        """Return whether the shot may be shown. Whose consent covers a disputed one is unknown."""
        return self.allows_subject(shot.subject) and not shot.disputed

    def format_subject(self, subject: str) -> str:
        return (
            subject if self.allows_subject(subject) else self.aliases.get(subject, "(unknown id)")
        )

    def format_subjects(self, subjects: Iterable[str]) -> list[str]:
        """Return sorted labels: in the order of the ids, the neighbours would identify an alias."""
        return sorted(map(self.format_subject, subjects))

    def redact_exceptions(self, exceptions: Iterable[ShotException]) -> list[ShotException]:
        """Replace hidden subjects by their aliases, drop their shot UUIDs, and list them last."""
        disclosed, hidden = [], []
        for exception in exceptions:
            if self.allows_subject(exception.subject):
                disclosed.append(exception)
            else:
                alias = self.format_subject(exception.subject)
                hidden.append(replace(exception, subject=alias, shot=""))
        return disclosed + sorted(hidden, key=lambda exception: exception.subject)
