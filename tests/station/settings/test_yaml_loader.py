from typing import Any

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from station import StationError
from station.settings import yaml_loader
from station.settings.protocol import Protocol
from station.settings.study import StudySettings

PROTOCOL_TEMPLATE = "lightings: {lm: {Center: 0.5}}\nprompts: {fa: Look}\nshots: [%s]"


class AnyValue(BaseModel):
    value: Any


def load_text(directory, text, model=AnyValue, encoding="utf-8"):
    file = directory / "file.yaml"
    file.write_text(text, encoding=encoding)
    return yaml_loader.load_model(file, model)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("007", "007"), ("On", "On"), ("1.10", "1.10"), ("1:30", "1:30"), ("0x3FFF", 16383)],
)
def test_load_model_ambiguous_scalar_stays_text(tmp_path, text, expected):
    assert load_text(tmp_path, f"value: {text}").value == expected


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])))
def test_load_model_quoted_text_round_trips(tmp_path_factory, text):
    written = yaml.safe_dump({"value": text}, default_style='"')
    assert load_text(tmp_path_factory.getbasetemp(), written).value == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_model_reads_windows_encodings(tmp_path, encoding):
    assert load_text(tmp_path, "value: Zoë\r\n", encoding=encoding).value == "Zoë"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "capture:\n  reconect_s: 3",
            r"line 2: 'capture.reconect_s' .* Did you mean 'reconnect_s'",
        ),
        ("capture:\n  reconnect_s: soon", "line 2: capture.reconnect_s: .*'soon'"),
        ("station: a\nstation: b", "line 2: 'station' is given twice"),
        ("capture:\n\treconnect_s: 3", "line 2: .*not tabs"),
        ("- a list", "name: value"),
        ("a: " + "[" * 5000, "nests deeper"),
        ("a: &a [*a]", "nests deeper"),
        ("#" * 300_000, "larger than 256 kB"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "more than 50,000 values",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_load_model_invalid_file_error_names_cause(tmp_path, text, message):
    with pytest.raises(StationError, match=rf"file\.yaml.*{message}"):
        load_text(tmp_path, text, StudySettings)


def test_protocol_accepts_any_condition_spelling(tmp_path):
    step = load_text(tmp_path, PROTOCOL_TEMPLATE % "fa_lm", Protocol).get_step("FA|LM")
    assert (step.condition, step.lamps) == ("FA-LM", {"left": 0, "centre": 0.5, "right": 0})


def test_protocol_undefined_lighting_raises(tmp_path):
    with pytest.raises(StationError, match="FA-LF needs 'LF' under lightings"):
        load_text(tmp_path, PROTOCOL_TEMPLATE % "FA-LF", Protocol)


def test_read_with_absolute_paths_keeps_comments(tmp_path):
    (tmp_path / "é.csv").touch()
    (tmp_path / "rig.yaml").write_text("# é\nmanifest: é.csv  # here\nvideo: gone", "utf-8-sig")
    copied = yaml_loader.read_with_absolute_paths(tmp_path / "rig.yaml", ("manifest", "video"))
    assert yaml.safe_load(copied) == {"manifest": str(tmp_path / "é.csv"), "video": "gone"}
    assert b"# here" in copied
