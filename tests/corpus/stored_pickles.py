"""Every transform and option, as a user may have stored it, with a call and its result by hand.

`python tests/corpus/stored_pickles.py FOLDER` writes them with the plaingrad that it imports.
Do that once for each format.
"""

import pickle
import sys
from pathlib import Path

import cloudpickle
import numpy as np

import plaingrad as pg
from corpus.notebook_cells import run_cell

# Only staging from source can branch on an argument.
SCRIPT = """
def cube(x, k=1):  # A remark.
    return k * (x**3).sum() if (x.real > 0).all() else 0 * x.sum()
def pair(x, k):
    return cube(x, k), k + 1
def tangent(k, primals, tangents):
    return scaled(k, *primals), 7 * tangents[0] if k > 0 else tangents[0]
def scaled(k, x):
    return k * x
def forward(k, x):
    return k * x, x
def backward(k, x, cotangent):
    return (x * cotangent if x > 0 else cotangent,)
def same(x):
    return x
"""
CELL = """
class Model:
    def __call__(self, x):
        return self.__gain() * x * x if x > 0 else -x
    def __gain(self):
        return 3.0
other, make = (lambda x: x), (lambda k: lambda x: k * x * x if x > 0 else -x)
"""
X, Z = np.array([1.0, 2.0]), np.array([1 + 1j])
ROWS = np.array([X, 2 * X])

# The arguments of each function, and its result.
CALLS = {
    "jit": ((X,), 9),
    "jit options": ((X, 2), 18),
    "jit debug_nans": ((X,), 9),
    "grad": ((X,), [3, 12]),
    "grad options": ((X, 2.0), (([6, 24], 9), 3)),
    "value_and_grad": ((X, 2.0), ((18, 3), 9)),
    "jacfwd": ((X, 2.0), (9, 3)),
    "jacfwd holomorphic": ((Z,), [6j]),
    "jacrev": ((X, 2.0), (([6, 24], 9), 3)),
    "jacrev holomorphic": ((Z,), [6j]),
    "hessian": ((X, 2.0), ([[12, 0], [0, 24]], 3)),
    "hessian holomorphic": ((Z,), [[6 + 6j]]),
    "hvp": ((X, X), [6, 24]),
    "vmap": ((ROWS,), [9, 72]),
    "vmap options": ((ROWS.T, 2.0), ([18, 144], 3)),
    "checkpoint": ((X,), [3, 12]),
    "opaque": ((X,), 9),
    "opaque infer": ((X,), [1, 2]),
    "custom_jvp": ((2, 5.0), 7),
    "custom_vjp": ((2, 5.0), 5),
}
CALLS_BY_VALUE = {"closure": ((2.0,), 12), "instance": ((2.0,), 12), "method": ((2.0,), 12)}


def by_name(script):
    """Those that `pickle` can write, once `__main__` has the functions of the script."""
    cube, pair, same = script["cube"], script["pair"], script["same"]
    with_jvp, with_vjp = pg.custom_jvp(script["scaled"], 0), pg.custom_vjp(script["scaled"], nondiff_argnums=(0,))
    with_jvp.defjvp(script["tangent"])
    with_vjp.defvjp(script["forward"], script["backward"])
    return {
        "jit": pg.jit(cube),
        "jit options": pg.jit(cube, fallback="error", backend="vm", static_argnums=1, static_argnames="k"),
        "jit debug_nans": pg.jit(cube, fallback="allow", debug_nans=True),
        "grad": pg.grad(cube),
        "grad options": pg.grad(pair, (0, 1), has_aux=True),
        "value_and_grad": pg.value_and_grad(pair, 1, has_aux=True),
        "jacfwd": pg.jacfwd(pair, 1, has_aux=True),
        "jacfwd holomorphic": pg.jacfwd(cube, holomorphic=True),
        "jacrev": pg.jacrev(pair, (0, 1), has_aux=True),
        "jacrev holomorphic": pg.jacrev(cube, holomorphic=True),
        "hessian": pg.hessian(pair, has_aux=True),
        "hessian holomorphic": pg.hessian(cube, holomorphic=True),
        "hvp": pg.hvp(cube),
        "vmap": pg.vmap(cube),
        "vmap options": pg.vmap(pair, in_axes=(1, None), out_axes=(0, None)),
        "checkpoint": pg.grad(pg.checkpoint(cube)),
        "opaque": pg.jit(pg.opaque(cube)),
        "opaque infer": pg.jit(pg.opaque(same, infer=same)),
        "custom_jvp": pg.grad(with_jvp, 1),
        "custom_vjp": pg.grad(with_vjp, 1),
    }


def by_value(cell):
    model = cell["Model"]()
    return {"closure": pg.grad(cell["make"](3.0)), "instance": pg.grad(model), "method": pg.grad(model.__call__)}


def file_of(pickler):
    """cloudpickle writes bytecode, which only one version of Python can run."""
    return f"cloudpickle.{sys.implementation.cache_tag}.pkl" if pickler is cloudpickle else "pickle.pkl"


def write(folder):
    script = run_cell(SCRIPT, "script.py")
    vars(sys.modules["__main__"]).update(script)
    (folder / file_of(pickle)).write_bytes(pickle.dumps(by_name(script)))
    (folder / file_of(cloudpickle)).write_bytes(cloudpickle.dumps(by_name(script) | by_value(run_cell(CELL))))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
