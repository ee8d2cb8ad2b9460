"""Small studies for experiments.

A face is the sum of random patterns of the subject, the week and the shot, so that matching makes
some errors.
"""

import zlib
from dataclasses import replace

import cv2
import numpy as np

from sessions.formats.png import encode_png
from sessions.model import Check, NewImage, NewShot, Subject, Verdict
from station.context import StudyContext
from tests.support.records import CONDITIONS, FULL_CONSENT, get_session_time

SIZE = (48, 56)
EYES = (13.0, 18.0, 35.0, 18.0)


def _create_pattern(*key):
    random = np.random.default_rng(zlib.crc32(repr(key).encode()))
    return cv2.resize(random.standard_normal((7, 6)), SIZE)


def create_face(subject, week, condition, modality, change=0.75):
    pattern = (
        _create_pattern(subject, modality)
        + change * _create_pattern(subject, modality, week)
        + 0.7 * change * _create_pattern(subject, modality, week, condition)
    )
    return (128 + 20 * pattern).clip(0, 255).astype(np.uint8)


def create_image(pixels, modality="visible", eyes=EYES):
    if modality == "range":
        return NewImage(encode_png(pixels), ".png", SIZE, aligned=True)
    return NewImage(encode_png(pixels), ".png", SIZE, eyes=eyes)


def create_shots(
    subjects=6, weeks=2, conditions=CONDITIONS, modalities=("visible",), **face_options
):
    """Return shots by (subject, week, condition). A number of subjects gives s0, s1, …."""
    names = [f"s{number}" for number in range(subjects)] if isinstance(subjects, int) else subjects
    return {
        (subject, week, condition): NewShot(
            subject,
            week,
            condition,
            {
                modality: create_image(
                    create_face(subject, week, condition, modality, **face_options), modality
                )
                for modality in modalities
            },
            taken_at=get_session_time(week),
        )
        for subject in names
        for week in range(1, weeks + 1)
        for condition in conditions
    }


def remove_eyes(shot, modality="visible"):
    return replace(
        shot, images={**shot.images, modality: replace(shot.images[modality], eyes=None)}
    )


def write_study(path, new_shots, consents=None, covariates=None):
    """Return an open study of `new_shots`. Each subject's name is "Name of" and their id."""
    context = StudyContext.create(path)
    with context.record.shots.open_import_batch(operator="op") as batch:
        for subject in dict.fromkeys(shot.subject for shot in new_shots.values()):
            consent = (consents or {}).get(subject, FULL_CONSENT)
            batch.add_subject(
                Subject(subject, f"Name of {subject}", consent, (covariates or {}).get(subject, {}))
            )
        for order, shot in enumerate(new_shots.values()):
            batch.add_shot(shot, order=order)
    return context


def dispute_visit(record, subject, week):
    shot = record.shots.list_shots(subject=subject, week=week)[0]
    alarm = Check("time-lapse", Verdict.ALARM, "unlike")
    record.shots.set_checks(shot.uuid, [alarm], as_of=record.shots.get_revision())
