"""First and second derivatives in mpmath, by differences at a precision that grows until they are resolved.

At an end of an argument's range they are limits from inside, found by comparing two points near the end.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from mpmath import mp

STEP = mp.mpf(10) ** -25  # As a share of the distance to zero, or to the nearest end.
NEAR, NEARER = mp.mpf(10) ** -40, mp.mpf(10) ** -60
DIGITS = (90, 200, 450, 900)


@dataclass(frozen=True)
class Axis:
    """The points at which an argument is tried, and the ends of its range."""

    points: tuple
    ends: tuple = ()
    moves: bool = True
    is_shape: bool = False


def orders(axes):
    """The arguments in which each derivative is taken: one for the first derivatives, and two for the second."""
    moving = [i for i, axis in enumerate(axes) if axis.moves]
    return [*((i,) for i in moving), *itertools.combinations_with_replacement(moving, 2)]


def differences(function, axes, point, least=1e-320):
    """The derivatives of all `orders`, each to many digits or to within `least`."""
    for digits in DIGITS:
        with mp.workdps(digits + 60 * any(0 < abs(x - 1) < 1e-20 for x in point)):
            steps = [STEP * (min(abs(x - end) for end in (0, *axis.ends)) or 1) for x, axis in zip(point, axes)]
            centre, found, is_resolved = function(*point), {}, True

            def at(order, sign):
                return function(*(x + sign * h * (i in order) for i, (x, h) in enumerate(zip(point, steps))))

            sides = {order: (at(order, 1), at(order, -1)) for order in orders(axes) if len(set(order)) == len(order)}
            bends = {order: sum(pair) - 2 * centre for order, pair in sides.items()}
            for order in orders(axes):
                i, j = order[0], order[-1]
                if len(order) == 1:
                    change = (sides[order][0] - sides[order][1]) / 2
                else:
                    change = bends[i,] if i == j else (bends[order] - bends[i,] - bends[j,]) / 2
                span, noise = math.prod(steps[k] for k in order), abs(centre) * mp.mpf(10) ** (22 - digits)
                is_resolved &= abs(change) >= noise or noise / span < least
                found[order] = change / span
            if is_resolved:
                break
    return found


@dataclass(frozen=True)
class Inverse:
    """The last argument of `forward` at which it has a value. `guess` is near it, and `ends` are its own."""

    forward: object
    guess: object
    ends: tuple = ()

    def derivatives(self, axes, point, least):
        *parameters, target = point
        last, inner = len(parameters), [*axes[:-1], Axis((), self.ends)]
        root = self.root(parameters, target)
        f = differences(self.forward, inner, [*parameters, root], 1e-600)
        with mp.workdps(90):
            first = {i: (1 if i == last else -f[i,]) / f[last,] for i, *rest in orders(axes) if not rest}

            def partial(i, j, along):
                """Of `forward`, which does not have the target among its arguments."""
                return 0 if i == last or (j == last and not along) else f[i, j]

            def second(i, j):
                crossed = partial(i, last, True) * first[j] + partial(j, last, True) * first[i]
                return -(partial(i, j, False) + crossed + f[last, last] * first[i] * first[j]) / f[last,]

            return {order: first[order[0]] if len(order) == 1 else second(*order) for order in orders(axes)}

    def root(self, parameters, target):
        with mp.workdps(130):
            x = mp.mpf(self.guess(*map(float, parameters), float(target)))
            if x in self.ends or not mp.isfinite(x) or 0 < abs(x) < 1e-300 or 0 < 1 - target < 1e-17:
                raise ArithmeticError("the root is beyond floats")
            for _ in range(3):
                value, h = self.forward(*parameters, x), STEP * (min(abs(x - end) for end in (0, *self.ends)) or 1)
                x -= (value - target) * h / (self.forward(*parameters, x + h) - value)
            return x


def derivatives(function, axes, point):
    """As floats. A derivative that has no finite limit is inf, and one that is not known is NaN."""
    is_special = any(x == 0 or x in axis.ends for x, axis in zip(point, axes) if axis.moves)
    least = 1e-30 if is_special else 1e-320

    def inside(distance):
        with mp.workdps(90):
            moved = [
                mp.mpf(x) + (x in axis.ends) * (-distance if x else distance)
                for x, axis in zip(map(float, point), axes)
            ]
        try:
            if isinstance(function, Inverse):
                return function.derivatives(axes, moved, least)
            return differences(function, axes, moved, least)
        except ArithmeticError:
            return dict.fromkeys(orders(axes), mp.nan)

    found = np.array([float(mp.re(x)) for x in inside(NEARER).values()])
    if any(x in axis.ends for x, axis in zip(point, axes)):
        other = np.array([float(mp.re(x)) for x in inside(NEAR).values()])
        with np.errstate(invalid="ignore"):
            found[(abs(found) > 1.01 * abs(other)) & (abs(found) > 1e-14)] = np.inf
            found[abs(found) < 0.99 * abs(other)] = 0
    return found


def sensitivity(function, axes, point, dtype):
    """How much each derivative changes if each argument does in its last digit."""
    centre, total = derivatives(function, axes, point), 0
    for i, axis in enumerate(axes):
        if axis.moves and point[i] and point[i] not in axis.ends:
            moved = [*point[:i], np.nextafter(dtype(point[i]), dtype(0)), *point[i + 1 :]]
            with np.errstate(invalid="ignore"):
                total += np.nan_to_num(abs(derivatives(function, axes, moved) - centre), posinf=0)
    return total
