"""Every built-in primitive keeps the promise of each of its rules, on its samples and on both backends."""

import functools
from itertools import compress
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.precise_functions import precise, taylor_coefficients
from support.primitive_samples import BUILT_IN, samples_of

from plaingrad.backends import compile_graph, vm
from plaingrad.backends.signature import Form, Signature
from plaingrad.ir import ArrayType, Builder, Const, Effect, is_inexact, size_atom, verify
from plaingrad.primitives.cloning import Cloner, inline
from plaingrad.primitives.control import Control, Map, conform, trace
from plaingrad.primitives.shapes import broadcast, move_axis
from plaingrad.staging.staged import atom_of, wrap
from plaingrad.transforms import rules, taylor
from plaingrad.transforms.batching import batch
from plaingrad.transforms.forward import jvp
from plaingrad.transforms.reverse import vjp
from plaingrad.transforms.reverse.linear import transpose_rule

BATCH = 7  # The size of no axis in any sample.


class Target(NamedTuple):
    backend: str
    runtime_sizes: bool = False

    def __str__(self):
        return self.backend + "-runtime" * self.runtime_sizes


VM, CPU, RUNTIME_VM, RUNTIME_CPU = (Target(name, runtime) for runtime in (False, True) for name in ("vm", "cpu"))


def is_constant(arg):
    return type(arg) in (int, float)


def moves(arg):
    return not is_constant(arg) and is_inexact(arg.dtype)


def parameters(builder, args, runtime_sizes):
    """With `runtime_sizes`, all axes of one length above 1, and all ints of that value, are one variable."""
    sizes, atoms = {}, {}
    for position, arg in enumerate(args):
        if not is_constant(arg):
            shape = [sizes.get(n) if runtime_sizes and n > 1 else n for n in arg.shape]
            atoms[position] = param = builder.param(ArrayType(shape, arg.dtype))
            sizes.update((arg.shape[axis], size) for axis, size in param.bound_sizes)
    return [atoms.get(position) or sizes.get(arg) or Const(arg) for position, arg in enumerate(args)]


def build(jobs, runtime_sizes=False):
    """One graph for all the pairs of a function and its arguments, and the number of results of each."""
    with Builder() as builder:
        found = [[*map(atom_of, f(*map(wrap, parameters(builder, args, runtime_sizes))))] for f, args in jobs]
        graph = builder.finish(atom for results in found for atom in results)
    verify(graph)
    return graph, list(map(len, found))


def run(target, jobs):
    """The results of each job. They compile together, which is quicker."""
    graph, counts = build(jobs, target.runtime_sizes)
    arrays = [np.array(arg, order="C") for _, args in jobs for arg in args if not is_constant(arg)]
    signature = Signature((Form.ARRAY,) * len(arrays), (Form.ARRAY,) * sum(counts))
    results = iter(compile_graph(target.backend, graph, signature)(*arrays))
    return [[next(results) for _ in range(count)] for count in counts]


def evaluator(sample):
    """The sample as a function of arrays like its own, by the primitives' NumPy kernels."""
    graph, _ = build([(sample.apply, sample.args)])
    return lambda args: list(map(np.asarray, vm.run(graph, *(arg for arg in args if not is_constant(arg)))))


def replaced(args, chosen, new):
    new = iter(new)
    return [next(new) if here else arg for arg, here in zip(args, chosen)]


def region_of(sample, args, chosen, types=None):
    """The sample as a region of its `chosen` arguments."""
    types = types or [arg.type for arg in compress(args, chosen)]
    return trace(lambda *params: sample.apply(*replaced(args, chosen, params)), types)


def noise(like, *leading, seed=0):
    values = np.random.default_rng([seed, *like.shape]).uniform(-1, 1, (2, *leading, *like.shape))
    return np.asarray(values[0] + 1j * values[1] if like.dtype.kind == "c" else values[0])


def assert_close(found, expected, tolerance=1e-12):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=False)


