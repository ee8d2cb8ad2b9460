"""Dialogs that enrol, edit and join subjects, and record their consent."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import partial

from PySide6.QtWidgets import QCheckBox, QWidget

from sessions.formats.cells import DateParser
from sessions.model import Consent, Scope, Subject
from station.console.controller import ConsoleController
from station.console.pages.dialogs import open_action_dialog, show_recalls
from station.console.theme import Severity
from station.console.widgets.basic import Label, create_button, create_column, create_row
from station.console.widgets.forms import (
    Fields,
    FormDialog,
    IdLineEdit,
    create_form_layout,
    create_line_edit,
)
from station.console.widgets.profile import SubjectPicker, format_subject
from station.errors import StationError

_SCOPE_LABELS = {
    Scope.CAPTURE: "&Capture: their face may be photographed",
    Scope.MATCHING: "&Matching: checks, identification and the lab's experiments",
    Scope.SHARING: "&Sharing: their images may leave the lab",
}
_CONSENT_HELP = "Tick only what they have signed for today."
_MAX_DUPLICATE_COUNT = 3


class _ConsentFields:
    """The inputs for a consent that is signed today, starting from `consent`."""

    def __init__(self, consent: Consent) -> None:
        self._boxes = {scope: QCheckBox(text) for scope, text in _SCOPE_LABELS.items()}
        for scope, box in self._boxes.items():
            box.setChecked(scope in consent.scopes)
        self._version_edit = create_line_edit(consent.form_version, "As printed on the form")
        self._retention_edit = create_line_edit(
            str(consent.retain_until or ""), "YYYY-MM-DD, or empty for no limit"
        )
        self.fields: Fields = {
            "Signed for": create_column(*self._boxes.values()),
            "Form": self._version_edit,
            "Keep until": self._retention_edit,
        }

    def read_consent(self) -> Consent:
        """Return the entered consent. Raise `StationError` if the date is invalid."""
        text = self._retention_edit.text().strip()
        return Consent(
            frozenset(scope for scope, box in self._boxes.items() if box.isChecked()),
            self._version_edit.text().strip(),
            datetime.now().astimezone().date(),
            _parse_retention_date(text) if text else None,
        )


def _parse_retention_date(text: str) -> date:
    try:
        return DateParser([text]).parse_date(text, "Keep until")
    except ValueError as error:
        raise StationError(f"{error}.") from None


class _ContactFields:
    """The inputs for a subject's contact details and weekly slot."""

    def __init__(self, subject: Subject | None) -> None:
        self._edits = {
            "email": create_line_edit(subject.email if subject else "", "Never exported"),
            "phone": create_line_edit(subject.phone if subject else "", "Never exported"),
            "slot": create_line_edit(
                str(subject.slot or "") if subject else "", "Such as Tue 14:30"
            ),
        }
        self.fields: Fields = {key.title(): edit for key, edit in self._edits.items()}

    def get_text(self, key: str) -> str:
        """Return the text of the field "email", "phone" or "slot"."""
        return self._edits[key].text().strip()


