import topology


def test_the_beam_becomes_several_times_stiffer(tmp_path):
    density, history = topology.optimise(topology.Beam(10, 30, 1.5), 25)
    assert history[-1] < history[0] / 3 and abs(density.mean() - topology.VOLUME) < 0.01
    topology.plot(density, history, tmp_path / "plot.png")
