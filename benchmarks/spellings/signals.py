"""Signals, images, time series and prices."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_RNG = np.random.default_rng(2)
TAPS, STENCIL = np.hanning(31), _RNG.normal(size=(3, 3))
TIMES, FREQUENCIES = np.sort(_RNG.uniform(0, 100, 500)), np.linspace(0.1, 3, 100)
COEFFICIENTS = 1 / np.arange(1.0, 13)
KNOTS, POINTS = np.linspace(0, 1, 200) ** 2, _RNG.uniform(0.01, 0.99, 20_000)
CASH = _RNG.uniform(0, 1, (500, 60))


class Filter:
    shape = (20_000,)

    def loops(x):
        y = np.zeros(len(x) - len(TAPS) + 1)
        for i in range(len(y)):
            for k in range(len(TAPS)):
                y[i] += TAPS[k] * x[i + k]
        return y

    def slices(x):
        return np.array([TAPS @ x[i : i + len(TAPS)] for i in range(len(x) - len(TAPS) + 1)])

    def arrays(x):
        return np.correlate(x, TAPS, "valid")


class RollingSpread:
    shape = (10_000,)

    def loops(x):
        spread = np.empty(len(x) - 19)
        for i in range(len(spread)):
            mean = sum(x[i + k] for k in range(20)) / 20
            spread[i] = np.sqrt(sum((x[i + k] - mean) ** 2 for k in range(20)) / 20)
        return spread

    def slices(x):
        spread = np.empty(len(x) - 19)
        for i in range(len(spread)):
            spread[i] = x[i : i + 20].std()
        return spread

    def arrays(x):
        return sliding_window_view(x, 20).std(axis=1)


class Autocorrelation:
    shape = (5000,)

    def loops(x):
        found = np.zeros(50)
        for lag in range(50):
            for t in range(len(x) - lag):
                found[lag] += x[t] * x[t + lag]
        return found

    def slices(x):
        return np.array([np.sum(x[: len(x) - lag] * x[lag:]) for lag in range(50)])

    def arrays(x):
        return np.correlate(np.pad(x, (0, 49)), x, "valid")


class ImageFilter:
    shape = (200, 200)

    def loops(x):
        y = np.zeros((x.shape[0] - 2, x.shape[1] - 2))
        for i in range(y.shape[0]):
            for j in range(y.shape[1]):
                for a in range(3):
                    for b in range(3):
                        y[i, j] += STENCIL[a, b] * x[i + a, j + b]
        return y

    def slices(x):
        n, m = x.shape[0] - 2, x.shape[1] - 2
        y = np.zeros((n, m))
        for a in range(3):
            for b in range(3):
                y += STENCIL[a, b] * x[a : a + n, b : b + m]
        return y

    def arrays(x):
        return np.einsum("ijab,ab->ij", sliding_window_view(x, (3, 3)), STENCIL)


class Pooling:
    shape = (300, 300)

    def loops(x):
        y = np.empty((x.shape[0] // 2, x.shape[1] // 2))
        for i in range(y.shape[0]):
            for j in range(y.shape[1]):
                y[i, j] = max(x[2 * i, 2 * j], x[2 * i, 2 * j + 1], x[2 * i + 1, 2 * j], x[2 * i + 1, 2 * j + 1])
        return y

    def slices(x):
        return np.maximum(np.maximum(x[::2, ::2], x[::2, 1::2]), np.maximum(x[1::2, ::2], x[1::2, 1::2]))

    def arrays(x):
        return x.reshape(x.shape[0] // 2, 2, x.shape[1] // 2, 2).max(axis=(1, 3))


class Periodogram:
    shape = (500,)

    def loops(x):
        power = np.empty(len(FREQUENCIES))
        for k, w in enumerate(FREQUENCIES):
            re = im = 0.0
            for t, y in zip(TIMES, x):
                re += y * np.cos(w * t)
                im += y * np.sin(w * t)
            power[k] = re * re + im * im
        return power

    def slices(x):
        return np.array([(x @ np.cos(w * TIMES)) ** 2 + (x @ np.sin(w * TIMES)) ** 2 for w in FREQUENCIES])

    def arrays(x):
        return np.abs(np.exp(1j * np.outer(FREQUENCIES, TIMES)) @ x) ** 2


class Polynomial:
    shape = (30_000,)

    def loops(x):
        y = np.zeros_like(x)
        for i in range(len(x)):
            for c in COEFFICIENTS:
                y[i] = y[i] * x[i] + c
        return y

    def slices(x):
        y = np.zeros_like(x)
        for c in COEFFICIENTS:
            y[:] = y * x + c
        return y

    def arrays(x):
        return np.polyval(COEFFICIENTS, x)


class Lookup:
    shape = (200,)

    def loops(x):
        y = np.empty(len(POINTS))
        for n, t in enumerate(POINTS):
            low, high = 0, len(KNOTS) - 1
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if KNOTS[middle] <= t else (low, middle)
            y[n] = x[low] + (x[high] - x[low]) * (t - KNOTS[low]) / (KNOTS[high] - KNOTS[low])
        return y

    def slices(x):
        cell = np.searchsorted(KNOTS, POINTS) - 1
        slopes = (x[1:] - x[:-1]) / (KNOTS[1:] - KNOTS[:-1])
        return x[cell] + slopes[cell] * (POINTS - KNOTS[cell])

    def arrays(x):
        return np.interp(POINTS, KNOTS, x)


class Drawdown:
    shape = (100, 500)

    def loops(x):
        worst = np.zeros(len(x))
        for path in range(len(x)):
            level, peak = 0.0, -np.inf
            for t in range(x.shape[1]):
                level += x[path, t] - 0.55
                peak = max(peak, level)
                worst[path] = max(worst[path], peak - level)
        return worst

    def slices(x):
        level, peak, worst = np.zeros(len(x)), np.full(len(x), -np.inf), np.zeros(len(x))
        for t in range(x.shape[1]):
            level += x[:, t] - 0.55
            peak = np.maximum(peak, level)
            worst = np.maximum(worst, peak - level)
        return worst

    def arrays(x):
        level = np.cumsum(x - 0.55, axis=1)
        return np.max(np.maximum.accumulate(level, axis=1) - level, axis=1)


class BinomialTree:
    shape = (600,)

    def loops(x):
        v = x.copy()
        for level in range(len(x) - 1, 0, -1):
            for i in range(level):
                v[i] = max(0.48 * v[i] + 0.51 * v[i + 1], 0.9 * x[i])
        return v[0]

    def slices(x):
        v = x.copy()
        for level in range(len(x) - 1, 0, -1):
            v[:level] = np.maximum(0.48 * v[:level] + 0.51 * v[1 : level + 1], 0.9 * x[:level])
        return v[0]

    def arrays(x):
        v = x
        while len(v) > 1:
            v = np.maximum(0.48 * v[:-1] + 0.51 * v[1:], 0.9 * x[: len(v) - 1])
        return v[0]


class Discounting:
    shape = (500, 60)

    def loops(x):
        prices = np.zeros(len(x))
        for scenario in range(len(x)):
            factor = 1.0
            for year in range(x.shape[1]):
                factor /= 1 + 0.05 * x[scenario, year]
                prices[scenario] += factor * CASH[scenario, year]
        return prices

    def slices(x):
        prices = np.zeros(len(x))
        for year in reversed(range(x.shape[1])):
            prices = (prices + CASH[:, year]) / (1 + 0.05 * x[:, year])
        return prices

    def arrays(x):
        return np.sum(CASH / np.cumprod(1 + 0.05 * x, axis=1), axis=1)
