import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from station.algorithms.matching import distances, facespace
from station.algorithms.matching.csu import CsuModel
from station.algorithms.matching.facespace import FaceSpace
from station.algorithms.matching.tuning import tune_eigenvectors

DISTANCES = ["euclidean", "cityblock", "mahalanobis", "mahcosine"]


def create_vectors(count, length, seed=0):
    return np.random.default_rng(seed).standard_normal((count, length)) * np.linspace(3, 1, length)


@pytest.mark.parametrize("min_scipy_order", [1000, 2])
@pytest.mark.parametrize(("shape", "kept"), [((21, 90), 12), ((90, 20), 12)])
def test_fit_matches_svd(shape, kept, min_scipy_order, monkeypatch):
    monkeypatch.setattr(facespace, "_MIN_SCIPY_ORDER", min_scipy_order)
    data = create_vectors(*shape) + 7000  # as raw thermal counts are
    left, singular, _ = np.linalg.svd(data - data.mean(axis=0), full_matrices=False)
    space = FaceSpace.fit(data)
    assert space.eigenvalues == pytest.approx(singular[:kept] ** 2, rel=1e-3)
    assert np.abs(space.project(data)) == pytest.approx(np.abs(left * singular)[:, :kept], abs=0.05)


@given(st.integers(2, 12), st.integers(1, 3), st.integers(0, 99))
def test_fit_with_duplicates_preserves_distances(count, copies, seed):
    data = np.tile(create_vectors(count, 40, seed), (copies, 1))
    space = FaceSpace.fit(data, keep=1)
    assert len(space.basis) == count - 1
    assert cdist(*2 * [space.project(data)]) == pytest.approx(cdist(data, data), abs=1e-3)


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("copies", [1, 2, 7])
def test_fit_identical_images_gives_zero_distances(distance, copies):
    model = CsuModel(FaceSpace.fit(np.tile(create_vectors(1, 30), (copies, 1))), distance)
    templates = model.compute_templates(create_vectors(3, 30))
    assert (model.compute_distances(templates, templates) == 0).all()


def test_project_single_vector_returns_vector():
    data = create_vectors(6, 30).astype(np.float32)
    data.flags.writeable = False
    assert FaceSpace.fit(data).project(data[0]).shape == (3,)


@pytest.mark.parametrize(
    ("data", "keep", "message"),
    [
        ([], 0.6, "one image per row"),
        ([[1, 2], [3, 4]], 60, "a fraction"),
        ([[1, np.nan], [3, 4]], 0.6, "NaN"),
        ([[1, np.inf], [3, 4]], 0.6, "NaN"),
    ],
)
def test_fit_invalid_data_raises(data, keep, message):
    with pytest.raises(ValueError, match=message):
        FaceSpace.fit(data, keep)


def test_trimmed_drops_both_ends():
    space = FaceSpace.fit(create_vectors(11, 30), keep=1)
    assert (space.trimmed(2, 3).eigenvalues == space.eigenvalues[2:7]).all()
    assert len(space.trimmed(2, 30).basis) == 0


@pytest.mark.parametrize(
    ("distance", "expected"), list(zip(DISTANCES, [np.sqrt(45), 9, np.sqrt(18), 0], strict=True))
)
def test_compute_pairwise_matches_definitions(distance, expected):
    eigenvalues = np.float32([4, 1])
    u, v = (
        distances.scale_coordinates(np.float32([x]), eigenvalues, distance)
        for x in ([6, 0], [0, 3])
    )
    assert distances.compute_pairwise(u, v, distance).item() == pytest.approx(expected)


def test_tune_eigenvectors_drops_misleading_vectors():
    # The two middle coordinates tell four people apart, and neither does alone. The first is
    # lighting and the last is noise, and each misleads about two of the probes.
    subjects = list("abcd")
    gallery = np.float32([[3, 0, 0, 0], [-3, 0, 1, 0], [0, 1, 0, 3], [0, 1, 1, -3]])
    probes = gallery * np.float32([-1, 1, 1, -1])
    result = tune_eigenvectors(
        np.ones(4, np.float32), probes, subjects, gallery, subjects, "euclidean"
    )
    assert (result.drop_leading, result.drop_trailing) == (1, 1)
    assert (result.rank1_before, result.rank1_after) == (0, 1)
