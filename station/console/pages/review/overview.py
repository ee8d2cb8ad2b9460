"""The data of the Review page: every visit, and everything that needs a decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sessions.model import Export, Subject, Visit
from station.console.theme import Severity
from station.console.widgets.basic import Message
from station.console.widgets.search import SubjectIndex
from station.study import Study


@dataclass(frozen=True)
class Flag:
    """A row of the flagged list. It concerns a subject, a visit, an export or stray files."""

    message: Message
    subject: Subject | None = None
    week: int | None = None
    export: Export | None = None
    stray_paths: Sequence[str] = ()


@dataclass(frozen=True)
class Overview:
    """A snapshot of the record.

    Attributes:
        visits: The visits that have shots, by subject id and week.
        visit_flags: Why a visit needs a look, by subject id and week.
    """

    index: SubjectIndex[Subject] = field(
        default_factory=lambda: SubjectIndex((), lambda subject: subject)
    )
    weeks: Sequence[int] = (1,)
    visits: Mapping[str, Mapping[int, Visit]] = field(default_factory=dict)
    visit_flags: Mapping[tuple[str, int], Message] = field(default_factory=dict)
    flags: Sequence[Flag] = ()
    misdated_visits: Sequence[Visit] = ()


def get_visit_flag(visit: Visit, expected_conditions: Sequence[str]) -> Message | None:
    """Return the most serious reason to look at `visit`, if there is one."""
    if visit.disputed:
        return "disputed", Severity.BAD
    if visit.unsure and not visit.settled:
        return "unsure of the id", Severity.DOUBT
    if visit.pending:
        return "shots not yet checked", Severity.WARNING
    missing = [condition for condition in expected_conditions if condition not in visit.conditions]
    if visit.confirmed_at and missing:  # An imported visit never followed the protocol.
        return f"lacks {', '.join(missing)}", Severity.WARNING
    if visit.overrides:
        return f"{visit.overrides} accepted anyway", Severity.WARNING
    return None


def read_overview(study: Study) -> Overview:
    """Read the subjects, visits and flags of `study`."""
    index, study_flags = SubjectIndex(study.subjects(), lambda subject: subject), study.flags()
    subjects = {subject.id: subject for subject in index.items}
    visits: dict[str, dict[int, Visit]] = {}
    visit_flags = {
        (visit.subject, visit.week): ("date contradicts the week", Severity.WARNING)
        for visit in study_flags.misdated
    }
    for visit in study.visits():
        if visit.shots:
            visits.setdefault(visit.subject, {})[visit.week] = visit
            key, message = (visit.subject, visit.week), get_visit_flag(visit, study.protocol.shots)
            if message and (visit.disputed or key not in visit_flags):
                visit_flags[key] = message
    for visit in study_flags.held:
        visit_flags[visit.subject, visit.week] = "may show someone who withdrew", Severity.BAD

    flags = [
        *(
            Flag(("quarantined", Severity.BAD), subjects.get(key))
            for key in study_flags.quarantined
        ),
        *(
            Flag(("retention date has passed", Severity.BAD), subjects.get(key))
            for key in study_flags.expired
        ),
        *(
            Flag((f"recall {export.path}", Severity.BAD), export=export)
            for export in study_flags.recalls
        ),
    ]
    for conflict in study_flags.conflicts:
        text = f"conflicting {conflict.kind}: {conflict.meanwhile}"
        flags.append(Flag((text, Severity.WARNING), subjects.get(conflict.subject), conflict.week))
    if paths := study_flags.strays:
        message = f"{len(paths):,} files belong to no shot", Severity.WARNING
        flags.append(Flag(message, stray_paths=paths))
    ordered = sorted(
        visit_flags, key=lambda key: (visit_flags[key][1] is not Severity.BAD, -key[1])
    )
    flags += [Flag(visit_flags[key], subjects.get(key[0]), key[1]) for key in ordered]
    weeks = sorted({week for subject_visits in visits.values() for week in subject_visits})
    return Overview(index, weeks or [1], visits, visit_flags, flags, study_flags.misdated)
