"""Models written on SciPy's splines and interpolants. Each is a function of a float array, with a point to check."""

import numpy as np
from scipy import interpolate

PROGRAMS = {}


def at(*point):
    def add(function):
        PROGRAMS[function.__name__] = function, np.array(point, dtype=float).squeeze()
        return function

    return add


KNOTS = np.array([0.0, 1.0, 2.5, 4.0, 7.0, 10.0])
TABLE = interpolate.CubicSpline(KNOTS, np.sqrt(1 + KNOTS))


@at(0.3, 3.1, 8.2)
def fixed_spline_at_moving_points(x):
    return np.sum(TABLE(x) * TABLE(x, 1))


@at(0.010, 0.014, 0.021, 0.025, 0.031, 0.032)
def curve_built_from_its_values(rates):
    t = np.arange(0.25, 10, 0.5)
    cubic = interpolate.CubicSpline(KNOTS, rates, bc_type="natural")
    monotone = interpolate.PchipInterpolator(KNOTS, rates)
    linear = interpolate.interp1d(KNOTS, rates, fill_value="extrapolate")
    basis = interpolate.make_interp_spline(KNOTS, rates, k=3)
    return np.sum(np.exp(-t * (cubic(t) + monotone(t) + linear(t + 1) + basis(t)))) + cubic.integrate(0, 5)


@at(0.37, 2.2, 1.5)
def table_on_a_grid(p):
    x, y = np.linspace(0, 1, 5), np.linspace(0, 3, 7)
    table = interpolate.RegularGridInterpolator((x, y), np.sin(p[2] * np.outer(x, y)))
    return table([p[0], p[1]])[0]


class Rocket:
    """Tables that are attributes, read by the steps of a loop."""

    def __init__(self):
        mach, height = np.linspace(0, 3, 8), np.linspace(0, 20, 6)
        self.thrust = interpolate.interp1d([0, 1, 4, 5], [0, 30, 25, 0], bounds_error=False, fill_value=0)
        self.drag = interpolate.RectBivariateSpline(mach, height, np.outer(1 + np.tanh(mach - 1), np.exp(-height / 8)))

    def climb(self, mass, area):
        height = speed = 0.0
        for step in range(60):
            force = self.thrust(0.11 * step) - area * self.drag(speed / 30, height / 10)[0, 0] * speed**2
            speed += 0.11 * force / mass
            height += 0.11 * speed
        return height


ROCKET = Rocket()


@at(1.5, 0.01)
def ascent_through_tables(p):
    return ROCKET.climb(p[0], p[1])


@at(0.96, 1.03, 2.1)
def endogenous_grid(p):
    """Economics: an interpolant whose knots move is rebuilt on each iteration."""
    assets = np.linspace(0.1, 5, 12)
    policy = interpolate.interp1d(assets, 0.5 * assets, fill_value="extrapolate")
    for _ in range(20):
        spent = (p[0] * p[1] * policy(p[1] * assets + 1) ** -p[2]) ** (-1 / p[2])
        policy = interpolate.interp1d(assets + spent, spent, fill_value="extrapolate")
    return policy(3.3) + 0.0


@at(1.0, 0.2, 1.1, 1.3, -0.9, 1.0, -1.2, -0.7, 0.1, -1.1)
def bending_of_a_closed_track(p):
    points = p.reshape(-1, 2)
    points = np.vstack([points, points[0]])
    chords = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    track, s = interpolate.CubicSpline(chords, points, bc_type="periodic"), np.linspace(0, chords[-1], 40)
    (dx, dy), (ddx, ddy) = track(s, 1).T, track(s, 2).T
    return np.mean((dx * ddy - dy * ddx) ** 2 / (dx**2 + dy**2) ** 2.5)


@at(0.3, 0.7, 0.5)
def distances_from_an_antiderivative(p):
    z = np.linspace(0, 2, 15)
    inverse_rate = interpolate.InterpolatedUnivariateSpline(z, 1 / np.sqrt(p[0] * (1 + z) ** 3 + p[1]))
    distance = inverse_rate.antiderivative()
    redshift = interpolate.splrep(distance(z), z)
    return interpolate.splev(p[2], redshift) * distance(1.2)
