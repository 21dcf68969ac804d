"""Reverse mode tapes little, and does nothing the size of an array in a scalar iteration."""

import numpy as np
import pytest
from corpus.differentiable_graphs import PROGRAMS, build, gradient, wrapped

from plaingrad.passes import simplify
from plaingrad.primitives.control import CheckpointCall, For, While, cond, for_loop

LARGE = 4000
IN_PLACE = {"write", "accumulate", "reshape", "permute", "push", "pop", "for", "while", "if", "call"}


def taped(graph):
    """The shapes of the floats that each push takes."""
    regions = [graph, *(function.body for function in graph.functions)]
    pushes = [node for region in regions for node in region.walk() if node.primitive.name == "push"]
    return [[atom.type.shape for atom in node.inputs[1:]] for node in pushes if node.inputs[0].type.dtype.kind == "f"]


def repeated_nodes(graph):
    loops = [node for node in graph.walk() if isinstance(node.primitive, For | While)]
    regions = [*(loop.regions[0] for loop in loops), *(function.body for function in graph.functions)]
    return [node for region in regions for node in region.walk()]


def is_large(atom):
    return atom.type.size is None or atom.type.size >= LARGE


def in_place_branch(x):
    def step(i, u):
        def changed():
            return [u[i - 1] * u[i]]

        u[i] = cond(u[i] > 0.9, changed, lambda: [x[i]])[0]
        return [u]

    return np.sum(for_loop(x.shape[0], step, [x])[0])


SCALAR_PROGRAMS = [
    in_place_branch,
    *map(PROGRAMS.get, ["sweeps_in_place", "writes_through_reshape_and_permute", "branch_that_writes"]),
    *map(PROGRAMS.get, ["scalar_recurrence", "tree_recursion", "recursion_that_writes"]),
]


def assert_scalar_iterations(graph, is_large):
    for node in repeated_nodes(simplify(graph)):
        assert node.primitive.name in IN_PLACE or not any(map(is_large, node.results))
        assert node.primitive.name != "push" or not any(map(is_large, node.inputs[1:]))


@pytest.mark.parametrize("f", SCALAR_PROGRAMS)
@pytest.mark.parametrize("size", [LARGE, None])
def test_a_scalar_iteration_stays_scalar(f, size):
    assert_scalar_iterations(build(gradient(f), size), is_large)


@pytest.mark.parametrize("f", SCALAR_PROGRAMS)
def test_a_scalar_iteration_stays_scalar_at_second_order(f):
    graph = build(gradient(lambda x: np.sum(gradient(f)(x) ** 2)), LARGE)
    assert_scalar_iterations(graph, lambda atom: atom.type.size == LARGE)


@pytest.mark.parametrize("name", ["straight_line", "all_pairs"])
def test_no_tape_where_nothing_depends_on_an_earlier_iteration(name):
    assert not any(node.primitive.name == "push" for node in build(gradient(PROGRAMS[name])).walk())


def test_a_stencil_tapes_one_array_a_step():
    def heat(k):
        def step(_, u):
            u[1:-1] += k * (u[2:] + u[:-2] - 2 * u[1:-1])
            return [u]

        return np.sum(for_loop(9, step, [np.linspace(0, 1, LARGE + 2)])[0] ** 2)

    assert taped(build(gradient(heat), LARGE)) == [[(LARGE,)]]


def test_rows_that_are_read_come_from_undoing_the_writes():
    assert all(shape == () for push in taped(build(gradient(PROGRAMS["growing_slices"]))) for shape in push)


def test_a_branch_tapes_the_array_that_only_it_needs():
    graph = build(gradient(PROGRAMS["rare_branch_on_the_whole_array"]), LARGE)
    for loop in (node for node in graph.nodes if isinstance(node.primitive, For)):
        pushes = [node for node in loop.regions[0].nodes if node.primitive.name == "push"]
        assert not any(is_large(atom) for node in pushes for atom in node.inputs[1:])


def test_an_iteration_that_skips_a_branch_takes_no_backward_step():
    graph = simplify(build(gradient(PROGRAMS["all_pairs"])))
    bodies = [node.regions[0] for node in repeated_nodes(graph) if isinstance(node.primitive, For)]
    assert any(node.primitive.name == "accumulate" for node in graph.walk())
    assert not any(node.primitive.name in ("accumulate", "scale") for body in bodies for node in body.nodes)


def test_independent_iterations_keep_a_tape_for_one_iteration_at_a_time():
    graph = simplify(build(gradient(PROGRAMS["iteration_for_each_element"])))
    assert taped(graph)
    assert not any(result.bound_sizes for node in graph.nodes for result in node.results)


def test_a_derivative_that_the_forward_pass_has_is_not_computed_again():
    graph = simplify(build(gradient(lambda x: for_loop(9, lambda _, y: [np.sin(y) * np.cos(y)], [x[0]])[0])))
    assert sum(node.primitive.name in ("sin", "cos") for node in graph.walk()) == 2


def test_a_checkpoint_is_computed_again_even_after_simplifying():
    graph = build(gradient(lambda x: np.sum(wrapped(CheckpointCall(), lambda y: [np.exp(np.exp(y))], x)[0] ** 2)))
    again = [node for node in simplify(graph).nodes if node.primitive.name == "exp"]
    assert len(again) == 2 and again[0].inputs[0].node.primitive.name == "barrier"


def test_the_graph_grows_linearly_with_nesting():
    def nest(depth):
        def level(y, x, left):
            return for_loop(2, lambda _, y: [np.sin(level(y, x, left - 1)) * x[left]], [y], [y.type])[0] if left else y

        return sum(1 for _ in build(gradient(lambda x: level(x[0], x, depth))).walk())

    assert nest(20) < 2.2 * nest(10)
