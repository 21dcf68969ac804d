"""The vector maths against mpmath and NumPy, on this CPU and on the plainest one of its family."""

import itertools
import math
import platform
import re
from functools import cache

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import plaingrad as pg
from plaingrad.backends.cpu import maths
from plaingrad.backends.cpu.llvm import host, linker
from plaingrad.backends.cpu.llvm.builder import Module, Prototype
from plaingrad.backends.cpu.llvm.types import F32, F64, I64, PTR, VOID

ELEMENTS = {np.float32: F32, np.float64: F64}
# x86-64 has neither FMA nor AVX, and the empty name is this machine.
CPUS = ["", "x86-64"] if platform.machine() == "x86_64" else [""]
COUNT = 600

TRUTH = {
    **{f"arc{name}": getattr(mp, f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "fmod": math.fmod,
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
}

# Just past the ends of each kernel's range. Arguments of every magnitude are tried as well.
ANGLES = dict.fromkeys(["sin", "cos", "tan"], (-1.1e7, 1.1e7))
GROWING = ["exp", "expm1", "sinh", "cosh"]
SPANS = {
    np.float32: {**ANGLES, **dict.fromkeys(GROWING, (-106, 91)), "exp2": (-153, 130), "erfc": (-4, 11)},
    np.float64: {**ANGLES, **dict.fromkeys(GROWING, (-750, 712)), "exp2": (-1080, 1026), "erfc": (-6, 28)},
}


def ufunc(name):
    return getattr(np, name, None) or getattr(scipy.special, name)


def looping(names, element, lanes):
    """A module whose function `run` stores the product of the named functions of each item of its arrays."""
    module, type = Module(), element.vector(lanes)
    f = module.function(Prototype("run", VOID, (I64, *[PTR] * (1 + ufunc(names[0]).nin))), exported=True)
    count, target, *sources = f.parameters
    with f.range(0, count, lanes or 1) as i:
        operands = [f.load(type, f.gep(element, source, i)) for source in sources]
        result, *others = [maths.call(f, name, *operands) for name in names]
        for other in others:
            result *= other
        f.store(result, f.gep(element, target, i))
    return module, f.signature


@cache
def compiled(name, dtype, lanes, level, cpu):
    module, signature = looping([name], ELEMENTS[dtype], lanes)
    return linker.link(module, linker.LinkOptions(level)).function(signature)


def evaluate(name, *arrays, lanes, level=1):
    size = len(arrays[0])
    padded = [np.resize(array, size + -size % (lanes or 1)) for array in arrays]
    result = np.empty_like(padded[0])
    run = compiled(name, result.dtype.type, lanes, level, host.cpu())
    run(len(result), *(array.ctypes.data for array in (result, *padded)))
    return result[:size]


def host_lanes(dtype):
    return host.cpu().vector_bytes // np.dtype(dtype).itemsize


def any_float(rng, dtype, count):
    """Finite floats whose exponents are uniform, from the subnormals to the largest."""
    info = np.finfo(dtype)
    exponents = rng.integers(info.minexp - info.nmant, info.maxexp, count)
    return np.ldexp(rng.uniform(1, 1.999, count) * rng.choice([-1, 1], count), exponents)


@np.errstate(all="ignore")
def samples(name, dtype, count=COUNT):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    everywhere = any_float(rng, dtype, count)
    near_zero = np.concatenate(
        [rng.uniform(-1.3, 1.3, 2 * count), rng.normal(size=count) * 2 ** rng.uniform(-12, 4, count)]
    )
    low, high = SPANS[dtype].get(name, (-20, 20))
    x = np.concatenate([everywhere, near_zero, rng.uniform(low, high, count)])
    match name:
        case "log" | "log2" | "log10":
            arrays = [np.abs(np.concatenate([x, 1 + near_zero / 2]))]
        case "log1p":
            arrays = [np.concatenate([x[x > -1], 2 ** rng.uniform(-info.nmant, 0, count) - 1])]
        case "sin" | "cos" | "tan":
            # The floats that come closest to a multiple of π/2 lose the most digits in the reduction.
            multiples = np.arange(1, 6_000_000, 29) * np.arccos(np.longdouble(0))
            closest = multiples[np.argsort(np.abs(multiples - multiples.astype(dtype)) / multiples)[:count]]
            arrays = [np.concatenate([x, closest, np.arange(1, count) * (np.pi / 2)])]
        case "power":
            base = np.abs(np.concatenate([x, 1 + near_zero / 3])).astype(dtype)
            exponent = rng.uniform(-1.1, 1.1, len(base)) * rng.choice([2, info.maxexp], len(base))
            arrays = [base, np.nan_to_num(exponent / np.log2(base))]
        case "arcsin" | "arccos" | "arctanh":
            near_one = (1 - 2 ** rng.uniform(-info.nmant, 0, count)) * rng.choice([-1, 1], count)
            arrays = [np.concatenate([x[np.abs(x) < 0.999], near_one])]
        case "arccosh":
            arrays = [1 + np.abs(x)]
        case "fmod":
            divisor = rng.permutation(x)
            arrays = [np.concatenate([x, divisor * rng.integers(1, 99, len(x))]), np.tile(divisor, 2)]
        case "arctan2" | "hypot":
            arrays = [np.concatenate([x, x]), np.concatenate([rng.permutation(x), x / rng.uniform(-3, 3, len(x))])]
        case _:
            arrays = [x]
    return [np.clip(array, -info.max, info.max).astype(dtype) for array in arrays]


@cache
def truths(name, dtype):
    """The true results on the samples, as the nearest float and the rest in units of its last place."""
    info, function = np.finfo(dtype), TRUTH.get(name) or getattr(mp, name)
    # mpmath's work grows with the argument, and past this bound these functions have long since saturated.
    bound = 1e4 if name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf", "erfc") else np.inf
    with mp.workprec(100), np.errstate(over="ignore"):
        exact = [function(*row) for row in np.clip(np.array(samples(name, dtype), float).T, -bound, bound).tolist()]
        nearest = np.array([float(value) for value in exact]).astype(dtype)
        exponents = [max(mp.frexp(value)[1] - 1 if value else info.minexp, info.minexp) for value in exact]
        units = [mp.ldexp(1, min(exponent, info.maxexp) - info.nmant) for exponent in exponents]
        rests = [(value - float(near)) / unit for value, near, unit in zip(exact, nearest, units)]
    return nearest, np.array(units, float), np.array(rests, float)


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny / 3, info.tiny, 0.5, 1, 2, 3, 1e30, info.max, np.inf, np.nan]
    return np.array([sign * size for size in sizes for sign in (1.0, -1.0)], dtype)


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert np.all((np.signbit(actual) == np.signbit(expected)) | np.isnan(expected))


@pytest.fixture(params=CPUS, ids=lambda name: name or "host")
def cpu(request, monkeypatch):
    if request.param:
        monkeypatch.setenv("PLAINGRAD_CPU", request.param)
        assert not host.cpu().has_fma


each_dtype = pytest.mark.parametrize("dtype", ELEMENTS)
each_kernel = pytest.mark.parametrize("name", maths.KERNELS)


@each_kernel
@each_dtype
def test_a_kernel_is_within_two_ulp(name, dtype, cpu):
    arrays = samples(name, dtype)
    actual = evaluate(name, *arrays, lanes=host_lanes(dtype))
    nearest, units, rests = truths(name, dtype)
    finite = np.isfinite(nearest)
    np.testing.assert_array_equal(actual[~finite], nearest[~finite])
    errors = np.abs((actual[finite] - nearest[finite]) / units[finite] - rests[finite])
    assert errors.max() <= 2, [array[finite][errors.argmax()] for array in arrays]


@each_kernel
@each_dtype
def test_a_lane_depends_on_neither_its_neighbours_nor_the_optimiser(name, dtype, cpu):
    arrays = [np.concatenate([array, special_values(dtype)]) for array in samples(name, dtype)]
    order = np.random.default_rng(1).permutation(len(arrays[0]))
    vector = evaluate(name, *(array[order] for array in arrays), lanes=host_lanes(dtype))
    assert_identical(vector, evaluate(name, *arrays, lanes=None, level=2)[order])


@pytest.mark.parametrize("name", sorted(maths.NAMES))
@each_dtype
def test_special_values_match_numpy(name, dtype, cpu):
    arrays = np.array(list(itertools.product(special_values(dtype), repeat=ufunc(name).nin))).T
    with np.errstate(all="ignore"):
        expected = ufunc(name)(*arrays)
    if name == "gammaln":
        # SciPy gives -inf at -inf and overflows on subnormals, where C and Python's math.lgamma are right.
        (x,) = arrays
        expected = np.array(
            [math.lgamma(v) if np.isinf(v) or 0 < abs(v) < 1e-30 else y for v, y in zip(x, expected)], dtype
        )
    actual = evaluate(name, *arrays, lanes=host_lanes(dtype))
    exact = ~np.isfinite(expected) | (expected == 0)
    assert_identical(actual[exact], expected[exact])
    np.testing.assert_allclose(actual, expected, rtol=4 * np.finfo(dtype).eps, atol=np.finfo(dtype).smallest_subnormal)


@pytest.mark.parametrize("name", sorted(maths.NAMES - maths.KERNELS.keys()))
@pytest.mark.parametrize("lanes", [None, 4])
@each_dtype
def test_a_function_of_the_c_library_matches_numpy(name, lanes, dtype):
    arrays = np.random.default_rng(2).uniform(-3, 3, (ufunc(name).nin, 100)).astype(dtype)
    with np.errstate(invalid="ignore"):
        expected = ufunc(name)(*arrays)
    tolerance = 30 * np.finfo(dtype).eps
    np.testing.assert_allclose(evaluate(name, *arrays, lanes=lanes), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("lanes", "level"), [(1, 1), (3, 2), (32, 1), (None, 0), (4, 0)])
@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos"])
@each_dtype
def test_any_lane_count_and_level_gives_the_same_bits(name, dtype, lanes, level):
    (x,) = samples(name, dtype)
    assert_identical(evaluate(name, x, lanes=lanes, level=level), evaluate(name, x, lanes=None, level=2))


@each_dtype
def test_results_that_a_float_can_hold_are_exact(dtype, cpu):
    info, lanes = np.finfo(dtype), host_lanes(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    twos = np.ldexp(dtype(1), exponents)
    assert_identical(evaluate("exp2", exponents.astype(dtype), lanes=lanes), twos)
    assert_identical(evaluate("log2", twos, lanes=lanes), exponents)
    tens = np.array([10.0**n for n in range(30)], dtype)
    assert_identical(evaluate("log10", tens, lanes=lanes), np.arange(30))
    roots = np.arange(-200, 200, dtype=dtype)
    assert_identical(evaluate("cbrt", roots**3, lanes=lanes), roots)
    assert_identical(evaluate("hypot", 3 * roots, 4 * roots, lanes=lanes), 5 * np.abs(roots))
    assert_identical(evaluate("erfc", 0 * roots, lanes=lanes), np.ones_like(roots))
    cases = [(n, p, n**p) for n in range(1, 300) for p in range(40) if n**p < 2**info.nmant]
    cases += [(-n, p, (-n) ** p) for n, p, _ in cases] + [(n * n, 0.5, n) for n in range(1, 3000)]
    cases += [(-0.5, 2001, -0.0), (-0.5, 2002, 0.0), (-0.0, 3, -0.0), (-2, -2001, -0.0), (-1, 2**info.nmant + 1, -1)]
    base, exponent, expected = np.array(cases, dtype).T
    assert_identical(evaluate("power", base, exponent, lanes=lanes), expected)


@pytest.mark.parametrize(("lanes", "level"), list(itertools.product([None, 4, 8], [1, 2])))
@each_dtype
def test_sin_and_cos_of_one_argument_share_their_arithmetic(dtype, lanes, level, cpu):
    def products(*names):
        code = linker.assembly(str(looping(names, ELEMENTS[dtype], lanes)[0]), linker.LinkOptions(level))
        return len(re.findall(r"^\s+\w*(mul|madd|msub|mla|mls)", code, re.MULTILINE))

    assert products("sin", "cos") == products("sin", "sin")


def test_a_result_is_not_reused_outside_the_branch_that_made_it():
    module = Module()
    f = module.function(Prototype("run", F64, (F64,)), exported=True)
    (x,) = f.parameters
    with f.if_(x < 0):
        f.ret(maths.call(f, "sin", x))
    f.ret(maths.call(f, "cos", x))
    run = linker.link(module, linker.LinkOptions(1)).function(f.signature)
    assert [run(-1.0), run(1.0)] == pytest.approx([math.sin(-1), math.cos(1)], rel=1e-15)


def test_exp_never_calls_the_c_library():
    assert "libm" not in str(looping(["exp"], F64, 4)[0])


def test_a_routine_is_defined_once():
    assert len(re.findall(r"^define .*@maths\.tanh", str(looping(["tanh"] * 3, F32, 8)[0]), re.MULTILINE)) == 1


def test_integers_are_refused():
    with pytest.raises(TypeError, match="exp takes float32 or float64, not i64"):
        looping(["exp"], I64, None)


@pytest.mark.parametrize("dtype", ELEMENTS)
def test_the_derivative_of_tanh_keeps_its_digits_until_it_underflows(dtype):
    info, derivative = np.finfo(dtype), pg.jit(pg.grad(lambda x: np.tanh(x).sum()), fallback="error")
    x = np.concatenate([np.linspace(-0.4 * info.maxexp, 3, 500), np.linspace(-2, 2, 500), [np.inf, np.nan]])
    x = x.astype(dtype)
    expected = [float(mp.sech(float(item)) ** 2) for item in x]
    np.testing.assert_allclose(derivative(x), expected, rtol=info.maxexp * info.eps, atol=2 * info.tiny)
