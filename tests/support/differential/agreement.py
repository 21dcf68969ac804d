"""Whether two results agree to rounding.

How much rounding may change a result is measured by stochastic arithmetic: the original runs again on inputs that are
moved by some ulps. The median gap between those results grows with cancellation, and stays small at a jump.
"""

import re

import numpy as np

_ULPS, _NUDGE, _SAMPLES, _GAPS = 64, 64, 9, 16


def leaves(result):
    return [leaf for part in result for leaf in leaves(part)] if isinstance(result, tuple | list) else [result]


def _structure(result):
    if isinstance(result, tuple | list):
        return f"{type(result).__name__}({', '.join(map(_structure, result))})"
    return f"{np.asarray(result).dtype}{list(result.shape)}" if type(result) is np.ndarray else _scalar_type(result)


def _scalar_type(result):
    return f"np.{result.dtype}" if isinstance(result, np.generic) else type(result).__name__


def _nudged(random, x, precision, moves_ints):
    kind = np.asarray(x).dtype.kind
    if kind not in "fc" and not (moves_ints and isinstance(x, np.ndarray | np.generic)):
        return x.copy() if isinstance(x, np.ndarray) else x

    def moved(part):
        steps = _NUDGE * random.uniform(-2, 0, np.shape(part))  # Towards zero, so that none overflows.
        return part * (1 + steps * float(precision.eps)) + steps / 16 * float(precision.smallest_subnormal) * (
            part != 0
        )

    wide = np.array(x, complex if kind == "c" else float)
    wide.real = moved(wide.real)
    if kind == "c":
        wide.imag = moved(wide.imag)
    return wide if isinstance(x, np.ndarray) else wide[()] if isinstance(x, np.generic) else wide.item()


def _neighbours(function, inputs, precision):
    """The leaves of the results near these inputs. Ints move too, unless the function needs them."""
    random, found = np.random.default_rng(0), []
    for moves_ints in True, False:
        for _ in range(_SAMPLES):
            try:
                found.append(leaves(function(*(_nudged(random, x, precision, moves_ints) for x in inputs))))
            except Exception:
                continue
        if found:
            break
    return found


def _noise(expected, samples):
    samples = [sample for sample in samples if np.shape(sample) == expected.shape]
    if len(samples) < 3:
        return 0
    stack = np.array(samples, complex)
    gaps = sum(np.median(np.diff(np.sort(part, 0), axis=0), 0) for part in (stack.real, stack.imag))
    return _GAPS * np.nan_to_num(gaps, nan=0, posinf=np.inf)


def _wrong_floats(got, expected, marks, precision, noise=0):
    info, is_complex = np.finfo(expected.dtype), expected.dtype.kind == "c"
    got, expected = got.astype(complex), expected.astype(complex)
    size = np.nan_to_num(np.maximum(abs(expected.real), abs(expected.imag)), posinf=0)
    ulp = float(precision.eps) * size + float(precision.smallest_subnormal)
    margin = float(marks.get("ulps", _ULPS)) * ulp + noise
    margin = np.max(margin, initial=0) if "normwise" in marks else margin

    def differs(a, b):
        # A result on the verge of overflow may round either way.
        near = abs(np.clip(a, -info.max, info.max) - np.clip(b, -info.max, info.max)) <= margin
        flipped = (a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b)) & ("unsigned" not in marks)
        return flipped | ~(near | np.isnan(a) & np.isnan(b))

    wrong = differs(got.real, expected.real) | differs(got.imag, expected.imag)
    # Which part of a complex infinity is NaN varies between NumPy's own vector and scalar loops.
    wrong &= np.isfinite(got) | np.isfinite(expected) | (not is_complex)
    return wrong & (np.isfinite(expected) | ("overflowed" not in marks))


