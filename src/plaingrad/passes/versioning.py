"""Loop versioning: one test of the index ranges picks an unchecked copy of an innermost loop, or the checked one.

before:  for(n) { s += x[check_index(i + k, m)] }
after:   if 0 <= k and k + n <= m: for(n) { s += x[i + k] }  else: the loop as it was
"""

from __future__ import annotations

from collections.abc import Sequence

from plaingrad.ir import INDEX, Atom, Builder, Const, Effect, Node, Region, Var
from plaingrad.passes.affine import Affine
from plaingrad.passes.integers import emit_form
from plaingrad.passes.peeling import MOST_PEELED, Margins, margins_of, starting_at
from plaingrad.passes.range_analysis import Facts
from plaingrad.passes.rewriting import is_small
from plaingrad.passes.simplifier import Simplifier
from plaingrad.primitives import elementwise
from plaingrad.primitives.checks import CheckIndex, Exact, ExactAdd, ExactMultiply, ExactSubtract
from plaingrad.primitives.control import For, If, Loop, has_loops
from plaingrad.primitives.elementwise import bitwise_and, less_equal, subtract
from plaingrad.primitives.indexing import WindowUpdate
from plaingrad.primitives.ufuncs import maximum, minimum

_MOST_NODES = 160  # In a body that is copied.

# With values and factors this small, no sum of a few products overflows.
_LARGEST_VALUE, _LARGEST_FACTOR = 2**40, 2**16


class Versioner(Simplifier):
    """It peels a loop first, since an index that wraps round at an end would fail the test."""

    _is_peeling = False

    def emit_loop(self, loop: Loop, first: Atom, initial: Sequence[Atom], body: Region) -> Sequence[Atom]:
        is_tight = isinstance(loop, For) and _is_tight(body)
        if is_tight and not self._is_peeling and any(margins := margins_of(self.facts, first, body)):
            return self._peeled(first, initial, body, margins)
        proof = _Proof(self.facts, first, body) if is_tight and self.facts.span_of(first).high > MOST_PEELED else None
        if proof is None or not proof.saves_checks:
            return super().emit_loop(loop, first, initial, body)
        safe: Atom = Const(True)
        for condition in proof.conditions():
            safe = self.apply(bitwise_and, safe, self.apply(less_equal, Const(0, INDEX), emit_form(condition)))
        with Builder.nested() as checked:
            slow = checked.finish(loop.emit(first, *initial, regions=(body,)))
        with self.facts.scope(), Builder.nested() as unchecked:
            self.facts.assume_condition(safe, True)
            fast = unchecked.finish(_Unchecked(self.facts, proof.passing).inline(slow))
        return If().emit(safe, regions=(fast, slow))

    def _peeled(self, count: Atom, values: Sequence[Atom], body: Region, margins: Margins) -> Sequence[Atom]:
        head, zero = Const(margins.head, INDEX), Const(0, INDEX)
        before = self.apply(minimum, count, head)
        middle = self.apply(maximum, self.apply(subtract, count, Const(sum(margins), INDEX)), zero)
        after = self.apply(minimum, self.apply(subtract, count, before), Const(margins.tail, INDEX))
        self._is_peeling = True
        for start, length in (zero, before), (head, middle), (self.apply(subtract, count, after), after):
            values = self.loop_on(For(), (length, *values), starting_at(start, body))
        self._is_peeling = False
        return values


def may_gain(node: Node) -> bool:
    """Whether it is a loop that may get an unchecked copy."""
    return isinstance(node.primitive, For) and node.effect is Effect.CHECK and _is_tight(node.regions[0])


def _is_tight(body: Region) -> bool:
    """Whether a check is a real share of the work of an iteration."""
    nodes = list(body.walk())
    is_simple = len(nodes) <= _MOST_NODES and body.effect is not Effect.ORDERED and not has_loops(body)
    return is_simple and all(map(_does_little, nodes))


def _does_little(node: Node) -> bool:
    if isinstance(node.primitive, WindowUpdate):
        return is_small(node.primitive.window_type(node.inputs))
    is_exempt = isinstance(node.primitive, If) or node.primitive.is_stack_operation
    return is_exempt or all(is_small(result.type) for result in node.results)


