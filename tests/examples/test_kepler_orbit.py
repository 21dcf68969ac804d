"""The Taylor integrator keeps its energy, and comes back to where it began."""

import kepler_orbit
import numpy as np
from numpy.testing import assert_allclose


def test_a_hundred_orbits_keep_their_energy(tmp_path):
    times, states = kepler_orbit.orbit(periods=100)
    assert kepler_orbit.energy_errors(states).max() < 1e-12
    assert_allclose(states[-1], states[0], atol=1e-7)
    steps = np.diff(times)[:-1]
    assert steps.max() > 30 * steps.min()
    kepler_orbit.plot(times, states, tmp_path / "orbit.png")
    assert (tmp_path / "orbit.png").read_bytes().startswith(b"\x89PNG")
