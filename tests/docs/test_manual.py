"""The code in the README, the docs and the docstrings runs and prints what it says, and their links and paths exist."""

import ast
import doctest
import functools
import importlib
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import plaingrad as pg

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]
SOURCES = [path for path in sorted(ROOT.glob("src/plaingrad/**/*.py")) if ">>> " in path.read_text(encoding="utf-8")]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    """The page's Python code, with all else blanked out, so that it has the page's line numbers."""
    parts = re.split(r"^```python$(.*?)^```$", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)
    return "".join(part if n % 2 else "\n" * part.count("\n") for n, part in enumerate(parts))


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page)))


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@functools.cache
def paths():
    """Every way to name a file or a folder of the project: its path from the root, or any end of that."""
    found = [
        path for top in ("src", "tests", "docs", "tools", "benchmarks", "examples") for path in (ROOT / top).rglob("*")
    ]
    parts = [path.relative_to(ROOT).parts for path in [*ROOT.iterdir(), *found]]
    return {"/".join(each[start:]) for each in parts for start in range(len(each))}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page).strip()], ids=name_of)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / f"{page.stem}.py"
    script.write_text(blocks(page), encoding="utf-8")
    exec(compile(blocks(page), str(script), "exec"), {"__name__": "manual"})


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_of_a_page_lead_somewhere(page):
    targets = [link.partition("#")[0] for link in links(page)]
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_anchors_of_a_page_name_headings(page):
    targets = [link.split("#") for link in links(page) if "#" in link]
    assert [(file, anchor) for file, anchor in targets if anchor not in anchors(page.parent / (file or page))] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_files_that_a_page_names_exist(page):
    words = {word for code in re.findall(r"`([^`]*)`", prose(page)) for word in code.split()}
    named = {word.rstrip("/") for word in words if re.fullmatch(r"[\w/]+\.(py|txt|toml)|\w+/[\w/]*", word)}
    assert sorted(name for name in named - paths() if not name.startswith("build/")) == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [name_of(page) for page in MANUAL if f"({name_of(page)})" not in readme] == []


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: f"{source.parent.name}/{source.name}")
def test_the_examples_of_a_module_print_what_they_say(source):
    module = importlib.import_module(".".join(source.relative_to(ROOT / "src").with_suffix("").parts))
    namespace = {"np": np, "pg": pg, **vars(module), "__name__": "example"}
    runner = doctest.DocTestRunner()
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and (text := ast.get_docstring(node)):
            with warnings.catch_warnings():
                runner.run(doctest.DocTestParser().get_doctest(text, dict(namespace), source.name, None, 0))
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize("name", pg.__all__)
def test_a_public_name_has_an_example(name):
    assert ">>> " in getattr(pg, name).__doc__
