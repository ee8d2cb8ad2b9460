"""The manual's `sh` and `python` blocks run, page by page, in an empty directory."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))


def extract_code_blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_code_blocks(page)], ids=lambda p: p.stem
)
@pytest.mark.usefixtures("virtual_rig_clock")
def test_manual_examples_run(page, command, tmp_path):
    namespace = {}
    for language, text in extract_code_blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
            continue
        for line in text.splitlines():
            assert line.startswith("station ")
            command(line.removeprefix("station "))
    assert any(tmp_path.iterdir())


def test_manual_links_resolve():
    for page in (ROOT / "README.md", *PAGES):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in readme] == []
