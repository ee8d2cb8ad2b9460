import csv

import cv2
import numpy as np
import pytest

from station.algorithms.matching.matchers import create_matcher
from station.algorithms.matching.settings import MatcherOptions
from station.errors import StationError
from tests.support.enrolled import SUBJECT_IDS, generate_face

PCA = create_matcher(MatcherOptions(), "visible")


def count_rank1_errors(matcher, rows):
    """Count errors over rows of (image, eyes, subject, tags)."""
    vectors = np.array([matcher.extract_features(image, eyes) for image, eyes, *_ in rows])
    subjects = np.array([row[2] for row in rows])
    train, gallery, probes = (
        np.array([tag in row[3] for row in rows]) for tag in ("train", "gallery", "probe")
    )
    model = matcher.fit(vectors[train], subjects[train])
    distances = model.compute_distances(
        model.compute_templates(vectors[probes]), model.compute_templates(vectors[gallery])
    )
    return (subjects[gallery][distances.argmin(axis=1)] != subjects[probes]).sum()


def read_manifest(directory, modality):
    return [
        (
            cv2.imread(str(directory / row[modality]), cv2.IMREAD_UNCHANGED),
            [float(value) for value in row.get("visible_eyes", "").split()] or None,
            row["subject"],
            row["tags"],
        )
        for row in csv.DictReader((directory / "manifest.csv").read_text().splitlines())
    ]


def test_pca_on_real_thermal_makes_quarter_of_csu_errors(real_data):
    rows = read_manifest(real_data / "puj-t360", "thermal")
    csu = count_rank1_errors(create_matcher(MatcherOptions(matcher="csu"), "thermal"), rows)
    assert count_rank1_errors(create_matcher(MatcherOptions(), "thermal"), rows) <= csu / 4 < 15


def test_deep_identifies_real_faces(real_data, dlib_models):
    rows = [row for row in read_manifest(real_data / "csu-scraps", "visible") if " " in row[3]][:12]
    assert (
        count_rank1_errors(
            create_matcher(MatcherOptions(matcher="deep"), "visible", dlib_models), rows
        )
        <= 1
    )


def test_deep_without_model_raises_for_visible_only(tmp_path):
    options = MatcherOptions(matcher="deep")
    with pytest.raises(StationError, match="`models` in study"):
        create_matcher(options, "visible")
    with pytest.raises(StationError, match=r"resnet_model_v1\.dat is missing"):
        create_matcher(options, "visible", tmp_path)
    assert create_matcher(options, "thermal").key == PCA.key


def test_pca_features_are_photometrically_invariant():
    image = generate_face("p0")
    expected = PCA.extract_features(image, None)
    assert PCA.extract_features(image.astype(np.uint16) * 3 + 7000, None) == pytest.approx(
        expected, abs=2e-3
    )
    assert PCA.extract_features(np.dstack(3 * [image]), None) == pytest.approx(expected, abs=2e-3)


def test_pca_features_are_aligned_by_eyes():
    image = cv2.resize(generate_face("p0"), None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    eyes = np.array([[85.0, 130], [155, 130]])
    move = cv2.getRotationMatrix2D((120, 150), 12, 1.2)
    move[:, 2] += 60
    moved = PCA.extract_features(
        cv2.warpAffine(image, move, (400, 440)), (np.c_[eyes, [1, 1]] @ move.T).ravel()
    )
    assert np.corrcoef(moved, PCA.extract_features(image, eyes.ravel()))[0, 1] > 0.98


@pytest.mark.parametrize("name", ["csu", "pca"])
@pytest.mark.parametrize("distance", ["euclidean", "cityblock", "mahalanobis", "mahcosine"])
@pytest.mark.parametrize("people", [["flat"], ["p0"], ["p0", "p0"], ["p0", "p1", "flat"]])
def test_fit_degenerate_training_gives_finite_distances(name, distance, people):
    matcher = create_matcher(
        MatcherOptions(matcher=name, distance=distance, drop_leading=1), "visible"
    )
    flat = np.full((75, 60), 9, np.uint8)
    vectors = np.array(
        [matcher.extract_features(flat if p == "flat" else generate_face(p), None) for p in people]
    )
    model = matcher.fit(vectors, people)
    assert np.isfinite(model.compute_distances(*2 * [model.compute_templates(vectors)])).all()


def test_pca_attenuates_only_within_subject_variation():
    people = np.array([PCA.extract_features(generate_face(person), None) for person in SUBJECT_IDS])
    lighting, novel = (
        np.random.default_rng(0).standard_normal((2, PCA.feature_count), np.float32) / 10
    )
    matcher = create_matcher(MatcherOptions(distance="mahalanobis"), "visible")
    model = matcher.fit(
        np.vstack([people + lighting, people - lighting]), SUBJECT_IDS + SUBJECT_IDS
    )
    start, lit, other = model.compute_templates(people[0] + np.array([0 * novel, lighting, novel]))
    assert np.linalg.norm(lit - start) < 0.15 * np.linalg.norm(lighting)
    assert np.linalg.norm(other - start) > 0.95 * np.linalg.norm(novel)
