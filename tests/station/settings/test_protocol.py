import pytest

from station.algorithms.quality.settings import QualityLimits
from station.errors import StationError
from station.settings import yaml_loader
from station.settings.protocol import Protocol

BASE_TEXT = """
lightings: {LM: {left: 1}, LF: {right: 1}}
prompts: {FA: Relax, FB: Smile, FG: Glasses on}
shots: [FA-LM, FB-LM, FG-LM, FG-LF]
"""


@pytest.fixture
def load_protocol(tmp_path):
    def load(extra_text=""):
        path = tmp_path / "protocol.yaml"
        path.write_text(BASE_TEXT + extra_text)
        return yaml_loader.load_model(path, Protocol)

    return load


def test_quality_rule_applies_only_to_its_conditions(load_protocol):
    protocol = load_protocol(
        "quality:\n  fg: {ignore: [glasses], max_yaw_deg: 30}\n  fg|lf: {max_yaw_deg: 50}"
    )
    study_limits = QualityLimits(max_roll_deg=5, ignore=("cold_face",))
    limits = {each: protocol.get_quality_limits(each, study_limits) for each in protocol.shots}
    assert limits["FA-LM"] == study_limits
    assert [limits[each].max_yaw_deg for each in ("FG-LM", "FG-LF")] == [30, 50]
    assert (limits["FG-LF"].ignore, limits["FG-LF"].max_roll_deg) == (("cold_face", "glasses"), 5)


def test_expression_defaults_to_neutral_fa_and_smiling_fb(load_protocol):
    conditions = ("FA-LM", "FB-LM", "FG-LM")
    assert list(map(load_protocol().get_expression, conditions)) == ["neutral", "smiling", None]
    protocol = load_protocol("expressions: {FB: any, FG: neutral}")
    assert list(map(protocol.get_expression, conditions)) == ["neutral", None, "neutral"]


def test_question_choices_stay_text(load_protocol):
    protocol = load_protocol("questions:\n  fever: F?\n  cups: {prompt: C, choices: [0, no]}")
    assert [each.choices for each in protocol.questions.values()] == [("yes", "no"), ("0", "no")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("quality: {FX-LM: {}}", "FX-LM"),
        ("quality: {FG: {ignor: [glasses]}}", "Did you mean 'ignore'"),
        ("expressions: {FX: neutral}", "FX"),
        ("questions: {Make Up: x}", "Make Up"),
    ],
)
def test_invalid_entry_is_named(load_protocol, text, expected):
    with pytest.raises(StationError, match=expected):
        load_protocol(text)
