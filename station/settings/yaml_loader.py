"""The loader of the YAML files that users write: rigs, protocols, experiments and settings."""

import difflib
import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sessions.filesystem import read_limited
from station.errors import StationError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 50_000
"""Counted with aliases expanded, because aliases let a small file expand exponentially."""

Model = TypeVar("Model", bound=BaseModel)

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}|0x[0-9a-fA-F]{1,16}")
_DECIMAL = re.compile(r"-?[0-9]{1,17}\.[0-9]{1,17}")
_KEYWORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_SYNTAX_HINTS = (
    (b"```", "Remove the lines of ``` that came with pasted text."),
    ("\N{NO-BREAK SPACE}".encode(), "The file holds no-break spaces: type its spaces again."),
    (b"\t", "Use spaces, not tabs."),
)
_DEFAULT_HINT = "Write each setting as 'name: value', and quote text that holds ':' or '#'."


def load_model(path: Path, model: type[Model]) -> Model:
    """Read `path` as a `model`. One StationError lists each invalid value with its line."""
    root = _compose_nodes(path)
    values = _NodeConverter(path).convert_node(root) if root else None
    return validate_model({} if values is None else values, model, str(path), root)


def validate_model(
    values: object, model: type[Model], name: str, root: yaml.Node | None = None
) -> Model:
    """Validate `values` as a `model`. An error cites `name`, and a line of `root` if given."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        messages = (
            _format_validation_error(name, root, model, detail) for detail in error.errors()[:20]
        )
        raise StationError("\n".join(dict.fromkeys(messages))) from None


def read_with_absolute_paths(path: Path, keys: Collection[str]) -> bytes:
    """Return the text of a valid file, with the paths under `keys` made absolute.

    They are relative to the file, so a copy in another directory would break them. Comments stay.
    """
    tokens = list(yaml.scan(path.read_bytes()))
    text: str = yaml.reader.Reader(path.read_bytes()).prefix(MAX_BYTES).rstrip("\0")
    for key, colon, value in reversed(list(zip(tokens, tokens[1:], tokens[2:], strict=False))):
        if (
            isinstance(colon, yaml.ValueToken)
            and isinstance(value, yaml.ScalarToken)
            and value.start_mark
            and value.end_mark
            and getattr(key, "value", None) in keys
            and (target := path.parent / value.value).is_file()
        ):
            quoted = json.dumps(str(target.resolve()), ensure_ascii=False)
            text = text[: value.start_mark.index] + quoted + text[value.end_mark.index :]
    return text.encode()


def _compose_nodes(path: Path) -> yaml.Node | None:
    try:
        data = read_limited(path, MAX_BYTES)
    except OSError as error:
        raise StationError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if data is None:
        raise StationError(
            f"{path} is larger than {MAX_BYTES // 1024} kB. Check that it is the right file."
        )
    try:
        node: yaml.Node | None = yaml.compose(data, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        remedy = next((hint for marker, hint in _SYNTAX_HINTS if marker in data), _DEFAULT_HINT)
        raise StationError(f"{path}, line {line}: {error.problem}. {remedy}") from None
    except yaml.YAMLError:
        raise StationError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except RecursionError:
        raise _create_depth_error(path) from None
    return node


def _create_depth_error(path: Path) -> StationError:
    return StationError(f"{path} nests deeper than {MAX_DEPTH} levels. Check its brackets.")


class _NodeConverter:
    """Converts nodes to values without YAML's implicit types: `007`, `1.10` and `On` stay text."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._value_count = 0

    def convert_node(self, node: yaml.Node, depth: int = 0) -> object:
        self._value_count += 1
        if depth > MAX_DEPTH:
            raise _create_depth_error(self._path)
        if self._value_count > MAX_VALUES:
            raise StationError(
                f"{self._path} holds more than {MAX_VALUES:,} values. Use fewer values or aliases."
            )
        if isinstance(node, yaml.SequenceNode):
            return [self.convert_node(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, depth)
        assert isinstance(node, yaml.ScalarNode)
        return _convert_scalar(node)

    def _convert_mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, object]:
        inherited: dict[str, object] = {}
        explicit: dict[str, object] = {}
        for key, item in node.value:
            location_text = f"{self._path}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise StationError(
                    f"{location_text}: a setting's name is missing. Write 'name: value'."
                )
            if key.value in explicit:
                raise StationError(f"{location_text}: '{key.value}' is given twice. Remove one.")
            value = self.convert_node(item, depth + 1)
            if key.value == "<<" and isinstance(value, dict):
                inherited |= value
            else:
                explicit[key.value] = value
        return inherited | explicit


def _convert_scalar(node: yaml.ScalarNode) -> object:
    text: str = node.value
    if node.style:
        return text
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _DECIMAL.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return _KEYWORDS.get(text.lower(), text)


def _format_validation_error(
    name: str, root: yaml.Node | None, model: type[BaseModel], detail: ErrorDetails
) -> str:
    steps = list(_iter_location_lines(root, detail["loc"]))
    location_text = f"{name}, line {steps[-1][1]}" if steps else name
    setting = ".".join(map(str, [step for step, _ in steps] if root else detail["loc"]))
    if detail["type"] == "extra_forbidden":
        key = str(detail["loc"][-1])
        suggestions = difflib.get_close_matches(
            key.lower(), _list_setting_names(model) - {key}, n=1
        )
        remedy = (
            f"Did you mean '{suggestions[0]}'?"
            if suggestions
            else "Remove it, or check its indentation."
        )
        return f"{location_text}: '{setting}' is not a setting. {remedy}"
    if detail["type"] == "missing":
        parent_text = f" under '{setting}'" if setting else ""
        return f"{location_text}: '{detail['loc'][-1]}' is missing. Add it{parent_text}."
    message = detail["msg"].removeprefix("Value error, ").rstrip(".")
    if detail["type"] in ("model_type", "model_attributes_type", "dict_type"):
        message = "expected lines of the form 'name: value'"
    input_value = detail["input"]
    input_text = (
        f" (found {str(input_value)[:60]!r})" if isinstance(input_value, str | int | float) else ""
    )
    return f"{location_text}: {setting + ': ' if setting else ''}{message}{input_text}."


def _iter_location_lines(
    node: yaml.Node | None, location: Sequence[str | int]
) -> Iterator[tuple[str, int]]:
    """Yield the key and line number of each part of `location` that the file contains."""
    for step in location:
        if isinstance(node, yaml.MappingNode):
            for key, item in node.value:
                if key.value == step:
                    yield key.value, key.start_mark.line + 1
                    node = item
                    break
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[min(step, len(node.value) - 1)] if node.value else node
            yield str(step + 1), node.start_mark.line + 1


def _list_setting_names(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    parts = [schema, *schema.get("$defs", {}).values()]
    return {name for part in parts for name in part.get("properties", ())}
