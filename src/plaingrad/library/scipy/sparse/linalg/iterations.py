"""Krylov methods, staged from source. Each gives the solution and SciPy's `info`, and is never differentiated."""

# mypy: allow-untyped-defs, allow-untyped-calls
from __future__ import annotations

import numpy as np


def norm(v):
    return np.sqrt(np.vdot(v, v).real)


def conjugate_gradients(apply, precondition, b, x, tolerance, most, restart):
    """The method of Hestenes and Stiefel."""
    r, direction, previous = b - apply(x), np.zeros_like(b), b.dtype.type(1)
    for _ in range(most):
        if norm(r) <= tolerance:
            return x, 0
        z = precondition(r)
        energy = np.vdot(r, z)
        direction = z + energy / previous * direction
        image = apply(direction)
        step = energy / np.vdot(direction, image)
        x, r, previous = x + step * direction, r - step * image, energy
    return x, most


def stabilised_biconjugate_gradients(apply, precondition, b, x, tolerance, most, restart):
    """Van der Vorst's Bi-CGSTAB. Sparse cotangents often break it down, so it then restarts with a dense shadow."""
    r = b - apply(x)
    shadow, direction, image = r.copy(), np.zeros_like(b), np.zeros_like(b)
    previous = alpha = omega = one = b.dtype.type(1)
    for k in range(most):
        if norm(r) <= tolerance:
            return x, 0
        overlap = np.vdot(shadow, r)
        direction = r + overlap / previous * alpha / omega * (direction - omega * image)
        y = precondition(direction)
        image = apply(y)
        divisor = np.vdot(shadow, image)
        if not (abs(overlap) > np.finfo(b.dtype).eps * norm(shadow) * norm(r) and 0 < abs(divisor) < np.inf):
            shadow = r + norm(r) * np.cos(np.arange(k, k + len(b)) ** 2).astype(b.dtype)
            direction, image, previous, alpha, omega = np.zeros_like(b), np.zeros_like(b), one, one, one
            continue
        alpha, previous = overlap / divisor, overlap
        x, r = x + alpha * y, r - alpha * image
        if norm(r) <= tolerance:
            return x, 0
        z = precondition(r)
        t = apply(z)
        omega = np.vdot(t, r) / np.vdot(t, t)
        x, r = x + omega * z, r - omega * t
    return x, most


def minimal_residuals(apply, precondition, b, x, tolerance, most, restart):
    """Saad and Schultz's restarted GMRES, preconditioned on the left. The true residual decides when to stop."""
    cycles = 0
    while True:
        r = b - apply(x)
        size = norm(r)
        if size <= tolerance or cycles >= most or size != size:
            return x, 0 if size <= tolerance else most
        x, cycles = x + _cycle(apply, precondition, precondition(r), tolerance / size, restart), cycles + 1


def _cycle(apply, precondition, r, reduction, length):
    """Arnoldi's process by modified Gram-Schmidt, with Givens rotations that keep its matrix triangular."""
    basis, triangle = np.zeros((length + 1, len(r)), r.dtype), np.zeros((length, length + 1), r.dtype)
    cosines, sines, target = np.zeros(length, r.dtype), np.zeros(length, r.dtype), np.zeros(length + 1, r.dtype)
    size, count = norm(r), 0
    basis[0], target[0] = r / size, size
    for j in range(length):
        w = precondition(apply(basis[j].copy()))
        for i in range(j + 1):
            triangle[j, i] = np.vdot(basis[i], w)
            w = w - triangle[j, i] * basis[i]
        below = norm(w)
        for i in range(j):
            upper, lower = triangle[j, i], triangle[j, i + 1]
            triangle[j, i] = np.conj(cosines[i]) * upper + sines[i] * lower
            triangle[j, i + 1] = cosines[i] * lower - sines[i] * upper
        pivot = np.hypot(np.abs(triangle[j, j]), below)
        if pivot == 0:
            break
        cosines[j], sines[j], count = triangle[j, j] / pivot, below / pivot, j + 1
        triangle[j, j], target[j + 1], target[j] = pivot, -sines[j] * target[j], np.conj(cosines[j]) * target[j]
        if np.abs(target[j + 1]) <= reduction * size:
            break
        basis[j + 1] = w / below
    step = np.zeros_like(r)
    for j in range(count - 1, -1, -1):
        weight = target[j] / triangle[j, j]
        step += weight * basis[j]
        for i in range(j):
            target[i] -= weight * triangle[j, i]
    return step
