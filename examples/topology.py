"""Finds the stiffest shape for a beam that may fill only part of its box, by topology optimisation (SIMP).

    python examples/topology.py [topology.png]

The compliance assembles a sparse stiffness matrix and calls `spsolve`. `pg.value_and_grad` gives its slope in the
density of every element, through the filter too, for one more solve with the same factors.
"""

import itertools
import sys

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import plaingrad as pg

VOLUME, PENALTY, VOID, POISSON = 0.45, 3, 1e-6, 0.3
CORNERS = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])  # Of an element, as steps down and across.


def element_stiffness():
    """Of a bilinear unit square in plane stress, by Gauss's rule."""
    elasticity = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]]) / (1 - POISSON**2)
    (down, across), stiffness = 2 * CORNERS.T - 1, np.zeros((8, 8))
    for y, x in itertools.product([-(3**-0.5), 3**-0.5], repeat=2):
        strain = np.zeros((3, 8))
        strain[0, ::2] = strain[2, 1::2] = across * (1 + down * y) / 2
        strain[1, 1::2] = strain[2, ::2] = down * (1 + across * x) / 2
        stiffness += strain.T @ elasticity @ strain / 4
    return stiffness


class Beam:
    """The right half of a beam that rests on its ends and is loaded in the middle."""

    def __init__(self, height=40, width=120, radius=2.5):
        nodes = np.arange((height + 1) * (width + 1)).reshape(height + 1, width + 1)
        corners = np.stack([nodes[i : i + height, j : j + width].ravel() for i, j in CORNERS], axis=1)
        freedoms = (2 * corners[:, :, None] + [0, 1]).reshape(-1, 8)
        self.shape, self.element = (height, width), element_stiffness()
        self.rows, self.columns = np.repeat(freedoms, 8, axis=1).ravel(), np.tile(freedoms, 8).ravel()
        self.load = np.zeros(2 * nodes.size)
        self.load[1] = 1
        self.free = np.setdiff1d(np.arange(2 * nodes.size), [*2 * nodes[:, 0], 2 * nodes[-1, -1] + 1])
        # Each density is a mean over its neighbours, which rules out checkerboards.
        offsets = np.arange(-int(radius), int(radius) + 1)
        lines = [sp.diags_array(radius - abs(offsets), offsets=offsets, shape=(n, n)) for n in self.shape]
        weights = sp.kron(*lines, format="csr")
        self.filter = sp.diags_array(1 / weights.sum(axis=1)) @ weights


def compliance(design, beam):
    stiffness = VOID + (beam.filter @ design) ** PENALTY
    entries = np.outer(stiffness, beam.element).ravel()
    matrix = sp.coo_array((entries, (beam.rows, beam.columns)), shape=(len(beam.load),) * 2).tocsc()
    load = beam.load[beam.free]
    return load @ spsolve(matrix[beam.free][:, beam.free], load)


def improved(design, slope):
    """A step of the optimality criteria method, whose multiplier is bisected until the volume is right."""
    low, high = 1e-9, 1e9
    while high > low * (1 + 1e-6):
        multiplier = np.sqrt(low * high)
        wanted = design * np.sqrt(np.maximum(-slope, 0) / multiplier)
        new = np.clip(np.clip(wanted, design - 0.2, design + 0.2), 0, 1)
        low, high = (multiplier, high) if new.mean() > VOLUME else (low, multiplier)
    return new


def optimise(beam, iterations=80):
    """The densities, and the compliance before each iteration."""
    design, history = np.full(np.prod(beam.shape), VOLUME), []
    with_slope = pg.value_and_grad(compliance)
    for _ in range(iterations):
        value, slope = with_slope(design, beam)
        design = improved(design, slope)
        history.append(value)
    return (beam.filter @ design).reshape(beam.shape), history


def plot(density, history, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    shape, progress = figure.subplots(2, 1)
    shape.imshow(np.hstack([density[:, ::-1], density]), cmap="gray_r", vmin=0, vmax=1)
    shape.set(title=f"The beam, with {VOLUME:.0%} of its box filled", xticks=[], yticks=[])
    progress.plot(history)
    progress.set(xlabel="iteration", ylabel="compliance", ylim=(0, None))
    figure.savefig(path)


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "topology.png"
    density, history = optimise(Beam())
    print(f"the compliance fell from {history[0]:.0f} to {history[-1]:.0f}")
    plot(density, history, path)
    print(f"wrote {path}")
