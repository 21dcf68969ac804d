"""Statistics and machine learning."""

import numpy as np
import scipy.special

_RNG = np.random.default_rng(3)
SAMPLES, GRID = _RNG.uniform(0, 1, (2000, 8)), np.linspace(0, 1, 100)
FEATURES, OUTCOMES = _RNG.normal(size=(5000, 20)), _RNG.integers(0, 2, 5000).astype(float)
LABELS = _RNG.integers(0, 10, 5000)
EMISSIONS, SYMBOLS = _RNG.uniform(0.1, 1, (12, 5)), _RNG.integers(0, 5, 1000)


class Density:
    shape = (1000,)

    def loops(x):
        density = np.zeros(len(GRID))
        for g in range(len(GRID)):
            for i in range(len(x)):
                density[g] += np.exp(-0.5 * ((GRID[g] - x[i]) / 0.1) ** 2) / len(x)
        return density

    def slices(x):
        density = np.zeros(len(GRID))
        for sample in x:
            density += np.exp(-0.5 * ((GRID - sample) / 0.1) ** 2)
        return density / len(x)

    def arrays(x):
        return np.exp(-0.5 * ((GRID[:, None] - x) / 0.1) ** 2).mean(axis=1)


class LogisticLoss:
    shape = (20,)

    def loops(x):
        loss = 0.0
        for i in range(len(FEATURES)):
            z = 0.0
            for j in range(len(x)):
                z += FEATURES[i, j] * x[j]
            loss += np.log1p(np.exp(z)) - OUTCOMES[i] * z
        return loss

    def slices(x):
        return sum(np.log1p(np.exp(row @ x)) - y * (row @ x) for row, y in zip(FEATURES, OUTCOMES))

    def arrays(x):
        z = FEATURES @ x
        return np.sum(np.log1p(np.exp(z)) - OUTCOMES * z)


class CrossEntropy:
    shape = (5000, 10)

    def loops(x):
        losses = np.empty(len(x))
        for i in range(len(x)):
            top, total = x[i, 0], 0.0
            for k in range(1, x.shape[1]):
                top = max(top, x[i, k])
            for k in range(x.shape[1]):
                total += np.exp(x[i, k] - top)
            losses[i] = top + np.log(total) - x[i, LABELS[i]]
        return losses

    def slices(x):
        losses = np.empty(len(x))
        for i in range(len(x)):
            shifted = x[i] - x[i].max()
            losses[i] = np.log(np.exp(shifted).sum()) - shifted[LABELS[i]]
        return losses

    def arrays(x):
        return scipy.special.logsumexp(x, axis=1) - x[np.arange(len(x)), LABELS]


class Inertia:
    shape = (16, 8)

    def loops(x):
        nearest = np.full(len(SAMPLES), np.inf)
        for i in range(len(SAMPLES)):
            for c in range(len(x)):
                distance = 0.0
                for k in range(x.shape[1]):
                    distance += (SAMPLES[i, k] - x[c, k]) ** 2
                if distance < nearest[i]:
                    nearest[i] = distance
        return nearest

    def slices(x):
        nearest = np.full(len(SAMPLES), np.inf)
        for centre in x:
            nearest = np.minimum(nearest, ((SAMPLES - centre) ** 2).sum(axis=1))
        return nearest

    def arrays(x):
        return ((SAMPLES[:, None, :] - x) ** 2).sum(axis=2).min(axis=1)


class Covariance:
    shape = (500, 40)

    def loops(x):
        (n, m), mean = x.shape, x.mean(axis=0)
        cov = np.zeros((m, m))
        for a in range(m):
            for b in range(m):
                for i in range(n):
                    cov[a, b] += (x[i, a] - mean[a]) * (x[i, b] - mean[b])
        return cov / (n - 1)

    def slices(x):
        cov, mean = np.zeros((x.shape[1], x.shape[1])), x.mean(axis=0)
        for row in x:
            cov += np.outer(row - mean, row - mean)
        return cov / (len(x) - 1)

    def arrays(x):
        return np.cov(x, rowvar=False)


class HiddenMarkov:
    shape = (12, 12)

    def loops(x):
        n, likelihood = len(x), 0.0
        belief = np.full(n, 1 / n)
        for symbol in SYMBOLS:
            new, total = np.zeros(n), 0.0
            for j in range(n):
                for i in range(n):
                    new[j] += belief[i] * x[i, j] * EMISSIONS[j, symbol]
                total += new[j]
            for j in range(n):
                belief[j] = new[j] / total
            likelihood += np.log(total)
        return likelihood

    def slices(x):
        beliefs, totals = np.full((len(SYMBOLS) + 1, len(x)), 1 / len(x)), np.empty(len(SYMBOLS))
        for t in range(len(SYMBOLS)):
            for j in range(len(x)):
                beliefs[t + 1, j] = np.sum(beliefs[t] * x[:, j]) * EMISSIONS[j, SYMBOLS[t]]
            totals[t] = beliefs[t + 1].sum()
            beliefs[t + 1] /= totals[t]
        return np.log(totals).sum()

    def arrays(x):
        belief, likelihood = np.full(len(x), 1 / len(x)), 0.0
        for symbol in SYMBOLS:
            belief = (belief @ x) * EMISSIONS[:, symbol]
            belief, likelihood = belief / belief.sum(), likelihood + np.log(belief.sum())
        return likelihood


class Sinkhorn:
    shape = (100, 100)

    def loops(x):
        plan = np.exp(-3 * x)
        for _ in range(15):
            for i in range(len(x)):
                total = sum(plan[i, j] for j in range(len(x)))
                for j in range(len(x)):
                    plan[i, j] /= total
            for j in range(len(x)):
                total = sum(plan[i, j] for i in range(len(x)))
                for i in range(len(x)):
                    plan[i, j] /= total
        return plan

    def slices(x):
        plan = np.exp(-3 * x)
        for _ in range(15):
            for i in range(len(x)):
                plan[i] /= plan[i].sum()
            for j in range(len(x)):
                plan[:, j] /= plan[:, j].sum()
        return plan

    def arrays(x):
        plan = np.exp(-3 * x)
        for _ in range(15):
            plan = plan / plan.sum(axis=1, keepdims=True)
            plan = plan / plan.sum(axis=0)
        return plan
