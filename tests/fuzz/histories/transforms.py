"""The transforms under which a history calls a function.

Each takes the function `g`, its arguments `xs`, a direction for each, and weights `w` of the shape of its result. It
returns what it has found, by name. Python may call it, and so may compiled code.

| Name | Is |
|---|---|
| value, total | g, and the real part of its sum with the weights |
| tangent, curvature | the first and second derivatives of g along the directions |
| gradient, hessian, product | those of the total, and the Hessian times the directions |
| jacobian, pullback | those of g |
"""

import numpy as np

import plaingrad as pg


def _total(g, w):
    return lambda *xs: np.sum(g(*xs) * w).real


def _all(xs):
    return tuple(range(len(xs)))


def jit(g, xs, vs, w):
    return {"value": g(*xs)}


def grad(g, xs, vs, w):
    return {"gradient": pg.grad(_total(g, w), _all(xs))(*xs)}


def value_and_grad(g, xs, vs, w):
    total, gradient = pg.value_and_grad(_total(g, w), _all(xs))(*xs)
    return {"total": total, "gradient": gradient}


def jvp(g, xs, vs, w):
    value, tangent = pg.jvp(g, xs, vs)
    return {"value": value, "tangent": tangent}


def vjp(g, xs, vs, w):
    value, pullback = pg.vjp(g, *xs)
    return {"value": value, "pullback": pullback}


def jacfwd(g, xs, vs, w):
    return {"jacobian": pg.jacfwd(g, _all(xs))(*xs)}


def jacrev(g, xs, vs, w):
    return {"jacobian": pg.jacrev(g, _all(xs))(*xs)}


def hessian(g, xs, vs, w):
    return {"hessian": pg.hessian(_total(g, w), _all(xs))(*xs)}


def hvp(g, xs, vs, w):
    total = _total(g, w)
    return {"product": pg.hvp(lambda xs: total(*xs))(xs, vs)}


def jet(g, xs, vs, w):
    value, (tangent, curvature) = pg.jet(g, xs, [[v, 0 * v] for v in vs])
    return {"value": value, "tangent": tangent, "curvature": curvature}


def derivative(g, xs, vs, w):
    """Its directions are all ones."""
    value, curvature = pg.derivative(g, xs, 2)
    return {"value": value, "curvature": curvature}


TRANSFORMS = {
    t.__name__: t for t in [jit, grad, value_and_grad, jvp, vjp, jacfwd, jacrev, hessian, hvp, jet, derivative]
}
DENSE = ("jacfwd", "jacrev", "hessian")  # They take real numbers only, and their cost is a product of sizes.

# What may stand between the transform and the function.
WRAPPERS = {
    "": lambda f: f,
    "checkpoint": pg.checkpoint,
    "vmap": lambda f: pg.vmap(f, (0, None, None)),
    "vmap both": lambda f: pg.vmap(f, (-1, -1, None)),
}
MAPPED_AXES = {"vmap": (0, None), "vmap both": (-1, -1)}


def apply(transform, f, xs, held, n, vs, w):
    """The transform of `f` in its first arguments `xs`. The others, which are `held`, have no derivative."""
    return transform(lambda *xs: f(*xs, *held, n), xs, vs, w)


def pull(pullback, w):
    return pullback(w)
