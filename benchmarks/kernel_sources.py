"""Kernels in the manner of PolyBench, as NumPy users write them, in the subset of NumPy that Numba compiles too."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Kernel:
    function: Callable
    inputs: Callable[[np.random.Generator], tuple]


# Stencils on slices.


def jacobi_2d(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


def heat_3d(u, steps):
    for _ in range(steps):
        centre = u[1:-1, 1:-1, 1:-1]
        along_x = u[2:, 1:-1, 1:-1] - 2.0 * centre + u[:-2, 1:-1, 1:-1]
        along_y = u[1:-1, 2:, 1:-1] - 2.0 * centre + u[1:-1, :-2, 1:-1]
        along_z = u[1:-1, 1:-1, 2:] - 2.0 * centre + u[1:-1, 1:-1, :-2]
        centre += 0.125 * (along_x + along_y + along_z)


def maxwell_2d(ex, ey, hz, source):
    """Finite differences in the time domain, on a staggered grid."""
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


# Triangular solves and factorisations.


def forward_substitution(low, x, b):
    for i in range(len(x)):
        x[i] = (b[i] - low[i, :i] @ x[:i]) / low[i, i]


def cholesky(a):
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))


def lu(a):
    for k in range(a.shape[0] - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


def gram_schmidt(a, r):
    """Makes the rows of `a` orthonormal."""
    for k in range(a.shape[0]):
        r[k, k] = np.sqrt(np.dot(a[k], a[k]))
        a[k] /= r[k, k]
        for j in range(k + 1, a.shape[0]):
            r[k, j] = np.dot(a[k], a[j])
            a[j] -= r[k, j] * a[k]


# Products of matrices and vectors.


def normal_equations(a, x):
    return (a @ x) @ a


def rank_two_update(a, u, v, w, x, y):
    a += np.outer(u[0], v[0]) + np.outer(u[1], v[1])
    x += 1.2 * (y @ a)
    w += 1.5 * (a @ x)


def correlation(data):
    data -= data.sum(axis=0) / len(data)
    data /= np.sqrt((data * data).sum(axis=0))
    return data.T @ data


# Integer dynamic programs.


def edit_distance(first, second):
    table = np.zeros((len(first) + 1, len(second) + 1), np.int64)
    table[0, :] = np.arange(len(second) + 1)
    table[:, 0] = np.arange(len(first) + 1)
    for i in range(1, len(first) + 1):
        for j in range(1, len(second) + 1):
            replaced = table[i - 1, j - 1] + (first[i - 1] != second[j - 1])
            table[i, j] = min(replaced, table[i - 1, j] + 1, table[i, j - 1] + 1)
    return table[-1, -1]


def shortest_paths(length):
    """Floyd and Warshall's method."""
    for k in range(length.shape[0]):
        length[:] = np.minimum(length, length[:, k : k + 1] + length[k])


# Maths, short axes and masks.


def softmax(x):
    for row in x:
        shares = np.exp(row - row.max())
        row[:] = shares / shares.sum()


def n_body(position, velocity, mass, steps):
    for _ in range(steps):
        gap = position[None, :, :] - position[:, None, :]
        pull = mass * ((gap * gap).sum(axis=2) + 0.01) ** -1.5
        velocity += 0.001 * (gap * pull[:, :, None]).sum(axis=1)
        position += 0.001 * velocity


def mandelbrot(c, steps):
    z, count = np.zeros_like(c), np.zeros(c.shape, np.int64)
    for _ in range(steps):
        inside = np.abs(z) < 2.0
        count[inside] += 1
        z[inside] = z[inside] ** 2 + c[inside]
    return count


def _normal(rng, *shapes):
    return tuple(rng.normal(size=shape) for shape in shapes)


def _positive_definite(rng, n):
    a = rng.normal(size=(n, n))
    return a @ a.T + n * np.eye(n)


def _plane(side):
    return (np.linspace(-2.0, 0.6, side) + 1j * np.linspace(-1.2, 1.2, side)[:, None]).ravel()


KERNELS = {
    kernel.function.__name__: kernel
    for kernel in [
        Kernel(jacobi_2d, lambda r: (*_normal(r, (350, 350), (350, 350)), 40)),
        Kernel(heat_3d, lambda r: (r.normal(size=(50, 50, 50)), 40)),
        Kernel(maxwell_2d, lambda r: _normal(r, (200, 240), (200, 240), (200, 240), 60)),
        Kernel(forward_substitution, lambda r: (np.tril(_positive_definite(r, 1000)), *_normal(r, 1000, 1000))),
        Kernel(cholesky, lambda r: (_positive_definite(r, 300),)),
        Kernel(lu, lambda r: (_positive_definite(r, 300),)),
        Kernel(gram_schmidt, lambda r: (r.normal(size=(200, 240)), np.zeros((200, 200)))),
        Kernel(normal_equations, lambda r: _normal(r, (1400, 1600), 1600)),
        Kernel(rank_two_update, lambda r: _normal(r, (1000, 1000), (2, 1000), (2, 1000), 1000, 1000, 1000)),
        Kernel(correlation, lambda r: _normal(r, (600, 240))),
        Kernel(edit_distance, lambda r: (r.integers(4, size=500), r.integers(4, size=600))),
        Kernel(shortest_paths, lambda r: (r.integers(1, 1000, (200, 200)).astype(np.int32),)),
        Kernel(softmax, lambda r: (r.normal(size=(2000, 256)).astype(np.float32),)),
        Kernel(n_body, lambda r: (*_normal(r, (200, 3), (200, 3)), r.uniform(0.5, 1.5, 200), 10)),
        Kernel(mandelbrot, lambda r: (_plane(200), 40)),
    ]
}
