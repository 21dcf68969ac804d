"""The simulated Greeks of a European call are those of Black and Scholes."""

import numpy as np
import option_greeks as option
from numpy.testing import assert_allclose


def test_the_simulation_finds_the_greeks(tmp_path):
    spots = np.array([90.0, 100.0, 120.0])
    simulated = option.greeks(option.simulate, spots, 50_000)
    assert_allclose(simulated[:, 0], option.greeks(option.black_scholes, spots)[:, 0], rtol=0.04)
    assert np.all(simulated[:, 1, 0] < simulated[:, 0, 0])
    option.plot(spots, simulated, tmp_path / "greeks.png")
    assert (tmp_path / "greeks.png").read_bytes().startswith(b"\x89PNG")
