"""Finds, by slicing, the values that a loop refines and the tests that tell it when they have converged."""

from __future__ import annotations

from plaingrad.ir import Atom, Node
from plaingrad.primitives.control import Control, carried, carried_params, steering_values
from plaingrad.transforms.activity import Activity
from plaingrad.transforms.slicing import DependenceGraph


def _values(node: Node) -> tuple[Atom, ...]:
    """The inputs that give it their values, and do not just place a part."""
    return node.inputs[:1] if node.primitive.reads_by_index else node.inputs


def iterates(loop: Node, activity: Activity) -> list[int]:
    """The positions of the varied carried values that are computed, and not just copied, from their earlier selves."""
    graph, found = DependenceGraph(loop.regions[0].walk(), _values), []
    for n, each in enumerate(carried(loop)):
        if each.param in activity.varied:
            steps = graph.forward_slice([each.param]) & graph.backward_slice([each.following])
            computed = (x for x in steps if isinstance(x, Node) and not isinstance(x.primitive, Control))
            found += [n] * any(not x.primitive.only_moves and x.results[0] in activity.varied for x in computed)
    return found


def exits_of_iteration(loop: Node, activity: Activity) -> set[Node]:
    """The nodes by which the `iterates` decide whether the loop goes on."""
    graph, params = DependenceGraph(loop.regions[0].walk()), carried_params(loop)
    later = graph.forward_slice(params[n] for n in iterates(loop, activity))
    return {x for x in later & graph.backward_slice(steering_values(loop)) if isinstance(x, Node)}
