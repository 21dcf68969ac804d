"""The `Primitive` class, and how applying one adds a node to the graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import numpy as np

from plaingrad.ir import ArrayType, Atom, Const, Effect, Function, Node, Region, Var, may_match, require_types
from plaingrad.ir.builder import Builder, current_builder, cursor, key_of
from plaingrad.staging import hooks
from plaingrad.staging.errors import MalformedPrimitive
from plaingrad.staging.loci import Locus
from plaingrad.staging.staged import Input, Staged, atom_of, size_of, staged_size, wrap
from plaingrad.staging.traits import Cost, Traits

RULES = ("infer", "infer_value", "compute", "expand", "jvp", "transpose", "vjp", "vmap", "taylor")
FOLD_LIMIT = 256  # Elements. A larger constant costs more to compile than to compute.


class InputType(ArrayType):
    """What `infer` is told of an input: its type and, if `value_depends` lists it and it is known, its value."""

    value: Any = None


class _Attributes:
    """Equal primitives are merged into one node, so equality must see every attribute, and see it exactly."""

    def __setattr__(self, name: str, value: Any) -> None:
        raise TypeError(f"{type(self).__name__} sets {name!r}: make it a field, under @dataclass(frozen=True)")

    def _key(self) -> Hashable:
        return type(self), *(_exact(getattr(self, f.name)) for f in dataclasses.fields(self))  # type: ignore[arg-type]

    def _equals(self, other: object) -> bool:
        return isinstance(other, _Attributes) and self._key() == other._key()

    def _hash(self) -> int:
        try:
            return hash(self._key())
        except TypeError as error:
            raise MalformedPrimitive(
                f"the attributes of {type(self).__name__} must be hashable ({error}); pass arrays as inputs"
            ) from None

    def __init_subclass__(cls) -> None:
        # `dataclass` keeps methods that a class already has. Ours have attributes of one type each, and need none.
        if not cls.__module__.startswith("plaingrad.") and "__eq__" not in vars(cls):
            cls.__eq__, cls.__hash__ = _Attributes._equals, _Attributes._hash  # type: ignore[assignment, method-assign]


def _exact(attribute: Any) -> tuple[Any, ...]:
    """Unlike ==, it tells 1 from 1.0 and 0.0 from -0.0."""
    if isinstance(attribute, tuple):
        return type(attribute), *map(_exact, attribute)
    return type(attribute), repr(attribute) if isinstance(attribute, float | complex | np.inexact) else attribute


@dataclass(frozen=True)
class Primitive(_Attributes, Traits):
    """An operation of the graph. Its dataclass fields are its attributes, and its methods are its rules.

    | Rule | Returns | When it is missing |
    |---|---|---|
    | `infer(*types)` | the result types | from `expand` |
    | `infer_value(*values)` | the results, or None; an unknown input is None | `compute`, on small constants |
    | `compute(*arrays)` | the results, in NumPy | it must `expand` |
    | `expand(*inputs)` | the results, in other operations | the backend runs it |
    | `jvp(primals, out, tangents)` | the tangent of `out` | from `expand` |
    | `transpose(operands, cotangent)` | a cotangent for each linear operand, which arrives as a type | from `expand` |
    | `vjp(primals, out, cotangent)` | a cotangent for each input | `jvp`, transposed |
    | `vmap(args, axes, size)` | the result and its mapped axis | item by item |
    | `taylor(primals, series)` | the result and its series | from `jvp` |

    Where there are several outputs, `out` and its like are tuples.

    >>> class Softplus(Primitive):
    ...     name, inputs, outputs = "softplus", ("x",), ("y",)
    ...     def expand(self, x):
    ...         return np.log1p(np.exp(x))
    >>> float(Softplus()(0.0))
    0.6931471805599453
    """

    name: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]] = ("x",)  # A name that starts with * stands for any number.
    outputs: ClassVar[tuple[str, ...]] = ("y",)
    value_depends: ClassVar[tuple[int, ...]] = ()

    regions: ClassVar[tuple[str, ...]] = ()
    effect: ClassVar[Effect] = Effect.PURE
    loci: ClassVar[tuple[Locus, ...]] = ()  # Where it is not smooth.
    callee: ClassVar[Function | None] = None

    overrides: tuple[tuple[str, Callable[..., Any] | None], ...] = field(default=(), kw_only=True, repr=False)

    @property
    def may_stop(self) -> bool:
        """Whether the user may see a call end here, by an exception or by Ctrl-C, so that it needs a frame state."""
        if self.effect is Effect.CHECK:
            return not self.speculates
        return (
            bool(self.effect) or not isinstance(self, Builtin) or self.cost_class in (Cost.FACTORISATION, Cost.FOURIER)
        )

    @property
    def has_one_result(self) -> bool:
        return len(self.outputs) == 1 and self.outputs[0][:1] != "*"

    def with_rules(self, **rules: Callable[..., Any] | None) -> Self:
        """A copy in which these functions, which take no `self`, replace the class's rules."""
        if unknown := rules.keys() - RULES:
            raise TypeError(f"{min(unknown)!r} is not a rule; the rules are {', '.join(RULES)}")
        return dataclasses.replace(self, overrides=tuple(sorted({**dict(self.overrides), **rules}.items())))

    def own_rule(self, name: str) -> Callable[..., Any] | None:
        """The rule as written on the object or the class."""
        if self.overrides and name in (overrides := dict(self.overrides)):
            return overrides[name]
        return getattr(self, name, None)

    def rule(self, name: str) -> Callable[..., Any] | None:
        """The rule as written, else as derived from the others, else None."""
        own = self.own_rule(name)
        if own is not None or name not in hooks.derivations:
            return own
        if (derived := hooks.derivations[name](self)) is not None:
            derived.takes_staged_values = True  # type: ignore[attr-defined]  # It builds a graph, and is not staged.
        return derived

    def run_rule(self, name: str, *args: Any) -> Any:
        """Stage the written rule of that name."""
        return hooks.stage(self.own_rule(name), *args)

    def as_tuple(self, returned: Any) -> tuple[Any, ...]:
        """What a rule returned, with one entry for each result."""
        return (returned,) if self.has_one_result else tuple(returned)

    def from_tuple(self, entries: tuple[Any, ...] | list[Any]) -> Any:
        return entries[0] if self.has_one_result else tuple(entries)

    def __call__(self, *args: Input) -> Any:
        if cursor.builder is None:
            return (self.own_rule("compute") or self.own_rule("expand") or self._lacks_kernel)(*args)
        results = self.emit(*map(atom_of, args))
        return wrap(results[0]) if self.has_one_result else tuple(map(wrap, results))

    def emit(self, *inputs: Atom, regions: tuple[Region, ...] = ()) -> tuple[Atom, ...]:
        """Add a node to the current region, unless its results are constants or are there already."""
        builder, key = cursor.builder or current_builder(), None
        if not regions and (node := builder.find(self, inputs, key := key_of(self, inputs))):
            return node.results
        types = self.result_types(inputs, regions)
        may_fold = self.overrides or hasattr(self, "infer_value") or Var not in map(type, inputs)
        return (may_fold and self._fold(inputs, types)) or builder.add(self, inputs, types, regions, key).results

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        if not hasattr(self, "name"):
            raise MalformedPrimitive(f"the primitive class {type(self).__name__} needs a name")
        if len(inputs) != len(self.inputs) and not any(name.startswith("*") for name in self.inputs):
            raise TypeError(f"{self.name} takes the inputs {self.inputs}, but got {len(inputs)}")
        infer = self.own_rule("infer")
        if infer is None:
            return self._types_of_expansion(inputs)
        inferred = self.as_tuple(infer(*(self._describe(i, atom) for i, atom in enumerate(inputs))))
        if not all(isinstance(each, ArrayType) for each in inferred):
            raise MalformedPrimitive(
                f"the infer rule of {self.name!r} must return an ArrayType for each of {self.outputs}"
            )
        return tuple(ArrayType([None if n is None else size_of(n) for n in t.shape], t.dtype) for t in inferred)

    def verify(self, node: Node) -> None:
        """Raise `InvalidGraph` if the node's types do not fit this primitive."""
        with Builder():
            expected = self.result_types(node.inputs, node.regions)
        require_types("results", [result.type for result in node.results], expected)

    def check_results(self, returned: Any, types: tuple[ArrayType, ...]) -> tuple[Any, ...]:
        """The arrays that `compute` returned, refused unless they have the inferred types."""
        results = tuple(map(np.asarray, self.as_tuple(returned)))
        if len(results) == len(types) == 1 and (results[0].shape, results[0].dtype) == (types[0].shape, types[0].dtype):
            return results
        found = tuple(ArrayType(result.shape, result.dtype) for result in results)
        if len(found) != len(types) or not all(map(may_match, found, types)):
            raise TypeError(
                f"the primitive {self.name!r} computed {self.from_tuple(found)}, "
                f"but its inferred type is {self.from_tuple(types)}"
            )
        return results

    def _describe(self, position: int, atom: Atom) -> InputType:
        described = InputType(map(staged_size, atom.type.shape), atom.type.dtype)
        if position in self.value_depends and isinstance(atom, Const):
            described.value = atom.value if atom.type.shape else atom.value.item()
        return described

    def _types_of_expansion(self, inputs: tuple[Atom, ...]) -> tuple[ArrayType, ...]:
        if self.own_rule("expand") is None:
            raise TypeError(f"the primitive {self.name!r} needs an infer rule or an expand rule")
        with Builder.nested() as scratch:
            results = [atom_of(value) for value in self.as_tuple(self.run_rule("expand", *map(wrap, inputs)))]
        return tuple(seen_from_outside(result.type, scratch.finish(results)) for result in results)

    def _fold(self, inputs: tuple[Atom, ...], types: tuple[ArrayType, ...]) -> tuple[Atom, ...] | None:
        if self.effect is Effect.ORDERED:
            return None
        if infer_value := self.own_rule("infer_value"):
            returned = infer_value(*(atom.value[()] if isinstance(atom, Const) else None for atom in inputs))
        elif Var not in map(type, inputs) and (compute := self.own_rule("compute")):
            if any((t.size or 0) > FOLD_LIMIT for t in types):
                return None
            try:
                with np.errstate(all="ignore"), outside_staging():
                    returned = compute(*(atom.value[()] for atom in inputs))  # type: ignore[union-attr]
            except Exception:
                return None  # The error belongs to run time, which may never come here.
        else:
            return None
        return None if returned is None else tuple(map(Const, self.check_results(returned, types)))

    def _lacks_kernel(self, *args: Input) -> NoReturn:
        raise TypeError(f"the primitive {self.name!r} needs a compute rule or an expand rule")

    def __str__(self) -> str:
        attributes = [f"{f.name}={_show(getattr(self, f.name))}" for f in dataclasses.fields(self) if f.repr]
        return f"{self.name}[{', '.join(attributes)}]" if attributes else self.name


