"""The state that programs work on, and second routes to it which a compiler cannot see into.

This file is not imported. It is run anew in the namespace of each copy of a program, where `opaque` is given.
Every vector has at least four elements, and every write moves a float by a bounded amount.
"""

# ruff: noqa: F821
import collections
import contextlib
import functools
import heapq  # noqa: F401
import math
import operator
import random
import threading
import types

import numpy as np

SMALL = np.sin(np.arange(1.0, 7.0))
LARGE = np.cos(np.arange(1.0, 301.0))
GRID = np.sin(np.arange(2.0, 22.0)).reshape(4, 5)
FORTRAN = np.asfortranarray(np.cos(np.arange(2.0, 22.0)).reshape(4, 5))
COUNTS = np.arange(4)
ITEMS = [0.11, -0.23, 0.37, 0.59]
TABLE = {"a": 0.21, "b": -0.43, "count": 0, "vec": SMALL[2:]}
G, COUNT = 0.71, 0
LOG = []
RNG, STREAM = np.random.default_rng(1), random.Random(2)
LOCK, BARRIER = threading.RLock(), threading.Barrier(2, timeout=60)


class Oops(Exception):
    pass


class Box:
    def __init__(self):
        self.value, self.count, self.vec = 0.31, 0, np.linspace(0.1, 0.9, 4)

    def shift(self, by):
        self.value = 0.5 * self.value + by


class Watched:
    def __setattr__(self, name, value):
        LOG.append(("set", name, value))
        object.__setattr__(self, name, value)


class Shelf(collections.UserDict):
    pass


class Section:
    """A context manager that changes the state on the way in and on the way out."""

    def __init__(self, vector, swallows=False):
        self.vector, self.swallows = vector, swallows

    def __enter__(self):
        self.vector[0] += 0.125
        return self.vector

    def __exit__(self, kind, error, traceback):
        LOG.append(("exit", kind is None, float(self.vector[1])))
        return self.swallows and kind is Oops


@contextlib.contextmanager
def shifted(vector):
    vector[1] += 0.25
    try:
        yield vector
    finally:
        vector[1] -= 0.125


BOX, WATCHED, SPACE = Box(), Watched(), types.SimpleNamespace(value=0.17)
WATCHED.value = 0.19
NESTED = {"items": ITEMS, "box": BOX, "tables": [TABLE]}
QUEUE, KEPT = collections.deque([0.13], 4), collections.deque([np.full(4, 0.3)], 3)


def _read(vector):
    return math.sin(vector[0] + 0.5 * vector[1] - 0.25 * vector[2] + 0.125 * vector[-1])


def _write(vector, by):
    vector[1] += math.sin(by)
    vector[-1] *= 0.5


def routes_to(vector):
    """`peek`, `poke`, `CALLBACKS`, `MEMORY` and `SHELF`."""
    read, write = functools.partial(_read, vector), functools.partial(_write, vector)
    callbacks = {"read": read, "write": write, "item": vector.item, "view": opaque(lambda: vector[::-1])}
    return opaque(read), opaque(write), callbacks, memoryview(vector), Shelf(vec=vector)


def _in_a_thread(function, *args):
    thread = threading.Thread(target=function, args=args)
    thread.start()
    thread.join()


def _fail_if(condition, vector):
    vector[2] += 0.125
    if condition:
        raise Oops(0.5)


def _move_global(by):
    global G, COUNT
    G, COUNT = math.sin(G + by), COUNT + 1


def _replace_vector(holder):
    holder["vec"] = np.cos(holder["vec"])


def halves(vector):
    for index in range(3):
        vector[index] *= 0.5
        yield vector[index + 1]


read, write, fail_if, in_a_thread = opaque(_read), opaque(_write), opaque(_fail_if), opaque(_in_a_thread)
note = opaque(lambda *values: LOG.append(values))
apply = opaque(lambda function, *args: function(*args))
same, flipped = opaque(lambda value: value), opaque(lambda vector: vector[::-1])
keep, kept = opaque(lambda vector: KEPT.append(vector)), opaque(lambda: KEPT[-1])
peek_kept, poke_kept = opaque(lambda: _read(KEPT[-1])), opaque(lambda by: _write(KEPT[-1], by))
peek_items, poke_items = opaque(functools.partial(_read, ITEMS)), opaque(functools.partial(_write, ITEMS))
peek_table = opaque(functools.partial(operator.getitem, TABLE, "a"))
poke_table = opaque(functools.partial(operator.setitem, TABLE, "a"))
renew_table = opaque(functools.partial(_replace_vector, TABLE))
peek_box, poke_box = opaque(functools.partial(getattr, BOX, "value")), opaque(BOX.shift)
renew_box = opaque(lambda: _replace_vector(vars(BOX)))
keep_box, write_box = opaque(lambda: KEPT.append(BOX.vec)), opaque(lambda by: _write(BOX.vec, by))
peek_global, poke_global = opaque(lambda: G), opaque(_move_global)
some_number = opaque(lambda turn: (1, 0.75, np.float64(0.375), True, np.int64(2), np.array(0.625))[turn % 6])
something = opaque(lambda turn: (None, 0.75, "text", [0.5], 2**70, SMALL)[turn % 6])
some_vector = opaque(lambda turn: (SMALL, np.full(4 + turn % 5, 0.3), LARGE[::7], FORTRAN[1])[turn % 4])
meet = BARRIER.wait