class EnrolmentDialog(FormDialog):
    """Enrols a subject, after a warning if they may already be on the roster.

    `on_enrolled` is called with the new id, or with the existing id that the operator chose.
    """

    def __init__(
        self, parent: QWidget, controller: ConsoleController, on_enrolled: Callable[[str], object]
    ) -> None:
        self._controller, self._on_enrolled = controller, on_enrolled
        self._name_edit = create_line_edit()
        self._id_edit = IdLineEdit(placeholderText="Leave empty to generate one")
        self._consent, self._contacts = _ConsentFields(Consent()), _ContactFields(None)
        self._duplicates: Sequence[Subject] = ()
        self.duplicate_buttons = [
            create_button("", partial(self._use_duplicate, index))
            for index in range(_MAX_DUPLICATE_COUNT)
        ]
        self.distinct_box = QCheckBox("This is a &different person")
        fields = {"Name": self._name_edit, "Id": self._id_edit}
        layout = create_form_layout({**fields, **self._consent.fields, **self._contacts.fields})
        super().__init__(
            parent,
            "Enrol a subject",
            _CONSENT_HELP,
            create_column(layout, *self.duplicate_buttons, self.distinct_box),
            "Enrol",
            self._check_duplicates,
        )
        self._show_duplicates(())
        self._name_edit.textChanged.connect(lambda: self._show_duplicates(()))

    def _check_duplicates(self, _: FormDialog) -> None:
        name, consent = self._name_edit.text().strip(), self._consent.read_consent()
        if not name:
            raise StationError("Type their name.")
        if Scope.CAPTURE not in consent.scopes:
            raise StationError("Enrolment needs their consent to capture.")
        study, operator = self._controller.study, self._controller.operator
        subject_id, is_distinct = self._id_edit.text().strip(), self.distinct_box.isChecked()
        email, phone, slot = map(self._contacts.get_text, ("email", "phone", "slot"))

        def enrol_subject() -> Subject | Sequence[Subject]:
            duplicates = study.find_duplicates(name, email=email, phone=phone)
            if duplicates and not is_distinct:
                return duplicates
            return study.add_subject(
                subject_id or None,
                name,
                scopes=consent.scopes,
                form_version=consent.form_version,
                signed_on=consent.signed_on,
                retain_until=consent.retain_until,
                email=email,
                phone=phone,
                slot=slot,
                operator=operator,
            )

        self._controller.write_worker.submit_task(enrol_subject, self._show_result, self.show_error)

    def _show_result(self, result: Subject | Sequence[Subject]) -> None:
        if isinstance(result, Subject):
            self._finish_enrolment(result)
            return
        self._show_duplicates(result)
        message = "They may be enrolled already. Use that id, or tick “a different person”."
        self.show_error(message, Severity.WARNING)

    def _show_duplicates(self, duplicates: Sequence[Subject]) -> None:
        self._duplicates = duplicates
        for index, button in enumerate(self.duplicate_buttons):
            button.setVisible(index < len(duplicates))
            if index < len(duplicates):
                button.setText(f"Use {format_subject(duplicates[index])}".replace("&", "&&"))
        self.distinct_box.setChecked(False)
        self.distinct_box.setVisible(bool(duplicates))

    def _use_duplicate(self, index: int) -> None:
        self._finish_enrolment(self._duplicates[index])

    def _finish_enrolment(self, subject: Subject) -> None:
        self.finish_submission()
        self._controller.poll_record()
        self._on_enrolled(subject.id)


def open_consent_dialog(parent: QWidget, controller: ConsoleController, subject: Subject) -> None:
    """Record the consent that `subject` signs today."""
    consent_fields = _ConsentFields(subject.consent)
    open_action_dialog(
        parent,
        controller,
        f"Consent of {format_subject(subject)}",
        _CONSENT_HELP,
        consent_fields.fields,
        "Record",
        lambda: partial(
            controller.study.update_subject,
            subject.id,
            consent=consent_fields.read_consent(),
            operator=controller.operator,
        ),
        lambda _: show_recalls(parent, controller, subject.id),
    )


def open_edit_dialog(parent: QWidget, controller: ConsoleController, subject: Subject) -> None:
    """Edit the name, contact details, slot and covariates of `subject`."""
    name_edit, contacts = create_line_edit(subject.name), _ContactFields(subject)
    covariate_edits = {key: create_line_edit(value) for key, value in subject.covariates.items()}
    key_edit = create_line_edit(placeholder="Name, such as handedness")
    value_edit = create_line_edit(placeholder="Value")

    def create_task() -> Callable[[], Subject]:
        covariates = {key: edit.text().strip() for key, edit in covariate_edits.items()}
        if key_edit.text().strip() or value_edit.text().strip():
            covariates[key_edit.text().strip()] = value_edit.text().strip()
        return partial(
            controller.study.update_subject,
            subject.id,
            name=name_edit.text().strip(),
            email=contacts.get_text("email"),
            phone=contacts.get_text("phone"),
            slot=contacts.get_text("slot"),
            covariates=covariates,
            operator=controller.operator,
        )

    layout = create_form_layout({"Name": name_edit, **contacts.fields})
    for key, edit in covariate_edits.items():
        layout.addRow(Label(key), edit)
    layout.addRow(Label("New covariate"), create_row(key_edit, value_edit))
    title, text = f"Edit subject {subject.id}", "An empty value removes a covariate."
    open_action_dialog(parent, controller, title, text, layout, "Save", create_task)


def open_join_dialog(parent: QWidget, controller: ConsoleController, subject: Subject) -> None:
    """Join a duplicate id into `subject`."""
    picker, reason_edit = SubjectPicker(controller, controller.week), create_line_edit()

    def create_task() -> Callable[[], Subject] | None:
        if not (other := picker.confirm_subject(dialog)):
            return None
        return partial(
            controller.study.join,
            subject.id,
            other.id,
            operator=controller.operator,
            reason=reason_edit.text(),
        )

    dialog = open_action_dialog(
        parent,
        controller,
        f"Join a duplicate into {format_subject(subject)}",
        f"Both ids then lead to {subject.id}, with all visits and the narrower consent.",
        {"Duplicate": picker, "Reason": reason_edit},
        "Join",
        create_task,
        lambda _: show_recalls(parent, controller, subject.id),
    )
