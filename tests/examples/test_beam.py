"""The beam example trains to the exact solution."""

import beam


def test_the_network_finds_the_deflection(tmp_path):
    weights, losses = beam.train(iterations=400)
    assert losses[-1] < 1e-3 * losses[0]
    assert beam.relative_error(weights) < 5e-3
    beam.plot(weights, losses, tmp_path / "beam.png")
    assert (tmp_path / "beam.png").read_bytes().startswith(b"\x89PNG")
