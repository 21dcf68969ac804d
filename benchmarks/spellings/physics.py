"""Fields, particles, meshes and reactions."""

import numpy as np
import scipy.linalg

_RNG = np.random.default_rng(1)
TRIANGLES = (_RNG.integers(0, 5000, (10_000, 1)) + np.array([0, 1, 7])) % 5000
SPRINGS = (_RNG.integers(0, 5000, (20_000, 1)) + np.array([0, 13])) % 5000
ORDERS = _RNG.integers(0, 3, (300, 40)).astype(float)
CONTACTS = _RNG.uniform(0, 0.02, (100, 100))
LOWER = np.tril(_RNG.uniform(0, 0.005, (400, 400))) + np.eye(400)


class Diffusion:
    shape = (2000,)

    def loops(x):
        u, new = x.copy(), x.copy()
        for _ in range(100):
            for i in range(1, len(u) - 1):
                new[i] = u[i] + 0.2 * (u[i - 1] - 2 * u[i] + u[i + 1])
            u, new = new, u
        return u

    def slices(x):
        u = x.copy()
        for _ in range(100):
            u[1:-1] += 0.2 * (u[:-2] - 2 * u[1:-1] + u[2:])
        return u

    def arrays(x):
        for _ in range(100):
            x = x + 0.2 * np.pad(np.diff(x, 2), 1)
        return x


class Membrane:
    shape = (100, 100)

    def loops(x):
        u, v = x.copy(), np.zeros_like(x)
        for _ in range(20):
            for i in range(1, u.shape[0] - 1):
                for j in range(1, u.shape[1] - 1):
                    v[i, j] += 0.1 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])
            for i in range(u.shape[0]):
                for j in range(u.shape[1]):
                    u[i, j] += v[i, j]
        return u

    def slices(x):
        u, v = x.copy(), np.zeros_like(x)
        for _ in range(20):
            v[1:-1, 1:-1] += 0.1 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
            u += v
        return u

    def arrays(x):
        v = np.zeros_like(x)
        for _ in range(20):
            v = v + 0.1 * np.pad(np.diff(x, 2, axis=0)[:, 1:-1] + np.diff(x, 2, axis=1)[1:-1], 1)
            x = x + v
        return x


class Burgers:
    shape = (2000,)

    def loops(x):
        u, n = x - 0.5, len(x)
        for _ in range(50):
            new = np.empty(n)
            for i in range(n):
                slope = u[i] - u[i - 1] if u[i] > 0 else u[(i + 1) % n] - u[i]
                new[i] = u[i] - 0.3 * u[i] * slope
            u = new
        return u

    def slices(x):
        u = x - 0.5
        for _ in range(50):
            ghosts = np.concatenate([u[-1:], u, u[:1]])
            u = u - 0.3 * u * np.where(u > 0, ghosts[1:-1] - ghosts[:-2], ghosts[2:] - ghosts[1:-1])
        return u

    def arrays(x):
        u = x - 0.5
        for _ in range(50):
            u = u - 0.3 * u * np.where(u > 0, u - np.roll(u, 1), np.roll(u, -1) - u)
        return u


class AllenCahn:
    shape = (100, 100)

    def loops(x):
        u, (n, m) = x.copy(), x.shape
        for _ in range(20):
            new = np.empty((n, m))
            for i in range(n):
                for j in range(m):
                    around = u[i - 1, j] + u[(i + 1) % n, j] + u[i, j - 1] + u[i, (j + 1) % m]
                    new[i, j] = u[i, j] + 0.1 * (around - 3 * u[i, j] - u[i, j] ** 3)
            u = new
        return u

    def slices(x):
        u, halo = x.copy(), np.zeros((x.shape[0] + 2, x.shape[1] + 2))
        for _ in range(20):
            halo[1:-1, 1:-1] = u
            halo[0, 1:-1], halo[-1, 1:-1], halo[1:-1, 0], halo[1:-1, -1] = u[-1], u[0], u[:, -1], u[:, 0]
            u += 0.1 * (halo[:-2, 1:-1] + halo[2:, 1:-1] + halo[1:-1, :-2] + halo[1:-1, 2:] - 3 * u - u**3)
        return u

    def arrays(x):
        for _ in range(20):
            around = np.roll(x, 1, 0) + np.roll(x, -1, 0) + np.roll(x, 1, 1) + np.roll(x, -1, 1)
            x = x + 0.1 * (around - 3 * x - x**3)
        return x


class Gravity:
    shape = (300, 3)

    def loops(x):
        pull = np.zeros_like(x)
        for i in range(len(x)):
            for j in range(len(x)):
                dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
                weight = (dx * dx + dy * dy + dz * dz + 0.01) ** -1.5
                pull[i, 0] += weight * dx
                pull[i, 1] += weight * dy
                pull[i, 2] += weight * dz
        return pull

    def slices(x):
        pull = np.zeros_like(x)
        for i in range(len(x)):
            d = x - x[i]
            pull[i] = (np.sum(d * d, axis=1) + 0.01) ** -1.5 @ d
        return pull

    def arrays(x):
        d = x[None, :, :] - x[:, None, :]
        return np.sum(d * ((np.sum(d * d, axis=2) + 0.01) ** -1.5)[:, :, None], axis=1)


