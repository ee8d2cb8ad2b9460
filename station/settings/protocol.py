"""The capture protocol: the shots of a visit, their lighting and quality rules, and questions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from drivers.interfaces import LAMPS, LampLevels
from sessions.errors import StudyError
from sessions.validation import parse_condition
from station.algorithms.quality.settings import QualityLimits

Expression = Literal["neutral", "smiling"]

_DEFAULT_EXPRESSIONS: Mapping[str, Expression] = {"FA": "neutral", "FB": "smiling"}


def _validate_condition(text: str) -> str:
    try:
        return parse_condition(text)
    except StudyError as error:
        raise ValueError(str(error)) from None


def _validate_lamp(text: str) -> str:
    lamp = text.lower().replace("center", "centre")
    if lamp not in LAMPS:
        raise ValueError(f"the lamps are {', '.join(LAMPS)}")
    return lamp


def _format_choice(value: object) -> object:
    """Return YAML's `true`, `false` and numbers as the text that was written."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _expand_question(value: object) -> object:
    return {"prompt": value} if isinstance(value, str) else value


Condition = Annotated[str, AfterValidator(_validate_condition)]
Code = Annotated[str, AfterValidator(str.upper)]
Lamp = Annotated[str, AfterValidator(_validate_lamp)]
Level = Annotated[float, Field(ge=0, le=1)]
Prompt = Annotated[str, Field(min_length=1, max_length=200)]
Choice = Annotated[str, Field(min_length=1, max_length=40), BeforeValidator(_format_choice)]
QuestionKey = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]


@dataclass(frozen=True)
class Step:
    """One shot of a visit."""

    condition: str
    prompt: str
    lamps: LampLevels
    expression: Expression | None = None
    """None if the expression is not checked."""


class Question(BaseModel, frozen=True, extra="forbid"):
    """A question for each visit. Answers are exported, so they are choices and not free text."""

    prompt: Prompt
    choices: tuple[Choice, ...] = Field(default=("yes", "no"), min_length=2, max_length=20)


class Protocol(BaseModel, frozen=True, extra="forbid"):
    """The contents of protocol.yaml."""

    lightings: dict[Code, dict[Lamp, Level]]
    prompts: dict[Code, Prompt]
    """The instruction to the subject, by expression code."""
    shots: tuple[Condition, ...] = Field(min_length=1, max_length=64)
    """Conditions in capture order, each an expression code and a lighting code."""
    burst: int = Field(default=3, ge=1, le=15)
    """The number of pairs acquired at each trigger, of which the best is stored."""
    burst_spacing_ms: float = Field(default=100, ge=0, le=1000)
    """Three pairs at the default spacing span more than a blink."""
    expressions: dict[Code, Expression | Literal["any"]] = Field(default={})
    """What each expression code must show. FA is neutral and FB smiling unless listed here."""
    quality: dict[str, QualityLimits] = Field(default={})
    """Overrides of the study's quality limits, by condition, expression code or lighting code."""
    questions: dict[QuestionKey, Annotated[Question, BeforeValidator(_expand_question)]] = Field(
        default={}, max_length=20
    )
    """By the name of the visit's covariate that stores the answer."""

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        for condition in self.shots:
            expression, _, lighting = condition.partition("-")
            if self.shots.count(condition) > 1:
                raise ValueError(f"shots lists {condition} twice. Remove one")
            if expression not in self.prompts:
                raise ValueError(f"shot {condition} needs '{expression}' under prompts")
            if lighting not in self.lightings:
                raise ValueError(f"shot {condition} needs '{lighting}' under lightings")
        for code in self.expressions.keys() - self.prompts.keys():
            raise ValueError(f"expressions names {code}, which is not under prompts")
        for key in self.quality:
            if self._normalise_rule_key(key) is None:
                raise ValueError(
                    f"quality names '{key}', which is no shot, expression or lighting of this "
                    f"protocol. Use one of {', '.join((*self.shots, *self.prompts))}"
                )
        return self

    def get_step(self, condition: str) -> Step:
        """Return the step of `condition`, in any spelling.

        Raises:
            StudyError: The protocol has no such shot.
        """
        condition = parse_condition(condition)
        if condition not in self.shots:
            raise StudyError(f"The protocol has no {condition}. It takes {', '.join(self.shots)}.")
        expression, _, lighting = condition.partition("-")
        levels = {lamp: self.lightings[lighting].get(lamp, 0.0) for lamp in LAMPS}
        return Step(condition, self.prompts[expression], levels, self.get_expression(condition))

    def get_expression(self, condition: str) -> Expression | None:
        """Return the expression that `condition` must show, or None if any will do."""
        code = condition.partition("-")[0]
        expression = self.expressions.get(code, _DEFAULT_EXPRESSIONS.get(code))
        return None if expression == "any" else expression

    def get_quality_limits(self, condition: str, study_limits: QualityLimits) -> QualityLimits:
        """Return `study_limits` with the overrides that apply to `condition`.

        A rule for the condition wins over one for its expression, and that over one for its
        lighting. The `ignore` lists add up.
        """
        expression, _, lighting = condition.partition("-")
        rules = {self._normalise_rule_key(key): rule for key, rule in self.quality.items()}
        limits = study_limits
        for key in dict.fromkeys((lighting, expression, condition)):
            if rule := rules.get(key):
                overrides = {name: getattr(rule, name) for name in rule.model_fields_set}
                overrides["ignore"] = (*limits.ignore, *rule.ignore)
                limits = limits.model_copy(update=overrides)
        return limits

    def _normalise_rule_key(self, key: str) -> str | None:
        if key.upper() in self.prompts or key.upper() in self.lightings:
            return key.upper()
        condition = _validate_condition(key)
        return condition if condition in self.shots else None
