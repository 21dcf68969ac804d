"""POT: greedy scaling of a transport plan."""

import ot

from packages import at


@at(0.4, 1.0)
def greedy_plan(p):
    return ot.bregman.greenkhorn([p[0], 1 - p[0]], [0.5, 0.5], [[0.0, p[1]], [1.0, 0.0]], 1, stopThr=1e-14)[0, 0]
