"""Studies for the identity checks. A face is the sum of a person's, a week's and a shot's noise."""

import zlib
from functools import cache

import cv2
import numpy as np

from sessions.formats.png import encode_png
from sessions.model import NewImage, NewShot, Status
from tests.support.experiments import write_study
from tests.support.records import CONDITIONS, get_session_time

SIZE = (60, 75)
SUBJECT_IDS = tuple(f"p{number}" for number in range(8))


def _generate_texture(*key):
    random = np.random.default_rng(zlib.crc32(repr(key).encode()))
    return cv2.GaussianBlur(random.standard_normal(SIZE[::-1]), (0, 0), 1.0)


def generate_face(person, week=1, condition="FA-LM", modality="visible"):
    pattern = (
        _generate_texture(person, modality)
        + 0.3 * _generate_texture(person, modality, week)
        + 0.3 * _generate_texture(person, modality, week, condition)
    )
    return (128 + 100 * pattern).clip(0, 255).astype(np.uint8)


@cache
def build_shot(person, week, condition, subject=None, modalities=("visible",)):
    """Build a shot of `person`, filed under `subject` or by default under their own ID."""
    images = {
        m: NewImage(
            encode_png(generate_face(person, week, condition, m)), ".png", SIZE, aligned=True
        )
        for m in modalities
    }
    return NewShot(subject or person, week, condition, images, get_session_time(week))


def create_study(
    path, people=SUBJECT_IDS, weeks=1, conditions=CONDITIONS[:2], modalities=("visible",)
):
    shots = [
        build_shot(person, week, condition, None, modalities)
        for person in people
        for week in range(1, weeks + 1)
        for condition in conditions
    ]
    return write_study(path, dict(enumerate(shots)))


def capture_visit(
    context, recognition_service, person, week, *, subject=None, conditions=CONDITIONS, **images
):
    """Save and check shots as the runner does, and return those of the visit, which stays open."""
    record, subject = context.record, subject or person
    record.visits.begin_visit(subject, week, at=get_session_time(week))
    for condition in conditions:
        shot = record.shots.save_shot(build_shot(person, week, condition, subject, **images))
        record.shots.set_checks(shot.uuid, recognition_service.check_shot(shot))
        record.shots.set_status(shot.uuid, Status.ACCEPTED)
    return record.shots.list_shots(subject=subject, week=week)
