"""Diagnoses guard failures: says, in the user's terms, why a call does not fit a specialisation."""

from __future__ import annotations

import dataclasses
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from plaingrad.backends.guard_program import GuardProgram, GuardStep, Op
from plaingrad.backends.signature import Form
from plaingrad.frontend.capture import overlaps
from plaingrad.frontend.values.queries import with_open_sizes
from plaingrad.ir import OBJECT, ArrayType

_PLAIN = (bool, int, float, complex, str, bytes, type(None), type, range, list, tuple, np.dtype, np.generic)


@dataclass(frozen=True)
class Parameter:
    """What the executable asks of the value at `position` in the row. Equal strings in `shape` are equal sizes."""

    position: int
    form: Form
    type: ArrayType
    is_regular: bool
    is_written: bool


@dataclass(frozen=True)
class Expectations:
    """A routine, with a label for each value of its row, and the parameters of its executable."""

    routine: GuardProgram
    labels: Sequence[str]
    parameters: Sequence[Parameter] = ()

    def speculative(self) -> GuardProgram:
        """The routine for which a failed speculation is only a miss."""
        return dataclasses.replace(self.routine, speculates=True)

    def compare(self, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, str]:
        """How many guards and parameters the call passes, and what stops it. Nothing is run but the guards."""
        row = [*self.routine.constants, root, args, kwargs]
        passed = self.routine.count_passed(row)
        if passed < len(self.routine.guards):
            return passed, self._complaint(self.routine.guards[passed], row)
        misfits = list(self._misfits(row))
        return passed + len(self.parameters) - len(misfits), "; ".join(misfits[:3]) or "arrays now share memory"

    def _complaint(self, step: GuardStep, row: list[Any]) -> str:
        if not step.op.is_test:
            return f"{self.labels[len(row)]} is gone"
        found, expected = (row[n] for n in step.operands)
        label, other = (self.labels[n] for n in step.operands)
        if step.operands[1] >= len(self.routine.constants):
            return f"{label} is {'no longer' if step.op is Op.IS else 'now'} the same object as {other}"
        match step.op:
            case Op.IN_CONTEXT:
                return f"{label} has changed"
            case Op.HAS_LENGTH:
                return f"the length of {label} was {expected}, and is now {len(found)}"
            case Op.LACKS:
                return f"whether {other} exists was False, and is now True"
            case Op.HAS_TYPE:
                return f"{label} was of type {expected.__name__}, and is now of type {type(found).__name__}"
        if isinstance(expected, CodeType):
            return f"{label} has other code"
        if isinstance(expected, _PLAIN):
            return f"{label} was {_describe(expected)}, and is now {_describe(found)}"
        return f"{label} has changed"

    def _misfits(self, row: list[Any]) -> Iterator[str]:
        sizes: dict[str, int] = {}
        for parameter in self.parameters:
            if problem := _misfit(parameter, row[parameter.position], sizes):
                yield f"{self.labels[parameter.position]} {problem}"


def _misfit(parameter: Parameter, value: Any, sizes: dict[str, int]) -> str | None:
    shape, dtype = parameter.type.shape, parameter.type.dtype
    if dtype == OBJECT:
        return None
    if parameter.form is not Form.ARRAY:
        kind = dtype.type if parameter.form is Form.SCALAR else type(dtype.type().item())
        if type(value) is not kind:
            return f"was of type {kind.__name__}, and is now of type {type(value).__name__}"
        return "no longer fits in 64 bits" if kind is int and not -(2**63) <= value < 2**63 else None
    was = with_open_sizes(parameter.type)
    is_alike = isinstance(value, np.ndarray) and value.dtype.newbyteorder("=") == dtype and value.ndim == len(shape)
    if not is_alike or any(size not in (None, found) for size, found in zip(was.shape, value.shape)):
        return f"was {was}, and is now {_describe(value)}"
    if any(type(size) is str and sizes.setdefault(size, found) != found for size, found in zip(shape, value.shape)):
        return "has a size that was always equal to another, and now is not"
    if parameter.is_regular and not overlaps.is_regular(value):
        return "is no longer an ndarray in C order, aligned and in native byte order"
    return "is now read-only" if parameter.is_written and not overlaps.is_writeable(value) else None


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}[{', '.join(map(str, value.shape))}]"
    return reprlib.repr(value) if isinstance(value, _PLAIN) else f"of type {type(value).__name__}"