@functools.cache
def differentiable(name):
    """The samples with floats among their arguments and among their results."""
    return [s for s in samples_of(name) if any(map(moves, s.args)) and any(map(moves, evaluator(s)(s.args)))]


def affordable(samples, target):
    """Complex graphs are slow to compile, and are split into real ones first. So real samples will do, if any are."""
    real = [sample for sample in samples if not any(map(np.iscomplexobj, sample.args))]
    return real if real and target.backend == "cpu" else samples


def choices(mask):
    """All the arguments in the mask together, and each of several alone."""
    alone = [[i == j for j in range(len(mask))] for i in np.flatnonzero(mask)]
    return [mask, *alone] if len(alone) > 1 else alone


def each(names):
    return pytest.mark.parametrize("name", list(names))


def on(*targets):
    return pytest.mark.parametrize("target", targets, ids=str)


def with_rule(rule):
    return [name for name, cls in BUILT_IN.items() if getattr(cls, rule, None)]


DIFFERENTIABLE = list(filter(differentiable, BUILT_IN))


@each(BUILT_IN)
def test_every_primitive_has_samples_that_apply_it(name):
    assert samples_of(name), "add samples to primitive_samples.py"
    for sample in samples_of(name):
        graph, _ = build([(sample.apply, sample.args)], runtime_sizes=True)
        assert name in {node.primitive.name for node in graph.all_nodes()}


@each(BUILT_IN)
@on(VM, RUNTIME_VM, CPU, RUNTIME_CPU)
def test_inferred_types_and_values_are_numpys(name, target):
    def with_sizes(sample, *args):
        results = sample.apply(*args)
        return [*results, *(size_atom(size) for result in results for size in atom_of(result).type.shape)]

    samples = affordable(samples_of(name), target) if target.runtime_sizes else samples_of(name)
    for sample, found in zip(samples, run(target, [(functools.partial(with_sizes, s), s.args) for s in samples])):
        expected = evaluator(sample)(sample.args)
        assert_close(found[: len(expected)], expected)
        assert [result.dtype for result in found[: len(expected)]] == [result.dtype for result in expected]
        assert found[len(expected) :] == [size for result in expected for size in result.shape]


@each(with_rule("expand"))
@on(VM, RUNTIME_VM)
def test_an_expansion_computes_what_the_kernel_does(name, target):
    def expanded(sample, *args):
        graph = trace(lambda: sample.apply(*args))
        return Expanding(name).inline(graph)

    samples = samples_of(name)
    for sample, found in zip(samples, run(target, [(functools.partial(expanded, s), s.args) for s in samples])):
        assert_close(found, evaluator(sample)(sample.args))


class Expanding(Cloner):
    def __init__(self, name):
        super().__init__()
        self.name = name

    def node(self, node):
        if node.primitive.name != self.name:
            return super().node(node)
        inputs = [self[atom] for atom in node.inputs]
        return inline(rules.expansion(node.primitive, inputs), inputs)


def derivative_cases(name, target):
    """Each sample, with the arguments that move. Where compiling is slow, all of them move at once."""
    return [
        (sample, chosen)
        for sample in affordable(differentiable(name), target)
        for chosen in choices(list(map(moves, sample.args)))[: 1 if target == CPU else None]
    ]


def directions(sample, chosen):
    return [noise(arg, seed=n) for n, arg in enumerate(compress(sample.args, chosen))]


@functools.cache
def differences(name, target):
    """For each case, the derivatives of its float results in its `directions`."""

    def derivatives(sample, chosen):
        f = evaluator(sample)

        def at(t):
            moved = [x + t * d for x, d in zip(compress(sample.args, chosen), directions(sample, chosen))]
            return filter(moves, f(replaced(sample.args, chosen, moved)))

        return [np.asarray((after - before) / 2e-6) for after, before in zip(at(1e-6), at(-1e-6))]

    return [derivatives(*case) for case in derivative_cases(name, target)]


