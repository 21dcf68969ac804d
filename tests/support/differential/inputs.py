"""Draws inputs in the place of a table's usual ones: other dtypes, sizes and layouts, and values at the edges."""

import numpy as np

from support.numpy_table import INPUTS

INTS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS, COMPLEXES = list(map(np.dtype, "fd")), list(map(np.dtype, "FD"))
BOOL = np.dtype(bool)
COUNTS = "kj"  # These serve as sizes and axes, and stay small.
EXTENTS = 0, 1, 1, 2, 3, 4, 5, 8, 9, 17, 35, 70
_MOST_ELEMENTS = 6000


def _pick(random, options):
    return options[random.integers(len(options))]


def draw_types(random, names, marks):
    """For each input, a dtype or a type of Python number. Often the floats all get the same one."""
    inexact = FLOATS * 3 + COMPLEXES * 2 * ("real" not in marks)
    every = [BOOL, *INTS, *inexact]
    shared, is_mixed = _pick(random, every), random.random() < 0.3

    def draw(name):
        usual = INPUTS[name]
        if name in COUNTS:
            return _pick(random, [int] * 12 + [np.dtype(int), np.dtype(np.int16), np.dtype(np.uint64), float])
        if type(usual) is float:
            return _pick(random, [float] * 5 + [int, bool] + [complex] * ("real" not in marks))
        if usual.dtype.kind == "f":
            return _pick(random, every) if is_mixed else shared
        return _pick(random, [usual.dtype] * 8 + (every if is_mixed else INTS))

    return {name: draw(name) for name in names}


def usual_types(names):
    return {name: getattr(INPUTS[name], "dtype", type(INPUTS[name])) for name in names}


def usual_shapes(random, names):
    """The table's shapes, though at times one input has those of another."""
    shapes = {name: np.shape(INPUTS[name]) for name in names}
    arrays = [name for name in names if isinstance(INPUTS[name], np.ndarray)]
    if arrays and random.random() < 0.1:
        shapes[_pick(random, arrays)] = np.shape(INPUTS[_pick(random, "vmqtz")])
    return shapes


def resized(random, shapes, extents):
    """Other shapes, in which the sizes that were equal still are."""
    while True:
        new = {size: size and _pick(random, extents) for size in range(7)}
        drawn = {name: tuple(new[size] for size in shape) for name, shape in shapes.items()}
        if all(np.prod(shape) <= _MOST_ELEMENTS for shape in drawn.values()):
            return drawn


def _magnitudes(low, high):
    """Between two powers of the largest float."""
    return lambda random, usual, info: (
        np.sign(usual) * float(info.max) ** random.uniform(low, high, usual.shape) * random.uniform(0.5, 1, usual.shape)
    )


def _sprinkled(values):
    def draw(random, usual, info):
        drawn = random.choice(values(info), usual.shape)
        return np.where(random.random(usual.shape) < _pick(random, [0.1, 0.3, 0.8]), drawn, usual)

    return draw


def _extremes(info):
    sizes = [info.max, info.max / 2, info.tiny, info.smallest_subnormal, info.eps, 1 + info.eps, 1 - info.epsneg, 0, 1]
    return np.array([sign * float(size) for size in sizes for sign in (1, -1)])


_MODERATE = {
    "usual": lambda random, usual, info: usual,
    "normal": lambda random, usual, info: random.normal(size=usual.shape),
    "tied": lambda random, usual, info: random.choice([-2, -1, -0.5, -0.0, 0, 0.5, 1, 1, 2, 2.5, 3], usual.shape),
    "constant": lambda random, usual, info: np.full(usual.shape, _pick(random, [0, -0.0, 1, -1, 0.1])),
    "zeros": _sprinkled(lambda info: [0.0, -0.0]),
    "saturated": lambda random, usual, info: usual * _pick(random, [8, 30, 400]),
}
_FINITE = _MODERATE | {
    "huge": _magnitudes(0.999, 1),
    "large": _magnitudes(0.45, 0.6),
    "whole": lambda random, usual, info: usual * 2.0 ** random.integers(20, 66),
    "wide": _magnitudes(-0.1, 0.1),
    "small": _magnitudes(-0.6, -0.45),
    "tiny": _magnitudes(-1.04, -0.98),
    "close": lambda random, usual, info: 1 + np.round(usual * 3) * float(info.eps),
    "extreme": _sprinkled(_extremes),
}
PALETTES = _FINITE | {
    "nan": _sprinkled(lambda info: [np.nan]),
    "infinite": _sprinkled(lambda info: [np.inf, -np.inf]),
    "special": _sprinkled(lambda info: [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0]),
}


_LEFT_OUT = {
    "bounded": ["huge", "tiny", "extreme"],
    "generic": ["tied", "constant", "zeros", "close", "wide", "extreme"],
}


def palettes_for(marks):
    names = _MODERATE if "moderate" in marks else _FINITE if "finite" in marks else PALETTES
    return [name for name in names if not any(name in _LEFT_OUT.get(mark, ()) for mark in marks)]


def _ints(random, usual, dtype, palette):
    info = np.iinfo(dtype)
    if palette in _MODERATE:
        values = np.rint(_MODERATE[palette](random, usual, None))
        return np.clip(values if info.min else abs(values), info.min, min(info.max, 2**15)).astype(dtype)
    bases = [info.max - 3, info.min, info.max // 2, 2**53 if info.bits == 64 else 2 ** (info.bits // 2), 0]
    bases = np.array(bases if random.random() < 0.5 else [_pick(random, bases)], dtype)
    return np.asarray(random.choice(bases, usual.shape) + random.integers(0, 4, usual.shape, dtype))


def _values(random, usual, dtype, palette):
    if dtype.kind == "b":
        return np.asarray(usual > 0.5 if palette == "usual" else random.random(usual.shape) < random.random())
    if dtype.kind in "iu":
        return _ints(random, usual, dtype, palette)
    values = np.array(PALETTES[palette](random, usual, np.finfo(dtype)), dtype)
    if dtype.kind == "c":
        values.imag = PALETTES[palette](random, random.normal(size=usual.shape), np.finfo(dtype))
    return values


def _laid_out(array, layout):
    if layout == "F":
        return array.copy("F")
    return array[::-1].copy()[::-1] if layout == "reversed" and array.ndim else array


def draw_input(random, name, kind, shape, palette, layout):
    usual = np.resize(np.nan_to_num(INPUTS[name], posinf=3, neginf=-3), shape).astype(float)
    if shape != np.shape(INPUTS[name]) and np.asarray(INPUTS[name]).dtype.kind == "f":
        usual = usual * random.uniform(0.5, 1.5, shape)
    if name in COUNTS:
        usual = usual if random.random() < 0.6 else np.array(random.integers(-4, 7), float)
        usual, palette = abs(usual) if kind is float else usual, "usual"
    values = np.asarray(_values(random, usual, np.dtype(kind), palette))
    if isinstance(kind, type):
        return values.item()
    return _laid_out(values, layout) if isinstance(INPUTS[name], np.ndarray) else values[()]
