"""The minimum cut is the cheapest of all cuts."""

import itertools

import numpy as np
import pytest

from plaingrad.transforms.reverse.max_flow import SINK, SOURCE, Network


@pytest.mark.parametrize("seed", range(20))
def test_no_cut_is_cheaper(seed):
    rng, inner = np.random.default_rng(seed), range(7)
    pairs = itertools.product([SOURCE, *inner], [*inner, SINK])
    links = {(tail, head): int(rng.integers(1, 9)) for tail, head in pairs if tail != head and rng.random() < 0.4}
    network = Network()
    for (tail, head), capacity in links.items():
        network.link(tail, head, capacity)

    def price(side):
        return sum(capacity for (tail, head), capacity in links.items() if head in side and tail not in side)

    sides = [{SINK, *chosen} for count in range(8) for chosen in itertools.combinations(inner, count)]
    assert price(network.sink_side()) == min(map(price, sides))
