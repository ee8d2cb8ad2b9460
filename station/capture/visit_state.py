"""An immutable view of a visit's progress, for a user interface."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from sessions.model import Check, Shot, Status, Verdict
from station.settings.protocol import Protocol, Step


@dataclass(frozen=True)
class ConditionState:
    """The progress of one condition of the protocol."""

    step: Step
    accepted: Shot | None
    refused: Shot | None
    """The latest take, if it was refused. An earlier accepted take stays in use."""
    skipped: bool


@dataclass(frozen=True)
class VisitState:
    """The progress of one visit."""

    subject: str
    week: int
    conditions: tuple[ConditionState, ...]
    step: Step | None
    """What the next trigger captures. None when every condition is accepted or skipped."""
    verdict: Check | None
    """The identity verdict over all accepted shots, or None before the first."""
    alarm: str | None
    """A message if the cameras no longer match their calibration."""
    is_held: bool = False
    """An identity alarm awaits the operator's answer, and `trigger` raises until it has one."""
    skipped: tuple[str, ...] = ()
    """Skipped conditions, oldest first."""
    retakes: tuple[str, ...] = ()
    """Conditions queued for a retake, the next one first."""
    answers: Mapping[str, str] = field(default_factory=dict)
    """Answers to the protocol's questions, by key."""

    @property
    def disputed(self) -> bool:
        """Whether the identity verdict is an alarm."""
        return self.verdict is not None and self.verdict.verdict is Verdict.ALARM

    @property
    def refused(self) -> ConditionState | None:
        """The next condition, if its latest take was refused."""
        return next(
            (state for state in self.conditions if state.refused and state.step == self.step), None
        )

    @property
    def missing(self) -> list[str]:
        """The conditions that have no accepted shot."""
        return [state.step.condition for state in self.conditions if state.accepted is None]


def list_condition_states(
    protocol: Protocol, shots: Sequence[Shot], skipped: Collection[str]
) -> tuple[ConditionState, ...]:
    """List the state of each condition, given all of a visit's `shots` in capture order."""
    states = []
    for condition in protocol.shots:
        takes = [shot for shot in shots if shot.condition == condition]
        accepted = [shot for shot in takes if shot.status is Status.ACCEPTED]
        states.append(
            ConditionState(
                protocol.get_step(condition),
                accepted[-1] if accepted else None,
                takes[-1] if takes and takes[-1].status is Status.REFUSED else None,
                condition in skipped,
            )
        )
    return tuple(states)
