"""Calls of a library as expression trees, which the inspector evaluates with numbers of its own choice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plaingrad.library.labelled.templates import Template

# A position code is a whole number and this fraction, so that no other number passes for one.
FRACTION = 285017 / 2**20


@dataclass(frozen=True)
class Apply:
    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclass(frozen=True)
class Argument:
    """One of the templates that the inspector is given."""

    position: int


@dataclass(frozen=True)
class Numbers:
    """An array or a number of the graph's. The other fields may be expressions."""

    number: int  # Its position among the operands of the executor.
    dtype: np.dtype[Any]
    shape: Any = None  # None for a scalar.
    is_weak: bool = False
    constant: Any = None
    holes: Any = None  # Where it is NaN, if the operation looks at that.


@dataclass(frozen=True)
class Labelled:
    template: Argument
    parts: tuple[Any, ...]


@dataclass(frozen=True)
class Invoke:
    """A function or the name of a method, and how to call it: the last of the operands are passed as `names`."""

    callee: Any
    names: tuple[str, ...] = ()

    def __call__(self, *operands: Any) -> Any:
        args, keywords = operands[: len(operands) - len(self.names)], operands[len(operands) - len(self.names) :]
        function, args = (getattr(args[0], self.callee), args[1:]) if type(self.callee) is str else (self.callee, args)
        return function(*args, **dict(zip(self.names, keywords)))


class Evaluation:
    """With `is_coded`, each number is the code of its position. Otherwise it is a sample of the right dtype."""

    def __init__(self, templates: Sequence[Template], is_coded: bool = False) -> None:
        self.templates, self.is_coded = templates, is_coded
        self.arrays: dict[int, Any] = {}  # By the number of the operand, as the library holds them.
        self.starts: dict[int, int] = {}  # The first code of each.
        self._count = 2

    def __call__(self, node: Any) -> Any:
        match node:
            case Apply(function, args):
                return function(*self(args))
            case Argument(position):
                return self.templates[position].value
            case Labelled(Argument(position), parts):
                built = self.templates[position].build(self(parts))
                held = self.templates[position].format.variables(built, self.templates[position].schema.keys)
                pairs = zip(parts, self.templates[position].schema.keys)
                self.arrays |= {part.number: held[key] for part, key in pairs if isinstance(part, Numbers)}
                return built
            case Numbers():
                return self._numbers(node)
            case slice():
                return slice(*self((node.start, node.stop, node.step)))
            case dict():
                return {key: self(item) for key, item in node.items()}
        return type(node)(map(self, node)) if type(node) in (tuple, list) else node

    def _numbers(self, node: Numbers) -> Any:
        shape = self(node.shape) or ()
        if self.is_coded:
            start = self.starts.setdefault(node.number, self._count)
            array = np.asarray(np.arange(start, start + np.prod(shape, dtype=int)) + FRACTION).reshape(shape)
            self._count = max(self._count, start + array.size)
        else:  # No narrower dtype holds 1.1, so a library that would refuse some value refuses this.
            array = np.full(shape, 1.1 if node.constant is None else node.constant).astype(node.dtype)
        if node.holes is not None:
            array[self(node.holes)] = np.nan
        self.arrays[node.number] = array
        return array if node.shape is not None else array.item() if node.is_weak else array[()]

    def locate(self, codes: Any) -> tuple[list[int], Any]:
        """The operands from which the codes come, and the positions in those, laid end to end. NaN has position -1."""
        whole = np.asarray(np.where(np.isnan(codes), -1, codes - FRACTION))
        if codes.dtype != float or np.any((np.floor(whole) != whole) | (whole >= self._count)):
            raise TypeError("it does more than move numbers")
        positions, sources, offset = np.full(whole.shape, -1), list[int](), 0
        for number, start in self.starts.items():
            if (mine := (whole >= start) & (whole < start + self.arrays[number].size)).any():
                positions[mine] = whole[mine] - start + offset
                sources, offset = [*sources, number], offset + self.arrays[number].size
        return sources, positions
