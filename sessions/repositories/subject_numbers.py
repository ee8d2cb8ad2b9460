"""Permanent subject numbers, for export formats that cannot store a subject ID."""

from collections.abc import Iterable

from sessions.storage.catalogue import Catalogue


def assign_subject_numbers(
    catalogue: Catalogue, namespace: str, subject_ids: Iterable[str]
) -> dict[str, int]:
    """Return the number of each subject, giving the next ones to subjects that have none.

    Numbers start at 1. One is never reused, even after its subject is erased.

    Args:
        catalogue: The study's catalogue.
        namespace: Names one independent sequence of numbers.
        subject_ids: The subjects, in the order in which new numbers are given.
    """
    with catalogue.write() as db:
        query = "SELECT subject, number FROM subject_numbers WHERE namespace = ?"
        stored = dict(db.execute(query, (namespace,)))
        numbers = {}
        for subject_id in subject_ids:
            if subject_id not in stored:
                stored[subject_id] = len(stored) + 1
                db.execute(
                    "INSERT INTO subject_numbers (namespace, subject, number) VALUES (?, ?, ?)",
                    (namespace, subject_id, stored[subject_id]),
                )
            numbers[subject_id] = stored[subject_id]
    return numbers
