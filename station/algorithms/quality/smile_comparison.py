"""Which shots of a visit show the wrong expression, from their smile scores.

Resting faces differ more between people than a threshold on one score allows for, so the scores
are modelled jointly: score = the person's neutral level + a weekly offset + their smile's
amplitude if they smile + noise. The amplitude is positive, and the rest is Gaussian. Each
assignment of expressions to the shots is a hypothesis, weighted by its marginal likelihood.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_SAMPLE_COUNT = 8
"""There are 2 ** count hypotheses."""

# Fitted to person-wise out-of-fold scores of the Face Research Lab London Set.
_NEUTRAL_MEAN, _NEUTRAL_SD = -2.8, 1.9
_NEUTRAL_SLOPE = -0.27
"""The regression of a person's neutral level on their amplitude."""
_AMPLITUDES = np.array([1.6, 2.6, 3.6, 4.7, 5.9, 7.2, 8.6, 10.0, 11.5])
"""Quantiles of equal probability."""
# Assumed, since that set has one shot of each expression.
_NOISE_SD = 0.35
_WEEKLY_SD = 0.7
_SMILE_VARIATION = 0.2
"""The deviation between one person's smiles, as a fraction of their amplitude."""
_ERROR_PRIOR = 0.07
"""The prior of a wrong expression in one shot, raised because a retake costs only seconds."""
_SUSPECT_ERROR_PRIOR = 0.4
_MIN_ERROR_POSTERIOR = 0.6
_MIN_BLAME = 0.15
"""Given an error, each shot with this probability of being wrong is reported."""


@dataclass(frozen=True)
class SmileSample:
    """One shot's score, and what was asked of the subject."""

    score: float
    is_smile_expected: bool
    is_current: bool = True
    """False for a sample that only informs the others, such as an earlier take."""
    is_earlier_week: bool = False
    is_suspect: bool = False
    """It was found wrong before, so its label is weak evidence."""


def find_wrong_expressions(samples: Sequence[SmileSample]) -> list[int]:
    """Return the indices of the current `samples` that show the wrong expression.

    If two shots look alike and either could be the wrong one, both are returned.
    """
    if not samples:
        return []
    count = len(samples)
    is_wrong = (np.arange(2**count)[:, None] >> np.arange(count)) & 1 == 1
    is_smiling = is_wrong != [sample.is_smile_expected for sample in samples]
    log_posteriors = _compute_log_likelihoods(samples, is_smiling)
    log_posteriors += is_wrong @ [_get_log_odds(sample) for sample in samples]
    posteriors = np.exp(log_posteriors - np.logaddexp.reduce(log_posteriors))

    is_reportable = is_wrong & [sample.is_current for sample in samples]
    error_posterior = posteriors @ is_reportable.any(axis=1)
    if error_posterior < _MIN_ERROR_POSTERIOR:
        return []
    return np.flatnonzero(posteriors @ is_reportable >= _MIN_BLAME * error_posterior).tolist()


def is_expression_shown(
    score: float, expression: str, previous_scores: Iterable[tuple[str, float]] = ()
) -> bool:
    """Return whether a preview frame would pass as `expression`, "neutral" or "smiling".

    Args:
        score: The frame's smile score.
        expression: What the subject was asked for.
        previous_scores: The expression and score of each accepted shot of the visit.
    """
    samples = [
        SmileSample(other_score, other_expression == "smiling", is_current=False)
        for other_expression, other_score in previous_scores
    ]
    samples.append(SmileSample(score, expression == "smiling"))
    return not find_wrong_expressions(samples[-MAX_SAMPLE_COUNT:])


def _compute_log_likelihoods(
    samples: Sequence[SmileSample], is_smiling: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return the log likelihood of each row of `is_smiling`, up to a constant."""
    scores = np.array([sample.score for sample in samples])
    weeks = np.array([sample.is_earlier_week for sample in samples])
    amplitudes = _AMPLITUDES[:, None, None]
    smiles = amplitudes * is_smiling  # (amplitude, hypothesis, sample)
    neutral_levels = _NEUTRAL_MEAN + _NEUTRAL_SLOPE * (amplitudes - _AMPLITUDES.mean())
    residuals = scores - neutral_levels - smiles
    variances = _NOISE_SD**2 + (_SMILE_VARIATION * smiles) ** 2
    covariances = variances[..., None] * np.eye(len(samples))
    covariances += _NEUTRAL_SD**2 + _WEEKLY_SD**2 * (weeks[:, None] == weeks)
    distances = (residuals * np.linalg.solve(covariances, residuals[..., None])[..., 0]).sum(axis=2)
    log_densities = -0.5 * (distances + np.linalg.slogdet(covariances)[1])
    return np.asarray(np.logaddexp.reduce(log_densities, axis=0))


def _get_log_odds(sample: SmileSample) -> float:
    prior = _SUSPECT_ERROR_PRIOR if sample.is_suspect else _ERROR_PRIOR
    return math.log(prior / (1 - prior))