@each(DIFFERENTIABLE)
@on(VM, RUNTIME_VM, CPU)
def test_forward_mode_agrees_with_differences(name, target):
    def job(sample, chosen):
        def tangents(*values):
            args, given = values[: len(chosen)], values[len(chosen) :]
            primals = list(map(atom_of, compress(args, chosen)))
            results, found = jvp(region_of(sample, args, chosen), primals, list(map(conformed, given, primals)))
            return [t or rules.zeros_like(y.type) for y, t in zip(results, found) if is_inexact(y.type.dtype)]

        return tangents, [*sample.args, *directions(sample, chosen)]

    found = run(target, [job(*case) for case in derivative_cases(name, target)])
    for ours, expected in zip(found, differences(name, target)):
        assert_close(ours, expected, 1e-7)


def conformed(value, like):
    return conform(value, like.type)


def inner(lefts, rights):
    return sum(np.sum(left * right).real for left, right in zip(lefts, rights, strict=True))


@each(DIFFERENTIABLE)
@on(VM, RUNTIME_VM, CPU)
def test_reverse_mode_is_the_transpose_of_differences(name, target):
    def job(sample, chosen, derivatives):
        def pulled_back(*values):
            args, given = values[: len(chosen)], iter(values[len(chosen) :])
            region, primals = region_of(sample, args, chosen), list(map(atom_of, compress(args, chosen)))
            useful = [is_inexact(y.type.dtype) for y in region.results]
            _, pullback = vjp(region, primals, [True] * len(primals), useful)
            found = pullback([atom_of(next(given)) if use else None for use in useful])
            return [cotangent or rules.zeros_like(x.type) for x, cotangent in zip(primals, found)]

        return pulled_back, [*sample.args, *map(noise, derivatives)]

    cases = [
        (*case, derivatives) for case, derivatives in zip(derivative_cases(name, target), differences(name, target))
    ]
    for (sample, chosen, derivatives), found in zip(cases, run(target, [job(*case) for case in cases])):
        assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in compress(sample.args, chosen)]
        assert_allclose(
            inner(found, directions(sample, chosen)), inner(map(noise, derivatives), derivatives), 1e-7, 1e-7
        )


def linear_cases(name):
    """Each sample with a choice of its arguments in which it is linear, once the other addends are zero."""
    for sample in differentiable(name):
        f = evaluator(sample)
        for chosen in choices(list(map(moves, sample.args))):
            doubled = replaced(sample.args, chosen, [2 * x for x in compress(sample.args, chosen)])
            if all(np.allclose(y, 2 * x) for x, y in zip(f(sample.args), f(doubled))):
                yield sample, chosen


@each(with_rule("transpose"))
@on(VM, RUNTIME_VM, CPU)
def test_a_transpose_keeps_the_inner_product(name, target):
    def job(sample, chosen):
        def transposed(*values):
            args, cotangents = values[: len(chosen)], list(map(atom_of, values[len(chosen) :]))
            types = [x.type for x in compress(args, chosen)]
            linear = lambda params: sample.apply(*replaced(args, chosen, params))
            return transpose_rule(linear, types, [True] * len(types), cotangents, name)

        return transposed, [*sample.args, *map(noise, evaluator(sample)(sample.args))]

    cases = list(linear_cases(name))
    assert cases
    for (sample, chosen), found in zip(cases, run(target, [job(*case) for case in cases])):
        along = directions(sample, chosen)
        image = evaluator(sample)(replaced(sample.args, chosen, along))
        assert_allclose(inner(found, along), inner(map(noise, image), image), rtol=1e-12)


def items_like(arg):
    """Floats differ a little from item to item. Indices could leave their bounds, so they are only rolled."""
    if moves(arg):
        return list(arg + 0.02 * noise(arg, BATCH))
    return [np.roll(arg, shift, 0) if arg.ndim else arg for shift in range(BATCH)]


def batching_cases(name, target):
    """Each sample with the axis of each argument: all first, then each alone and last."""
    for sample in affordable(samples_of(name), target):
        every = [not is_constant(arg) for arg in sample.args]
        if any(every):
            yield sample, [0 if here else None for here in every]
        for chosen in choices(every)[-sum(every) :] if target != CPU else []:
            yield sample, [arg.ndim if here else None for arg, here in zip(sample.args, chosen)]


