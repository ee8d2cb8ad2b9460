"""Errors of the record. Each message states the cause and a remedy."""

from collections.abc import Sequence


class StudyError(Exception):
    """Invalid input or a rejected operation. The message is shown to users unchanged."""


class NotFoundError(StudyError):
    """The subject, visit, shot or calibration does not exist."""


class SubjectWithdrawnError(NotFoundError):
    """The subject or image was erased, and cannot be added to this study again."""


class AmbiguousSubjectError(StudyError):
    """One id has several names, and the operation requires the caller to choose.

    Attributes:
        names: The names to choose from. They are not in the message, which may be logged.
    """

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


class ConsentError(StudyError):
    """The subject's consent does not cover the operation."""


class ClockError(StudyError):
    """The system date contradicts the record, so no week can be derived from it."""


class StudyLockedError(StudyError):
    """Another capture, merge, restore or migration holds the study lock."""


class DiskFullError(StudyError):
    """A write failed for lack of space. It was rolled back, and can be retried."""


class CorruptCatalogueError(StudyError):
    """The catalogue cannot be read."""
