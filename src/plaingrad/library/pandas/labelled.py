"""Holds a pandas Series as a box around its values, and fetches the columns of a DataFrame as they are used.

Labels never enter the graph. A staged Series remembers the ones from outside from which it was computed, and takes its
index and its name from them if Python needs it. Its `origins` are their paths, so if Python may change or keep it,
they are all left to Python from the start.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeGuard, cast

import numpy as np

from plaingrad.backends.guard_program import Op
from plaingrad.frontend.capture.captures import V, captured
from plaingrad.frontend.capture.guards import Source
from plaingrad.frontend.state.session import session
from plaingrad.frontend.values.objects import EXTERNAL, ContainerKind, Deferred, MutableObject, StandIn, Value
from plaingrad.staging.errors import Unsupported
from plaingrad.staging.staged import Array

# In these, pandas computes as NumPy does.
DTYPES = frozenset(map(np.dtype, ["float64", "float32", "int64", "int32", "int16", "int8", "bool"]))


class Series(StandIn):
    values: Any

    def rebuild(self, models: tuple[Any, ...]) -> Any:
        names = [model.name if model.ndim == 1 else None for model in models]
        name = names[0] if all(other == names[0] for other in names) else None
        return sys.modules["pandas"].Series(self.values, index=models[0].index, name=name, copy=True)

    @staticmethod
    def fits(part: Value) -> TypeGuard[Array]:
        return isinstance(part, Array) and part.ndim == 1


class DataFrame(StandIn):
    frame: Any

    def rebuild(self, models: tuple[Any, ...]) -> Any:
        return self.frame


class Indexer(StandIn):
    """`owner.iloc` or the like. The option of its subtype is that name."""

    owner: Any

    def rebuild(self, name: str) -> Any:
        return getattr(self.owner, name)


class Originals:
    """The pandas objects that one attempt at staging has taken from outside."""

    def __init__(self) -> None:
        self.objects: dict[Deferred, tuple[Any, frozenset[Hashable]]] = {}  # Each with the path to escape.
        self.parts: dict[Source, Value] = {}  # The parts of them that have been used.


def originals() -> Originals:
    return session().part(Originals)


def take(source: Source, value: Any) -> MutableObject | None:
    """The staged form of a Series or a DataFrame whose class is already guarded, if it has one."""
    pandas = sys.modules.get("pandas")
    if pandas is None or type(value) not in (pandas.Series, pandas.DataFrame):
        return None
    box = _take(source, value, frozenset([source.path]))
    return box and captured().remember(source, value, box)


def _take(source: Source, value: Any, origins: frozenset[Hashable]) -> MutableObject | None:
    if not _holds(f"whether {source.label} is plain numbers", _is_plain, [source], [value]):
        return None
    model = Deferred(type(value), _forgotten, ())
    captured().origins[id(model)], originals().objects[model] = (model, source), (value, origins)
    subtype = ContainerKind(type(value), (model,))
    if value.ndim == 2:
        box = MutableObject(DataFrame, {"frame": captured().object_at(source, type(value))}, origins, subtype)
    elif Series.fits(values := _fetch_array(source, value)):
        box = MutableObject(Series, {"values": values}, origins, subtype)
    else:  # Python has to hold the array.
        return None
    box.created_at, captured().boxes[box] = EXTERNAL, (source, box.value)
    return box


def _is_plain(value: Any) -> bool:
    """An empty one reduces to other types, and `attrs` and flags spread to results by rules of their own."""
    if value.ndim == 1:
        is_plain = value.dtype in DTYPES and type(value.name) in (str, int, np.int64, type(None))
    else:
        is_plain = value.columns.nlevels == 1 and value.columns.is_unique
    return bool(is_plain and len(value) and not value.attrs and value.flags.allows_duplicate_labels)


def _forgotten() -> Any:
    raise TypeError("the labels of a Series do not outlast the call that was given it: pass its .to_numpy()")


def _holds(label: str, test: Any, sources: Sequence[Source], values: Sequence[Any]) -> bool:
    """The answer of a test on objects from outside, which a guard keeps true."""
    answer = bool(test(*values))
    captured().guards.require(captured().guards.call(test, *sources, label=label), Op.IS, answer)
    return answer


def _fetch_array(source: Source, value: Any) -> Value:
    where = captured().guards.call(_numbers_of, source, label=f"{source.label}.values")
    return _once(where, lambda: captured().take(where, _numbers_of(value)))


def _once(source: Source, take: Callable[[], V]) -> V:
    """pandas makes a new object at each request, so `captures.take` would not know it again."""
    if source not in originals().parts:
        originals().parts[source] = take()
    return cast(V, originals().parts[source])


_numbers_of = operator.methodcaller("to_numpy")


def _outside(model: Deferred) -> tuple[Source, Any]:
    if model not in originals().objects:
        _forgotten()
    return captured().origins[id(model)][1], originals().objects[model][0]


def models_of(box: MutableObject) -> tuple[Deferred, ...]:
    assert box.subtype is not None
    return cast("tuple[Deferred, ...]", box.subtype.option)


def new_series(values: Value, operands: Sequence[MutableObject]) -> MutableObject:
    """A Series with the index of the first operand, and the name that they all have."""
    models = tuple(dict.fromkeys(model for operand in operands for model in models_of(operand)))
    origins = frozenset().union(*(originals().objects[model][1] for model in models))
    return MutableObject(Series, {"values": values}, origins, ContainerKind(sys.modules["pandas"].Series, models))


def indexer(owner: MutableObject, name: str) -> MutableObject:
    cls = type(getattr(_outside(models_of(owner)[0])[1], name))
    return MutableObject(Indexer, {"owner": owner}, owner.origins, ContainerKind(cls, name))


def require_aligned(left: MutableObject, right: MutableObject) -> None:
    models = models_of(left)[0], models_of(right)[0]
    sources, values = zip(*map(_outside, models))
    if originals().objects[models[0]][1] != originals().objects[models[1]][1]:
        label = f"whether {sources[0].label} and {sources[1].label} have the same index"
        if not _holds(label, _have_one_index, sources, values):
            raise Unsupported("two Series with different indexes are aligned")


def _have_one_index(left: Any, right: Any) -> bool:
    return bool(left.index.equals(right.index))


def _has_columns(frame: Any, keys: Any) -> bool:
    """A key of another type than the labels may stand for many, as a month does for its days."""
    each = keys if isinstance(keys, list) else [keys]
    return all(key in frame.columns for key in each) and frame.columns.inferred_type in ("string", "integer")


def has_attribute(frame: MutableObject, name: str) -> bool:
    """Whether the attribute is a column, which no attribute that the user has set hides."""
    source, value = _outside(*models_of(frame))
    where, label = captured().guards.constant(name), f"whether {source.label}.{name} is a column"
    return _holds(label, _is_column_attribute, [source, where], [value, name])


def _is_column_attribute(frame: Any, name: str) -> bool:
    return name not in vars(frame) and _has_columns(frame, name)


def select(frame: MutableObject, keys: Any) -> MutableObject:
    """`frame[keys]`, for a label or a list of labels."""
    source, value = _outside(*models_of(frame))
    each = keys if isinstance(keys, list) else [keys]
    key, label = captured().guards.constant(keys, path=repr(keys)), f"whether {source.label} has {keys!r}"
    are_labels = all(type(one) in (str, int) for one in each)
    if not are_labels or not _holds(label, _has_columns, [source, key], [value, keys]):
        raise Unsupported("a DataFrame is indexed by something other than the labels of its columns")
    where = captured().guards.call(operator.getitem, source, key, label=f"{source.label}[{keys!r}]")
    if (found := _once(where, lambda: _take(where, value[keys], frame.origins))) is None:
        raise Unsupported(f"{where.label} is not plain numbers")
    return found


def labels_of(frame: MutableObject) -> Value:
    """Those of the columns."""
    source, value = _outside(*models_of(frame))
    where = captured().guards.call(tuple, source, label=f"the columns of {source.label}")
    return _once(where, lambda: captured().take(where, tuple(value)))


def is_counted(series: MutableObject) -> bool:
    """Whether the label of each item is its position."""
    source, value = _outside(models_of(series)[0])
    return _holds(f"whether {source.label} has the default index", _is_counted, [source], [value])


def _is_counted(value: Any) -> bool:
    return bool(value.index.dtype.kind == "i" and value.index.equals(sys.modules["pandas"].RangeIndex(len(value))))


def position_of(series: MutableObject, label: str | int, as_attribute: bool = False) -> int | None:
    """Where the one item with this label is."""
    guards, (source, value) = captured().guards, _outside(models_of(series)[0])
    where = guards.call(_position, source, label, as_attribute, label=f"the position of {label!r} in {source.label}")
    guards.require(where, Op.EQUALS, position := _position(value, label, as_attribute))
    return position


def _position(value: Any, label: str | int, as_attribute: bool) -> int | None:
    is_alike = value.index.inferred_type == ("string" if type(label) is str else "integer")
    if not is_alike or not value.index.is_unique or label not in value.index or (as_attribute and label in vars(value)):
        return None
    return int(value.index.get_loc(label))


def shape_of(frame: MutableObject) -> Value:
    source, value = _outside(*models_of(frame))
    where = captured().guards.attribute(source, "shape")
    return _once(where, lambda: captured().take(where, value.shape))


def matrix_of(frame: MutableObject) -> tuple[Array, bool]:
    """`frame.to_numpy()`, and whether that makes a new array each time."""
    source, value = _outside(*models_of(frame))
    if not isinstance(matrix := _fetch_array(source, value), Array):
        raise Unsupported(f"{source.label} is not plain numbers")
    label = f"whether {source.label} is one array"
    return matrix, matrix.cell.writeable and not _holds(label, _is_one_array, [source], [value])


def _is_one_array(frame: Any) -> bool:
    return np.may_share_memory(frame.to_numpy(), frame.to_numpy())
