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
    "note": "def note(value):\n    print('note', value)",
}

# Arrays of up to 16 elements live in registers, and a vector loop takes 8 or 16 at a time.
_LENGTHS = [2, 3, 3, 4, 5, 8, 17, 17, 19, 24, 35]
_APART = "p[1:{N} + 1].copy(), p[{N} + 1:2 * {N} + 1].copy()"
_VECTORS = [
    *[_APART] * 8,
    "(x := p[1:{N} + 1].copy()), x",
    "(x := p[1:{N} + 1].copy()), x[::-1]",
    "(base := p[1:{N} + 2].copy())[1:], base[:-1]",
    "(base := p[1:2 * {N} + 1].copy())[::2], base[1::2]",
    "(base := p[1:2 * {N} + 1].copy())[::-2], base[:{N}]",
]
_MATRICES = [*["p[-{R} * {N}:].reshape({R}, {N}).copy()"] * 3, "p[-{R} * {N}:].reshape({N}, {R}).copy().T"]
_DERIVATIVES = [*DRIVERS, *["reverse"] * 5, *["both_modes"] * 3]


def complete(functions, pick):
    """The text of a whole program. `pick` draws one item of a list."""
    length, rows = pick(_LENGTHS), pick([2, 3, 5])
    has_matrix = "def f(x, y, s, n, m)" in functions
    lines = [f"x, y = {pick(_VECTORS)}"]
    if "TABLE[" in functions:
        lines.append("TABLE[:] = np.linspace(-1, 1, {N})")
    if has_matrix:
        lines += [f"m = {pick(_MATRICES)}", pick(["", "", "", "", "y = m[1]"])]
    lines.append(f"return x, y, {pick(['p[0]', 'float(p[0])'])}, n{', m' * has_matrix}")
    settings = 1 + length * (2 + rows * has_matrix), pick(_DERIVATIVES), pick(["cpu", "vm", "vm"])
    parts = [
        f"INPUTS, DERIVATIVE, BACKEND = {settings}",
        *(text for name, text in _DEFINITIONS.items() if re.search(rf"\b{name}\b", functions)),
        "\n    ".join(["def arguments(p, n):", *lines]),
    ]
    return ast.unparse(ast.parse("\n".join(parts).format(N=length, R=rows) + "\n" + functions)) + "\n"