class _Proof:
    """Finds the integers of a body that are affine in its counter, and what must hold for their checks to pass."""

    def __init__(self, facts: Facts, count: Atom, body: Region) -> None:
        self.facts, self.body, self.counter = facts, body, body.params[0]
        self.count = Affine.of(count)
        self.forms: dict[Atom, Affine] = {self.counter: Affine.of(self.counter)}
        self.passing: set[Node] = set()
        self._needed = [self.count - 1]
        self._read: list[Affine] = [self.count]
        self.saves_checks = False
        for node in body.nodes:
            if all(atom.type == self.counter.type for atom in node.inputs) and not node.primitive.overrides:
                forms = [form for atom in node.inputs if (form := self._form(atom))]
                if len(forms) == len(node.inputs):
                    self._visit(node, *forms)

    def conditions(self) -> list[Affine]:
        """Forms that must not be negative. The bounds come first, and make the others exact."""
        terms = dict.fromkeys(atom for form in self._read for atom in form.terms if atom is not self.counter)
        bounds = [Affine.of(atom) * sign + _LARGEST_VALUE for atom in terms for sign in (1, -1)]
        tightest: dict[frozenset[tuple[Atom, int]], Affine] = {}
        for form in (*bounds, *self._needed):
            key = frozenset(form.terms.items())
            if (key not in tightest or form.constant < tightest[key].constant) and not self.facts.holds(form):
                tightest[key] = form
        return list(tightest.values())

    def _form(self, atom: Atom) -> Affine | None:
        return self.forms.get(atom) if atom in self.body.defined else Affine.of(atom)

    def _visit(self, node: Node, *forms: Affine) -> None:
        match node.primitive, *forms:
            case (elementwise.add | ExactAdd(), x, y):
                self._define(node, x + y)
            case (elementwise.subtract | ExactSubtract(), x, y):
                self._define(node, x - y)
            case (elementwise.multiply | ExactMultiply(), x, y) if not x.terms or not y.terms:
                self._define(node, x * y.constant if x.terms else y * x.constant)
            case (CheckIndex(), index, size) if self._require(node, index, size - index - 1):
                self.forms[node.results[0]] = index
            case (elementwise.less, index, Affine(constant=0) as origin) if not origin.terms:
                # A backward sweep still counts a negative index from the end.
                if self._wraps_index(node.results[0]):
                    self._require(node, index)

    def _wraps_index(self, test: Var) -> bool:
        return any(
            node.primitive == elementwise.where and node.inputs[0] is test and node.results[0].type.dtype == INDEX
            for node in self.body.nodes
        )

    def _define(self, node: Node, form: Affine) -> None:
        if _is_modest(form):
            self.forms[node.results[0]] = form
            if isinstance(node.primitive, Exact):
                self.passing.add(node)
                self._read.append(form)

    def _require(self, node: Node, *forms: Affine) -> bool:
        """Make it a condition that no form is negative on any iteration, unless that is sure to fail."""
        ends = [
            form.substitute(self.counter, self.count - 1 if form.terms.get(self.counter, 0) < 0 else Affine({}))
            for form in forms
        ]
        if not all(map(_is_modest, forms)) or any(self.facts.holds(-self._exact(end) - 1) for end in ends):
            return False
        self._needed += ends
        self._read += forms
        self.passing.add(node)
        self.saves_checks = True
        return True

    def _exact(self, form: Affine) -> Affine:
        return sum((self.facts.form(atom) * k for atom, k in form.terms.items()), Affine({}, form.constant))


def _is_modest(form: Affine) -> bool:
    return abs(form.constant) <= _LARGEST_VALUE and sum(map(abs, form.terms.values())) <= _LARGEST_FACTOR


class _Unchecked(Simplifier):
    """Copies a loop without the checks, and the tests for a negative index, that are known to pass."""

    def __init__(self, facts: Facts, passing: set[Node]) -> None:
        super().__init__(is_lowered=True)
        self.facts, self.passing = facts, passing

    def node(self, node: Node) -> Sequence[Atom]:
        if node not in self.passing:
            return super().node(node)
        match node.primitive:
            case CheckIndex():
                return [self[node.inputs[0]]]
            case Exact() as exact:
                return [self.apply(exact.wrapping, *self.inputs(node))]
        return [Const(False)]
