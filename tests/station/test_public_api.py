import inspect
import re

import pytest

import station
from drivers import interfaces
from station import FaceSpace, Study
from station.capture.runner import VisitRunner
from station.exchange.views import ShotView

DOCUMENTED_CLASSES = (
    *(Study, VisitRunner, ShotView, FaceSpace),
    *(interfaces.Camera, interfaces.ThermalCamera, interfaces.Lights),
)


def list_missing_sections(function):
    """Return the parameters and the `Returns` section that the docstring of `function` lacks."""
    docstring = inspect.getdoc(function) or ""
    signature = inspect.signature(function)
    missing = [
        name
        for name in signature.parameters
        if name not in ("self", "cls") and not re.search(rf"^ +\**{name}:", docstring, re.M)
    ]
    returns_value = signature.return_annotation not in (None, "None")
    if returns_value and not re.search(r"^(Returns|Yields):|\A(Return|Yield) ", docstring, re.M):
        missing.append("Returns")
    return missing


@pytest.mark.parametrize("documented_class", DOCUMENTED_CLASSES)
def test_public_methods_document_arguments_and_result(documented_class):
    missing = {
        name: list_missing_sections(method)
        for name, method in inspect.getmembers(documented_class, inspect.isroutine)
        if not name.startswith("_")
    }
    assert missing
    assert {name: sections for name, sections in missing.items() if sections} == {}


def test_study_methods_are_defined_in_class():
    methods = inspect.getmembers(Study, inspect.isroutine)
    modules = {method.__module__ for name, method in methods if not name.startswith("_")}
    assert modules == {"station.study"}


def test_exported_names_load():
    assert [getattr(station, name).__name__ for name in station.__all__] == station.__all__
