"""Models that use several of SciPy's solvers at once. Each maps a vector of parameters to a number."""

import numpy as np
import scipy.sparse as sp
from scipy import integrate, interpolate, optimize
from scipy.sparse import linalg as spla

TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def bootstrapped_curve(quotes):
    years, rates = [0.0], [0.01]
    for year, quote in zip([1.0, 2.0, 3.0], quotes):

        def gap(rate):
            curve = interpolate.interp1d(years + [year], rates + [rate])
            dates = np.arange(0.5, year + 0.1, 0.5)
            discounts = np.exp(-curve(dates) * dates)
            return 0.5 * quote * discounts.sum() + discounts[-1] - 1

        rates.append(optimize.brentq(gap, -0.1, 0.5))
        years.append(year)
    return rates[-1]


def forced_by_a_table(p):
    forcing = interpolate.CubicSpline([0, 1, 2, 3, 4], [0, p[0], p[1], p[0] * p[1], 0])
    found = integrate.odeint(lambda y, t: [y[1], forcing(t) - y[0] - 0.1 * y[1]], [0, 0], np.linspace(0, 4, 9), **TIGHT)
    return integrate.simpson(found[:, 0] ** 2, dx=0.5)


def fit_of_simulated_data(p):
    rng, t = np.random.default_rng(7), np.linspace(0, 3, 25)
    data = p[0] * np.exp(-p[1] * t) + rng.normal(0, 0.02 * p[0], t.size)
    best, covariance = optimize.curve_fit(
        lambda t, a, k: a * np.exp(-k * t), t, data, p0=[1, 1], xtol=1e-13, ftol=1e-13
    )
    return best[1] + np.sqrt(np.diag(covariance))[0]


def implicit_euler(p):
    n = 20
    stiffness = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n))
    solve = spla.factorized((sp.identity(n) + p[0] * stiffness).tocsc())
    source = interpolate.PchipInterpolator([0, 3, 10], [0, p[1], 3 * p[1] ** 2])
    rng, u = np.random.default_rng(0), np.zeros(n)
    for step in range(10):
        u = solve(u + source(step) + 0.1 * rng.standard_normal(n))
    return u @ u


def peak_of_a_dense_solution(p):
    found = integrate.solve_ivp(
        lambda t, c: [-p[0] * c[0], p[0] * c[0] - p[1] * c[1]], (0, 12), [5.0, 0.0], dense_output=True, **TIGHT
    )
    return optimize.minimize_scalar(
        lambda t: -found.sol(t)[1], bounds=(0, 12), method="bounded", options={"xatol": 1e-10}
    ).fun


def ground_state(p):
    x = np.linspace(-5, 5, 60)
    well = interpolate.CubicSpline([-5, -1, 0, 1, 5], [20, p[0], 0, p[1], 20])
    hamiltonian = sp.diags([-18.0, 36.0, -18.0], [-1, 0, 1], shape=(60, 60)) + sp.diags(well(x))
    energies, states = spla.eigsh(hamiltonian, k=2, which="SA")
    return energies[0] + states[:, 0] ** 2 @ x


def value_iteration(p):
    grid = np.linspace(0.5, 3, 6)
    value = np.log(grid)
    for _ in range(2):
        future = interpolate.CubicSpline(grid, value)
        new = np.empty_like(value)
        for i, k in enumerate(grid):
            cost = lambda c: -(np.log(c) + p[0] * future(p[1] * k + 1 - c))
            new[i] = -optimize.minimize_scalar(
                cost, bounds=(1e-3, p[1] * k + 0.5), method="bounded", options={"xatol": 1e-10}
            ).fun
        value = new
    return value.sum()


def inverse_sampling(p):
    x = np.linspace(0, 4, 50)
    cdf = integrate.cumulative_trapezoid(x ** p[0] * np.exp(-p[1] * x), x, initial=0)
    quantile = interpolate.PchipInterpolator(cdf / cdf[-1], x)
    return np.mean(quantile(np.random.default_rng(1).random(200)) ** 2)


def ensemble(p):
    rng, total = np.random.default_rng(2), 0.0
    for _ in range(4):
        rate = rng.lognormal(p[0], p[1])
        total += integrate.solve_ivp(lambda t, y: rate * y * (1 - y), (0, 2), [0.1], **TIGHT).y[0, -1]
    return total / 4


def newton_with_sparse_steps(p):
    n, u = 15, np.zeros(15)
    a = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n), format="csr") * (n + 1) ** 2 * p[0]
    while np.linalg.norm(residual := a @ u - p[1] * np.exp(u)) > 1e-10:
        u -= spla.spsolve(a - sp.diags(p[1] * np.exp(u)), residual)
    return u.max()


def bar_assembled_in_lists(p):
    rows, columns, values = [], [], []
    for element in range(30):
        ends = [element, element + 1]
        rows.extend(np.repeat(ends, 2))
        columns.extend(np.tile(ends, 2))
        values.extend((p[0] + p[1] * element) * np.array([1, -1, -1, 1]))
    stiffness, u = sp.csr_matrix((values, (rows, columns))), np.zeros(31)
    free = np.setdiff1d(np.arange(31), [0])
    u[free] = spla.spsolve(stiffness[free, :][:, free], np.ones(30))
    return u @ (stiffness @ u)


def growth_rate_of_a_line(p):
    t = np.linspace(0, 1, 10)
    misfit = lambda q: q[0] * np.exp(q[1] * t) - p[0] - p[1] * t
    return optimize.leastsq(misfit, [1, 1], xtol=1e-13, ftol=1e-15)[0][1]


MODELS = {
    bootstrapped_curve: [0.02, 0.025, 0.03],
    forced_by_a_table: [1.0, 0.5],
    fit_of_simulated_data: [2.0, 0.7],
    implicit_euler: [0.5, 1.2],
    peak_of_a_dense_solution: [1.0, 0.3],
    ground_state: [1.0, 2.0],
    value_iteration: [0.9, 1.1],
    inverse_sampling: [1.5, 1.0],
    ensemble: [0.1, 0.3],
    newton_with_sparse_steps: [1.0, 1.5],
    bar_assembled_in_lists: [0.7, 0.4],
    growth_rate_of_a_line: [0.7, 0.4],
}
