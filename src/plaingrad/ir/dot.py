"""A graph in Graphviz's DOT language."""

from __future__ import annotations

import html
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from plaingrad.ir.graph import Atom, Node, Region, Var
from plaingrad.ir.location import NOWHERE
from plaingrad.ir.types import static_part

_PORT, _VALUE, _DERIVED, _EFFECT = "#eeeeee", "#dbe9f6", "#fde3c8", "#f6d3d3"


def format_dot(graph: Region) -> str:
    """A box for each node and a frame for each region. Work that only a derivative needs is orange."""
    drawing = _Drawing()
    drawing.region(graph, "argument", "result")
    for function in graph.functions:
        with drawing.frame(f"def {function.name}"):
            drawing.region(function.body, "parameter", "return")
    style = ['graph [fontname="sans-serif", fontsize=11, labeljust=l, nodesep=0.2, ranksep=0.25]']
    style += ['node [fontname="sans-serif", fontsize=11, shape=box, style="filled,rounded", color="#888888"]']
    style += ['edge [color="#555555", arrowsize=0.6]']
    return "\n".join(["digraph {", *style, *drawing.lines, *drawing.edges, "}"])


def _label(title: str, *notes: str) -> str:
    """An HTML-like label, in which names and paths stay text."""
    small = [f'<font point-size="9" color="#555555">{_text(note)}</font>' for note in notes if note]
    return "<" + "<br/>".join([_text(title), *small]) + ">"


def _text(text: str) -> str:
    return html.escape("".join(c if c.isprintable() else " " for c in text)).replace("\\", "&#92;&#92;")


def _types(variables: Iterable[Var]) -> str:
    return ", ".join(str(static_part(v.type)) for v in variables)


def _operands(atoms: Iterable[Atom]) -> str:
    """The constants among them, which have no box."""
    return ", ".join("·" if isinstance(atom, Var) else repr(atom) for atom in atoms)


class _Drawing:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.edges: list[str] = []  # These come last, since an edge inside a frame would pull its ends in.
        self._boxes: dict[Var, str] = {}
        self._numbers = itertools.count()

    def region(self, region: Region, first: str, last: str, opener: str | None = None) -> str:
        """Draw the region, and return the box of its results."""
        for position, param in enumerate(region.params):
            box = self._box(_label(f"{first} {position}", _types([param])), _PORT, [])
            self._define([param], box)
            self._lead(opener, box)
        for node in region.nodes:
            self._define(node.results, self._node(node))
        return self._box(_label(f"{last}({_operands(region.results)})"), _PORT, region.results)

    @contextmanager
    def frame(self, title: str = " ") -> Iterator[None]:
        self.lines.append(f'subgraph cluster{next(self._numbers)} {{ label={_label(title)}; color="#aaaaaa"')
        yield
        self.lines.append("}")

    def _node(self, node: Node) -> str:
        """Draw the node, and return the box that its results come from."""
        primitive, place = node.primitive, "" if node.location is NOWHERE else str(node.location)
        name = f"call {primitive.callee.name}" if primitive.callee else primitive.name
        colour = _EFFECT if primitive.effect else _DERIVED if node.location.is_derived else _VALUE
        label = _label(f"{name}({_operands(node.inputs)})", _types(node.results), place)
        if not node.regions:
            return self._box(label, colour, node.inputs)
        if len(node.regions) == 1:
            with self.frame():
                return self.region(node.regions[0], "parameter", "yield", self._box(label, colour, node.inputs))
        ends = []
        for title, region in zip(primitive.regions, node.regions):
            with self.frame(title):
                ends.append(self.region(region, "parameter", "yield"))
        choice = self._box(label, colour, node.inputs)
        for end in ends:
            self._lead(end, choice)
        return choice

    def _box(self, label: str, colour: str, inputs: Iterable[Atom]) -> str:
        name = f"n{next(self._numbers)}"
        self.lines.append(f'{name} [label={label}, fillcolor="{colour}"]')
        sources = dict.fromkeys(self._boxes[atom] for atom in inputs if isinstance(atom, Var))
        self.edges += [f"{source} -> {name}" for source in sources]
        return name

    def _lead(self, source: str | None, target: str) -> None:
        self.edges += [f"{source} -> {target} [style=dashed]"] if source else []

    def _define(self, variables: Iterable[Var], box: str) -> None:
        for var in variables:
            self._boxes.update(dict.fromkeys(var.with_bound_sizes, box))
