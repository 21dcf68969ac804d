"""The Dask example gives the responses of plain Python, and their derivatives."""

import dask_sweep
import numpy as np
from distributed import Client
from numpy.testing import assert_allclose


def test_the_sweep_agrees_with_plain_python(tmp_path):
    frequencies, forces = np.linspace(0.5, 1.5, 7), np.linspace(0.05, 0.3, 5)
    with Client(
        processes=False, protocol="tcp://", n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        responses, derivatives = dask_sweep.sweep(client, frequencies, forces, chunks=3)

    def plain(change):
        return dask_sweep.response(dask_sweep.DAMPING + change, frequencies, forces[:, None])

    assert_allclose(responses, plain(0))
    assert_allclose(derivatives, (plain(1e-6) - plain(-1e-6)) / 2e-6, rtol=1e-5)
    dask_sweep.plot(frequencies, forces, responses, derivatives, tmp_path / "sweep.png")
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