class SpinLattice:
    shape = (200, 200)

    def loops(x):
        energy = 0.0
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                if i > 0:
                    energy -= np.cos(x[i, j] - x[i - 1, j])
                if j > 0:
                    energy -= np.cos(x[i, j] - x[i, j - 1])
        return energy

    def slices(x):
        return -np.cos(x[1:] - x[:-1]).sum() - np.cos(x[:, 1:] - x[:, :-1]).sum()

    def arrays(x):
        return -sum(np.sum(np.cos(np.diff(x, axis=axis))) for axis in (0, 1))


class Kuramoto:
    shape = (100,)

    def loops(x):
        for _ in range(10):
            new = x.copy()
            for i in range(len(x)):
                for j in range(len(x)):
                    new[i] += CONTACTS[i, j] * np.sin(x[j] - x[i])
            x = new
        return x

    def slices(x):
        for _ in range(10):
            x = x + np.array([CONTACTS[i] @ np.sin(x - x[i]) for i in range(len(x))])
        return x

    def arrays(x):
        for _ in range(10):
            x = x + (CONTACTS * np.sin(x - x[:, None])).sum(axis=1)
        return x


class Springs:
    shape = (5000,)

    def loops(x):
        force = np.zeros_like(x)
        for k in range(len(SPRINGS)):
            i, j = SPRINGS[k]
            tension = (x[j] - x[i]) ** 3
            force[i] += tension
            force[j] -= tension
        return force

    def slices(x):
        force, tension = np.zeros_like(x), (x[SPRINGS[:, 1]] - x[SPRINGS[:, 0]]) ** 3
        np.add.at(force, SPRINGS[:, 0], tension)
        np.subtract.at(force, SPRINGS[:, 1], tension)
        return force

    def arrays(x):
        tension = np.diff(x[SPRINGS], axis=1) ** 3 * np.array([1.0, -1.0])
        return np.bincount(SPRINGS.ravel(), tension.ravel(), len(x))


class MeshAreas:
    shape = (5000, 3)

    def loops(x):
        areas = np.empty(len(TRIANGLES))
        for t, (a, b, c) in enumerate(TRIANGLES):
            total = 0.0
            for k in range(3):
                i, j = (k + 1) % 3, (k + 2) % 3
                total += ((x[b, i] - x[a, i]) * (x[c, j] - x[a, j]) - (x[b, j] - x[a, j]) * (x[c, i] - x[a, i])) ** 2
            areas[t] = 0.5 * np.sqrt(total)
        return areas

    def slices(x):
        return np.array([0.5 * np.linalg.norm(np.cross(x[b] - x[a], x[c] - x[a])) for a, b, c in TRIANGLES])

    def arrays(x):
        corners = x[TRIANGLES]
        return 0.5 * np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)


class MassAction:
    shape = (40,)

    def loops(x):
        rates = np.ones(len(ORDERS))
        for r in range(len(ORDERS)):
            for s in range(len(x)):
                rates[r] *= (x[s] + 0.5) ** ORDERS[r, s]
        return rates

    def slices(x):
        rates = np.ones(len(ORDERS))
        for s in range(len(x)):
            rates *= (x[s] + 0.5) ** ORDERS[:, s]
        return rates

    def arrays(x):
        return np.prod((x + 0.5) ** ORDERS, axis=1)


class Epidemic:
    shape = (100,)

    def loops(x):
        sick, well = 0.1 * x, 1 - 0.1 * x
        for _ in range(50):
            cases = np.zeros(len(x))
            for i in range(len(x)):
                for j in range(len(x)):
                    cases[i] += 0.3 * well[i] * CONTACTS[i, j] * sick[j]
            for i in range(len(x)):
                well[i] -= cases[i]
                sick[i] += cases[i] - 0.1 * sick[i]
        return sick

    def slices(x):
        state = np.zeros((51, 2, len(x)))
        state[0] = 0.1 * x, 1 - 0.1 * x
        for day in range(50):
            cases = 0.3 * state[day, 1] * np.dot(CONTACTS, state[day, 0])
            state[day + 1, 0] = 0.9 * state[day, 0] + cases
            state[day + 1, 1] = state[day, 1] - cases
        return state[-1, 0]

    def arrays(x):
        sick, well = 0.1 * x, 1 - 0.1 * x
        for _ in range(50):
            cases = 0.3 * well * (CONTACTS @ sick)
            sick, well = 0.9 * sick + cases, well - cases
        return sick


class Substitution:
    shape = (400,)

    def loops(x):
        y = x.copy()
        for i in range(len(x)):
            for j in range(i):
                y[i] -= LOWER[i, j] * y[j]
            y[i] /= LOWER[i, i]
        return y

    def slices(x):
        y = np.zeros_like(x)
        for i in range(len(x)):
            y[i] = (x[i] - LOWER[i, :i] @ y[:i]) / LOWER[i, i]
        return y

    def arrays(x):
        return scipy.linalg.solve_triangular(LOWER, x, lower=True, check_finite=False)
