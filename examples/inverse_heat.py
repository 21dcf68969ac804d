"""Finds the conductivity of a plate, cell by cell, from temperatures measured as it cools.

The simulation is a stencil that writes in place. One call of `pg.value_and_grad` gives the slope of the misfit in
all 1,024 conductivities, for which finite differences would run the simulation 1,024 times.
"""

import numpy as np
import scipy.optimize
from matplotlib.figure import Figure
from tqdm import tqdm

import plaingrad as pg

CELLS, READINGS, STEPS_BETWEEN = 32, 8, 15
NOISE, SMOOTHING = 0.002, 0.1


def cool(conductivity, start):
    """The temperatures at each reading. The rim of the plate is held at its starting temperature."""
    u = start.copy()
    across = 0.5 * (conductivity[:, 1:] + conductivity[:, :-1])
    down = 0.5 * (conductivity[1:] + conductivity[:-1])
    readings = []
    for _ in range(READINGS):
        for _ in range(STEPS_BETWEEN):
            east, south = across * np.diff(u, axis=1), down * np.diff(u, axis=0)
            u[1:-1, 1:-1] += np.diff(east[1:-1], axis=1) + np.diff(south[:, 1:-1], axis=0)
        readings.append(u.copy())
    return np.array(readings)


def misfit(flat, start, measured):
    conductivity = flat.reshape(CELLS, CELLS)
    roughness = np.sum(np.diff(conductivity, axis=0) ** 2) + np.sum(np.diff(conductivity, axis=1) ** 2)
    return np.sum((cool(conductivity, start) - measured) ** 2) + SMOOTHING * roughness


def experiment():
    """A plate with one good and one poor patch, its starting temperatures, and noisy readings."""
    y, x = np.mgrid[0 : 1 : CELLS * 1j, 0 : 1 : CELLS * 1j]
    truth = 0.1 + 0.1 * np.exp(-40 * ((x - 0.3) ** 2 + (y - 0.65) ** 2))
    truth -= 0.07 * np.exp(-40 * ((x - 0.7) ** 2 + (y - 0.3) ** 2))
    start = np.sin(4 * np.pi * x) * np.sin(3 * np.pi * y) + np.cos(5 * np.pi * (x + y))
    clean = cool(truth, start)
    return truth, start, clean + np.random.default_rng(0).normal(0, NOISE, clean.shape)


def recover(start, measured, iterations=150):
    with tqdm(total=iterations, desc="fitting") as bar:
        found = scipy.optimize.minimize(
            pg.value_and_grad(misfit),
            np.full(CELLS * CELLS, 0.1),
            args=(start, measured),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0.01, 0.24)] * CELLS**2,  # The scheme is stable below 0.25.
            callback=lambda _: bar.update(),
            options={"maxiter": iterations},
        )
    return found.x.reshape(CELLS, CELLS)


def plot(truth, found, path):
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, field, title in zip(panels, (truth, found), ("true", "recovered")):
        image = axes.imshow(field, vmin=0.03, vmax=0.2, origin="lower")
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="conductivity")
    figure.savefig(path, dpi=120)


def main():
    truth, start, measured = experiment()
    found = recover(start, measured)
    print(f"relative error of the conductivity: {np.linalg.norm(found - truth) / np.linalg.norm(truth):.2%}")
    plot(truth, found, "inverse_heat.png")
    print("saved inverse_heat.png")


if __name__ == "__main__":
    main()
