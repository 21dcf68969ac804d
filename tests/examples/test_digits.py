"""The network of the example learns to read digits."""

import digits


def test_the_network_reads_held_out_digits(tmp_path):
    images, held_images, labels, held_labels = digits.load()
    layers, history = digits.train(images, held_images, labels, held_labels)
    assert history[-1] > 0.95
    digits.plot(layers, history, held_images, held_labels, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 10_000
