"""`graph` shows a function as text and as a picture."""

import re
import sys
from xml.etree import ElementTree

import numpy as np

import plaingrad as pg


def halve(x):
    return halve(x / 2) if x > 1 else np.exp(x)


def test_the_text_gives_each_node_its_line():
    line = halve.__code__.co_firstlineno + 1
    assert re.search(rf"= exp\(%\d+\)  # test_inspection.py:{line}", str(pg.graph(halve, 8.0)))


def test_the_picture_has_a_box_for_each_end_of_each_edge():
    dot = pg.graph(pg.grad(halve), 8.0).dot
    boxes = set(re.findall(r"^(n\d+) \[", dot, re.MULTILINE))
    assert {box for edge in re.findall(r"(n\d+) -> (n\d+)", dot) for box in edge} <= boxes
    assert "def halve" in dot


def test_a_path_stays_text_in_the_picture(tmp_path):
    name = 'a"<b>&\\N}.py'
    (tmp_path / name).write_text(source := "def f(x):\n    return x * x\n")
    exec(compile(source, str(tmp_path / name), "exec"), namespace := {})
    (label,) = re.findall(r"label=<(multiply.*)>, fillcolor", pg.graph(namespace["f"], 2.0).dot)
    *_, place = ElementTree.fromstring(f"<label>{label}</label>").itertext()
    assert place == name.replace("\\", "\\\\") + ":2"


def test_a_notebook_gets_what_graphviz_draws_or_else_the_text(tmp_path, monkeypatch):
    graph = pg.graph(halve, 8.0)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert graph._repr_svg_() is None
    (tmp_path / "dot").write_text(f"#!{sys.executable}\nimport sys\nprint(sys.argv[1], sys.stdin.read(), end='')")
    (tmp_path / "dot").chmod(0o755)
    assert graph._repr_svg_() == f"-Tsvg {graph.dot}"
