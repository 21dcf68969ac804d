"""The real formulas give NumPy's complex results: over the whole range, and on both sides of each branch cut."""

import numpy as np
import pytest

import plaingrad.library  # noqa: F401
from plaingrad.backends import vm
from plaingrad.backends.cpu.complexes import has_complex, paired_signature, split_complex
from plaingrad.backends.cpu.complexes.formulas import FORMULAS
from plaingrad.backends.signature import Form, Signature
from plaingrad.ir import ArrayType, verify
from plaingrad.primitives.control import trace
from plaingrad.primitives.elementwise import UFUNCS, scale

COMPLEX_UFUNCS = [ufunc for ufunc in UFUNCS if any(loop.startswith("D" * ufunc.nin) for loop in ufunc.types)]
# NumPy's own versions of these lose their accuracy, or overflow, far from the unit circle.
MODERATE = {np.log1p, np.expm1, np.exp2}

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.parametrize("dtype", ["c16", "c8"])]


def in_real_arithmetic(primitive, *operands):
    graph = trace(lambda *staged: [primitive(*staged)], [ArrayType(x.shape, x.dtype) for x in operands])
    split = split_complex(graph)
    signature = paired_signature(graph, Signature((Form.ARRAY,) * len(operands), (Form.ARRAY,)))
    verify(split)
    assert not has_complex(split)
    (result,) = vm.run(split, *(x[:, None].view(x.real.dtype) for x in operands))
    return result.view(operands[0].dtype)[:, 0] if signature.paired_results else result


def grid(sizes, dtype):
    parts = np.array([*sizes, *(-size for size in sizes)], np.finfo(dtype).dtype)
    return np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()


def assert_close(found, expected, operands, ulps=8):
    """Each part is close relative to itself, or is the same infinity. NaNs are compared as whole numbers."""
    assert found.dtype == expected.dtype
    if found.dtype == bool:
        np.testing.assert_array_equal(found, expected)
        return
    limits = np.finfo(found.dtype)
    near = [np.isclose(part(found), part(expected), ulps * limits.eps, limits.tiny) for part in (np.real, np.imag)]
    near_whole = np.abs(found - expected) <= ulps * limits.eps * np.minimum(np.abs(expected), limits.max)
    wrong = ~((near[0] & near[1]) | near_whole | (np.isnan(found) & np.isnan(expected)))
    assert not wrong.any(), list(zip(*(x[wrong][:6] for x in (*operands, found, expected))))


def test_every_ufunc_of_complex_numbers_has_a_formula(dtype):
    assert {UFUNCS[ufunc] for ufunc in COMPLEX_UFUNCS} <= FORMULAS.keys()


@pytest.mark.parametrize("ufunc", [u for u in COMPLEX_UFUNCS if u.nin == 1], ids=lambda u: u.__name__)
def test_a_function_of_one_number(ufunc, dtype):
    limits = np.finfo(dtype)
    extremes = [limits.tiny, limits.tiny**0.6, 1e-9, 1 - limits.eps, 30, np.log(limits.max) + 0.3, limits.max**0.6]
    z = grid([0.0, 0.3, 0.8, 1.0, 2.5, *([] if ufunc in MODERATE else [*extremes, limits.max / 2])], dtype)
    assert_close(in_real_arithmetic(UFUNCS[ufunc], z), ufunc(z), [z])


@pytest.mark.parametrize("ufunc", [np.absolute, np.sqrt, np.exp, np.log, np.sign], ids=lambda u: u.__name__)
def test_infinities_and_nans(ufunc, dtype):
    z = grid([0.0, 1.0, np.inf, np.nan], dtype)
    assert_close(in_real_arithmetic(UFUNCS[ufunc], z), ufunc(z), [z])


@pytest.mark.parametrize("primitive", [scale, *(UFUNCS[u] for u in COMPLEX_UFUNCS if u.nin == 2)], ids=str)
def test_a_function_of_two_numbers(primitive, dtype):
    sizes = [0.0, 0.7, 1.0, 3.0, *([] if primitive.ufunc is np.power else [np.inf, np.nan])]
    z, w = (x.flatten() for x in np.meshgrid(grid(sizes, dtype), grid(sizes, dtype)))
    assert_close(in_real_arithmetic(primitive, z, w), primitive.compute(z, w), [z, w], ulps=32)


def test_division_does_not_overflow_on_the_way(dtype):
    z = grid([np.finfo(dtype).max / 8, np.finfo(dtype).tiny * 8], dtype)
    assert_close(in_real_arithmetic(UFUNCS[np.divide], z, z), np.ones_like(z), [z])


def test_whole_powers_are_exact(dtype):
    z, n = np.full(7, 1 + 1j, dtype), np.array([-4, -1, 0, 1, 2, 8, 99], dtype)
    np.testing.assert_array_equal(in_real_arithmetic(UFUNCS[np.power], z, n), z**n)
