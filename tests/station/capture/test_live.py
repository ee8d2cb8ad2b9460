from contextlib import contextmanager
from itertools import islice

import pytest

from drivers.clock import VirtualClock
from drivers.errors import DeviceLost
from drivers.simulated import truth
from sessions.formats.png import encode_png
from sessions.model import NewImage, NewShot
from station.capture.devices import create_rig
from station.capture.live import LiveIdentifier
from station.context import StudyContext
from station.recognition.service import RecognitionService
from tests.support.records import enrol_subject

SUBJECT_IDS = truth.subjects(10)


def build_shot(subject, condition):
    pair = truth.pair(subject, 1, condition)
    images = {
        name: NewImage(encode_png(pixels), ".png", pixels.shape[1::-1], eyes=eyes)
        for name, pixels, eyes in (
            ("visible", pair.visible, pair.visible_eyes),
            ("thermal", pair.thermal, pair.thermal_eyes),
        )
    }
    return NewShot(subject, 1, condition, images, simulated=True)


@pytest.fixture(scope="module")
def trained_context(tmp_path_factory):
    with StudyContext.create(
        tmp_path_factory.mktemp("live") / "s", rig="simulated-small"
    ) as context:
        for subject in SUBJECT_IDS:
            enrol_subject(context.record, subject)
        with context.record.shots.open_import_batch() as batch:
            for subject in SUBJECT_IDS:
                batch.add_shot(build_shot(subject, "FA-LM"))
                batch.add_shot(build_shot(subject, "FB-LF"))
        RecognitionService(context).train_gallery()
        yield context


@contextmanager
def open_identifier(trained_context, **options):
    with create_rig(trained_context, VirtualClock()) as rig:
        with LiveIdentifier(
            trained_context, rig, RecognitionService(trained_context), **options
        ) as live:
            yield rig, live
        assert not any(rig.lights.levels.values())


def list_subjects(live, count):
    return [answer.identity.subject for answer in islice(live, count)]


def test_answer_follows_seated_person_without_storing_anything(trained_context):
    before = (
        sorted(trained_context.path.glob("[rc]a*/**/*")),
        trained_context.record.shots.get_revision(),
    )
    with open_identifier(trained_context) as (rig, live):
        assert live.answer().identity.message == "No face was found."
        rig.subject_actor.seat(SUBJECT_IDS[4], 2)
        assert list_subjects(live, 8) == [None, None, *6 * [SUBJECT_IDS[4]]]
        assert live.verify_claim(SUBJECT_IDS[4]).accepted
        assert not live.verify_claim(SUBJECT_IDS[1]).accepted
        rig.subject_actor.leave()
        assert list_subjects(live, 6)[-1] is None

        rig.subject_actor.seat("stranger", 2)
        answers = list(islice(live, 15))
        assert {answer.identity.message for answer in answers} == {"Unknown."}
        assert [answer.settled for answer in answers[-2:]] == [False, True]
    assert (
        sorted(trained_context.path.glob("[rc]a*/**/*")),
        trained_context.record.shots.get_revision(),
    ) == before


def test_thermal_only_answer_survives_disconnection(trained_context):
    with open_identifier(trained_context, thermal_only=True) as (rig, live):
        rig.subject_actor.seat(SUBJECT_IDS[2], 1)
        answer = list(islice(live, 5))[-1]
        assert (answer.identity.subject, answer.identity.modalities) == (
            SUBJECT_IDS[2],
            ("thermal",),
        )
        assert not any(rig.lights.levels.values())

        rig.scene.unplug("thermal", seconds=5)
        with pytest.raises(DeviceLost):
            live.answer()
        assert rig.wait_for_reconnect(30)
        assert list_subjects(live, 3) == [None, None, SUBJECT_IDS[2]]


@pytest.mark.parametrize("fault", ["photograph", "warm-screen"])
def test_answer_for_portrait_gives_no_name(trained_context, fault):
    with open_identifier(trained_context) as (rig, live):
        rig.subject_actor.seat(SUBJECT_IDS[4], 1)
        assert list(islice(live, 3))[-1].identity.liveness == "live"
        rig.scene.act(fault)
        identity = live.answer().identity
        assert (identity.subject, identity.candidates, identity.liveness) == (None, (), "failed")
        assert "photograph" in identity.message
        verification = live.verify_claim(SUBJECT_IDS[4])
        assert (verification.accepted, verification.message) == (False, identity.message)


def test_answer_without_thermal_camera_states_that_liveness_is_unchecked(trained_context):
    with create_rig(trained_context, VirtualClock()) as rig:
        rig.thermal.close()
        rig.thermal = None
        with LiveIdentifier(trained_context, rig, RecognitionService(trained_context)) as live:
            rig.subject_actor.seat(SUBJECT_IDS[4], 1)
            identity = list(islice(live, 3))[-1].identity
    assert (identity.subject, identity.liveness) == (SUBJECT_IDS[4], "unchecked")
    assert "no thermal camera" in identity.message


def test_identify_command_matches_files_and_claims(command, trained_context, tmp_path):
    pair = truth.pair(SUBJECT_IDS[3], 2)
    (tmp_path / "v.png").write_bytes(encode_png(pair.visible))
    (tmp_path / "t.png").write_bytes(encode_png(pair.thermal))
    arguments = f"identify '{trained_context.path}' --visible v.png --thermal t.png --json"
    result = command(arguments)
    assert result["subject"] == result["candidates"][0]["subject"] == SUBJECT_IDS[3]
    assert (result["modalities"], result["simulated"]) == (["visible", "thermal"], True)
    command(f"{arguments} --claim {SUBJECT_IDS[3]}")
    command(f"{arguments} --claim {SUBJECT_IDS[5]}", code=1)
    command(f"{arguments} --live", code=2)
    command(f"identify '{trained_context.path}'", code=2)


def test_identify_command_live_stops_at_first_settled_answer(command, trained_context, monkeypatch):
    monkeypatch.setattr("station.capture.devices.SystemClock", VirtualClock)
    result = command(f"identify '{trained_context.path}' --live --seat {SUBJECT_IDS[4]} --json")
    assert result["subject"] == SUBJECT_IDS[4]
    assert "SIMULATED" in command.messages


def test_train_command_refuses_empty_study(command):
    command("init s")
    assert "nothing to train on" in command("train s", code=1)


def test_train_and_recheck_commands_report_counts(command, trained_context):
    assert command(f"train '{trained_context.path}' --json")["subjects"] == {
        "visible": 10,
        "thermal": 10,
    }
    checked = command(f"recheck '{trained_context.path}' --subject {SUBJECT_IDS[4]} --json")
    assert checked == {"shots": 2, "disputed": []}
