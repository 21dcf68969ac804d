"""The verifier refuses each way in which a graph can be ill formed, and says which."""

import numpy as np
import pytest

from plaingrad.ir import (
    BOOL,
    FLOAT,
    INDEX,
    ArrayType,
    Builder,
    Const,
    Function,
    InvalidGraph,
    Location,
    Node,
    Region,
    Var,
    at,
    verify,
)
from plaingrad.primitives.control import COUNTER, Call, CheckpointCall, For, If, Map, While, trace
from plaingrad.primitives.elementwise import negative

SCALAR, VECTOR, FLAG = ArrayType((), FLOAT), ArrayType((3,), FLOAT), Const(True, BOOL)
FAULTS = []


def fault(message):
    """The function adds ill-formed nodes to a builder that has a scalar parameter."""

    def record(function):
        FAULTS.append(pytest.param(function, message, id=function.__name__))
        return function

    return record


def returning(*results, params=()):
    return trace(lambda *_: results, params)


@fault("outside its scope")
def undefined_input(builder, x):
    negative.emit(Var(SCALAR))


@fault("outside its scope")
def use_before_definition(builder, x):
    negative.emit(*negative.emit(x))
    builder.nodes.reverse()


@fault("outside its scope")
def value_that_leaves_a_branch(builder, x):
    branch = trace(lambda: negative.emit(x))
    If().emit(FLAG, regions=(branch, returning(x)))
    negative.emit(*branch.results)


@fault("outside its scope")
def value_from_the_other_branch(builder, x):
    branch = trace(lambda: negative.emit(x))
    If().emit(FLAG, regions=(branch, returning(*branch.results)))


@fault("outside its scope")
def size_that_nothing_binds(builder, x):
    builder.param(Var(ArrayType((None,), FLOAT)).type)


@fault("outside its scope")
def function_with_a_free_variable(builder, x):
    function = Function("f", (SCALAR,))
    function.body = returning(x)
    Call(function).emit()


@fault("defined twice")
def node_that_appears_twice(builder, x):
    negative.emit(x)
    builder.nodes *= 2


@fault("defined twice")
def region_that_appears_twice(builder, x):
    If().emit(FLAG, regions=(trace(lambda: negative.emit(x)),) * 2)


@fault("does not point back")
def result_of_no_node(builder, x):
    builder.absorb([Node(negative, (x,), (Var(SCALAR),), (), Location("model.py", 1, "f"))])


@fault("not a size")
def negative_size(builder, x):
    builder.param(ArrayType((-1,), FLOAT))


@fault("not a size")
def size_of_a_numpy_type(builder, x):
    builder.param(ArrayType((np.int64(2),), FLOAT))


@fault("a size: expected")
def size_that_is_a_float(builder, x):
    builder.param(ArrayType((x,), FLOAT))


@fault(r"results: expected \[float64\], found \[int64\]")
def wrong_dtype(builder, x):
    builder.add(negative, (x,), [ArrayType((), INDEX)])


@fault("results: expected")
def wrong_shape(builder, x):
    builder.add(negative, (builder.param(VECTOR),), [ArrayType((4,), FLOAT)])


@fault("results: expected")
def too_many_results(builder, x):
    builder.add(negative, (x,), [SCALAR, SCALAR])


@fault("expected the regions")
def missing_branch(builder, x):
    builder.add(If(), (FLAG,), [SCALAR], (returning(x),))


@fault("the condition")
def condition_that_is_a_float(builder, x):
    builder.add(If(), (x,), [SCALAR], (returning(x), returning(x)))


@fault("results of a branch")
def branches_of_unequal_length(builder, x):
    builder.add(If(), (FLAG,), [SCALAR], (returning(x), returning(x, x)))


@fault("the counter")
def count_that_is_a_float(builder, x):
    For().emit(x, regions=(returning(params=[COUNTER]),))


@fault("initial values")
def loop_entered_with_another_type(builder, x):
    For().emit(Const(2), Const(1), regions=(returning(x, params=[COUNTER, SCALAR]),))


@fault("carried values")
def loop_that_changes_a_type(builder, x):
    While().emit(FLAG, x, regions=(returning(FLAG, Const(1), params=[SCALAR]),))


@fault("the condition")
def loop_that_does_not_say_whether_to_go_on(builder, x):
    While().emit(FLAG, x, regions=(returning(x, x, params=[SCALAR]),))


@fault("items")
def map_that_takes_whole_arrays(builder, x):
    Map().emit(Const(3), builder.param(VECTOR), regions=(returning(x, params=[VECTOR]),))


@fault("arguments")
def wrapper_with_a_missing_argument(builder, x):
    CheckpointCall().emit(regions=(returning(x, params=[SCALAR]),))


@fault("arguments")
def call_with_another_type(builder, x):
    function = Function("f", ())
    function.body = returning(params=[VECTOR])
    Call(function).emit(x)


@fault("results of @f")
def function_that_breaks_its_signature(builder, x):
    function = Function("f", (VECTOR,))
    function.body = returning(Const(1.0))
    Call(function).emit()


@pytest.mark.parametrize(("build", "message"), FAULTS)
def test_an_ill_formed_graph_is_refused(build, message):
    with Builder() as builder:
        build(builder, builder.param(SCALAR))
    with pytest.raises(InvalidGraph, match=message):
        verify(builder.finish([]))


def test_a_region_may_read_only_the_outer_variables_that_are_named():
    x = Var(SCALAR)
    region = Region((), (), (x,))
    verify(region, [x])
    with pytest.raises(InvalidGraph, match="outside its scope"):
        verify(region)


def test_the_error_names_the_node_and_its_line():
    with at(Location("model.py", 12, "f")):
        graph = trace(lambda: negative.emit(Var(SCALAR)))
    with pytest.raises(InvalidGraph, match=r"in negative.* from model.py:12"):
        verify(graph)
