"""Parity with the output of CSU 5.0."""

import csv

import cv2
import numpy as np
import pytest

from station.algorithms.imaging.normalise import to_face_image
from station.algorithms.matching.csu import CsuMatcher, CsuModel
from station.algorithms.matching.matchers import create_matcher
from station.algorithms.matching.settings import MatcherOptions

MATCHER = create_matcher(MatcherOptions(matcher="csu"), "visible")


@pytest.fixture(scope="module")
def scraps_features(real_data):
    directory = real_data / "csu-scraps"
    faces = {}
    for row in (directory / "eyes.txt").read_text().splitlines():
        name, *eyes = row.split()
        image = cv2.imread(str(directory / "images" / f"{name}.pgm"), cv2.IMREAD_UNCHANGED)
        faces[name] = MATCHER.extract_features(image, [float(value) for value in eyes])
    return faces


@pytest.fixture(scope="module")
def space(scraps_features):
    return MATCHER.fit(np.array(list(scraps_features.values()))).space


def test_normalised_faces_match_csu(real_data, scraps_features):
    files = sorted((real_data / "csu-scraps/reference/sfi").glob("*.sfi"))
    assert len(files) == 12
    errors = []
    for file in files:
        expected = np.frombuffer(file.read_bytes().split(b"\n", 1)[1], ">f4").reshape(150, 130)
        errors.append(np.abs(to_face_image(scraps_features[file.stem]) - expected).mean())
    # CSU's histogram has quirks that are not imitated, and they move a few faces a little.
    assert np.median(errors) < 1e-5
    assert max(errors) < 0.03


def test_fit_default_keeps_sixty_percent_of_eigenvectors(space):
    assert space.basis.shape == (103, 17244)


@pytest.mark.parametrize(
    ("distance", "file", "correct", "tolerance"),
    [
        ("mahcosine", "MahCosine", 8, {"abs": 0.03}),
        ("euclidean", "Euclidean", 6, {"rel": 0.03}),
        ("cityblock", "CityBlock", 6, {"rel": 0.05}),
        ("mahalanobis", "MahL2", 3, {"rel": 0.05}),
    ],
)
def test_distances_match_csu(real_data, scraps_features, space, distance, file, correct, tolerance):
    text = (real_data / f"csu-scraps/reference/{file}.csv").read_text()
    (_, *gallery), *rows = csv.reader(text.splitlines())
    model = CsuModel(space, distance)
    actual = model.compute_distances(
        model.compute_templates(np.array([scraps_features[row[0]] for row in rows])),
        model.compute_templates(np.array([scraps_features[name] for name in gallery])),
    )
    assert actual == pytest.approx(np.array([row[1:] for row in rows], float), **tolerance)
    assert abs((actual.argmin(axis=1) == np.arange(30)).sum() - correct) <= 1


def test_four_gallery_images_are_each_identified():
    vectors = np.random.default_rng(0).standard_normal((4, 50), np.float32)
    model = CsuMatcher(MatcherOptions(matcher="csu")).fit(vectors)
    templates = model.compute_templates(vectors)
    assert model.compute_distances(templates, templates).argmin(axis=1).tolist() == [0, 1, 2, 3]
