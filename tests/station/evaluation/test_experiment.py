import pytest

from station.errors import StationError
from station.evaluation.experiment import SHIPPED_EXPERIMENTS, load_experiment
from station.settings.shipped import list_shipped_names


def load_text(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    return load_experiment(tmp_path / "mine.yaml")


def test_shipped_list_matches_config_directory():
    assert sorted(SHIPPED_EXPERIMENTS) == list_shipped_names("experiments")


def test_selector_keeps_ids_as_text(tmp_path):
    probe = load_text(
        tmp_path, "probe: {subjects: [007, 7, 1.10], weeks: 2, conditions: fa|lm}"
    ).probe
    assert probe.subjects == ("007", "7", "1.10")
    assert (probe.weeks, probe.conditions) == ((2,), ("FA-LM",))


def test_keywords_are_case_insensitive(tmp_path):
    experiment = load_text(tmp_path, "matcher: CSU\ndistance: MahCosine\nmodalities: [Visible]")
    assert (experiment.matcher, experiment.modalities) == ("csu", ("visible",))


def test_score_file_path_is_relative_to_experiment(tmp_path):
    experiment = load_text(tmp_path, "design: matchers\nscore_files: {theirs: a.csv}")
    assert experiment.score_files["theirs"].file == tmp_path / "a.csv"


def test_replace_matcher_resets_eigenface_options():
    assert (
        load_experiment("time-lapse").replace_matcher("pca").get_matcher_options("visible").keep
        is None
    )
    assert load_experiment("tuning").replace_matcher("pca").matcher == "csu"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("matcher: csu\ngalery: {tag: g}", "line 2: 'galery' is not a setting.*'gallery'"),
        ("probe: {week: 2}", "'probe.week' is not a setting.*'weeks'"),
        ("distance: cosine", "distance.*mahcosine"),
        ("modalities: []", "modalities"),
        ("keep: 60", "keep"),
        ("probe: {conditions: [FA+LM]}", "not a condition"),
        ("train: {rest: true}", "need a 'share'"),
        ("design: tuning", "needs 'matcher: csu'"),
        ("matchers: [csu]", "needs 'design: matchers'"),
        ("matcher: os.path:join", "no matcher has this name.*entry point"),
        ("matcher: model.onnx", "arcface:model.onnx"),
        ("matcher: {onnx: m.onnx, crop_size: 112, channels: rgb, mean: 0}", "'std' is missing"),
        ("matcher: sface:m.onnx\nkeep: 1", "built-in matchers only"),
        ("train: {weeks: 1}\ntraining: gallery", "not both"),
        ("modalities: visible\nprobe: {modality: thermal}", "not both"),
        ("probe: {covariates: {age: {minimum: 3}}}", "minimum' is not a setting"),
        ("folds: 1", "folds"),
        ("# nothing", "is empty"),
    ],
)
def test_invalid_file_error_names_key(tmp_path, text, message):
    with pytest.raises(StationError, match=f"mine.yaml.*{message}"):
        load_text(tmp_path, text)
