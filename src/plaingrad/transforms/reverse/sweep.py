"""The backward sweep: build the adjoint code of a region, in terms of the forward pass's own variables.

    before:  y = for(n, x) { yield sin(x) }
    after:   dx = for(n, dy) { x = recall();  yield scale(dy, cos(x)) }

Each nested region of the result starts with a marker, here `recall`, that stands for restoring those variables.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from plaingrad.ir import Atom, Builder, Const, Function, Node, Region, Var, at, current_builder, cursor, static_part
from plaingrad.primitives import control
from plaingrad.primitives.control import COUNTER, Call, CheckpointCall, For, If, Loop, Map, conform
from plaingrad.primitives.cost_model import is_slow_function, tape_cost
from plaingrad.primitives.elementwise import subtract
from plaingrad.primitives.indexing import WindowUpdate, Write
from plaingrad.staging.primitive import Primitive, seen_from_outside
from plaingrad.staging.staged import atom_of, wrap
from plaingrad.transforms.reverse.cotangents import Totals
from plaingrad.transforms.reverse.effects import uses_effects
from plaingrad.transforms.reverse.local import Cotangents, pull_back
from plaingrad.transforms.reverse.min_cut import choose_cut, operands, sizes_of
from plaingrad.transforms.reverse.override_gradient import OverrideGradient
from plaingrad.transforms.reverse.plan import Marker, Recall, Rerun, TapePlan
from plaingrad.transforms.reverse.recurrences import worth_repeating
from plaingrad.transforms.reverse.undo import History, Version
from plaingrad.transforms.rules import zeros_like

MOST_RENT = 32  # The bytes an iteration that may go to taping outer arrays, so that iterations can be run again.


class Sweep:
    """Walks one region backwards, and emits into the current builder."""

    def __init__(self, plan: TapePlan, region: Region, homes: Iterable[Var] = ()) -> None:
        self.plan = plan
        self.activity = plan.activity
        self.region = region
        self.totals = Totals(plan.activity, region, homes)
        self.adopted: list[Var] = []

    def run(self, results: Iterable[Atom], cotangents: Iterable[Atom | None]) -> None:
        for result, cotangent in zip(results, cotangents, strict=True):
            self._add(result, cotangent)
        for history in self._histories(self.region.results):
            if self.region in history.last:
                self._reach(history, history.last[self.region])
        for node in reversed(self.region.nodes):
            with at(node.location.derived()):
                if any(found := [self.totals.take(result) for result in node.results]):
                    self._node(node, found)
                for history in self._changed_by(node):
                    self._undo(history, node)

    def _histories(self, atoms: Iterable[Atom]) -> list[History]:
        return list(dict.fromkeys(self.plan.histories[atom] for atom in atoms if atom in self.plan.histories))

    def _changed_by(self, node: Node) -> list[History]:
        return [history for history in self._histories(node.results) if node in history.before]

    def _undo(self, history: History, node: Node) -> None:
        """The present version is carried through loops and branches as a total is, so only a write needs more."""
        if isinstance(node.primitive, WindowUpdate):
            overwritten = self.plan.overwritten[node] = Var(node.primitive.window_type(node.inputs))
            present = self.totals.take_dense(history.present)
            (present,) = Write(node.primitive.steps).emit(present, overwritten, *node.inputs[2:])
            self.totals.put(history.present, present)
        self._reach(history, history.before[node])

    def _reach(self, history: History, version: Version) -> None:
        """Define the version and its views in the backward pass, so that no marker need restore them."""
        naming = Node(OverrideGradient(1), (self.totals.whole[history.present],), (version.var,), (), cursor.location)
        current_builder().nodes.extend([naming, *version.views])

    def _add(self, atom: Atom, cotangent: Atom | None) -> None:
        if cotangent is not None and atom in self.activity:
            self.totals.add(atom, cotangent)

    def _node(self, node: Node, cotangents: Cotangents) -> None:
        match node.primitive:
            case If():
                self._if(node, cotangents)
            case Loop():
                self._loop(node, cotangents)
            case Call(function):
                self._call(node, function, cotangents)
            case Map():
                self._map(node, cotangents)
            case CheckpointCall():
                self._checkpoint(node, cotangents)
            case _:
                pull_back(node, cotangents, self.totals)

    def _reverse(self, node: Node, primitive: Primitive, inputs: Sequence[Atom], *regions: Region) -> Sequence[Atom]:
        results = primitive.emit(*inputs, regions=regions)
        self.plan.reversed[node] = self.plan.reversed[current_builder().nodes[-1]] = node
        return results

    def _nested(self, region: Region, homes: Sequence[Var]) -> Sweep:
        """A sweep of a region that runs at most once, and goes on with the totals as they are."""
        inner = Sweep(self.plan, region, homes)
        inner.totals.whole.update((home, self.totals.whole[home]) for home in homes if home in self.totals.whole)
        return inner

    def _put(self, homes: Iterable[Var], totals: Iterable[Atom]) -> None:
        for home, total in zip(homes, totals):
            self.totals.put(home, total)

    def _if(self, node: Node, cotangents: Cotangents) -> None:
        homes = self.totals.homes_of(node.uses()) + [history.present for history in self._changed_by(node)]
        branches = []
        for branch in node.regions:
            inner = self._nested(branch, homes)
            with inner._builder(Builder.nested()) as builder:
                inner.run(branch.results, cotangents)
                backward = builder.finish([inner.totals.take_dense(home) for home in homes])
            # The branch tapes the large arrays that it needs, so that the iterations that skip it pay nothing for them.
            branches.append(inner._with_recall(inner._cut(backward, (), adopted=inner._costly_free_arrays()), {}))
        results = self._reverse(node, If(), node.inputs, *branches)
        # A total that neither branch changes stays the atom that it is, which lets a loop see that it is invariant.
        arms = zip(results, *(branch.results for branch in branches))
        self._put(homes, [then if then == otherwise else result for result, then, otherwise in arms])

    def _loop(self, node: Node, cotangents: Cotangents) -> None:
        (body,), is_counted = node.regions, isinstance(node.primitive, For)
        count = node.inputs[0] if is_counted else self.plan.iterations.setdefault(body, Var(COUNTER))
        active = [(each, c) for each, c in zip(control.carried(node), cotangents) if each.param in self.activity]
        params = [each.param for each, _ in active]
        started = self.plan.start_undoing(node)
        for history in started:
            self.totals.put(history.present, history.final)
        undone = [history.present for history in started + self._changed_by(node)]
        homes = self.totals.homes_of(body.free) + undone
        initial = [cotangent or zeros_like(each.final.type) for each, cotangent in active]
        initial += [self.totals.take_dense(home) for home in homes]
        types = [seen_from_outside(param.type, body) for param in params] + [t.type for t in initial[len(active) :]]

        inner = Sweep(self.plan, body, homes)
        with inner._builder(Builder.nested()) as builder:
            iteration, *entering = map(builder.param, [COUNTER, *types])
            inner._put(homes, entering[len(active) :])
            inner.run([each.following for each, _ in active], entering[: len(active)])
            totals = [conform(inner.totals.take_dense(var), like) for var, like in zip([*params, *homes], types)]
            backward = builder.finish(totals)
        iterations = max(int(count.value), 1) if isinstance(count, Const) else 1
        rents = {var: tape_cost(var) // iterations for var in inner._costly_free_arrays()}
        backward = inner._cut(backward, control.counters(node), rents=rents)
        runs_again = is_counted and inner._is_better_run_again(node, backward, rents)
        is_invariant = [total is param for total, param in zip(totals[: len(active)], entering)]
        # Iterations that only add to totals can run in any order, and memory is best walked forwards.
        only_adds = all(is_invariant) and not undone
        repeated = worth_repeating(self.plan, node, backward, rents) if is_counted and only_adds else []
        runs_again = runs_again or bool(repeated)
        in_any_order = only_adds and (runs_again or self.plan.is_untaped(body))
        with Builder() as prelude:
            given = {
                counter: iteration if in_any_order else atom_of(subtract(subtract(wrap(count), 1), wrap(iteration)))
                for counter in control.counters(node)
            }
        initial = list(map(conform, initial, types))
        results: Sequence[Atom]
        if runs_again:
            states = {each.param: Var(each.param.type) for each in repeated}
            following = (*backward.results, *(each.following for each in repeated))
            backward = Region((*backward.params, *states.values()), backward.nodes, following)
            initial, given = [*initial, *(each.initial for each in repeated)], {**given, **states}
            results = For().emit(count, *initial, regions=(inner._with_rerun(node, backward, given, prelude.nodes),))
        else:
            results = self._reverse(node, For(), [count, *initial], inner._with_recall(backward, given, prelude.nodes))
        self._put(homes, results[len(active) :])
        for (each, _), first, last, stays in zip(active, initial, results, is_invariant):
            self._add(each.initial, first if stays else last)

    def _call(self, node: Node, function: Function, cotangents: Cotangents) -> None:
        body = function.body
        arguments = dict(zip(body.params, node.inputs))
        lent = self.plan.only_read(function)
        inputs = [arguments[param] for param in self._lasting_arrays(function)]
        for result, cotangent, returned in zip(node.results, cotangents, body.results):
            inputs += [cotangent or zeros_like(result.type)] if returned in self.activity else []
        inputs += [self.totals.take_dense(arguments[param]) for param in lent]
        results = self._reverse(node, Call(self._function(function)), inputs)
        for param, cotangent in zip(self.activity.among(body.params), results):
            self._add(arguments[param], cotangent)

    def _lasting_arrays(self, function: Function) -> list[Var]:
        """The arguments that are the same arrays, or views of them, in every call, and so need no tape."""
        return [param for param in function.body.params if param.type.ndim and param not in self.plan.fleeting]

    def _function(self, function: Function) -> Function:
        """From the lasting arrays, the results' cotangents and the lent totals to the parameters' totals."""
        if function in self.plan.functions:
            return self.plan.functions[function]
        body = function.body
        params = self.activity.among(body.params)
        reverse = Function(f"{function.name}_reverse", tuple(static_part(param.type) for param in params))
        self.plan.functions[function] = reverse
        inner = Sweep(self.plan, body)
        with inner._builder(Builder()) as builder:
            given: dict[Var, Atom] = {p: builder.param(static_part(p.type)) for p in self._lasting_arrays(function)}
            results = [result for result in body.results if result in self.activity]
            cotangents = [builder.param(static_part(result.type)) for result in results]
            for param in self.plan.only_read(function):
                inner.totals.put(param, builder.param(static_part(param.type)))
            inner.run(results, cotangents)
            backward = builder.finish([inner.totals.take_dense(param) for param in params])
        reverse.body = inner._with_recall(inner._cut(backward, given), given)
        return reverse

    def _map(self, node: Node, cotangents: Cotangents) -> None:
        (body,) = node.regions
        stacked = len(node.results) - node.primitive.summed
        free, params = self.activity.among(body.free), self.activity.among(body.params)
        mapped = [conform(c, result.type) for c, result in zip(cotangents[:stacked], node.results) if c is not None]
        inner = Sweep(self.plan, body, free)
        with Builder.nested() as builder:
            given: dict[Var, Atom] = {param: builder.param(param.type) for param in body.params}
            items = [c and builder.param(result.type) for c, result in zip(cotangents[:stacked], body.results)]
            inner.run(body.results, [*items, *cotangents[stacked:]])
            backward = builder.finish([conform(inner.totals.take_dense(var), var.type) for var in [*params, *free]])
        results = Map(len(free)).emit(*node.inputs, *mapped, regions=(inner._with_rerun(node, backward, given),))
        sources = [atom for atom, param in zip(control.passed_inputs(node), body.params) if param in self.activity]
        for atom, cotangent in zip([*sources, *free], results):
            self._add(atom, cotangent)

    def _checkpoint(self, node: Node, cotangents: Cotangents) -> None:
        (body,) = node.regions
        homes, params = self.totals.homes_of(body.free), self.activity.among(body.params)
        inner = self._nested(body, homes)
        with Builder.nested() as builder:
            inner.run(body.results, cotangents)
            backward = builder.finish([inner.totals.take_dense(var) for var in [*homes, *params]])
        arguments = dict(zip(body.params, node.inputs))
        results = CheckpointCall().emit(regions=(inner._with_rerun(node, backward, arguments),))
        self.plan.checkpoints.add(current_builder().nodes[-1])
        self._put(homes, results)
        for param, cotangent in zip(params, results[len(homes) :]):
            self._add(arguments[param], cotangent)

    def _builder(self, parent: Builder) -> Builder:
        """A builder in which a derivative that is slow to compute, and that this region has already, is that value."""
        parent.absorb(filter(is_slow_function, self.region.nodes))
        return Builder(parent)

    def _costly_free_arrays(self) -> list[Var]:
        return [var for var in self.region.free if self.plan.is_costly(var, self.region)]

    def _cut(
        self, backward: Region, given: Collection[Var], *, adopted: Sequence[Var] = (), rents: Mapping[Var, int] = {}
    ) -> Region:
        """Choose what this region tapes for the backward one, and return that without its dead nodes.

        The `given` variables are at hand. The region may tape the `adopted` outer arrays as if they were its own.
        """
        backward = without_dead_nodes(backward)
        self.adopted = [*adopted, *(size for var in adopted for _, size in var.bound_sizes)]
        at_hand = {each for var in given for each in var.with_bound_sizes}
        cut = choose_cut(self.plan, self.region, backward.free, self._own() - at_hand, rents)
        self.plan.cuts[self.region] = cut
        return backward

    def _own(self) -> set[Var]:
        made = (var for node in self.region.nodes for var in self.plan.results(node))
        return {*self.region.defined, *made, *self.adopted}

    def _with_recall(self, backward: Region, given: Mapping[Var, Atom], prelude: Sequence[Node] = ()) -> Region:
        """The backward region, headed by a marker that stands for the cut. `prelude` computes the `given` values."""
        cut = self.plan.cuts[self.region]
        used = [var for node in (*cut.early, *cut.late) for var in operands(node)]
        used += [size for group in cut.pops for var in group for size in sizes_of(var)]
        return self._with_marker(backward, Recall(tuple(given), cut), given, used, prelude)

    def _to_run_again(self, backward: Region) -> tuple[list[Node], set[Var]]:
        """The nodes of this region that give the backward one its values and its tapes, and all that they read."""
        live, kept = set(backward.free), []
        for node in reversed(self.region.nodes):
            if node in self.plan.reversed or not live.isdisjoint(self.plan.results(node)):
                kept.append(node)
                live.update(found for var in operands(node) for found in (var, *sizes_of(var)))
        return kept[::-1], live

    def _is_better_run_again(self, loop: Node, backward: Region, rents: Mapping[Var, int]) -> bool:
        """Whether each iteration of a `for` fills a long tape, from nothing that an earlier one has left.

        Running it again then needs room for one iteration, not for all, and leaves those of both passes independent.
        """
        if not self.plan.has_long_tape(self.region) or uses_effects(self.region):
            return False
        _, live = self._to_run_again(backward)
        return (
            live.isdisjoint(var for each in control.carried(loop) for var in each.param.with_bound_sizes)
            and live.isdisjoint(self.plan.histories)
            and sum(rents.get(var, 0) for var in live) <= MOST_RENT
        )

    def _with_rerun(
        self, owner: Node, backward: Region, given: Mapping[Var, Atom], prelude: Sequence[Node] = ()
    ) -> Region:
        """The backward region, headed by a marker that runs again the nodes of this region that it needs."""
        backward = without_dead_nodes(backward)
        kept, live = self._to_run_again(backward)
        given = {var: atom for var, atom in given.items() if var in live or not live.isdisjoint(sizes_of(var))}
        used = [var for node in kept for var in operands(node)]
        marker = Rerun(tuple(given), Region((), tuple(kept), ()), isinstance(owner.primitive, CheckpointCall))
        return self._with_marker(backward, marker, given, used, prelude)

    def _with_marker(
        self, backward: Region, marker: Marker, given: Mapping[Var, Atom], used: Iterable[Var], prelude: Sequence[Node]
    ) -> Region:
        own = self._own()
        outer = dict.fromkeys(var for var in used if var not in own)
        restored = tuple(var for var in backward.free if var in own)
        opening = Node(marker, (*given.values(), *outer), restored, (), cursor.location)
        return Region(backward.params, (*prelude, opening, *backward.nodes), backward.results)


def without_dead_nodes(region: Region) -> Region:
    """The region without the nodes that nothing needs. Its variables, and the regions in it, stay the same."""
    live: set[Atom] = {*region.results, *(size for atom in region.results for size in atom.type.shape)}
    kept = []
    for node in reversed(region.nodes):
        defined = (var for result in node.results for var in result.with_bound_sizes)
        if not live.isdisjoint(defined) or _must_run(node):
            kept.append(node)
            live.update(found for var in node.uses() for found in (var, *sizes_of(var)))
    return Region(region.params, tuple(reversed(kept)), region.results)


def _must_run(node: Node) -> bool:
    """A marker counts as an effect here: whatever was pushed has to be popped."""
    return any(inner.primitive.callee or inner.primitive.effect for inner in Region((), (node,), ()).walk())