@dataclass(frozen=True)
class Builtin(Primitive):
    """A primitive of ours. Its rules skip the conveniences that users' rules get.

    `infer` sees the input atoms, not descriptions of them. The other rules are traced, not staged from source.
    A tangent or cotangent that is zero arrives as None, and may be returned as None. `transpose` may return
    a function that adds the cotangent to a running total, so that a small read never makes a large array.
    A (co)tangent that a rule returns is broadcast, or summed, to the shape that it must have.
    A `vmap` rule may return NotImplemented for axes that it cannot handle, and the node then runs item by item.
    """

    if TYPE_CHECKING:  # Several results come as a tuple, which unpacks as a staged array does.

        def __call__(self, *args: Input) -> Staged: ...

    def result_types(self, inputs: tuple[Atom, ...], regions: tuple[Region, ...]) -> tuple[ArrayType, ...]:
        infer = getattr(self, "infer", None)
        if infer is None:
            return self._types_of_expansion(inputs)
        return (found,) if isinstance(found := infer(*inputs), ArrayType) else tuple(found)

    def run_rule(self, name: str, *args: Any) -> Any:
        if name in dict(self.overrides):
            return super().run_rule(name, *args)
        return getattr(self, name)(*args)

    def has_derivative(self, position: int) -> bool:
        """Whether the results may have a derivative in this input."""
        return self.differentiable_inputs is None or position in self.differentiable_inputs


class outside_staging:
    """Inside, primitives and transformed functions run at once, as they do when nothing is being compiled."""

    def __enter__(self) -> None:
        self.suspended, cursor.builder = cursor.builder, None

    def __exit__(self, *exception: object) -> None:
        cursor.builder = self.suspended


def seen_from_outside(inner: ArrayType, region: Region) -> ArrayType:
    """The type, with None for each size that only `region` can name."""
    return ArrayType([None if isinstance(n, Var) and n in region.defined else n for n in inner.shape], inner.dtype)


def _show(attribute: Any) -> str:
    return attribute.name if isinstance(attribute, np.dtype) else getattr(attribute, "__name__", repr(attribute))
