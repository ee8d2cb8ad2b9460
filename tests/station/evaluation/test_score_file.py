"""Score files that state their modality."""

import pytest

from station.errors import StationError
from station.evaluation.evaluation import evaluate_experiment

BIMODAL = {"matcher": "csu", "modalities": ["visible", "thermal"], "scaling": "probe"}


@pytest.fixture(scope="module")
def scored(trimodal_study, tmp_path_factory):
    """Return the results of BIMODAL by modality, and the score file of each modality."""
    path = tmp_path_factory.mktemp("scores") / "s.csv"
    evaluation = evaluate_experiment(trimodal_study, BIMODAL, scores=path)
    ranks = {result.modality: result.outcomes.ranks.tolist() for result in evaluation.results}
    return ranks, dict(zip(ranks, evaluation.score_files, strict=True))


def test_score_file_replaces_matcher_of_its_modality(trimodal_study, scored):
    ranks, files = scored
    keys = {"score_files": {"theirs": f"thermal:{files['thermal']}"}}
    results = evaluate_experiment(trimodal_study, BIMODAL | keys).results
    assert {result.modality: result.outcomes.ranks.tolist() for result in results} == ranks
    assert results[-1].settings["thermal"] == {"score_file": "s-thermal.csv"}


def test_matchers_design_fuses_and_tests_score_files(trimodal_study, scored, tmp_path):
    ranks, files = scored
    header, *rows = files["thermal"].read_text().splitlines()
    labelled = tmp_path / "labelled.csv"
    labelled.write_text("\n".join([f"{header},modality", *(f"{row},Thermal" for row in rows)]))
    score_files = {"lit": {"file": files["visible"], "modality": "visible"}, "warm": labelled}
    keys = {"design": "matchers", "score_files": score_files}
    evaluation = evaluate_experiment(trimodal_study, BIMODAL | keys)
    fused = {
        result.labels["matcher"]: result.outcomes.ranks.tolist()
        for result in evaluation.results
        if result.modality == "fused"
    }
    assert fused["lit + warm"] == fused["warm + csu"] == fused["lit + csu"] == ranks["fused"]
    pairs = {(row["First"], row["Second"]) for row in evaluation.as_dict()["tables"]["mcnemar"]}
    assert {("csu, thermal", "pca, thermal"), ("pca, thermal", "warm, thermal")} <= pairs


def test_score_file_without_modality_needs_matchers_design(trimodal_study, scored):
    with pytest.raises(StationError, match=r"MODALITY:FILE.*'design: matchers'"):
        evaluate_experiment(trimodal_study, BIMODAL | {"score_files": {"x": scored[1]["visible"]}})
