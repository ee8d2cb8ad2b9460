"""Tests on synthetic features, which are numerous enough to count rare events."""

import numpy as np
import pytest

from station.algorithms.matching import trials
from station.algorithms.matching.debounce import IdentityDebouncer
from station.algorithms.matching.decisions import Candidate, CandidateList, DecisionPolicy
from station.algorithms.matching.gallery import Gallery, convert_to_float16
from station.algorithms.matching.matchers import create_matcher
from station.algorithms.matching.samples import TrainingSample, average_features
from station.algorithms.matching.scorer import Scorer
from station.algorithms.matching.settings import MatcherOptions, MatchingSettings
from station.algorithms.matching.thresholds import NonMatedScoreModel

MATCHER = create_matcher(MatcherOptions(matcher="csu", keep=1), "visible")


def create_samples(person, count):
    random = np.random.default_rng(person)
    identity = random.standard_normal(300, np.float32)
    return [
        {"visible": identity + 0.4 * random.standard_normal(300, np.float32)} for _ in range(count)
    ]


@pytest.fixture(scope="module")
def gallery():
    identity = {str(person): create_samples(person, 3) for person in range(40)}
    examples = [
        TrainingSample(name, name, sample)
        for name, samples in identity.items()
        for sample in samples
    ]
    enrolled = {name: average_features(samples) for name, samples in identity.items()}
    scorer = Scorer.train_with_thresholds({"visible": MATCHER}, examples, enrolled, lambda *_: None)
    gallery = Gallery.from_mean_features(
        scorer, {name: convert_to_float16(samples) for name, samples in enrolled.items()}
    )
    for person in range(40, 60):
        gallery.set_reference(str(person), average_features(create_samples(person, 3)))
    return gallery


def test_non_mated_scores_are_standardised(gallery):
    scores = np.array(
        [gallery.rank_subjects(create_samples(1000 + n, 1)[0]).scores for n in range(100)]
    )
    assert scores.shape == (100, 60)
    assert scores.mean() == pytest.approx(0, abs=0.1)
    assert scores.std() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("rate", [0.003, 0.1])
def test_identify_subject_meets_false_positive_rate(gallery, rate):
    policy = DecisionPolicy(gallery, MatchingSettings(false_name_rate=rate))
    assert (
        np.mean(
            [bool(policy.identify_subject(create_samples(1000 + n, 1)).subject) for n in range(400)]
        )
        <= rate
    )
    assert all(
        policy.identify_subject(create_samples(n, 4)[3:]).subject == str(n) for n in range(60)
    )


def test_identification_threshold_extrapolates_to_larger_gallery():
    random = np.random.default_rng(0)
    score_model = NonMatedScoreModel.from_scores(random.gumbel(0, 1, (4000, 20)), 4000)
    # The best of n standard Gumbel draws is a Gumbel draw plus log n.
    assert score_model.get_identification_threshold(500, 0.01) == pytest.approx(
        np.log(500) - np.log(-np.log(0.99)), abs=0.3
    )


def test_identification_threshold_rises_with_cohort_scores():
    random = np.random.default_rng(0)
    score_model = NonMatedScoreModel.from_scores(random.standard_normal((2000, 200)), 200)
    others = np.sort(random.standard_normal(200))[::-1]
    alone, among_many = np.r_[6, others], np.r_[6, 5.7, 5.5, 5.2, 5, others]
    assert (
        score_model.get_identification_threshold(200, 0.003, alone)
        < 6
        < score_model.get_identification_threshold(200, 0.003, among_many)
    )
    enrolled_twice = np.r_[6, 5.9, others]
    assert score_model.get_identification_threshold(200, 0.003, enrolled_twice) < 6


@pytest.mark.parametrize("count", [4, 7, 8, 30])
def test_create_folds_holds_out_every_subject_in_groups(count):
    folds = trials.create_folds([TrainingSample(str(n), "", {}) for n in range(count)])
    assert set().union(*folds) == {str(n) for n in range(count)}
    assert all(2 <= len(fold) <= count / 2 for fold in folds)


def test_debouncer_reports_only_stable_identity():
    def create_candidate_list(best, confidence):
        identified = best if confidence > 0.5 else None
        return CandidateList(identified, (Candidate(best, 0, confidence),), 4, ())

    debouncer = IdentityDebouncer(3)
    frames = [("a", 0.9), ("a", 0.2), *3 * [("a", 0.9)], ("a", 0.2), ("b", 0.9), ("a", 0.2)]
    reported = [debouncer.update_identity(create_candidate_list(*frame)) for frame in frames]
    assert reported == [None, None, None, None, "a", "a", None, None]
