"""Generators: making and seeding them, registering their methods, and emitting their effects."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from plaingrad.frontend.capture.captures import captured
from plaingrad.frontend.fallback import scripts
from plaingrad.frontend.fallback.scripts import Script
from plaingrad.frontend.linking import DRAWS_IN_PYTHON
from plaingrad.frontend.operations import interop
from plaingrad.frontend.operations.library_calls import with_signature
from plaingrad.frontend.runtime.sites import Changes
from plaingrad.frontend.state.session import resolve, session
from plaingrad.frontend.values.objects import PyObject, Value
from plaingrad.frontend.values.queries import map_items
from plaingrad.ir import OBJECT, Const
from plaingrad.library.support.arguments import ShapeLike, read_new_shape
from plaingrad.library.support.operands import strong
from plaingrad.library.support.results import fresh_array, weak
from plaingrad.primitives.draws import GENERATORS, Draw, NativeDraw, Seed, bitgen_offset
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, Int, Operand, Staged, atom_of, lift, wrap

F = TypeVar("F", bound=Callable[..., Any])
Generator, RandomState = GENERATORS
GLOBAL = np.random.mtrand._rand
_BITS = (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)


def on_frontend_values(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as an implementation that gets its arguments as the frontend holds them, Python's objects too."""

    def implementation(*args: Value, **kwargs: Value) -> Any:
        return with_signature(function, args, kwargs)(*map(resolve, args), **map_items(kwargs, resolve))

    implementation.callback_parameters = ("args", "kwargs")  # type: ignore[attr-defined]
    return implementation


def sampler(name: str, kinds: Sequence[type] = GENERATORS) -> Callable[[F], F]:
    """Make the decorated function, which takes the generator first, that method of these classes."""

    def record(function: F) -> F:
        def method(generator: Value, /, *args: Value, **kwargs: Value) -> Any:
            given = map(interop.export, args), map_items(kwargs, interop.export)
            return with_signature(function, (generator, *args), kwargs)(stream_of(generator), *given[0], **given[1])

        implements(*(getattr(kind, name) for kind in kinds))(on_frontend_values(method))
        return function

    return record


def stream_of(generator: Value) -> PyObject:
    """The generator as an object of the graph."""
    if isinstance(generator, PyObject):
        return generator
    if (captures := captured()).is_constant:
        raise Unsupported("a primitive's rule draws random numbers")
    return captures.object_at(captures.guards.constant(generator, "a random generator"), type(generator))


def _is_taped() -> bool:
    return session().has_sites and session().hints.has(*DRAWS_IN_PYTHON)


def _in_python(effect: Draw | Seed, operands: Sequence[Value], changes: Changes, **facts: Any) -> Script:
    # One expression may have several effects, whose sites their templates tell apart.
    template = f"({f'{effect} {len(operands)}'!r}, {{}}({'{}, ' * len(operands)}))[1]"
    return Script(template, (effect.call, *operands), True, spares_arrays=True, changes=changes, **facts)


def draw(
    generator: PyObject,
    method: str,
    dtype: np.dtype[Any],
    shape: Sequence[Int],
    parameters: Mapping[str, Operand],
    native: str | None = None,
    event_rank: int = 0,
    options: Mapping[str, Any] = {},
) -> Staged:
    """Emit a `Draw`. A `native` sampler makes no checks, so the caller has made them."""
    attributes = method, dtype, tuple(parameters), tuple(options.items()), event_rank
    effect, operands = Draw(*attributes), [generator, *map(strong, parameters.values()), *map(lift, shape)]
    if _is_taped():
        script = _in_python(effect, operands, Changes.NEW_OBJECTS if generator.is_new else Changes.STREAM)
        return lift(scripts.execute(script, None, lambda: effect.infer(*map(atom_of, operands))))
    if native and (offset := bitgen_offset(generator.kind)) is not None:
        effect = NativeDraw(*attributes, sampler=native, offset=offset, is_scalar=not shape)
    return wrap(effect.emit(*map(atom_of, operands))[0])


def read_size(size: ShapeLike | None) -> list[Int]:
    return [] if size is None else read_new_shape(size)


def as_returned(x: Staged, size: ShapeLike | None) -> Staged:
    """With no `size`, a single draw is a Python number."""
    return fresh_array(x) if x.ndim or size is not None else weak(x)


def _seeded(function: str, owner: PyObject | None, seed: Value, gives: type) -> PyObject:
    operands: list[Staged]
    if isinstance(seed, Array) and seed.ndim:
        raise Unsupported("the seed is an array")
    if isinstance(seed, PyObject):
        # Compiled code locks the generators that it is given, and would miss a bit generator from outside.
        if seed.kind is not np.random.SeedSequence and not (seed.is_new and seed.kind in _BITS):
            raise Unsupported(f"the seed is {captured().describe(seed)}")
        effect, operands = Seed(function), [seed]
    elif (seed := interop.export(seed)) is None or type(seed) is int:
        effect, operands = Seed(function, seed), []
    elif (words := strong(seed)).dtype.kind in "iu":
        effect, operands = Seed(function), [words]
    else:
        raise Unsupported("the seed is not made of ints")
    if _is_taped():
        changes = Changes.STREAM if owner is not None and not owner.is_new else Changes.NEW_OBJECTS
        script = _in_python(effect, [owner, *operands], changes, gives=gives, makes_object=True)
        return cast(PyObject, scripts.execute(script, None))
    nobody = Const(np.empty((), OBJECT))
    return PyObject(effect.emit(nobody if owner is None else owner.atom, *map(atom_of, operands))[0], gives, True)


def new(kind: type, /, seed: Value = None) -> PyObject:
    return _seeded(kind.__name__, None, seed, kind)


def _default_rng(seed: Value = None) -> PyObject:
    if isinstance(seed, PyObject) and seed.kind is Generator:
        return seed
    return _seeded("default_rng", None, seed, Generator)


def _seed_again(function: str, generator: Value, /, seed: Value = None) -> None:
    _seeded(function, stream_of(generator), seed, type(None))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{kind: functools.partial(new, kind) for kind in (*_BITS, RandomState)},
    Generator: lambda bit_generator: new(Generator, bit_generator),
    np.random.SeedSequence: lambda entropy=None: new(np.random.SeedSequence, entropy),
    np.random.default_rng: _default_rng,
    np.random.seed: functools.partial(_seed_again, "seed", GLOBAL),
    RandomState.seed: functools.partial(_seed_again, "RandomState.seed"),
}
for _original, _function in _FUNCTIONS.items():
    implements(_original)(on_frontend_values(_function))
