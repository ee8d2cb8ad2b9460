"""Functions, transformers, entry points and ONNX files as matchers."""

import numpy as np
import onnx
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from sessions.operations.withdrawal import withdraw_subject
from station import CustomMatcher, StationError
from station.evaluation.evaluation import evaluate_experiment
from station.evaluation.experiment import (
    EIGENFACE_DESIGNS,
    SHIPPED_EXPERIMENTS,
    load_experiment,
    resolve_experiment,
)
from station.evaluation.matcher_loader import load_matcher
from station.evaluation.report.writing import write_report
from station.evaluation.runner import ExperimentRunner
from station.exchange.selection import Selection
from station.exchange.views import select_shots
from station.recognition.faces import Failure
from tests.support.experiments import create_shots

FA_LM = {
    "modalities": "visible",
    "gallery": {"weeks": 1, "conditions": "FA-LM"},
    "probe": {"weeks": 2, "conditions": "FA-LM"},
}


def subsample_pixels(faces):
    return faces[:, ::10, ::10].reshape(len(faces), -1)


def compute_distances(context, matcher, directory):
    evaluate_experiment(context, FA_LM, matcher=matcher, scores=directory / "s.csv")
    return -np.loadtxt(directory / "s.csv", delimiter=",", skiprows=1, usecols=3)


def read_faces(context, week, **crop_options):
    shots = select_shots(context.record, Selection(weeks=week, conditions="FA-LM"))
    return shots.faces(**crop_options)[0]


def write_pooling_model(path, gain=1.0):
    """Write a network that averages 16×16 cells of a 112×112 colour face, for one face only."""
    helper, dtype = onnx.helper, onnx.TensorProto.FLOAT
    weights = np.kron(gain * np.eye(3)[..., None, None], np.full((16, 16), 1 / 256))
    graph = helper.make_graph(
        [
            helper.make_node(
                "Conv", ["x", "w"], ["cells"], kernel_shape=[16, 16], strides=[16, 16]
            ),
            helper.make_node("Reshape", ["cells", "shape"], ["y"]),
        ],
        "pooling",
        [helper.make_tensor_value_info("x", dtype, [1, 3, 112, 112])],
        [helper.make_tensor_value_info("y", dtype, [1, 147])],
        [
            onnx.numpy_helper.from_array(weights.astype(np.float32), "w"),
            onnx.numpy_helper.from_array(np.array([1, 147]), "shape"),
        ],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


@pytest.mark.parametrize(
    ("distance", "metric", "offset"),
    [
        (None, "cosine", -1),
        ("euclidean", "euclidean", 0),
        (lambda probes, gallery: cdist(probes, gallery, "chebyshev"), "chebyshev", 0),
    ],
)
def test_function_distances_match_scipy(trimodal_study, tmp_path, distance, metric, offset):
    probes, gallery = (subsample_pixels(read_faces(trimodal_study, week)) for week in (2, 1))
    actual = compute_distances(
        trimodal_study, CustomMatcher(subsample_pixels, distance=distance), tmp_path
    )
    assert actual == pytest.approx(cdist(probes, gallery, metric).ravel() + offset, abs=1e-4)


def test_function_attributes_set_the_crop(trimodal_study):
    batches = []

    def record_faces(faces):
        batches.append(faces)
        return subsample_pixels(faces)

    record_faces.crop_size, record_faces.colour = (40, 30), True
    record_faces.eye_positions = (10, 12, 30, 12)
    evaluate_experiment(trimodal_study, FA_LM, matcher=record_faces)
    expected = read_faces(trimodal_study, 2, size=(40, 30), eye_positions=(10, 12, 30, 12))
    assert batches[0] == pytest.approx(np.stack(3 * [expected], axis=-1), abs=0.01)


def test_scikit_learn_transformer_equals_csu(trimodal_study, tmp_path):
    estimator = PCA(5, whiten=True, svd_solver="full")
    actual = compute_distances(trimodal_study, estimator, tmp_path)
    assert actual == pytest.approx(compute_distances(trimodal_study, "csu", tmp_path), abs=1e-3)
    assert not hasattr(estimator, "components_")


def test_transformer_is_fitted_on_other_subjects_with_labels(trimodal_study):
    training_subjects = []

    class Recorder:
        def fit(self, faces, subjects):
            training_subjects.append((faces.shape[1:], set(subjects)))

        def transform(self, faces):
            return subsample_pixels(faces)

    evaluate_experiment(trimodal_study, FA_LM | {"training": "disjoint"}, matcher=Recorder())
    (shape, first), (_, second) = training_subjects
    assert (shape, len(first), len(second), first & second) == ((150, 130), 5, 5, set())


def test_function_runs_in_every_design_without_eigenvectors(trimodal_study):
    experiments = [resolve_experiment(name, subsample_pixels) for name in SHIPPED_EXPERIMENTS]
    with ExperimentRunner(trimodal_study) as runner:
        outcomes = runner.run_experiments(experiments)
    for experiment, outcome in zip(experiments, outcomes, strict=True):
        if experiment.design in EIGENFACE_DESIGNS:
            assert isinstance(outcome, Failure) and "needs the matcher csu" in outcome.reason
        else:
            assert "subsample_pixels" in str(outcome.results[-1].settings)


@pytest.mark.parametrize(
    ("matcher", "message"),
    [
        (lambda faces: faces, r"shape \(3, 150, 130\); expected \(3, D\)"),
        (lambda faces: np.ones((1, 4)), r"shape \(1, 4\)"),
        (lambda faces: np.full((len(faces), 2), np.nan), "NaN"),
        (lambda faces: 1 / 0, "raised ZeroDivisionError"),
        (PCA(50), "could not be fitted to 3 faces.*n_components"),
        (PCA, "not a matcher"),
        (3, "no matcher has this name"),
    ],
)
def test_faulty_matcher_raises_with_cause(create_study, matcher, message):
    with pytest.raises(StationError, match=message):
        evaluate_experiment(create_study(create_shots(3, 2, ["FA-LM"])), FA_LM, matcher=matcher)


def test_feature_cache_follows_model_state_and_withdrawal(create_study, tmp_path):
    context = create_study(create_shots(8, 2, ["FA-LM"]))
    state, face_counts = {"power": 1}, []

    def compute_powers(faces):
        face_counts.append(len(faces))
        return subsample_pixels(faces) ** state["power"]

    first = compute_distances(context, compute_powers, tmp_path)
    face_counts.clear()
    assert compute_distances(context, compute_powers, tmp_path).tolist() == first.tolist()
    assert face_counts == [3]  # only the sample that validates the cache
    state["power"] = 2
    expected = compute_distances(context, lambda faces: subsample_pixels(faces) ** 2, tmp_path)
    assert compute_distances(context, compute_powers, tmp_path).tolist() == expected.tolist()

    assert list(context.path.glob("cache/shared/features-*"))
    withdraw_subject(context.record, "s0", operator="op")
    assert not list(context.path.glob("cache/shared/features-*"))


def test_model_key_follows_code_constants_and_version():
    def create_function(limit):
        return lambda faces: faces.clip(0, limit)

    class Scaler:
        def __init__(self, gain):
            self.gain, self.forward = gain, self.__call__  # a reference cycle

        def __call__(self, faces):
            return self.gain * faces

    matchers = [
        CustomMatcher(Scaler(1)),
        CustomMatcher(Scaler(2)),
        CustomMatcher(create_function(1)),
        CustomMatcher(create_function(2)),
        CustomMatcher(create_function(np.ones(3))),
        CustomMatcher(create_function(1), version="2"),
        CustomMatcher(lambda faces: faces.clip(1, 1)),
    ]
    assert len({matcher.model_key for matcher in matchers}) == len(matchers)
    assert matchers[2].model_key == CustomMatcher(create_function(1)).model_key


def test_entry_point_is_loaded_by_name(trimodal_study, tmp_path, monkeypatch):
    (tmp_path / "lab_rows.py").write_text("def encode(faces):\n    return faces.mean(axis=2)\n")
    metadata = tmp_path / "lab_rows-1.5.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: lab-rows\nVersion: 1.5\n")
    (metadata / "entry_points.txt").write_text(
        "[face_station.matchers]\nrows = lab_rows:encode\nbroken = lab_rows:absent\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    (result,) = evaluate_experiment(trimodal_study, FA_LM | {"matcher": "rows"}).results
    assert result.settings["visible"].items() >= {("matcher", "rows"), ("version", "1.5")}
    with pytest.raises(StationError, match=r"lab_rows:absent.*failed to load"):
        evaluate_experiment(trimodal_study, FA_LM, matcher="broken")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"preset": "arcface"}, [1, -1, 51 / 127.5 - 1]),
        ({"preset": "sface"}, [255, 0, 51]),
        ({"crop_size": 112, "channels": "bgr", "mean": [1, 2, 5], "std": 2}, [25, -1, 125]),
    ],
)
def test_onnx_input_is_scaled_as_stated(tmp_path, keys, expected):
    matcher = {"onnx": write_pooling_model(tmp_path / "m.onnx")} | keys
    faces = np.full((2, 112, 112, 3), [255, 0, 51], np.float32)
    features = load_matcher(resolve_experiment({}, matcher).matcher).model(faces)
    assert features[1].reshape(3, -1).mean(axis=1) == pytest.approx(expected, abs=1e-3)


