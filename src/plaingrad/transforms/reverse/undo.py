"""Undo logging: find the arrays whose writes the backward pass should undo, so that it can read them again.

    before:  forward: push(a[i, :]);  a[i, j] = v    backward: row = pop()
    after:   forward: push(a[i, j]);  a[i, j] = v    backward: a[i, j] = pop();  row = a[i, :]

A factorisation reads a row for each element that it writes. Taping the element that a write destroys is then far
cheaper than taping the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from plaingrad.ir import Atom, Node, Region, Var
from plaingrad.primitives.control import If, Loop, carried
from plaingrad.primitives.cost_model import TAPED_ITERATIONS, taped_size
from plaingrad.primitives.elementwise import Multiply
from plaingrad.primitives.indexing import WindowUpdate
from plaingrad.primitives.products import MatMul
from plaingrad.transforms.activity import Activity

MARGIN = 1.5  # How many times larger than the writes the reads must be.


def is_writable_view(node: Node | None) -> bool:
    """Whether the node makes a view in which no element of its input appears twice."""
    if node is None or node.primitive.overrides or not node.primitive.is_view:
        return False
    return bool(node.primitive.rearranges_elements or node.primitive.takes_indices)


@dataclass(frozen=True)
class Version:
    """The array between two updates, with the nodes that make those of its views that are used only meanwhile."""

    var: Var
    views: tuple[Node, ...]


@dataclass(eq=False)
class History:
    """The versions of an array that a loop carries and changes only in windows."""

    final: Var
    # The last version in each region that the array passes through.
    last: dict[Region, Version] = field(default_factory=dict)
    # The version before each write, and before each loop or `if` that holds writes.
    before: dict[Node, Version] = field(default_factory=dict)
    # Stands for the version that the backward pass has reached.
    present: Var = field(init=False)

    def __post_init__(self) -> None:
        self.present = Var(self.final.type)

    @property
    def versions(self) -> list[Var]:
        return [version.var for version in (*self.last.values(), *self.before.values())]


def find_history(loop: Node, slot: int, activity: Activity) -> History | None:
    """The history of a carried array, if undoing it is possible and makes the tape smaller."""
    history = History(loop.results[slot])
    if not _follow_loop(history, loop, slot):
        return None
    read, written = _traffic(loop.regions[0], history, set(history.versions), activity)
    return history if read > MARGIN * written else None


def _follow_loop(history: History, loop: Node, slot: int) -> bool:
    _, param, following, _ = carried(loop)[slot]
    return not param.bound_sizes and _follow(history, loop.regions[0], following) is param


def _follow(history: History, region: Region, last: Atom) -> Var | None:
    """Record the versions that lead to `last`, and return the first. None if any is used after its successor."""
    places: dict[Node | None, int] = {node: place for place, node in enumerate(region.nodes)}
    last_uses = {var: place for place, node in enumerate(region.nodes) for var in node.uses()}
    successor: Node | None = None
    while isinstance(last, Var):
        end = len(region.nodes) if successor is None else places[successor]
        if last_uses.get(last, 0) > end or (successor and last in region.results):
            return None
        meanwhile = region.nodes[places.get(last.node, 0) : end]
        candidates = [n for n in meanwhile if is_writable_view(n) and last_uses.get(n.results[0], 0) < end]
        version = Version(last, _views(last, candidates))
        if successor is None:
            history.last[region] = version
        else:
            history.before[successor] = version
        if last.node is None or last.node not in places:
            return last
        successor = last.node
        earlier = _earlier(history, successor, successor.results.index(last))
        if earlier is None:
            return None
        last = earlier
    return None


def _earlier(history: History, node: Node, slot: int) -> Atom | None:
    """The version from which the node makes its result."""
    match node.primitive:
        case WindowUpdate() if not node.primitive.overrides:
            return node.inputs[0]
        case Loop() if (initial := carried(node)[slot].initial) not in node.regions[0].free:
            return initial if _follow_loop(history, node, slot) else None
        case If():
            then, otherwise = (_follow(history, branch, branch.results[slot]) for branch in node.regions)
            return then if then is otherwise and not node.results[slot].bound_sizes else None
    return None


def _views(array: Var, candidates: Sequence[Node]) -> tuple[Node, ...]:
    """Those of the nodes that make views of the array, or of such views."""
    bases: set[Atom] = {array}
    views = []
    for node in candidates:
        if node.inputs[0] in bases:
            bases.add(node.results[0])
            views.append(node)
    return tuple(views)


def _traffic(region: Region, history: History, values: set[Var], activity: Activity) -> tuple[int, int]:
    """Roughly, the elements of the array that products need in one run of the region, and those that it writes."""
    factors: set[Atom] = set()
    read = written = 0
    for node in region.nodes:
        if is_writable_view(node) and node.inputs[0] in values:
            values.add(node.results[0])
        elif isinstance(node.primitive, Multiply | MatMul):
            pairs = zip(node.inputs, reversed(node.inputs))
            factors.update(factor for factor, other in pairs if factor in values and other in activity)
        elif isinstance(node.primitive, WindowUpdate) and node in history.before:
            written += taped_size(node.primitive.window_type(node.inputs))
        for body in node.regions:
            iterations = TAPED_ITERATIONS if isinstance(node.primitive, Loop) else 1
            inner = _traffic(body, history, values, activity)
            read, written = read + iterations * inner[0], written + iterations * inner[1]
    return read + sum(taped_size(factor.type) for factor in factors), written
