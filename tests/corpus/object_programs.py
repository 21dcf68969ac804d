"""Classes and their instances, an idiom a function. Each maps six floats to one."""

import abc
import dataclasses
import enum
import functools
import math
import operator
from collections import namedtuple
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy import exp, linalg

Point = namedtuple("Point", "x y", defaults=[1.0])


class State(NamedTuple):
    place: np.ndarray
    time: float = 0.0

    def moved(self, by):
        return self._replace(place=self.place + by, time=self.time + 1)


def named_tuples(x):
    state, point = State(x), Point(x[0])
    while state.time < 2 * x[0]:
        state = state.moved(np.sin(state.place))
        point = Point(*point[::-1])._replace(y=point.x * x[1])
    return state[0].sum() + point.y * point._asdict()["x"] + Point._make(x[:2]).y


@dataclasses.dataclass
class Tank:
    level: float
    history: list = dataclasses.field(default_factory=list)
    capacity: float = dataclasses.field(init=False)

    def __post_init__(self):
        self.capacity = 3 * self.level


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    rate: float
    steps: int = 3


def data_classes(x):
    tank, settings = Tank(x[0]), Settings(x[1])
    while tank.level < tank.capacity:
        tank.history.append(tank.level)
        tank.level += settings.rate
        settings = dataclasses.replace(settings, rate=settings.rate * 1.1)
    rate, steps = dataclasses.astuple(settings)
    return np.mean(tank.history) + rate * dataclasses.asdict(settings)["steps"] + (settings == Settings(rate, steps))


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __mul__(self, scale):
        return Vector(self.x * scale, self.y * scale)

    __rmul__ = __mul__

    def __imul__(self, scale):
        self.x *= scale
        return self

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return math.hypot(self.x, self.y)

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __iter__(self):
        yield self.x
        yield self.y


def operators(x):
    v = Vector(x[0], x[1])
    while abs(v) < 9:
        v = v + 0.5 * -Vector(v.y, -v.x) + x[2] * v
        v *= 1.1
    a, b = sum([v, v * 2]) + min(v, Vector(x[3], x[4]))
    return a * b


class Kernel(abc.ABC):
    jitter = 0.01

    def __init__(self, scale):
        self.__scale = scale
        self.calls = 0

    @property
    def scale(self):
        return self.__scale

    @scale.setter
    def scale(self, value):
        self.__scale = abs(value)

    @abc.abstractmethod
    def shape(self, r): ...

    def __call__(self, r):
        self.calls += 1
        return self.scale * self.shape(r) + self.jitter

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def distance(a, b):
        return abs(a - b)


class Gaussian(Kernel):
    def __init__(self, scale, width=2.0):
        super().__init__(scale)
        self.width = width

    def shape(self, r):
        return exp(-(r**2) / self.width)

    @functools.cached_property
    def area(self):
        return self.scale * self.width


def inheritance_and_properties(x):
    kernel, total = Gaussian(x[0], width=x[1]), 0.0
    for value in x:
        total += kernel(Kernel.distance(value, 1.0))
        kernel.scale = -kernel.scale * 0.9
    return total * kernel.calls + Gaussian.unit()(x[2]) + kernel.area * isinstance(kernel, Kernel)


class Layer:
    def forward(self, x):
        self.input = x
        return np.tanh(x)


def attribute_is_first_set_in_a_loop(x):
    layer = Layer()
    for _ in range(int(2 + x[0])):
        if hasattr(layer, "input"):
            x = x + layer.input
        x = layer.forward(x)
    return np.sum(x * layer.input)


def attributes_by_name(x):
    options = SimpleNamespace(**{"a": x[0]}, b=2.0)
    for name, value in zip(["c", "d"], x[1:]):
        setattr(options, name, value * getattr(options, "a", 0.0))
    options.__dict__.update(e=x[3])
    return sum(vars(options).values()) + operator.attrgetter("c")(options) + options.e


class Particle:
    def __init__(self, place, speed):
        self.place, self.speed = place, speed

    def move(self, dt):
        self.place += dt * self.speed
        self.speed *= 0.9


def list_of_objects(x):
    particles = [Particle(x[i : i + 2].copy(), x[i]) for i in range(4)]
    for _ in range(int(2 + 2 * x[0])):
        for particle in particles:
            particle.move(0.1)
        for i in range(len(particles)):
            for j in range(i):
                particles[i].speed += 0.01 * particles[j].place[0]
    return sum(linalg.norm(particle.place) for particle in particles)


def long_list_of_objects(x):
    particles = [Particle(x[i % 6] * i, x[i % 5]) for i in range(40)]
    for _ in range(int(2 + 2 * x[0])):
        for particle in particles:
            particle.move(0.1)
    return sum(particle.place for particle in particles)


class Countdown:
    def __init__(self, value):
        self.value = value

    def __iter__(self):
        return self

    def __next__(self):
        if self.value < 0.2:
            raise StopIteration
        self.value /= 2
        return self.value


class Samples:
    def __init__(self, values):
        self.values = values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, i):
        return self.values[i] ** 2

    def __array__(self, dtype=None, copy=None):
        return self.values


def classes_that_iterate(x):
    return sum(Countdown(x[0])) + sum(v for v in Samples(x)) + np.sum(np.asarray(Samples(x))) + len(Samples(x))


class Phase(enum.Enum):
    SOLID, LIQUID, GAS = 1, 2, 3


class Column(enum.IntEnum):
    FIRST, SECOND = 0, 1


def enums_and_strings_as_state(x):
    phase, mode, total = Phase.SOLID, "heat", 0.0
    for value in x:
        if phase is Phase.SOLID and value > 1.5:
            phase, mode = Phase.LIQUID, "cool"
        elif phase == Phase.LIQUID and value < 0.6:
            phase = Phase.GAS
        total += value * phase.value * (1 if mode.startswith("h") else -2)
    return total + x[Column.SECOND] * Column.SECOND


def objects_in_a_list_of_runtime_length(x):
    particles = []
    for i in range(int(3 + 2 * x[0])):
        particles.append(Particle(x[:2] * i, x[i % 6]))
    for a in particles:
        for b in particles:
            a.speed += 0.1 * b.speed
            b.speed *= 0.95
        a.move(0.1)
        a.place = np.sin(a.place)
    fastest = max(particles, key=lambda particle: particle.speed)
    fastest.place[0] = 2.0
    return sum(np.sum(particle.place**2) for particle in particles)


def classes_defined_inside(x):
    Pair = namedtuple("Pair", "a b")

    @dataclasses.dataclass
    class Mean:
        """Of pairs."""

        total: float
        count: int = 1

        def plus(self, x):
            return Mean(self.total + Pair(*x).a * x[1], self.count + 1)

    mean = Mean(x[0])
    for i in range(5):
        mean = mean.plus(x[i : i + 2])
    return mean.total / mean.count