def batching_job(sample, axes):
    chosen = [axis is not None for axis in axes]
    mapped = list(compress(axes, chosen))

    def batched(*args):
        atoms = list(map(atom_of, compress(args, chosen)))
        size = atoms[0].type.shape[mapped[0]]
        types = [ArrayType(x.type.shape[:n] + x.type.shape[n + 1 :], x.type.dtype) for x, n in zip(atoms, mapped)]
        results = zip(*batch(region_of(sample, args, chosen, types), atoms, mapped, size))
        return [broadcast(y, (size, *y.type.shape)) if n is None else move_axis(y, n, 0) for y, n in results]

    stacks = [np.stack(items_like(arg), axis) for arg, axis in zip(compress(sample.args, chosen), mapped)]
    return batched, replaced(sample.args, chosen, stacks)


MAPPABLE = [name for name in BUILT_IN if any(batching_cases(name, CPU))]


@each(MAPPABLE)
@on(VM, RUNTIME_VM, CPU)
def test_batching_agrees_with_a_loop(name, target):
    cases = list(batching_cases(name, target))
    for (sample, axes), found in zip(cases, run(target, [batching_job(*case) for case in cases])):
        f, chosen = evaluator(sample), [axis is not None for axis in axes]
        rows = [f(replaced(sample.args, chosen, item)) for item in zip(*map(items_like, compress(sample.args, chosen)))]
        assert_close(found, list(map(np.stack, zip(*rows))))


@each(name for name in MAPPABLE if BUILT_IN[name].effect is Effect.PURE and not issubclass(BUILT_IN[name], Control))
def test_every_pure_operation_has_a_batching_rule(name):
    assert name in with_rule("vmap") or name in ("empty", "iota", "flat_nonzero")  # A mapped input makes these ragged.
    for sample in differentiable(name):
        graph, _ = build([batching_job(sample, [0 if moves(arg) else None for arg in sample.args])])
        assert not any(isinstance(node.primitive, Map) for node in graph.walk())


def curves(sample):
    """The coefficients of a curve through each argument that moves."""
    return [0.2 * noise(arg, sample.order, seed=n) for n, arg in enumerate(filter(moves, sample.args))]


@functools.cache
def precise_series(name):
    def coefficients(sample):
        chosen, floats = list(map(moves, sample.args)), list(map(moves, evaluator(sample)(sample.args)))
        polynomials = [precise(np.array([x, *c])) for x, c in zip(compress(sample.args, chosen), curves(sample))]

        def at(t):
            points = [np.asarray(sum(c * t**k for k, c in enumerate(p)), object) for p in polynomials]
            return list(compress(sample.precise(*replaced(sample.args, chosen, points)), floats))

        return taylor_coefficients(at, sample.order)

    return list(map(coefficients, differentiable(name)))


@each(DIFFERENTIABLE)
@on(VM, CPU)
def test_taylor_mode_agrees_with_mpmath(name, target):
    def job(sample):
        chosen = list(map(moves, sample.args))

        def expanded(*values):
            args, given = values[: len(chosen)], values[len(chosen) :]
            series = [taylor.PowerSeries(x.atom, taylor.Stacked(c.atom)) for x, c in zip(compress(args, chosen), given)]
            found = taylor.jet(region_of(sample, args, chosen), series, sample.order)
            floats = [y for y in found if moves(y.value.type)]
            return [part for y in floats for part in (y.value, taylor.dense(y.terms, y.value.type, sample.order))]

        return expanded, [*sample.args, *curves(sample)]

    # Series are large graphs of the operations that the tests above have compiled, so one of each is enough.
    samples = differentiable(name)[: 1 if target == CPU else None]
    for found, expected in zip(run(target, list(map(job, samples))), precise_series(name)):
        assert_close([np.array([value, *terms]) for value, terms in zip(found[::2], found[1::2])], expected, 1e-9)
