"""Models from the physical sciences and engineering, each a function of a float vector."""

import math
from collections import namedtuple
from dataclasses import dataclass, field

import numpy as np
from numpy import cos, pi, sin

GRAVITY = 9.81


def projectile_range(params):
    """Ballistics: fly with quadratic drag until the ground is hit."""
    speed, angle, drag = params
    pos = np.array([0.0, 1.0])
    vel = speed * np.array([cos(angle), sin(angle)])
    dt = 0.01
    trail = [pos.copy()]

    def accel(v):
        return np.array([0.0, -GRAVITY]) - drag * np.linalg.norm(v) * v

    while True:
        half = vel + 0.5 * dt * accel(vel)
        pos += dt * half
        vel += dt * accel(half)
        trail.append(pos.copy())
        if pos[1] < 0:
            break
    (x0, y0), (x1, y1) = trail[-2], trail[-1]
    landing = x0 + (x1 - x0) * y0 / (y0 - y1)
    apex = max(p[1] for p in trail)
    return landing + 0.1 * apex


class Body:
    def __init__(self, mass, position, velocity):
        self.mass = mass
        self.r = np.array(position, dtype=float)
        self.v = np.array(velocity, dtype=float)

    def kinetic(self):
        return 0.5 * self.mass * self.v.dot(self.v)


def three_bodies(masses):
    """Celestial mechanics: objects in a list, kicked and drifted in place."""
    bodies = [
        Body(masses[0], [0, 0], [0, -0.1]),
        Body(masses[1], [1, 0], [0, 1.0]),
        Body(masses[2], [-2, 0], [0, -0.7]),
    ]
    dt = 0.02
    for step in range(60):
        for i, a in enumerate(bodies):
            for b in bodies[i + 1 :]:
                d = b.r - a.r
                f = d / np.sum(d**2) ** 1.5
                a.v += dt * b.mass * f
                b.v -= dt * a.mass * f
        for body in bodies:
            body.r += dt * body.v
    return sum(b.kinetic() for b in bodies) + bodies[1].r[0]


