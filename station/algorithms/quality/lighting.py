"""Verification that a shot's illumination matches the requested lamp levels.

The camera's exposure is locked, so the backdrop has the same level in every shot with the same
lamps, whoever the subject is.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from station.algorithms.quality.findings import Fault, PreviousShot
from station.algorithms.quality.settings import QualityLimits

LampLevels = Mapping[str, float]

_CORNERS = "backdrop_left", "backdrop_right"
# A black or saturated backdrop carries no information about the lamps.
_MIN_BACKDROP_LEVEL, _MAX_BACKDROP_LEVEL = 0.04, 0.97


def find_lamp_faults(
    measures: Mapping[str, float],
    lamps: LampLevels,
    previous_shots: Sequence[PreviousShot],
    limits: QualityLimits,
) -> Iterator[Fault]:
    """Yield the faults of `lamps` against `measures` and `previous_shots`, most specific first."""
    lit = _get_lit_lamps(lamps)
    imbalance = measures.get("illumination_imbalance", 0.0)
    should_be_symmetric = lit.get("left") == lit.get("right") and bool(lit)
    if should_be_symmetric and abs(imbalance) > limits.max_illumination_imbalance:
        side = "left" if imbalance > 0 else "right"
        yield _create_lamp_fault(
            f"The face is lit from one side. Check the {side} lamp, as seen from behind."
        )

    changes = [
        (shot, _get_lit_lamps(shot.lamps), change)
        for shot in previous_shots
        if shot.lamps is not None
        and (change := _compute_backdrop_change(shot.measures, measures)) is not None
    ]
    same_lamp_changes = [change for _, other, change in changes if other == lit]
    # One matching shot is sufficient, so that a repaired lamp is not reported as a change.
    if same_lamp_changes and abs(drift := min(same_lamp_changes, key=abs)) > limits.max_lamp_drift:
        if min(measures[corner] for corner in _CORNERS) > _MAX_BACKDROP_LEVEL:
            yield Fault("overexposed", "The backdrop is saturated. Check the camera's exposure.")
        yield _create_lamp_fault(
            f"The image is {abs(drift):.0%} {'brighter' if drift > 0 else 'darker'} than earlier "
            f"shots with these lamps. Check that {_format_lamp_names(lit)} on, and no other "
            "light, and that the camera's exposure is locked."
        )

    for shot, other, change in changes:
        step = sum(lit.values()) - sum(other.values())
        if shot.same_visit and abs(step) >= 0.5 and change * np.sign(step) < limits.min_lamp_step:
            switched = " and ".join(sorted({name for name, _ in lit.items() ^ other.items()}))
            yield _create_lamp_fault(
                f"The light did not change from {shot.condition} as it should. Check the "
                f"{switched} lamp, and retake the shots in which it was wrong."
            )


def _create_lamp_fault(message: str) -> Fault:
    return Fault("wrong_lamps", message)


def _get_lit_lamps(lamps: LampLevels) -> dict[str, float]:
    return {name: level for name, level in lamps.items() if level > 0}


def _format_lamp_names(lit: LampLevels) -> str:
    if not lit:
        return "no lamp is"
    *others, last = lit
    return f"the {', '.join(others)} and {last} lamps are" if others else f"the {last} lamp is"


def _compute_backdrop_change(
    before: Mapping[str, float], after: Mapping[str, float]
) -> float | None:
    """Return the smaller relative change of the two backdrop corners: a head may hide one."""
    changes = [
        after[corner] / before[corner] - 1
        for corner in _CORNERS
        if corner in after and _MIN_BACKDROP_LEVEL < before.get(corner, 0) < _MAX_BACKDROP_LEVEL
    ]
    return min(changes, key=abs, default=None)
