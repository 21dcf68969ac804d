"""A change of variable for a singularity that moves with a limit, as in the period of a pendulum.

Leibniz's rule gives ∞ - ∞ there. In a variable whose limits stand still, so does the singularity, and the integral can
be differentiated under its sign. Reverse mode must also see that the limit and the integrand depend on one number,
since their partial derivatives are each infinite:

    before:  c = cos(p);  integral(lambda x: 1 / sqrt(cos(x) - c), 0, p)
    after:   integral(lambda t: slope(t, p) / sqrt(cos(place(t, p)) - cos(p)), 0, 1)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plaingrad.ir import Atom, Node, Region, Var, is_inexact
from plaingrad.library.support.callbacks import Callback, Parameters, pure
from plaingrad.primitives.checks import Check
from plaingrad.primitives.cloning import Cloner
from plaingrad.primitives.control import CustomJvpCall
from plaingrad.primitives.elementwise import Elementwise, where
from plaingrad.primitives.promotion import convert
from plaingrad.staging.staged import Staged, wrap

LONGEST_SLICE = 64  # Nodes.


def fixed_limits(a: Staged, b: Staged) -> Parameters:
    return tuple(where(np.isfinite(b - a), n, where(np.isinf(x), x, 0.0)) for n, x in enumerate((a, b)))


def on_fixed_range(integrand: Callback, a: Staged, b: Staged, parameters: Parameters, t: Staged) -> Parameters:
    """A finite range is mapped from [0, 1] by a cubic, which makes a square root at either end smooth."""
    is_finite = np.isfinite(b - a)
    span, origin = where(is_finite, b - a, 0.0), where(np.isfinite(a), a, where(np.isfinite(b), b, 0.0))
    x = origin + where(is_finite, span * (t * t * (3 - 2 * t)), t)
    slope = where(is_finite, span * (6 * t * (1 - t)), 1.0)
    return tuple(y * convert(slope, y.dtype) for y in integrand(parameters, x))


def _ancestors(values: Sequence[Staged]) -> list[Var]:
    """The values, and the numbers from which they come by cheap steps, nearest first."""
    found = list(dict.fromkeys(x.atom for x in values if isinstance(x.atom, Var)))
    for var in found:
        if (node := _cheap_step(var)) and len(found) < LONGEST_SLICE:
            found += [x for x in dict.fromkeys(node.inputs) if isinstance(x, Var) and x not in found]
    return found


def _cheap_step(var: Var) -> Node | None:
    """The node, without its frame state, if it is arithmetic on numbers or only gives a root its derivative."""
    node = var.node
    if node is None or var.type.shape or not is_inexact(var.type.dtype) or len(node.results) > 1:
        return None
    is_rule = isinstance(node.primitive, CustomJvpCall) and not node.regions[0].nodes
    return replace(node, state=None) if is_rule or isinstance(node.primitive, Elementwise | Check) else None


def from_sources(limits: Parameters, parameters: Parameters) -> tuple[Callback, Parameters] | None:
    """If the limits and the parameters have an ancestor in common: all as a function of their sources, and those."""
    if not any(is_inexact(var.type.dtype) for var in {*_ancestors(limits)} & {*_ancestors(parameters)}):
        return None
    atoms, known = [x.atom for x in (*limits, *parameters)], _ancestors([*limits, *parameters])
    steps = {var: _cheap_step(var) for var in sorted(known, key=lambda var: var.created_at)}
    nodes = {var: node for var, node in steps.items() if node and all(x in known for x in node.reads())}
    sources = [var for var in known if var not in nodes]

    def derive(*given: Staged) -> list[Atom]:
        replay = Cloner()
        replay.atoms.update((var, x.atom) for var, x in zip(sources, given))
        return replay.inline(Region((), tuple(nodes.values()), tuple(atoms)))

    return pure(derive, [var.type for var in sources]), tuple(map(wrap, sources))