def _works_in_single(expected, position, function, inputs):
    """Whether a double has been through single precision, which shows if the inputs are widened beforehand."""
    fits = [np.array_equal(expected.real, expected.real.astype(dtype), equal_nan=True) for dtype in "fe"]
    if fits == [True, False]:
        return True
    try:
        wide = [x.astype(np.result_type(x, float)) if hasattr(x, "dtype") else x for x in inputs]
        return not np.allclose(leaves(function(*wide))[position], expected, 1e-12, 0, equal_nan=True)
    except Exception:
        return False


def _wrong_places(got, expected, position, function, inputs, marks):
    if expected.dtype.kind not in "fc":
        return got != expected
    precision = np.finfo(expected.dtype)
    if not (wrong := _wrong_floats(got, expected, marks, precision)).any():
        return wrong
    has_single = "out" in marks and any(np.asarray(x).dtype.char in "fF" for x in inputs)
    if "double" not in marks and (has_single or _works_in_single(expected, position, function, inputs)):
        precision = np.finfo(np.float32)
    near = _neighbours(function, inputs, np.finfo(float) if "double" in marks else precision)
    noise = _noise(expected, [each[position] for each in near if len(each) > position])
    wrong = _wrong_floats(got, expected, marks, precision, noise)
    if {"overflowed", "reordered"} <= marks.keys() and _overflows_in_another_order(position, function, inputs):
        wrong &= np.isfinite(got)
    return wrong


def _overflows_in_another_order(position, function, inputs):
    """Whether the original escapes overflow only by the luck of where its terms lie."""
    for shift in range(4):
        try:
            turned = [np.roll(np.flip(x), shift) if isinstance(x, np.ndarray) and x.ndim else x for x in inputs]
            if not np.isfinite(leaves(function(*turned))[position]).all():
                return True
        except Exception:
            continue
    return False


def is_singular(function, inputs, expected):
    """Whether a nudge decides if the original raises, or changes the leading digits of its results."""
    near = _neighbours(function, inputs, np.finfo(float))
    if isinstance(expected, Exception) or len(near) < _SAMPLES:
        return bool(near)
    results = [(place, np.asarray(leaf)) for place, leaf in enumerate(leaves(expected))]
    return any(
        np.max(_noise(leaf, [each[place] for each in near])) > 0.01 * np.max(abs(np.nan_to_num(leaf, neginf=0)))
        for place, leaf in results
        if leaf.dtype.kind in "fc" and leaf.size
    )


def _effective(marks, inputs):
    """The marks, with what these inputs add to them. A complex product is itself a sum that may be fused."""
    sizes = np.concatenate([[1], *(abs(np.ravel(x).astype(complex).view(float)) for x in inputs)])
    is_complex = any(np.iscomplexobj(x) for x in inputs)
    added = {
        "unsigned": "reordered" in marks or "normwise" in marks or is_complex,
        "overflowed": ("reordered" in marks and np.any(np.isfinite(sizes) & (sizes > 1e15)))
        or (is_complex and not np.all(sizes < 1e15)),
    }
    return marks | {mark: "" for mark, applies in added.items() if applies}


def disagreement(got, expected, function, inputs, marks):
    """How the results differ, as a kind and the details, or None. `function` gave `expected` for `inputs`."""
    structures = [_structure(result) for result in (got, expected)]
    if "out" in marks:  # Given a scalar, some functions return a scalar in the place of an `out` without axes.
        structures = [re.sub(r"np\.(\w+)", r"\1[]", structure) for structure in structures]
    if structures[0] != structures[1]:
        return "type", ", not ".join(structures)
    marks = _effective(marks, inputs)
    for position, (a, b) in enumerate(zip(*(map(np.asarray, leaves(result)) for result in (got, expected)))):
        if np.any(wrong := _wrong_places(a, b, position, function, inputs, marks)):
            at = tuple(map(int, np.argwhere(wrong)[0]))
            kind = "sign" if a[at] == b[at] else "value" if np.isfinite(a[at]) and np.isfinite(b[at]) else "nonfinite"
            return kind, f"{a[at]}, not {b[at]}, at {list(at)} of result {position}"
    return None