def thomas(lower, diag, upper, rhs):
    n = len(rhs)
    c, d = np.zeros(n), np.zeros(n)
    c[0], d[0] = upper[0] / diag[0], rhs[0] / diag[0]
    for i in range(1, n):
        m = diag[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / m
        d[i] = (rhs[i] - lower[i] * d[i - 1]) / m
    x = d
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def groundwater_head(log_k):
    """Hydrology: implicit steps of flow through layered soil."""
    cells = 12
    k = np.repeat(np.exp(log_k), cells // len(log_k))
    face = 2 * k[1:] * k[:-1] / (k[1:] + k[:-1])
    head = np.linspace(10, 8, cells)
    for day in range(15):
        lower = np.concatenate(([0.0], -face))
        upper = np.append(-face, 0.0)
        diag = 1 - lower - upper
        rhs = head + (0.2 if day % 5 == 0 else 0.0)
        diag[0], upper[0], rhs[0] = 1.0, 0.0, 10.0
        head = thomas(lower, diag, upper, rhs)
    return float(np.mean((head - 9.0) ** 2))


def truss_compliance(areas):
    """Structures: assemble a stiffness matrix and solve."""
    nodes = np.array([[0, 0], [1, 0], [2, 0], [1, 1]], dtype=float)
    bars = [(0, 1), (1, 2), (0, 3), (1, 3), (2, 3)]
    K = np.zeros((8, 8))
    for (i, j), area in zip(bars, areas):
        dx, dy = nodes[j] - nodes[i]
        length = math.hypot(dx, dy)
        c, s = dx / length, dy / length
        t = np.array([-c, -s, c, s])
        dofs = [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]
        K[np.ix_(dofs, dofs)] += 100 * area / length * np.outer(t, t)
    fixed = {0, 1, 5}
    free = [d for d in range(8) if d not in fixed]
    load = np.zeros(8)
    load[3] = -1.0
    u = np.zeros(8)
    u[free] = np.linalg.solve(K[free][:, free], load[free])
    return load @ u + 0.01 * areas.sum()


@dataclass
class PID:
    kp: float
    ki: float
    kd: float
    limit: float = 4.0
    integral: float = 0.0
    previous: float | None = None
    log: list = field(default_factory=list)

    def __call__(self, error, dt):
        self.integral += error * dt
        derivative = 0.0 if self.previous is None else (error - self.previous) / dt
        self.previous = error
        u = self.kp * error + self.ki * self.integral + self.kd * derivative
        u = max(-self.limit, min(self.limit, u))
        self.log.append(u)
        return u


def tuning_cost(gains):
    """Control: a saturating controller with state, on a damped oscillator."""
    pid = PID(*gains)
    x = v = cost = 0
    dt = 0.05
    for k in range(120):
        target = 1.0 if k * dt < 3 else 0.5
        u = pid(target - x, dt)
        v += dt * (u - 0.8 * v - x)
        x += dt * v
        cost += dt * (target - x) ** 2
    return cost + 1e-3 * np.mean(np.square(pid.log))


def reflectance(thickness):
    """Optics: transfer matrices of a thin-film stack."""
    indices = [1.38, 2.1, 1.62]
    substrate = 1.52
    total = 0.0
    wavelengths = np.linspace(0.45, 0.65, 9)
    for wavelength in wavelengths:
        M = np.eye(2, dtype=complex)
        for n, d in zip(indices, thickness):
            delta = 2 * pi * n * d / wavelength
            layer = np.array(
                [
                    [np.cos(delta), 1j * np.sin(delta) / n],
                    [1j * n * np.sin(delta), np.cos(delta)],
                ]
            )
            M = M @ layer
        B, C = M @ np.array([1, substrate])
        r = (B - C) / (B + C)
        total += abs(r) ** 2
    return total / wavelengths.size


def ground_state(coefficients):
    """Quantum mechanics: relax a wave function in imaginary time."""
    x, dx = np.linspace(-4, 4, 41, retstep=True)
    V = np.polyval([coefficients[0], 0, coefficients[1], coefficients[2], 0], x) / 10
    psi = np.exp(-(x**2))

    def H(psi):
        out = V * psi
        out[1:-1] -= 0.5 * (psi[2:] - 2 * psi[1:-1] + psi[:-2]) / dx**2
        return out

    energy = None
    for sweep in range(80):
        psi -= 0.01 * H(psi)
        psi[0] = psi[-1] = 0
        psi /= math.sqrt(np.trapezoid(psi**2, dx=dx))
        if sweep % 10 == 9:
            energy = np.sum(psi * H(psi)) * dx
    assert energy is not None
    return energy


Reaction = namedtuple("Reaction", "reactants products order")
NETWORK = [
    Reaction({"A": 1}, {"B": 1}, 0),
    Reaction({"B": 2}, {"C": 1}, 1),
    Reaction({"A": 1, "C": 1}, {"D": 1}, 2),
]


def reactor_yield(rate_constants):
    """Chemical kinetics: species in a dict, reactions in a table."""
    conc = {"A": 1.0, "B": 0.0, "C": 0.0, "D": 0.0}
    for _ in range(100):
        change = dict.fromkeys(conc, 0.0)
        for reaction in NETWORK:
            rate = rate_constants[reaction.order]
            for species, n in reaction.reactants.items():
                rate *= conc[species] ** n
            for species, n in reaction.reactants.items():
                change[species] -= n * rate
            for species, n in reaction.products.items():
                change[species] += n * rate
        conc = {s: c + 0.02 * change[s] for s, c in conc.items()}
    return conc["D"] / (1 - conc["A"])


def shallow_water(bump):
    """Oceanography: finite volumes with a time step that the flow sets."""
    n = 24
    x = (np.arange(n) + 0.5) / n
    U = np.zeros((2, n))
    U[0] = 1 + bump[0] * np.exp(-(((x - bump[1]) / bump[2]) ** 2))

    def flux(U):
        h, hu = U
        return np.vstack((hu, hu**2 / h + 0.5 * GRAVITY * h**2))

    t, t_end = 0.0, 0.05
    while t < t_end - 1e-12:
        c = np.abs(U[1] / U[0]) + np.sqrt(GRAVITY * U[0])
        dt = min(0.4 / n / c.max(), t_end - t)
        right = np.roll(U, -1, axis=1)
        F = 0.5 * (flux(U) + flux(right)) - 0.5 * c.max() * (right - U)
        U -= dt * n * (F - np.roll(F, 1, axis=1))
        t += dt
    return np.sum(U[0, : n // 3] ** 2)


def diode_current(v, saturation, resistance):
    i = 0.0
    for iteration in range(100):
        e = saturation * math.exp((v - i * resistance) / 0.26)
        step = (e - saturation - i) / (1 + e * resistance / 0.26)
        i += step
        if abs(step) < 1e-14:
            return i
    raise RuntimeError(f"no convergence after {iteration} iterations at {v:.2f} V")


def rectifier_ripple(parts):
    """Electronics: Newton's method inside a time loop."""
    saturation, resistance, capacitance = parts
    out, samples = 0.0, []
    for t in np.arange(0, 3, 0.05):
        source = 2 * math.sin(2 * math.pi * t)
        current = diode_current(source - out, 1e-2 * saturation, resistance)
        out += 0.05 * (current - out / 5) / capacitance
        if t > 2:
            samples += [out]
    return (max(samples) - min(samples)) / (sum(samples) / len(samples))


def ice_line(params):
    """Climate: an energy balance over latitude, with a smooth albedo."""
    solar, diffusion, outgoing = params
    lat = np.deg2rad(np.arange(5, 90, 10))
    weight = np.cos(lat) / np.cos(lat).sum()
    insolation = 340 * solar * (1 - 0.482 * (3 * np.sin(lat) ** 2 - 1) / 2)
    T = np.full_like(lat, 10.0)
    converged = False
    count = 0
    while not converged and count < 500:
        albedo = np.where(T < -30, 0.62, 0.46 - 0.16 * np.tanh((T + 10) / 8))
        mean = np.average(T, weights=weight)
        new = (insolation * (1 - albedo) + 3.8 * diffusion * mean - 204) / (2.17 * outgoing + 3.8 * diffusion)
        converged = np.allclose(new, T, rtol=0, atol=1e-11)
        T = new
        count += 1
    return T[-1] + T @ weight


class Link:
    def __init__(self, length):
        self.length = length

    def transform(self, q):
        raise NotImplementedError


class Revolute(Link):
    def transform(self, q):
        c, s = math.cos(q), math.sin(q)
        return np.array([[c, -s, self.length * c], [s, c, self.length * s], [0, 0, 1]])


class Prismatic(Link):
    def __init__(self, length, gear=0.5):
        super().__init__(length)
        self.gear = gear

    def transform(self, q):
        T = np.identity(3)
        T[0, 2] = self.length + self.gear * q
        return T


ARM = [Revolute(1.0), Prismatic(0.3), Revolute(0.6)]


def reach_error(joints):
    """Robotics: forward kinematics through a class hierarchy."""
    pose = np.eye(3)
    for link, q in zip(ARM, joints):
        pose = pose.dot(link.transform(q))
    heading = math.atan2(pose[1, 0], pose[0, 0])
    return np.linalg.norm(pose[:2, -1] - (1.2, 0.9)) + 0.1 * heading**2


def travel_time(velocities):
    """Seismology: shoot a ray through layers by bisection, then polish it."""
    depths = (1.0, 1.5, 2.0)

    def offset_and_time(p):
        x = t = 0.0
        for h, v in zip(depths, velocities):
            cosine = np.sqrt(1 - (p * v) ** 2)
            x += 2 * h * p * v / cosine
            t += 2 * h / (v * cosine)
        return x, t

    lo, hi = 0.0, 0.999 / max(velocities)
    while hi - lo > 1e-10:
        mid = (lo + hi) / 2
        if offset_and_time(mid)[0] < 5.0:
            lo = mid
        else:
            hi = mid
    x, t = offset_and_time(lo)
    return t + lo * (5.0 - x)


MODELS = {
    projectile_range: [12.0, 0.7, 0.03],
    three_bodies: [1.0, 0.1, 0.2],
    groundwater_head: [0.1, -0.5, 0.4],
    truss_compliance: [1.0, 1.2, 0.8, 0.5, 1.5],
    tuning_cost: [2.0, 0.7, 0.3],
    reflectance: [0.09, 0.12, 0.07],
    ground_state: [0.3, 2.0, 0.5],
    reactor_yield: [1.0, 0.8, 1.5],
    shallow_water: [0.3, 0.43, 0.15],
    rectifier_ripple: [1.0, 0.8, 0.5],
    ice_line: [1.05, 1.0, 1.0],
    reach_error: [0.3, 0.4, 0.8],
    travel_time: [1.5, 2.2, 3.1],
}
