"""Closure conversion, and derivatives of and for the functions that solvers are built from.

    before:  brentq(lambda x: x * x - p[i], 0, 9)
    after:   q = p[i];  f = lambda parameters, x: x * x - parameters[0];  solve(f, (q,), 0, 9)

A derivative rule is staged later, where the graph has other names for its values. So a rule may use a `Callback`,
static options and its own arguments, and never a staged value from around it.

    @implements(optimize.something)
    @takes_callbacks("func", "args")
    def something(func, x0, args=()):
        f, parameters = convert(func, [x0], args)
        x = hooks.stage(_iterate, f, parameters, x0)  # Python source, whose loops call f(parameters, x).

`Callback`s, `CustomFunction`s, `jvp`, `vjp` and `jacobian` can be called from traced code and from staged source alike.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from plaingrad.frontend.operations import interop
from plaingrad.frontend.reify import like, reify
from plaingrad.frontend.state.session import NeedsPython, session
from plaingrad.frontend.structures.mixed_numbers import is_mixed, widened
from plaingrad.frontend.values.callables import Intrinsic, takes_staged_values
from plaingrad.ir import OBJECT, ArrayType, Atom, Builder, Effect, Node, Region, Var, is_inexact, size_atom
from plaingrad.passes import prune
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import CustomJvpCall, CustomVjpCall, conform, trace
from plaingrad.primitives.promotion import convert as cast_to
from plaingrad.primitives.python import Raise
from plaingrad.primitives.shapes import StopGradient
from plaingrad.staging import hooks
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Input, Operand, Staged, Tangents, atom_of, lift, wrap
from plaingrad.transforms import forward, jacobians, reverse, rules
from plaingrad.transforms.searches import with_roots

F = TypeVar("F", bound=Callable[..., Any])
Function = Callable[..., Any]
Parameters = tuple[Staged, ...]


def takes_callbacks(*names: str) -> Callable[[F], F]:
    """Mark an implementation whose parameters of these names go to `convert`, and so may hold objects of any kind.

    They arrive as the frontend holds them: a list or a dict is opened by `queries.contents` or `interop.export`.
    """

    def mark(implementation: F) -> F:
        implementation.callback_parameters = names  # type: ignore[attr-defined]
        return implementation

    return mark


def _opened(values: Any) -> list[Any]:
    """The items of a sequence from staged source, where a number may be a Python float on some paths only."""
    items = values if isinstance(values, tuple | list) else interop.export(values)
    return [interop.export(widened(item) if is_mixed(item) else item) for item in items]


@dataclass(frozen=True, eq=False)
class Callback(Intrinsic):
    """The pure function `f(parameters, *arguments)`. The arguments have the ranks and sizes of its examples."""

    region: Region  # Its own parameters are the arguments. Its runtime sizes are read from the shapes of all inputs.
    variables: tuple[Var, ...]  # The free variables for which the parameters stand.
    is_single: bool  # Whether it returns one value, and not a tuple.

    def apply(self, parameters: Sequence[Input], *arguments: Input) -> Any:
        results = tuple(map(wrap, self.emit([*_opened(parameters), *_opened(arguments)])))
        return results[0] if self.is_single else results

    __call__ = apply

    def emit(self, inputs: Sequence[Input]) -> list[Atom]:
        replay, variables = Cloner(), (*self.variables, *self.region.params)
        atoms = [atom_of(cast_to(wrap(atom_of(x)), var.type.dtype)) for x, var in zip(inputs, variables, strict=True)]
        for var, atom in zip(variables, atoms):
            pairs = zip(var.type.shape, atom.type.shape, strict=True)
            replay.atoms.update({old: size_atom(new) for old, new in pairs if isinstance(old, Var)})
        atoms = [conform(atom, replay.type_of(var)) for var, atom in zip(variables, atoms)]
        replay.atoms.update(zip(self.variables, atoms))
        return replay.inline(self.region, atoms[len(self.variables) :])

    @property
    def types(self) -> list[ArrayType]:
        """Of the results. Only their dtypes, ranks and static sizes mean anything outside."""
        return [atom.type for atom in self.region.results]


def as_inexact(value: Any) -> Any:
    """What a callback returned, as one array of floats or complex numbers."""
    return np.asarray(value) * 1.0  # Unlike a test of the dtype, this unites paths that return ints with the others.


def _call(function: Function, finish: Function, arguments: Any, args: Any, kwargs: Any) -> Any:
    return finish(function(*arguments, *args, **kwargs))


def convert(
    function: Any,
    examples: Sequence[Operand],
    args: Any = (),
    kwargs: Any = None,
    finish: Function = as_inexact,
    *,
    any_size: bool = False,
) -> tuple[Callback, Parameters]:
    """Stage `finish(function(*examples, *args, **kwargs))` once, and return it with the outer values that it reads.

    Those parameters may be of any dtype. An example that is a Python float makes the function see Python floats.
    `finish` is staged from source, and returns an array or a flat tuple of them. A function that runs Python, has an
    effect other than raising, or writes to anything from outside, its arguments included, is `Unsupported`.
    With `any_size`, it may be called with other runtime sizes than those of the examples, which nothing else may share.
    """
    state, keywords = session(), {} if kwargs is None else kwargs
    inputs = list(map(lift, examples))
    had_sites, state.has_sites = state.has_sites, False
    try:
        call = reify(lambda xs: hooks.stage(_call, function, finish, tuple(xs), args, keywords), inputs, False)
    except NeedsPython as error:
        raise Unsupported(f"its callback runs in Python: {error.site.reason or 'it has an effect'}") from None
    finally:
        state.has_sites = had_sites
    if call.written or call.changes_state:
        raise Unsupported("its callback writes to an argument or to outer state")
    if any(
        n.primitive.effect is Effect.ORDERED and not isinstance(n.primitive, Raise) for n in call.region.all_nodes()
    ):
        raise Unsupported("its callback has an effect")
    callback = _closed(_with_reads_hoisted(prune(call.region), any_size), call.tree.leaf)
    if any(var.type.dtype == OBJECT for var in callback.variables):
        raise Unsupported("its callback reads a Python object")
    return callback, tuple(map(wrap, callback.variables))


def _closed(region: Region, is_single: bool) -> Callback:
    sizes = {size for var in (*region.free, *region.params) for size in var.type.shape}
    return Callback(region, tuple(var for var in region.free if var not in sizes), is_single)


def pure(function: Callable[..., Sequence[Input]], types: Sequence[ArrayType]) -> Callback:
    """Trace a function that reads no staged value but its inputs. It gives a tuple; any inputs may be parameters."""
    # Arithmetic on a size looks through its definition, which must not lead outside.
    sizes = {size for each in types for size in each.shape if isinstance(size, Var)}
    defined = {size: size.node for size in sizes if size.node is not None}
    opaque = [] if all(sizes.issuperset(node.reads()) for node in defined.values()) else list(defined)
    fresh: dict[Any, Any] = dict(zip(opaque, Var(ArrayType([None] * len(opaque), OBJECT)).type.shape))
    types = [ArrayType([fresh.get(size, size) for size in each.shape], each.dtype) for each in types]
    with Builder():
        callback = _closed(trace(function, types), is_single=False)
    assert not callback.variables, "a pure function reads a value that is not its input"
    return callback


def _with_reads_hoisted(region: Region, any_size: bool) -> Region:
    """Emit the invariant scalars and reads, so that a callback that reads `prices[i]` has one number as a parameter."""
    replay, inner = Cloner(), {var for param in region.params for var in param.with_bound_sizes}
    inner.update(size for param in region.params for size in param.type.shape if any_size and isinstance(size, Var))
    kept: list[Node] = []
    may_have_raised = False
    for node in region.nodes:
        may_have_raised |= node.effect is Effect.ORDERED
        is_small = node.primitive.reads_by_index or not any(result.type.shape for result in node.results)
        if is_small and not (may_have_raised or node.bodies) and inner.isdisjoint(node.reads()):
            replay.inline(Region((), (node,), ()))
        else:
            kept.append(node)
            inner.update(var for result in node.results for var in result.with_bound_sizes)
    return replay.region(Region(region.params, tuple(kept), region.results))


@takes_staged_values
def held(values: Sequence[Operand]) -> Parameters:
    """The values, as constants to every derivative."""
    return tuple(StopGradient()(x) if is_inexact(x.dtype) else x for x in map(lift, _opened(values)))


def _traced(function: Function, primals: Sequence[Operand]) -> tuple[Region, list[Atom], Function]:
    """Its region, its inputs, and a function that gives atoms the form of its result."""
    inputs, forms = list(map(lift, _opened(primals))), []

    def flat(*params: Staged) -> Sequence[Input]:
        result = function(*map(like, inputs, map(atom_of, params)))
        forms.append(isinstance(result, tuple | list))
        return result if forms[0] else [result]

    region = trace(flat, [x.type for x in inputs])
    return region, list(map(atom_of, inputs)), lambda atoms: tuple(map(wrap, atoms)) if forms[0] else wrap(atoms[0])


@takes_staged_values
def jvp(function: Function, primals: Sequence[Operand], tangents: Sequence[Operand | None]) -> tuple[Any, Any]:
    """`function(*primals)`, which is an array or a tuple of them, and its tangent. A given tangent may be None."""
    region, atoms, form = _traced(function, primals)
    seeds = [
        rules.fit(t, x.type) if t is not None and is_inexact(x.type.dtype) else None
        for x, t in zip(atoms, _opened(tangents))
    ]
    results, found = forward.jvp(with_roots(region), atoms, seeds)
    return form(results), form([dy or rules.zeros_like(y.type) for y, dy in zip(results, found)])


@takes_staged_values
def vjp(
    function: Function, primals: Sequence[Operand], cotangent: Any, wanted: Sequence[bool] | None = None
) -> tuple[Any, Parameters]:
    """`function(*primals)`, and a cotangent for each primal, which is zero for those that are not `wanted`."""
    region, atoms, form = _traced(function, primals)
    seeds = _opened(cotangent if isinstance(cotangent, tuple | list) else [cotangent])
    wanted = [is_inexact(x.type.dtype) and (wanted is None or wanted[n]) for n, x in enumerate(atoms)]
    results, pullback = reverse.vjp(with_roots(region), atoms, wanted, [seed is not None for seed in seeds])
    found = pullback(
        [None if seed is None else rules.fit(seed, y.type) for seed, y in zip(seeds, results, strict=True)]
    )
    return form(results), tuple(wrap(conform(c or rules.zeros_like(x.type), x.type)) for c, x in zip(found, atoms))


@takes_staged_values
def jacobian(function: Function, x: Operand) -> tuple[Staged, Staged]:
    """The array `function(x)` and its Jacobian by forward mode, which has the axes of that and then those of `x`."""
    region, atoms, _ = _traced(function, [x])
    results, blocks = jacobians.by_columns(with_roots(region), atoms, 1)
    return wrap(results[0]), wrap(
        conform(blocks[0][0], ArrayType((*results[0].type.shape, *atoms[0].type.shape), blocks[0][0].type.dtype))
    )


@dataclass(frozen=True, eq=False)
class CustomFunction(Intrinsic):
    """`function(*inputs) -> results`, with its own derivatives. It is traced, and reads no other staged value.

    `jvp(primals, tangents) -> (results, tangents)` is linear in the tangents, of which any may be None, and serves
    every mode and order. `vjp(primals) -> (results, residuals, backward)` takes its place in reverse mode, where
    `backward(residuals, cotangents)` gives a cotangent or None for each input. One of the two is enough. All take and
    give flat sequences. They are traced too, and get results by calling this object, which stages no source again.
    """

    function: Callable[..., Sequence[Input]]
    jvp: Callable[[Parameters, Tangents], tuple[Sequence[Staged], Tangents]] | None = None
    vjp: Callable[..., Any] | None = None
    asks_activity: bool = False  # Beside a `jvp`, `vjp(primals, active)` is told which inputs need a cotangent.
    _bodies: dict[Any, Callback] = field(default_factory=dict, repr=False)

    def apply(self, *inputs: Input) -> Parameters:
        atoms = list(map(atom_of, _opened(inputs)))
        types = [atom.type for atom in atoms]
        sizes = [size for each in types for size in each.shape if isinstance(size, Var)]
        key = tuple((t.dtype, *((sizes.index(n),) if isinstance(n, Var) else n for n in t.shape)) for t in types)
        if key not in self._bodies:
            self._bodies[key] = pure(self.function, types)
        region = trace(lambda *params: self._bodies[key].emit(params), types)
        forward = self.vjp and self._forward
        wrapper = CustomVjpCall(forward) if forward and not self.jvp else CustomJvpCall(self._derivative, forward)
        return tuple(map(wrap, wrapper.emit(*atoms, regions=(region,))))

    __call__ = apply

    def _forward(self, primals: Sequence[Staged], *active: Sequence[bool]) -> Any:
        assert self.vjp is not None
        return self.vjp(primals, *(active if self.asks_activity else ()))

    def _derivative(self, primals: Sequence[Staged], tangents: Sequence[Staged]) -> tuple[list[Staged], list[Staged]]:
        assert self.jvp is not None
        results, found = self.jvp(tuple(primals), list(map(rules.unless_zero, tangents)))
        pairs = zip(results, found, strict=True)
        return list(results), [wrap(rules.zeros_like(y.type) if t is None else rules.fit(t, y.type)) for y, t in pairs]
