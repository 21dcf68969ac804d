"""Runs a graph as native code, exactly as it was traced, and compares it with the VM."""

import math
from contextlib import contextmanager
from unittest import mock

import numpy as np

import plaingrad as pg
import plaingrad.library
from plaingrad.backends import vm
from plaingrad.backends.cpu.lowering import parallel_loops
from plaingrad.backends.cpu.program import PASSES, Program
from plaingrad.backends.cpu.vectorize import profitability
from plaingrad.backends.signature import Form, Signature
from plaingrad.ir import ArrayType, verify
from plaingrad.primitives.control import trace


def graph_of(function, args, *, runtime_sizes=False):
    types = [ArrayType([None if runtime_sizes else n for n in np.shape(a)], np.asarray(a).dtype) for a in args]
    graph = trace(function, types)
    verify(graph)
    return graph


def program_of(graph, written=()):
    forms = [tuple(Form.ARRAY for _ in atoms) for atoms in (graph.params, graph.results[len(written) :])]
    return Program(graph, Signature(*forms, written), PASSES[2:])  # The graph is not lowered.


@contextmanager
def eager_iterations():
    """Inside, independent iterations are vectorised and threaded however few they are."""
    with (
        mock.patch.object(profitability, "_MARGIN", math.inf),
        mock.patch.multiple(parallel_loops, _WORTH_THREADS=0, _CHUNK=1, _WORK_PER_ELEMENT=0),
    ):
        yield


def native(graph, written=()):
    executable = program_of(graph, written).link()
    return lambda *args: executable(*map(np.asarray, args))


def assert_same(found, expected, rtol=None):
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.dtype.kind == "f":
            tolerance = rtol or 2000 * np.finfo(ours.dtype).eps
            size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) if rtol is None else 0
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * size)
        else:
            np.testing.assert_array_equal(ours, theirs)


def agree(function, *args, runtime_sizes=False, rtol=None):
    """Check that native code gives the VM's results, and leaves its arguments alone."""
    graph, before = graph_of(function, args, runtime_sizes=runtime_sizes), [np.copy(a) for a in args]
    assert_same(native(graph)(*args), vm.run(graph, *args), rtol)
    for arg, original in zip(args, before):
        np.testing.assert_array_equal(arg, original)


def after_passes(f, *args):
    """The graph of a function as the native backend's passes leave it."""
    graph = pg.graph(f, *args).region
    for run in PASSES:
        graph = run(graph)
    return graph
