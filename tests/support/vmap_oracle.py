"""The meaning of `vmap`, as a Python loop, and a check of the compiled form against it."""

import itertools

import numpy as np
from numpy.testing import assert_allclose

import plaingrad as pg


def loop(function, args, axes):
    """The stacked results of the function on each item."""
    size = next(arg.shape[axis] for arg, axis in zip(args, axes) if axis is not None)

    def item(arg, axis, number):
        return arg if axis is None else arg[(*[slice(None)] * axis, number)]

    return np.stack([function(*[item(*pair, number) for pair in zip(args, axes)]) for number in range(size)])


def placements(batches):
    """Every way to give each batch, whose items lie along its first axis, another axis or none."""
    for axes in itertools.product(*([None, *range(batch.ndim)] for batch in batches)):
        if any(axis is not None for axis in axes):
            moved = (batch[0] if axis is None else np.moveaxis(batch, 0, axis) for batch, axis in zip(batches, axes))
            yield [value.copy() for value in moved], axes


def check_against_loop(function, args, axes, backend):
    mapped = pg.jit(pg.vmap(function, axes), backend=backend, fallback="error")
    found, expected = mapped(*args), loop(function, args, axes)
    assert_allclose(found, expected, rtol=1e-10, atol=1e-12, strict=True, err_msg=f"in_axes={axes}")
