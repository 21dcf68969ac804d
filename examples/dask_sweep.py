"""Sweeps a driven pendulum over frequency and force on a Dask cluster, with the slope of each response in the damping.

    python examples/dask_sweep.py [dask_sweep.png] [scheduler address]

`pg.vmap` of Dask arrays is lazy. Each worker compiles the function once, and then makes one call for each chunk.
"""

import sys

import dask.array as da
import numpy as np
from distributed import Client, as_completed, futures_of
from tqdm import tqdm

import plaingrad as pg

DAMPING = 0.3
PERIODS, STEPS = 40, 100


def response(damping, frequency, force):
    """The root mean square of the speed, over the second half of a run that starts at rest."""
    step = 2 * np.pi / frequency / STEPS
    angle, speed, squares = 0.0, 0.0, 0.0
    for i in range(PERIODS * STEPS):
        speed += step * (force * np.cos(2 * np.pi * i / STEPS) - np.sin(angle) - damping * speed)
        angle += step * speed
        if i >= PERIODS * STEPS // 2:
            squares += speed**2
    return np.sqrt(squares / (PERIODS * STEPS // 2))


def sweep(client, frequencies, forces, chunks=32):
    """The response and its slope in the damping, each with a row for each force."""
    grid = [axis.ravel() for axis in np.meshgrid(frequencies, forces)]
    batches = [da.from_array(axis, chunks=-(-axis.size // chunks)) for axis in grid]
    lazy = pg.vmap(pg.value_and_grad(response), in_axes=(None, 0, 0))(DAMPING, *batches)
    running = client.persist(da.stack(lazy))
    futures = futures_of(running)
    for _ in tqdm(as_completed(futures), total=len(futures), desc="chunks", disable=None):
        pass
    return running.compute().reshape(2, len(forces), len(frequencies))


def plot(frequencies, forces, responses, slopes, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    figure.colorbar(left.pcolormesh(frequencies, forces, responses), label="RMS speed")
    left.set(title="Response", xlabel="driving frequency", ylabel="driving force")
    steepest = np.quantile(slopes, 0.01)
    mesh = right.pcolormesh(frequencies, forces, slopes, cmap="magma", vmin=steepest, vmax=0)
    figure.colorbar(mesh, label="d response / d damping", extend="min")
    right.set(title="Where damping helps most", xlabel="driving frequency")
    figure.savefig(path)


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "dask_sweep.png"
    frequencies, forces = np.linspace(0.5, 1.5, 400), np.linspace(0.01, 0.5, 250)
    with Client(sys.argv[2]) if len(sys.argv) > 2 else Client(n_workers=2, threads_per_worker=1) as client:
        responses, slopes = sweep(client, frequencies, forces)
    plot(frequencies, forces, responses, slopes, path)
    print(f"wrote {path}")
