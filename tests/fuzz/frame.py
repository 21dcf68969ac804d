"""What stands around a random function `f` to make it a program: its arguments, its settings and a few classes.

A program defines `arguments(p, n)`, which makes the arguments of `f` from one vector of floats and an int. So a
derivative in `p` is one in every argument, however they overlap.
"""

import ast
import re

from fuzz.drivers import DRIVERS

# For each kind of variable, a float that depends on all of it.
SUMMARIES = {
    "float": "{}",
    "int": "{}",
    "bool": "0.5 * {}",
    "vec": "np.sin({}).sum()",
    "part": "np.sin({0} + np.arange(len({0}))).sum()",
    "col": "{0}[0] + {0}.sum()",
    "mat": "{0}[1, 0] + np.sin({0}).sum()",
    "cube": "{0}[0, 1, 0] + np.sin({0}).sum()",
    "mask": "{0}[0] * 0.5 + {0}.sum()",
    "keys": "{0}[0] + {0}.sum()",
    "single": "float({0}[0] + {0}.sum())",
    "bytes": "{}.sum() / 100",
    "complex": "({}.sum() * (1 + 2j)).real",
    "list": "sum({0}) + len({0})",
    "rows": "{0}[0][0] + {0}[-1].sum()",
    "pair": "{0}[0] + {0}[1].sum()",
    "dict": "{0}['s'] + {0}['v'].sum()",
    "object": "{0}.energy(0.5) + {0}.n",
    "named": "{0}.s + {0}.v.sum()",
    "maybe": "(2.0 if {0} is None else {0})",
    "text": "0.5 * ({} == 'b')",
}

# A program holds those of these that it names.
_DEFINITIONS = {
    "Body": """
class Body:
    def __init__(self, s, v, n):
        self.s, self.v, self.n = s, v, n

    def energy(self, scale):
        return self.s + scale * self.v.sum()

    def push(self, amount):
        self.v[self.n % 2] += amount
        self.n += 1
""",
    "Named": "Named = collections.namedtuple('Named', 's v')",
    "TABLE": "TABLE = np.linspace(-1, 1, {N})",
    "by_jvp": """
by_jvp = pg.custom_jvp(lambda t: t * np.cos(t))
by_jvp.defjvp(lambda t, dt: (by_jvp(t[0]), dt[0] * (np.cos(t[0]) - t[0] * np.sin(t[0]))))
""",
    "by_vjp": """
by_vjp = pg.custom_vjp(lambda t: np.sin(2 * t))
by_vjp.defvjp(lambda t: (by_vjp(t), np.cos(2 * t)), lambda cosine, cotangent: (2 * cosine * cotangent,))
""",
    "smear": "def smear(target, source):\n    target[0] += 0.5\n    target[-1] -= source[0]\n    return target",
    "spoil": "def spoil(target, fails):\n    target.fill(0.25)\n    if fails:\n        raise KeyError",
    "note": "def note(value):\n    print('note', value)",
}

# Arrays of up to 16 elements live in registers, a vector loop takes 8 or 16 at a time, and long ones go to threads.
_LENGTHS, _LONG, _ROWS = [2, 3, 3, 4, 5, 8, 17, 17, 19, 24, 35, 35, 70], 30_011, [2, 2, 3, 3, 5, 9, 18]
_WALKS_AN_ARRAY = re.compile(r"for .* in (?!range)|range\(.*len|(?<![.\w])(sum|max|any)\(|vmap|prod|accumulate")
_VECTORS = [
    *["x, y = p[1:{n} + 1].copy(), p[{n} + 1:2 * {n} + 1].copy()"] * 12,
    "x = y = p[1:{n} + 1].copy()",
    "x, y = (base := p[1:{n} + 1].copy()), base[::-1]",
    "x, y = (base := p[1:{n} + 2].copy())[1:], base[:-1]",
    "x, y = (base := p[1:2 * {n} + 1].copy())[::2], base[1::2]",
    "x, y = (base := p[1:2 * {n} + 1].copy())[::-2], base[:{n}]",
]
_MATRICES = [
    *["m = p[-{R} * {n}:].reshape({R}, {n}).copy()"] * 5,
    "m = p[-{R} * {n}:].reshape({n}, {R}).copy().T",
    "m = p[-{R} * {n}:].reshape({R}, {n}).copy(); y = m[1]",
]
_DERIVATIVES = [*DRIVERS, *["reverse"] * 6, *["both_modes"] * 5, "vmap", "vmap_of_grad"]


def complete(functions, pick):
    """The text of a whole program. `pick` draws one item of a list."""
    lengths = _LENGTHS if _WALKS_AN_ARRAY.search(functions) else [*_LENGTHS, _LONG]
    # A kernel needs enough iterations to be vectorised.
    length = pick(lengths + [19, 35, 42] * 8 * ("range(1, len" in functions))
    rows = pick(_ROWS) if "def f(x, y, s, n, m)" in functions else 0
    size = pick([length] * 5 + [f"({length} - n % 2)" if length > 2 else length])  # It may be known only at run time.
    lines = [pick(_VECTORS)]
    if "TABLE" in functions:
        lines.append("TABLE[:] = np.linspace(-1, 1, {N})")
    if rows:
        lines.append(pick(_MATRICES))
    lines.append(f"return x, y, {pick(['p[0]', 'float(p[0])'])}, n{', m' if rows else ''}")
    settings = 1 + length * (2 + rows), pick(_DERIVATIVES), pick(["cpu", "vm"])
    parts = [
        f"INPUTS, DERIVATIVE, BACKEND = {settings}",
        *(text for name, text in _DEFINITIONS.items() if re.search(rf"\b{name}\b", functions)),
        "\n    ".join(["def arguments(p, n):", *lines]),
    ]
    return ast.unparse(ast.parse("\n".join(parts).format(N=length, n=size, R=rows) + "\n" + functions)) + "\n"
