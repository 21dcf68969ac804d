"""Writes random sums of products of smooth functions, each in a formula that is singular at the case's point."""

import re
from pathlib import Path
from random import Random

# A helper that takes `u`, `v` or `t` is singular where they are zero, and one that takes `w` where that is 0 or 1.
_HELPERS = {text.split("(")[0][4:]: text for text in (Path(__file__).parent / "formulas.txt").read_text().split("\n\n")}
_ODD = ("tanh_by_sign", "through_both_rectifiers", "np.sin", "np.expm1")  # These give an exact zero for zero.


class _Writer:
    """Inputs are zero at the point once they have been shifted and scaled. A weight is used as it is."""

    def __init__(self, random: Random, hides_scales: bool) -> None:
        self.random = random
        count = random.randint(1, 4)
        self.units = [10.0 ** random.choice([0, 0, 0, 0, 0, -9, -4, 3, 8]) for _ in range(count)]
        self.point = [random.choice([0.0, 0.0, 1.0, -2.5, 0.3]) * unit for unit in self.units]
        if not hides_scales:
            self.point = [x or (0.7 * unit if unit != 1 else 0.0) for x, unit in zip(self.point, self.units)]
        self.inwards = [0] * count
        self.zeros = [f"(p[{n}] - {x!r}) / {unit!r}" for n, (x, unit) in enumerate(zip(self.point, self.units))]

    def zero(self, depth: int = 1) -> str:
        names, pick = [f"z{n}" for n in range(len(self.zeros))], self.random.random()
        if depth and pick < 0.2:
            return f"{self.random.choice(_ODD)}({self.zero(depth - 1)})"
        if depth and pick < 0.3:
            return f"{self.zero(0)} * {self.smooth()}"
        terms = self.random.sample(names, self.random.randint(1, min(2, len(names))))
        return "(" + " + ".join(f"{self.random.choice([1, -1, 0.7, -1.9, 2.3])} * {name}" for name in terms) + ")"

    def smooth(self) -> str:
        return self.random.choice(["np.exp({})", "(1.5 + np.sin({}))", "np.cos(0.4 + {})"]).format(self.zero(0))

    def weight(self) -> str:
        end = self.random.choice([0.0, 1.0])
        self.point.append(end), self.units.append(1.0), self.inwards.append(-1 if end else 1)
        return f"p[{len(self.point) - 1}]"

    def call(self) -> str:
        name = self.random.choice(list(_HELPERS))
        kinds = re.search(r"\((.*)\)", _HELPERS[name])[1].split(", ")
        makers = {"u": self.zero, "v": self.zero, "t": self.zero, "w": self.weight, "a": self.smooth}
        return f"{name}({', '.join(makers[kind]() for kind in kinds)})"

    def term(self) -> str:
        forms = ["{}", "{}", "{} * {smooth}", "np.sin({} + {zero})", "{} + 0.5 * abs({zero} - 1e-3)", "{} * {other}"]
        form = self.random.choice(forms)
        return form.format(self.call(), smooth=self.smooth(), zero=self.zero(0), other="other" in form and self.call())


def write_case(random: Random, transforms: list[str], most_terms: int, hides_scales: bool = False) -> str:
    writer = _Writer(random, hides_scales)
    indent = "    " * random.choice([1, 1, 2])
    terms = "".join(f"{indent}total += {writer.term()}\n" for _ in range(random.randint(1, most_terms)))
    loop = "    for _ in range(5):\n" * (len(indent) > 4)
    inputs = "".join(f"    z{n} = {zero}\n" for n, zero in enumerate(writer.zeros))
    settings = {
        "POINT": writer.point,
        "UNITS": writer.units,
        "INWARDS": writer.inwards,
        "TRANSFORM": random.choice(transforms),
        "BACKEND": random.choice(["cpu", "cpu", "cpu", "vm"]),
    }
    return "\n\n".join(
        [
            "import numpy as np",
            *(text for name, text in _HELPERS.items() if f"{name}(" in terms),
            f"def f(p):\n{inputs}    total = 0.0\n{loop}{terms}    return total",
            "".join(f"{name} = {value!r}\n" for name, value in settings.items()),
        ]
    )
