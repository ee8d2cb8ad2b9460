import threading
import time
from contextlib import contextmanager

import pytest

from sessions.model import Verdict
from sessions.operations.withdrawal import withdraw_subject
from station.recognition import gallery_manager, training
from station.recognition.feature_store import FeatureStore
from station.recognition.messages import get_visit_verdict
from station.recognition.rechecks import recheck_shots
from station.recognition.service import RecognitionService
from tests.support.enrolled import capture_visit, create_study, generate_face
from tests.support.records import enrol_subject


@contextmanager
def open_background_service(context):
    with RecognitionService(context) as service, service.enable_background_training():
        yield service


@pytest.fixture
def gated_training(monkeypatch):
    """Return the thread of each training, and the event that background training waits for."""
    threads, gate = [], threading.Event()

    def train_when_released(state, feature_store, progress, open_visit):
        threads.append(threading.current_thread())
        while threads[-1] is not threading.main_thread() and not gate.wait(0.005):
            progress(0, 1)
        return training.train_gallery(state, feature_store, progress, open_visit)

    monkeypatch.setattr(gallery_manager, "train_gallery", train_when_released)
    return threads, gate


def test_snapshot_gives_same_identity_without_reading_shots(trained_context, service, monkeypatch):
    trained = RecognitionService(trained_context)
    trained.train_gallery()
    expected = trained.identify_images(generate_face("p1", 2))
    monkeypatch.delattr(FeatureStore, "get_sample")
    assert RecognitionService(trained_context).identify_images(generate_face("p1", 2)) == expected


@pytest.mark.parametrize("corrupt", [lambda b: b[: len(b) // 2], lambda b: b"x" * 99])
def test_corrupt_snapshot_is_rebuilt(trained_context, corrupt):
    (file,) = trained_context.path.glob("cache/shared/gallery*")
    file.write_bytes(corrupt(file.read_bytes()))
    assert (
        RecognitionService(trained_context).identify_images(generate_face("p1", 2)).subject == "p1"
    )


def test_unreadable_image_is_left_out_of_gallery(tmp_path, caplog):
    with create_study(tmp_path / "s") as trained_context:
        trained_context.record.shots.list_shots(subject="p1")[0].images["visible"].path.write_bytes(
            b"rot"
        )
        assert (
            RecognitionService(trained_context).identify_images(generate_face("p1", 2)).subject
            == "p1"
        )
    assert "station verify" in caplog.text


def test_new_subject_is_identified_before_retraining(trained_context, service, gated_training):
    enrol_subject(trained_context.record, "new")
    capture_visit(trained_context, service, "new", 1, conditions=["FA-LM", "FB-LM"])
    service.refresh_gallery()
    assert service.identify_images(generate_face("new", 2)).subject == "new"
    assert not gated_training[0]


def test_check_runs_during_background_training(trained_context, gated_training):
    threads, gate = gated_training
    with open_background_service(trained_context) as service:
        capture_visit(trained_context, service, "p1", 2)
        service.refresh_gallery()
        assert (
            get_visit_verdict(capture_visit(trained_context, service, "p2", 2, subject="p3")).other
            == "p2"
        )
        while not threads:  # The thread may still be starting.
            time.sleep(0.01)
        assert [thread.is_alive() for thread in threads] == [True]
        gate.set()
        service.refresh_gallery(wait=True)
        assert (
            get_visit_verdict(capture_visit(trained_context, service, "p4", 2)).verdict
            is Verdict.CONFIRMED
        )
    assert len(threads) == 1


def test_cancelled_training_is_run_by_next_process(trained_context, gated_training):
    threads, _ = gated_training
    with open_background_service(trained_context) as service:
        capture_visit(trained_context, service, "p1", 2)
        service.refresh_gallery()
    assert not threads[0].is_alive()
    for _ in range(2):
        with open_background_service(trained_context) as service:
            service.prepare_gallery()
    assert threads[1:] == [threading.main_thread()]


def test_check_during_rebuild_is_postponed(trained_context, other_process_record, gated_training):
    with open_background_service(trained_context) as service:
        withdraw_subject(other_process_record, "p7")
        assert (
            "being rebuilt"
            in get_visit_verdict(
                capture_visit(trained_context, service, "p1", 2, subject="p2")
            ).message
        )
        gated_training[1].set()
        service.refresh_gallery(wait=True)
    assert (
        get_visit_verdict(trained_context.record.shots.list_shots(subject="p2", week=2)).other
        == "p1"
    )


def test_postponed_check_is_stale_after_run(trained_context, other_process_record, gated_training):
    with open_background_service(trained_context) as service:
        withdraw_subject(other_process_record, "p7")
        capture_visit(trained_context, service, "p1", 2)
    assert recheck_shots(trained_context, RecognitionService(trained_context)) == 4
    assert (
        get_visit_verdict(trained_context.record.shots.list_shots(subject="p1", week=2)).verdict
        is Verdict.CONFIRMED
    )


def test_model_trained_during_withdrawal_is_discarded(
    trained_context, other_process_record, gated_training
):
    threads, gate = gated_training
    with open_background_service(trained_context) as service:
        capture_visit(trained_context, service, "p1", 2)
        service.refresh_gallery()
        while not threads:
            time.sleep(0.001)
        withdraw_subject(other_process_record, "p7")
        gate.set()
        threads[0].join()
        assert not list(trained_context.path.glob("cache/shared/gallery*"))
        assert "p7" not in str(service.identify_images(generate_face("p7", 2)))


def test_training_sample_is_bounded_with_everyone_enrolled(trained_context, monkeypatch):
    monkeypatch.setattr(training, "_MAX_SHOT_COUNT", 12)
    service = RecognitionService(trained_context)
    result = service.train_gallery()
    assert (result.trained_on, result.shots, result.subjects) == (12, 16, {"visible": 8})
    assert all(
        service.identify_images(generate_face(f"p{n}", 2)).subject == f"p{n}" for n in range(8)
    )
