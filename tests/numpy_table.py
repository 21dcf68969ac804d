import numpy as np

_random = np.random.default_rng(3)
INPUTS = {
    "v": np.array([1.37, 0.62, 2.11, 0.93, 1.74, 0.41]),
    "w": np.array([-1.23, 0.57, 1.91, -0.34, 2.46, -2.08]),
    "m": _random.normal(size=(3, 4)),
    "q": _random.normal(size=(4, 4)),
    "t": _random.normal(size=(2, 3, 4)),
    "z": np.array(0.83),
    "s": np.float64(1.618),
    "p": 0.7312,
    "f": np.array([0.5, -1.25, 2.0, 3.5, -0.75, 1.5], np.float32),
    "n": np.array([1.5, np.nan, np.inf, -2.0, -np.inf, 0.0]),
    "e": np.zeros(0),
    "e2": np.zeros((0, 3)),
    "i": np.array([3, -2, 1, 0, 3]),
    "u": np.array([7, 200, 0, 93], np.uint8),
    "b": np.array([False, True, True, False, True, False]),
    "k": 2,
    "j": -3,
}
