"""Random draws, as ordered effects on the user's own `Generator` or `RandomState`.

A generator is a Python object of the graph. Compiled code calls NumPy's C samplers on the `bitgen_t` inside it, and
the reference backend calls its methods, so both leave it exactly as NumPy would.
"""

from __future__ import annotations

import ctypes
import functools
import operator
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from plaingrad.ir import OBJECT, ArrayType, Atom, Effect, atom_size, cursor
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.indexing import POINT, Write, read_item
from plaingrad.primitives.native import AddressOf, Exports, NativeCall, Symbol
from plaingrad.primitives.shapes import broadcast, element_count, empty, reshape
from plaingrad.staging.errors import DifferentiationError
from plaingrad.staging.primitive import Builtin
from plaingrad.staging.staged import Staged

GENERATORS = (np.random.Generator, np.random.RandomState)
NUMPY, OURS = "numpy.random._generator", "plaingrad.backends.cpu.runtime.samplers"
SPARE_NORMAL = 48  # The bytes from a RandomState's `bitgen_t` to its flag for a spare normal, which follows the flag.


class _Held(threading.local):
    """The locks that compiled calls of this thread hold, and that are not reentrant, as before NumPy 2.4."""

    locks: frozenset[Any] = frozenset()


held = _Held()


def bits_of(generator: Any) -> Any:
    return generator.bit_generator if type(generator) is np.random.Generator else generator._bit_generator


@functools.cache
def bitgen_offset(kind: type) -> int | None:
    """Where an instance holds its `bitgen_t`, found by looking at one. None if C samplers cannot be used on it."""
    probe = kind(bits := np.random.MT19937(0))
    spare = kind(np.random.MT19937(0)).standard_normal(2)[1]
    probe.standard_normal()
    memory = ctypes.string_at(id(probe), kind.__basicsize__)
    offset = memory.find(np.intp(bits.ctypes.state_address).tobytes())
    try:
        Exports(NUMPY)["random_standard_uniform"]
    except (AttributeError, OSError):
        return None
    flag, value = (memory[offset + SPARE_NORMAL + start :] for start in (0, 8))
    has_spare = flag.startswith(np.int32(1).tobytes()) and value.startswith(spare.tobytes())
    return offset if offset >= 0 and (has_spare or kind is np.random.Generator) else None


class StreamEffect(Builtin):
    """It changes or makes a generator. `call` does so in Python, on real objects."""

    effect = Effect.ORDERED

    def call(self, *operands: Any) -> Any:
        raise NotImplementedError

    def _call_on(self, generator: Any, *operands: Any) -> Any:
        if not held.locks or type(generator) not in GENERATORS or (lock := bits_of(generator).lock) not in held.locks:
            return self.call(generator, *operands)
        lock.release()
        try:
            return self.call(generator, *operands)
        finally:
            lock.acquire()


@dataclass(frozen=True)
class Seed(StreamEffect):
    """Calls a `function` of `np.random` that makes a generator or a part of one, or that seeds `owner` again.

    The seed is the input, if there is one, and otherwise the `constant`.
    """

    name = "seed"
    inputs = ("owner", "*seed")
    function: str
    constant: int | tuple[int, ...] | None = None

    def infer(self, *operands: Atom) -> ArrayType:
        return ArrayType((), OBJECT)

    def call(self, owner: Any, *seed: Any) -> Any:
        value = seed[0] if seed else self.constant
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        return operator.attrgetter(self.function)(np.random)(*[owner] * ("." in self.function), value)

    def compute(self, owner: Any, *seed: Any) -> Any:
        (result := np.empty((), OBJECT))[()] = self._call_on(owner.item(), *seed)
        return result


@dataclass(frozen=True)
class Draw(StreamEffect):
    """`generator.method(**parameters, **options, size=size)`.

    The operands are a parameter for each of the `keywords`, and then the shape of the result. That is `size`, followed
    by the `event_rank` axes of one draw.
    """

    name = "draw"
    inputs = ("generator", "*operands")
    method: str
    dtype: np.dtype[Any]
    keywords: tuple[str, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()
    event_rank: int = 0

    def infer(self, generator: Atom, *operands: Atom) -> ArrayType:
        return ArrayType(map(atom_size, operands[len(self.keywords) :]), self.dtype)

    def call(self, generator: Any, *operands: Any) -> Any:
        keywords = dict(zip(self.keywords, operands), **dict(self.options))
        if size := operands[len(self.keywords) : len(operands) - self.event_rank]:
            keywords["size"] = size
        return np.asarray(getattr(generator, self.method)(**keywords), self.dtype)[()]

    def compute(self, generator: Any, *operands: Any) -> Any:
        return self._call_on(generator.item(), *operands)

    def jvp(self, primals: Sequence[Staged], out: Staged, tangents: Sequence[Staged]) -> NoReturn:
        problem = f"the result depends on a draw from {self.method}, which has no derivative in its parameters"
        raise DifferentiationError(cursor.location.describe(problem, "Hold them constant with pg.stop_gradient."))


@dataclass(frozen=True, kw_only=True)
class NativeDraw(Draw):
    """A draw of independent elements with valid parameters, each of which is `sampler(bitgen, *parameters)` in C."""

    error = KeyboardInterrupt  # Nothing else can stop it.
    sampler: str
    offset: int
    is_scalar: bool

    @property
    def may_stop(self) -> bool:
        return not self.is_scalar

    def expand(self, generator: Staged, *operands: Staged) -> Staged:
        parameters, shape = operands[: len(self.keywords)], operands[len(self.keywords) :]
        function = Symbol(NUMPY if self.sampler.startswith("random_") else OURS, self.sampler)()
        sample = functools.partial(NativeCall(self.dtype), function, AddressOf()(generator) + self.offset)
        if self.is_scalar:
            return sample(*parameters)
        count = element_count(shape)
        rows = [reshape(broadcast(x, shape), [count]) if x.ndim else x for x in parameters]

        def step(i: Staged, out: Staged) -> list[Staged]:
            return [Write((POINT,))(out, sample(*(read_item(x, i) if x.ndim else x for x in rows)), i)]

        return reshape(for_loop(count, step, [empty([count], self.dtype)])[0], shape)
