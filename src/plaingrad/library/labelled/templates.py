"""Templates: real objects without their numbers. They are hash-consed, so equal labels are one template."""

from __future__ import annotations

import copy
import io
import pickle
import weakref
from collections.abc import Hashable, Iterable
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from plaingrad.frontend.reflection import plain_classes
from plaingrad.library.labelled.formats import INDEX, OTHER, Keys, Variables, format_of, is_numbers


class Schema(NamedTuple):
    """All that the graph depends on. Each tuple has an item for each part."""

    cls: type
    keys: tuple[Hashable, ...]
    dtypes: tuple[np.dtype[Any], ...]
    dims: tuple[tuple[Hashable, ...], ...]
    is_numeric: bool  # Whether its parts are all its variables.


class Template:
    """`value` is never changed or handed out. For an array that serves as a key, it has the real elements."""

    rows: Hashable = None  # For a table of pandas, the digest of its index,
    rest: Hashable = None  # and of all else but the items of its columns.

    def __init__(self, value: Any) -> None:
        self.value, self.format = value, (form := format_of(type(value)))
        parts = form.parts(value)
        self.shapes = [part.shape for part in parts.values()]
        dtypes, dims = tuple(part.dtype for part in parts.values()), tuple(form.dims(value, key) for key in parts)
        self.schema = Schema(type(value), tuple(parts), dtypes, dims, 0 < len(parts) == len(form.variables(value)))

    def build(self, arrays: Iterable[Any]) -> Any:
        return self.format.build(self.value, dict(zip(self.schema.keys, map(np.asarray, arrays), strict=True)))


_templates: weakref.WeakValueDictionary[Hashable, Template] = weakref.WeakValueDictionary()


def take_apart(x: Any) -> tuple[Any, ...]:
    """The schema, the template and the parts."""
    variables = (form := format_of(type(x))).variables(x)
    parts = {key: array for key, array in variables.items() if is_numbers(array)}
    (first, *tail), others = labels_of(x, variables, parts)
    rest = type(x), *tail, *((key, v.dtype if key in parts else type(v), v.shape) for key, v in variables.items())
    if (template := _templates.get((first, rest, others))) is None:
        blanks = {key: np.broadcast_to(np.zeros((), part.dtype), part.shape) for key, part in parts.items()}
        template = _templates[first, rest, others] = Template(form.build(x, {} if form is INDEX else blanks))
        template.rows, template.rest = (first, rest) if form.is_pandas and form.is_table else (None, None)
    return template.schema, template, *parts.values()


def try_to_take_apart(x: Any) -> tuple[Any, ...]:
    try:
        return take_apart(x)
    except Exception:  # Such as for an array that dask computes, or a label that cannot be pickled.
        return (None,)


class Checkpoint:
    """Tells whether Python has changed the labels of an object, or given it other arrays, and undoes that."""

    def __init__(self, x: Any, may_be_restored: bool) -> None:
        self.x, self._state = x, self._read(x)
        self._saved = copy.deepcopy(x) if may_be_restored and self._state[0] else None

    @staticmethod
    def _read(x: Any) -> tuple[Any, ...]:
        if (form := format_of(type(x))) is OTHER or (found := try_to_take_apart(x))[0] is None:
            return (), ()
        arrays = list(filter(is_numbers, form.variables(x, ()).values())) * form.is_table
        return (found[1], *(array.ctypes.data for array in arrays)), arrays

    def is_stale(self) -> bool:
        return bool(self._read(self.x)[0] != self._state[0])

    def restore(self) -> None:
        for name, item in plain_classes.state_of(copy.deepcopy(self._saved)).items():
            if name != "_flags":  # Those refer to their object.
                object.__setattr__(self.x, name, item)
        self._state = self._read(self.x)


def with_rows(template: Template, model: Template) -> Template:
    """That of a table of numbers, with the index of another."""
    if (made := _templates.get(key := (model.rows, template.rest, ()))) is None:
        made = _templates[key] = copy.copy(template)
        made.value, made.rows = template.value.set_axis(model.value.index), model.rows
    return made


def template_of_key(array: Any) -> Template:
    return _templates.get(key := digest(array)) or _templates.setdefault(key, Template(array.copy()))


def labels_of(x: Any, variables: Variables, keys: Keys) -> tuple[tuple[Hashable, ...], ...]:
    """Equal for objects that differ only in the variables with these keys."""
    form = format_of(type(x))
    others = [array for key, array in variables.items() if key not in keys]
    return tuple(map(digest, (*form.axes(x), *form.metadata(x)))), tuple(map(digest, others))


def axes_of(x: Any) -> list[Hashable]:
    return list(map(digest, format_of(type(x)).axes(x)))


def pickled(value: Any) -> bytes:
    pickler = pickle.Pickler(stream := io.BytesIO(), 4)
    pickler.fast = True  # It then writes no references, which would tell equal objects from identical ones.
    pickler.dump(value)
    return stream.getvalue()


# By the id of an index or of an array of strings: its state, its digest, and the references that keep those valid.
_digests: dict[int, tuple[Any, Hashable, Any]] = {}


def digest(label: Any) -> Hashable:
    """Equal for equal labels. It is remembered where that is much cheaper than finding it again."""
    if isinstance(label, np.ndarray) and label.dtype != object:
        return label.dtype, label.shape, label.tobytes()
    cells = None
    if format_of(type(label)) is INDEX:  # Its items cannot change.
        state = pickled((label.names, getattr(label, "freqstr", None)))
    elif isinstance(label, np.ndarray) or getattr(getattr(label, "dtype", None), "storage", None) == "python":
        state = (cells := np.asarray(label)).tobytes()  # The addresses of the items.
    else:
        return pickled(label)
    if (known := _digests.get(key := id(label))) is not None and known[0] == state:
        return known[1]
    if cells is not None and label.dtype == object and set(map(type, cells.flat)) - {str, float, bool, int, NoneType}:
        return state, pickled(label)
    is_times = getattr(label, "asi8", None) is not None
    found = pickled((label.dtype, label.asi8.tobytes(), state) if is_times else label)
    _digests[key] = state, found, (weakref.ref(label, lambda _: _digests.pop(key, None)), cells is None or cells.copy())
    return found
