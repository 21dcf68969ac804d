"""The inverse heat problem of the example finds its conductivity."""

import inverse_heat
import numpy as np


def test_the_conductivity_is_recovered(tmp_path):
    truth, start, measured = inverse_heat.experiment()
    found = inverse_heat.recover(start, measured)
    assert np.linalg.norm(found - truth) < 0.1 * np.linalg.norm(truth - 0.1)
    inverse_heat.plot(truth, found, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 5_000
