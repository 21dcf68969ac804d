"""The ways in which a program is differentiated.

A driver takes a function `g` of the vector `p`, and a direction `v`. It returns *ladders*: the value of `g`, then its
first derivative along `v`, and so on. A gradient stands for its inner product with `v`. The drivers that map take a
batch of vectors, and a function that maps.
"""

import numpy as np

import plaingrad as pg


def reverse(g, p, v):
    return [pg.value_and_grad(g)(p)]


def both_modes(g, p, v):
    return [pg.jvp(g, (p,), (v,)), pg.value_and_grad(g)(p)]


def pullback_twice(g, p, v):
    value, pullback = pg.vjp(g, p)
    return [(value, pullback(3.0)[0] - pullback(2.0)[0])]


def forward_over_reverse(g, p, v):
    (value, gradient), (_, product) = pg.jvp(pg.value_and_grad(g), (p,), (v,))
    return [(value, gradient, product)]


def reverse_over_reverse(g, p, v):
    def derivative(p):
        value, gradient = pg.value_and_grad(g)(p)
        return gradient @ v, value

    (first, value), second = pg.value_and_grad(derivative, has_aux=True)(p)
    return [(value, first, second)]


def reverse_over_forward(g, p, v):
    (first, value), second = pg.value_and_grad(lambda p: pg.jvp(g, (p,), (v,))[::-1], has_aux=True)(p)
    return [(value, first, second)]


def checkpointed(g, p, v):
    return [pg.value_and_grad(pg.checkpoint(g))(p)]


def hessian(g, p, v):
    """In two coordinates, whose directions add up to `v`."""
    halves, origin = np.stack([np.maximum(v, 0), np.minimum(v, 0)]), np.zeros(2)

    def on_the_plane(t):
        return g(p + t @ halves)

    return [(g(p), pg.jacfwd(on_the_plane)(origin).sum(), pg.hessian(on_the_plane)(origin).sum())]


def grad_of_jet(g, p, v):
    def second(p):
        value, series = pg.jet(g, (p,), ([v, 0 * v],))
        return series[1], (value, *series)

    third, lower = pg.grad(second, has_aux=True)(p)
    return [(*lower, third)]


def jet(g, p, v):
    value, series = pg.jet(g, (p,), ([v, 0 * v, 0 * v],))
    nested, (_, second) = pg.jvp(lambda p: pg.jvp(g, (p,), (v,)), (p,), (v,))
    return [(value, *series), (*nested, second)]


def vmap(mapped, g, batch, v):
    return [(mapped(g, batch),)]


def vmap_of_vmap(mapped, g, batch, v):
    pairs = np.stack([batch, batch], axis=1)
    return [(mapped(lambda pair, n: pg.vmap(g, (0, None))(pair, n), pairs).mean(axis=1),)]


def vmap_of_grad(mapped, g, batch, v):
    return [mapped(pg.value_and_grad(g), batch)]


def grad_of_vmap(mapped, g, batch, v):
    values, pullback = pg.vjp(lambda batch: mapped(g, batch), batch)
    return [(values, pullback(np.ones(len(batch)))[0])]


def jvp_of_vmap(mapped, g, batch, v):
    return [pg.jvp(lambda batch: mapped(g, batch), (batch,), (np.zeros_like(batch) + v,))]


SINGLE = [reverse, both_modes, pullback_twice, checkpointed, forward_over_reverse, reverse_over_reverse]
SINGLE += [reverse_over_forward, hessian, jet, grad_of_jet]
MAPPING = [vmap, vmap_of_vmap, vmap_of_grad, grad_of_vmap, jvp_of_vmap]
DRIVERS = {driver.__name__: driver for driver in SINGLE + MAPPING}


def objective(program):
    """The program as one float, in which each result has a weight of its own."""
    f, arguments = program.f, program.arguments

    def total(p, n):
        scalar, vector = f(*arguments(p, n))[:2]
        return scalar + vector @ np.cos(np.arange(len(vector)))

    return total


def driven(driver, total):
    """The function to compile. It takes one point, or a batch, which has one `n` or one for each row."""

    def single(p, n, v):
        return driver(lambda p: total(p, n), p, v)

    def mapping(batch, n, v):
        return driver(lambda g, batch: pg.vmap(g, (0, 0 if np.ndim(n) else None))(batch, n), total, batch, v)

    return mapping if driver in MAPPING else single
