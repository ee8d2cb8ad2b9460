from dataclasses import replace

import numpy as np
import pytest

from station.evaluation.evaluation import evaluate_experiment
from station.evaluation.experiment import UnsupportedExperimentError, load_experiment
from tests.support.experiments import create_face, create_image, create_shots

SHIPPED = load_experiment("cross-spectral").model_dump(exclude_defaults=True)


def create_inverted_shots(subject_count):
    """Return shots whose thermal image is the visible one inverted, with each in its own shot."""
    shots = {}
    for key, shot in create_shots(subject_count, 2, ["FA-LM"], change=0.2).items():
        thermal = create_image(255 - create_face(*key, "visible", change=0.25), "thermal")
        shots |= {key: shot, (*key, "thermal"): replace(shot, images={"thermal": thermal})}
    return shots


def test_cca_learns_linear_relation_from_disjoint_subjects(create_study):
    context = create_study(create_inverted_shots(40))
    (cca,) = evaluate_experiment(context, "cross-spectral", matcher="csu").results
    assert (cca.modality, cca.training_overlap) == ("thermal against visible", "none")
    assert (cca.gallery, cca.probes, cca.ranked_subjects) == (40, 40, 20)
    assert cca.rank1 > 0.9
    direct = SHIPPED | {"projection": "none"}
    assert evaluate_experiment(context, direct, matcher="csu").results[0].rank1 == 0

    def compute_magnitudes(faces):
        return np.abs(faces).reshape(len(faces), -1)

    assert evaluate_experiment(context, direct, matcher=compute_magnitudes).results[0].rank1 > 0.9


def test_cca_of_unrelated_modalities_performs_at_chance(trimodal_study):
    (result,) = evaluate_experiment(trimodal_study, "cross-spectral").results
    assert result.rank1_interval[0] < 1 / result.ranked_subjects


def test_cross_spectral_never_falls_back_to_gallery_training(create_study):
    with pytest.raises(UnsupportedExperimentError, match="need 4 gallery subjects"):
        evaluate_experiment(create_study(create_inverted_shots(3)), "cross-spectral")


def test_modality_in_one_selector_applies_to_both(trimodal_study):
    experiment = {"matcher": "csu", "probe": {"visit": "later", "modality": "thermal"}}
    (actual,) = evaluate_experiment(trimodal_study, experiment).results
    expected = evaluate_experiment(trimodal_study, {"matcher": "csu", "modalities": "thermal"})
    assert actual.as_dict() == expected.results[0].as_dict()
