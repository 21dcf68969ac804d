"""PyDMD: dynamic mode decomposition."""

import numpy as np
from packages import at
from pydmd import DMD, DMDc, utils

RNG = np.random.default_rng(0)
X, T = np.linspace(-2.0, 2.0, 8)[:, None], np.linspace(0.0, 3.0, 14)
NOISE, CONTROL = 0.01 * RNG.normal(size=(8, 14)), RNG.normal(size=(1, 13))


def _snapshots(p):
    return np.exp(-p[0] * T) * (np.cos(p[1] * T) / np.cosh(X) + np.sin(p[1] * T) * np.tanh(X)) + NOISE


@at(0.3, 2.3)
def eigenvalues(p):
    return np.abs(DMD(svd_rank=2).fit(_snapshots(p)).eigs).sum()


@at(0.3, 2.3)
def reconstruction(p):
    return np.sum(DMD(svd_rank=2).fit(_snapshots(p)).reconstructed_data.real ** 2)


@at(0.3, 2.3)
def with_control(p):
    model = DMDc(svd_rank=2)
    model.fit(_snapshots(p), CONTROL)
    return np.abs(model.eigs).sum()


@at(0.3, 2.3)
def truncated_spectrum(p):
    return utils.compute_svd(utils.pseudo_hankel_matrix(_snapshots(p), 2), 2)[1].sum()
