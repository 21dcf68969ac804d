"""Makes the draws of a compiled call one transaction: under the generators' locks, and undone if speculation fails."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plaingrad.backends.signature import Executable
from plaingrad.primitives.draws import GENERATORS, SPARE_NORMAL, bitgen_offset, bits_of, held
from plaingrad.staging.errors import FailedSpeculation

_REENTRANT = type(threading.RLock())
_TWISTER_BYTES = 4 * (624 + 1)  # Its words, and its position among them.


def drawing(executable: Executable, objects: Sequence[int], speculates: bool) -> Executable:
    """The executable, which may draw from any generator among its arguments at these positions."""

    def run(*arguments: Any) -> Any:
        generators = [arguments[n] for n in objects if type(arguments[n]) in GENERATORS]
        locks = [bits_of(generator).lock for generator in generators]
        return locked(sorted(set(locks), key=id) if len(locks) > 1 else locks, generators, arguments)

    def locked(locks: list[Any], generators: list[Any], arguments: tuple[Any, ...]) -> Any:
        if not locks:
            return undoable(generators, arguments) if speculates else executable(*arguments)
        with locks[0]:
            if type(locks[0]) is _REENTRANT:
                return locked(locks[1:], generators, arguments)
            before, held.locks = held.locks, held.locks | {locks[0]}
            try:
                return locked(locks[1:], generators, arguments)
            finally:
                held.locks = before

    def undoable(generators: list[Any], arguments: tuple[Any, ...]) -> Any:
        restorers = [restore for generator in generators for restore in _snapshot(generator)]
        try:
            return executable(*arguments)
        except FailedSpeculation:
            for restore in restorers:
                restore()
            raise

    return run


def _snapshot(generator: Any) -> list[Callable[[], object]]:
    """Functions that put back its present state."""
    bits = bits_of(generator)
    if type(bits) is np.random.MT19937:  # Its `state` takes fifty times as long.
        restorers = [_saved(bits.ctypes.state_address, _TWISTER_BYTES)]
    else:
        restorers = [functools.partial(setattr, bits, "state", bits.state)]
    if type(generator) is np.random.RandomState and (offset := bitgen_offset(np.random.RandomState)) is not None:
        restorers.append(_saved(id(generator) + offset + SPARE_NORMAL, 16))
    elif type(generator) is np.random.RandomState:
        restorers.append(functools.partial(generator.set_state, generator.get_state(legacy=False)))
    return restorers


def _saved(address: int, size: int) -> Callable[[], object]:
    return functools.partial(ctypes.memmove, address, ctypes.string_at(address, size), size)
