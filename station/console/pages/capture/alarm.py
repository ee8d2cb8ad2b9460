"""The identity alarm, which replaces the previews until the operator answers it."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QFrame, QPushButton

from station.capture.visit_state import VisitState
from station.console.controller import ConsoleController
from station.console.sound import Sound
from station.console.widgets.basic import Label, create_column, create_row
from station.console.widgets.profile import (
    ProfileTile,
    SubjectProfile,
    create_profile,
    format_subject,
    read_profile,
)
from station.study import Study


def read_seated_profile(study: Study, state: VisitState) -> SubjectProfile | None:
    """Return a profile whose photograph is the visit's latest shot, if it has one."""
    shots = [shot for each in state.conditions for shot in (each.accepted, each.refused) if shot]
    if not shots:
        return None
    latest = max(shots, key=lambda shot: shot.taken_at.timestamp() if shot.taken_at else 0)
    return create_profile(study, study.subject(state.subject), latest)


class AlarmPanel(QFrame):
    """The alarm's message, the photographs to compare, and `buttons` for the answers."""

    def __init__(self, controller: ConsoleController, buttons: Sequence[QPushButton]) -> None:
        super().__init__()
        self.setObjectName("alarm")
        self._controller = controller
        self._state: VisitState | None = None
        self.message_label = Label("", "title", wrap=True)
        self.tiles = [ProfileTile(controller) for _ in range(3)]
        text_column = create_column(
            Label("✕ Identity alarm", "large"),
            self.message_label,
            Label("Ask who they are. The next shot waits for your answer.", "strong", wrap=True),
            None,
            create_row(*buttons, None),
        )
        tile_row = create_row(*((tile, 1) for tile in self.tiles))
        self.setLayout(create_row((text_column, 1), (tile_row, 1), margin=16, spacing=16))

    def update_view(self, state: VisitState | None) -> None:
        """Show the alarm of `state`, with a sound if it is new. None clears the panel."""
        previous_state, self._state = self._state, state
        if state and previous_state and state.verdict == previous_state.verdict:
            return
        self.message_label.setText(state.verdict.message if state and state.verdict else "")
        self._show_profiles(state, ())
        if state:
            self._controller.sound_player.play_sound(Sound.ALARM)
            self._controller.read_worker.submit_task(
                partial(_read_profiles, self._controller.study, state),
                partial(self._show_profiles, state),
            )

    def _show_profiles(
        self, state: VisitState | None, profiles: Sequence[tuple[SubjectProfile, str]]
    ) -> None:
        if (state and state.verdict) != (self._state and self._state.verdict):
            return
        for index, tile in enumerate(self.tiles):
            tile.setVisible(index < len(profiles))
            tile.update_view(*(profiles[index] if index < len(profiles) else (None, "")))


def _read_profiles(study: Study, state: VisitState) -> list[tuple[SubjectProfile, str]]:
    seated = read_seated_profile(study, state)
    profiles = [(seated, "In the chair")] if seated else []
    other_id = state.verdict.other if state.verdict else None
    for label, subject_id in (("Filed as", state.subject), ("Looks like", other_id)):
        is_other = subject_id != state.subject
        if subject_id and (
            profile := read_profile(study, subject_id, state.week, include_week=is_other)
        ):
            profiles.append((profile, f"{label}\n{format_subject(profile.subject)}"))
    return profiles
