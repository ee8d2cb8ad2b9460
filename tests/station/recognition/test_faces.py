from dataclasses import replace

import cv2
import numpy as np
import pytest

from drivers.simulated import truth
from sessions.formats import decoding, images
from sessions.model import NewImage
from station.algorithms.imaging.normalise import normalise_face
from station.algorithms.matching.matchers import create_matcher
from station.algorithms.matching.settings import MatcherOptions
from station.recognition.faces import FeatureSpec, extract_feature_matrix, extract_features
from tests.support.experiments import (
    EYES,
    create_face,
    create_image,
    create_shots,
    remove_eyes,
    write_study,
)

CSU = FeatureSpec("visible", create_matcher(MatcherOptions(matcher="csu"), "visible"))
PCA = FeatureSpec("visible", create_matcher(MatcherOptions(), "visible"))


@pytest.fixture
def two_shot_record(tmp_path):
    new_shots = create_shots(2, 1, ["FA-LM"])
    new_shots["s1", 1, "FA-LM"] = remove_eyes(new_shots["s1", 1, "FA-LM"])
    with write_study(tmp_path / "study", new_shots) as context:
        yield context.record


def test_feature_matrix_holds_normalised_faces_with_failure_reasons(two_shot_record):
    matrix = extract_feature_matrix(two_shot_record, two_shot_record.shots.list_shots(), CSU)
    expected = normalise_face(create_face("s0", 1, "FA-LM", "visible"), EYES)
    assert matrix.vectors[0] == pytest.approx(expected, abs=1e-4)
    assert matrix.found.tolist() == [True, False]
    assert list(matrix.failure_reasons.values()) == ["no face found"]
    absent = extract_feature_matrix(
        two_shot_record, two_shot_record.shots.list_shots(), replace(CSU, modality="thermal")
    )
    assert set(absent.failure_reasons.values()) == {"no thermal image"}


def test_image_is_decoded_once_for_all_specs(two_shot_record, monkeypatch):
    decoded, decode = [], decoding.load_pixels
    monkeypatch.setattr(
        decoding, "load_pixels", lambda *args: decoded.append(args) or decode(*args)
    )
    specs = [CSU, PCA, replace(CSU, jitter=1)]
    decoded_images = {}
    for spec in specs:
        extract_features(
            two_shot_record, two_shot_record.shots.list_shots()[0], spec, decoded_images
        )
    for spec in specs:
        extract_feature_matrix(two_shot_record, two_shot_record.shots.list_shots(), spec)
    assert len(decoded) == 1


def test_corrected_eyes_or_truncated_cache_give_fresh_features(two_shot_record):
    shot = two_shot_record.shots.list_shots()[0]
    extract_feature_matrix(two_shot_record, [shot], CSU)
    moved = (15.0, 20.0, 33.0, 19.0)
    shot = two_shot_record.shots.correct_eyes(shot.uuid, "visible", moved)
    expected = normalise_face(create_face("s0", 1, "FA-LM", "visible"), moved)
    assert extract_feature_matrix(two_shot_record, [shot], CSU).vectors[0] == pytest.approx(
        expected, abs=1e-4
    )
    (file,) = two_shot_record.path.glob(f"cache/**/{shot.uuid}.{CSU.kind}")
    file.write_bytes(file.read_bytes()[:500])
    assert extract_feature_matrix(two_shot_record, [shot], CSU).vectors[0] == pytest.approx(
        expected, abs=1e-4
    )


def test_jitter_stays_within_one_pixel(two_shot_record):
    shot = two_shot_record.shots.list_shots()[0]
    moves = np.array([replace(CSU, jitter=seed).get_eyes(shot) for seed in range(30)]) - EYES
    assert set(moves.ravel()) == {-1, 0, 1}
    assert replace(CSU, jitter=3).get_eyes(shot) == tuple(moves[3] + EYES)


def test_bad_thermal_pixel_is_corrected(tmp_path):
    clean = np.add.outer(np.arange(56), np.arange(48)).astype(np.uint16) + 2000
    hot = clean.copy()
    hot[25, 24] = 4095
    (key, shot), *_ = create_shots(1, 1, ["FA-LM"]).items()
    spec = FeatureSpec(
        "thermal", create_matcher(MatcherOptions(matcher="csu", equalise=False), "thermal")
    )
    with write_study(
        tmp_path / "s", {key: replace(shot, images={"thermal": create_image(hot)})}
    ) as context:
        matrix = extract_feature_matrix(context.record, context.record.shots.list_shots(), spec)
    assert matrix.vectors[0] == pytest.approx(normalise_face(clean, EYES, equalise=False), abs=0.01)


def test_unreadable_file_raises(two_shot_record):
    two_shot_record.shots.list_shots()[0].images["visible"].path.unlink()
    with pytest.raises(images.ImageError, match="verify --repair"):
        extract_feature_matrix(two_shot_record, two_shot_record.shots.list_shots(), CSU)


def test_large_jpeg_gives_same_features_from_reduced_decoding(tmp_path):
    pair = truth.pair("A", size=truth.FULL)
    data = cv2.imencode(".jpg", pair.visible[..., ::-1])[1].tobytes()
    files = {"visible": NewImage(data, ".jpg", truth.FULL, eyes=pair.visible_eyes)}
    (key, shot), *_ = create_shots(1, 1, ["FA-LM"]).items()
    with write_study(tmp_path / "study", {key: replace(shot, images=files)}) as context:
        (stored,), decoded_images = context.record.shots.list_shots(), {}
        features = extract_features(context.record, stored, PCA, decoded_images)
    assert [image.shape for image in decoded_images.values()] == [(600, 800)]
    full_size = images.decode_frame(data, "photo", needs_colour=False).values
    expected = PCA.matcher.extract_features(full_size, pair.visible_eyes)
    assert np.corrcoef(features, expected)[0, 1] > 0.998
