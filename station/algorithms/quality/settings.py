"""The limits beyond which a shot is refused. Lengths on the face are in eye distances."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, Field

FaultCode: TypeAlias = Literal[
    "frozen_frame",
    "thermal_ghost",
    "underexposed",
    "overexposed",
    "no_face",
    "second_face",
    "too_small",
    "head_turned",
    "out_of_frame",
    "no_warm_face",
    "glasses",
    "occluded",
    "eyes_closed",
    "blurred",
    "thermal_blurred",
    "head_tilted",
    "wrong_lamps",
    "implausible_temperature",
    "cold_face",
    "wrong_expression",
    "same_expression",
    "poor_registration",
]
"""In the order in which the operator should fix them.

`same_expression` is the former name of `wrong_expression`, and is accepted in `ignore`.
"""

_Finite = Annotated[float, Field(allow_inf_nan=False)]
_NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Angle = Annotated[float, Field(ge=0, le=90)]


class QualityLimits(BaseModel, frozen=True, extra="forbid"):
    min_inter_eye_distance_px: _NonNegative = 30.0
    min_thermal_inter_eye_distance_px: _NonNegative = 10.0
    min_margin: _Finite = 0.0
    max_roll_deg: _Angle = 12.0
    max_yaw_deg: _Angle = 14.0
    min_sharpness: _NonNegative = 1.2
    min_thermal_sharpness: _NonNegative = 0.6
    min_eyes_open: _Fraction = 0.14
    max_occlusion: _Fraction = 0.9
    min_highlights: _Fraction = 0.22
    max_over_exposure: _Fraction = 0.08
    min_thermal_contrast: _NonNegative = 8.0
    max_ghost_contrast: _NonNegative = 30.0
    min_skin_c: _Finite = 15.0
    max_skin_c: _Finite = 45.0
    max_eye_coldness: _NonNegative = 0.35
    max_cheek_chill_k: _NonNegative = 4.1
    min_expression_change: _Fraction = 0.085
    max_illumination_imbalance: _Fraction = 0.12
    max_lamp_drift: _Fraction = 0.08
    min_lamp_step: _Fraction = 0.03
    ignore: tuple[FaultCode, ...] = ()
    """Faults that refuse no shot in this study, such as `glasses` where they are meant to stay."""

    @property
    def checks_expression(self) -> bool:
        """Whether a wrong expression refuses a shot."""
        is_ignored = {"wrong_expression", "same_expression"} & set(self.ignore)
        return self.min_expression_change > 0 and not is_ignored
