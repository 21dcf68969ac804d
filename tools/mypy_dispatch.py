"""A mypy plugin for NumPy's dispatch protocols (NEP 13 and NEP 18).

Given a staged value, a NumPy function hands the call to the library, and so returns staged values. NumPy's stubs cannot
say that, and give `ndarray` or `Any`.

    before:  np.sin(staged): Any       np.nonzero(staged): tuple[ndarray, ...]
    after:   np.sin(staged): Staged    np.nonzero(staged): tuple[Staged, ...]
"""

import functools
import importlib
from collections.abc import Callable, Iterator
from itertools import chain

from mypy.nodes import ListComprehension, ListExpr
from mypy.plugin import FunctionContext, FunctionSigContext, MethodContext, Plugin
from mypy.types import AnyType, CallableType, Instance, TupleType, Type, TypeOfAny, UnionType, get_proper_type

STAGED = "plaingrad.staging.staged.Staged"
OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift lt le gt ge eq ne call".split()
# The functions whose stubs refuse a staged value, and the position of the parameter that does.
TOO_NARROW = {"moveaxis": 0, "pad": 1}
Hook = Callable[[FunctionContext | MethodContext], Type]


def parts(given: Type) -> tuple[Type, ...]:
    """The item types of a tuple or a list."""
    given = get_proper_type(given)
    if isinstance(given, TupleType):
        return tuple(given.items)
    return given.args if isinstance(given, Instance) and given.type.has_base("typing.Sequence") else ()


def staged_in(given: Type) -> Iterator[Instance]:
    """The type `Staged`, if a value of the given type surely is or holds a staged value."""
    given = get_proper_type(given)
    if isinstance(given, Instance) and given.type.has_base(STAGED):
        yield next(Instance(base, []) for base in given.type.mro if base.fullname == STAGED)
    elif isinstance(given, UnionType):
        found = [next(staged_in(item), None) for item in given.items]
        if found[0] and None not in found:
            yield found[0]
    elif not (isinstance(given, Instance) and given.type.has_base("builtins.str")):
        for part in parts(given):
            if not getattr(part, "is_recursive", False):
                yield from staged_in(part)


def restated(result: Type, staged: Instance) -> Type:
    """`result`, with `Staged` in place of NumPy's arrays and scalars."""
    result = get_proper_type(result)
    if isinstance(result, UnionType):
        return UnionType.make_union(list(dict.fromkeys(restated(item, staged) for item in result.items)))
    if isinstance(result, TupleType):
        return result.copy_modified(items=[restated(item, staged) for item in result.items])
    if isinstance(result, Instance) and parts(result):
        return result.copy_modified(args=[restated(item, staged) for item in result.args])
    is_numpys = isinstance(result, Instance) and any(map(result.type.has_base, ("numpy.ndarray", "numpy.generic")))
    return staged if is_numpys or isinstance(result, AnyType) else result


def dispatch(context: FunctionContext | MethodContext) -> Type:
    for expression, given in zip(chain(*context.args), chain(*context.arg_types)):
        if isinstance(expression, ListExpr | ListComprehension):  # A list has taken the item type of its parameter.
            given = context.api.get_expression_type(expression)
        if staged := next(staged_in(given), None):
            return restated(context.default_return_type, staged)
    return context.default_return_type


def widened(position: int, context: FunctionSigContext) -> CallableType:
    unchecked, types = AnyType(TypeOfAny.special_form), list(context.default_signature.arg_types)
    result = unchecked if context.default_signature.ret_type == types[position] else context.default_signature.ret_type
    types[position] = unchecked
    return context.default_signature.copy_modified(arg_types=types, ret_type=result)


@functools.cache
def is_dispatched(fullname: str) -> bool:
    module, _, name = fullname.rpartition(".")
    try:
        return name != "shape" and hasattr(getattr(importlib.import_module(module), name), "_implementation")
    except (ImportError, AttributeError):  # Some names are only in the stubs.
        return False


class Dispatch(Plugin):
    def get_function_hook(self, fullname: str) -> Hook | None:
        return dispatch if fullname.startswith("numpy.") and is_dispatched(fullname) else None

    def get_function_signature_hook(self, fullname: str) -> Callable[[FunctionSigContext], CallableType] | None:
        position = TOO_NARROW.get(fullname.rpartition(".")[2]) if fullname.startswith("numpy.") else None
        return None if position is None else functools.partial(widened, position)

    def get_method_hook(self, fullname: str) -> Hook | None:
        is_dispatching = "ufunc" in fullname.lower() or fullname.rpartition(".")[2].strip("_") in OPERATORS
        return dispatch if fullname.startswith("numpy.") and is_dispatching else None


def plugin(version: str) -> type[Plugin]:
    return Dispatch
