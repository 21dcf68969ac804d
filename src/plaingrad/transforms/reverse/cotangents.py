"""Cotangent accumulation: each variable's running *total*, updated by parts so a small read costs no large array."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from plaingrad.ir import Atom, Location, Node, Region, Var, at, cursor, static_part
from plaingrad.passes.rewriting import is_small
from plaingrad.primitives import views
from plaingrad.primitives.control import conform
from plaingrad.primitives.elementwise import add
from plaingrad.primitives.indexing import Accumulate, Read
from plaingrad.primitives.shapes import Reshape
from plaingrad.staging.staged import Array, Staged, ViewStep, atom_of, wrap
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.reverse.undo import is_writable_view
from plaingrad.transforms.rules import zeros_like

# A cotangent, or a function that adds one to a part of a total.
Term = Atom | Callable[[Staged], Staged]


class Totals:
    """The totals of one region's backward pass.

    An update of a part waits until the variable has a whole cotangent to go into, so that it happens in place. It
    goes to the variable's *home*: the array of which it is a view. `homes` are views that keep their own totals.
    """

    def __init__(self, activity: Activity, region: Region, homes: Iterable[Var] = ()) -> None:
        self.activity = activity
        self.region = region
        self.homes = set(homes)
        self.whole: dict[Atom, Atom] = {}
        self._waiting: dict[Atom, list[tuple[Sequence[ViewStep], Term, Location]]] = defaultdict(list)

    def add(self, var: Atom, term: Term) -> None:
        if not isinstance(term, Atom):
            self._add_to_part(var, [], term)
        elif (node := self._view_behind(var)) and var not in self.region.defined:
            self.add_to_base(node, term)
        elif var in self.whole:
            self.whole[var] = add.emit(conform(self.whole[var], var.type), conform(term, var.type))[0]
        else:
            self.put(var, term)

    def add_to_base(self, view: Node, cotangent: Atom) -> None:
        """Hand the cotangent of a view to the array of which it is a view."""
        base, step = view.inputs[0], ViewStep(view.primitive, view.inputs[1:])
        if view.primitive.rearranges_elements:
            self.add(base, atom_of(views.put_back(step, wrap(base), wrap(cotangent))))
        else:
            self._add_to_part(base, [step], conform(cotangent, view.results[0].type))

    def put(self, var: Atom, total: Atom) -> None:
        """Set the total. It keeps its runtime sizes, which are equal to the variable's, if not provably so."""
        self.whole[var] = conform(total, static_part(var.type))
        for steps, term, location in self._waiting.pop(var, ()):
            with at(location):
                self._add_to_part(var, steps, term)

    def take(self, var: Atom) -> Atom | None:
        """Remove the total, or return None if it is zero."""
        if var in self._waiting:
            self.put(var, zeros_like(var.type))
        return self.whole.pop(var, None)

    def take_dense(self, var: Atom) -> Atom:
        return self.take(var) or zeros_like(var.type)

    def homes_of(self, variables: Iterable[Var]) -> list[Var]:
        """The homes of those that are active, each once, for an inner region that may update them many times."""
        homes = map(self._cheap_home, self.activity.among(variables))
        return [home for home in dict.fromkeys(homes) if isinstance(home, Var)]

    def _cheap_home(self, var: Atom) -> Atom:
        """A reshaped view keeps its own total, since each update through it would copy the whole view."""
        while node := self._view_behind(var):
            if isinstance(node.primitive, Reshape) and self._view_behind(node.inputs[0]):
                break
            var = node.inputs[0]
        return var

    def _view_behind(self, var: Atom) -> Node | None:
        """The node that made the variable, if its terms belong in the total of that node's input."""
        if not isinstance(var, Var) or var in self.whole or var in self.homes or var not in self.activity:
            return None
        return var.node if is_writable_view(var.node) and not is_small(var.type) else None

    def _path(self, var: Atom) -> tuple[Atom, list[ViewStep]]:
        """The variable's home, and the steps from there to the variable."""
        steps: list[ViewStep] = []
        while node := self._view_behind(var):
            steps.insert(0, ViewStep(node.primitive, node.inputs[1:]))
            var = node.inputs[0]
        return var, steps

    def _add_to_part(self, var: Atom, steps: Sequence[ViewStep], term: Term) -> None:
        home, path = self._path(var)
        if home in self.whole:
            total = wrap(self.whole[home])
            merged = reduce(views.view, [*path, *steps], total).steps if isinstance(total, Array) else (*path, *steps)
            self.whole[home] = atom_of(_updated(total, merged, term))
        else:
            self._waiting[home].append(([*path, *steps], term, cursor.location))


def _updated(total: Staged, steps: Sequence[ViewStep], term: Term) -> Staged:
    """The total, with the term added to the view that the steps give."""
    if not steps:
        return wrap(add.emit(total.atom, conform(term, total.type))[0]) if isinstance(term, Atom) else term(total)
    step, rest = steps[0], steps[1:]
    if isinstance(step.primitive, Read) and not rest and isinstance(term, Atom):
        return Accumulate(step.primitive.steps)(total, term, *step.operands)
    return views.put_back(step, total, _updated(step.primitive(total, *step.operands), rest, term))