def test_onnx_model_runs_in_report_and_is_cached_by_content(create_study, tmp_path):
    context = create_study(create_shots(6, 2, ["FA-LM"], change=0.1))
    write_pooling_model(tmp_path / "pool.onnx")
    (tmp_path / "mine.yaml").write_text("design: fusion_rules\nmatcher: arcface:pool.onnx\n")
    report = write_report(context, tmp_path / "r.html", experiments=[tmp_path / "mine.yaml"])
    assert report.ran["mine"].results[0].rank1 == 1
    assert "pool, cosine, 112×112 colour" in report.path.read_text("utf-8")
    write_pooling_model(tmp_path / "pool.onnx", gain=0)
    assert (
        evaluate_experiment(context, load_experiment(tmp_path / "mine.yaml")).results[0].rank1 == 0
    )


def test_onnx_crop_size_that_model_does_not_declare_raises(tmp_path):
    path = write_pooling_model(tmp_path / "m.onnx")
    experiment = resolve_experiment({}, {"onnx": path, "preset": "sface", "crop_size": [128, 128]})
    with pytest.raises(StationError, match="does not run on a 128×128"):
        load_matcher(experiment.matcher)


def test_unusable_onnx_file_raises_with_remedy(tmp_path):
    path = write_pooling_model(tmp_path / "m.onnx")
    with pytest.raises(StationError, match="does not run on a 112×112 rgb input in nhwc"):
        load_matcher(
            resolve_experiment({}, {"onnx": path, "preset": "sface", "layout": "nhwc"}).matcher
        )
    for data in (b"", b"text", path.read_bytes()[:500]):
        path.write_bytes(data)
        with pytest.raises(StationError, match=r"m.onnx is not an ONNX model"):
            load_matcher(resolve_experiment({}, f"sface:{path}").matcher)
