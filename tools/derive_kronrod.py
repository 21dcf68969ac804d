"""Derives the Gauss-Kronrod rules, and writes them to `integrate/kronrod_rules.py`.

Kronrod's nodes are the roots of the Stieltjes polynomial, which is orthogonal to all of lower degree under the weight
of the Legendre polynomial. Run `python tools/derive_kronrod.py` after a change.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import mpmath as mp

TARGET = Path(__file__).parents[1] / "src/plaingrad/library/scipy/integrate/kronrod_rules.py"
HEADER = '''"""Gauss-Kronrod rules on [-1, 1], as written by `tools/derive_kronrod.py`.

A row has a node that is not negative, its weight, and its weight in the embedded Gauss rule.
"""'''


def moment(power: int) -> mp.mpf:
    return mp.mpf(0 if power % 2 else 2) / (power + 1)


def roots(ascending: Sequence[mp.mpf]) -> list[mp.mpf]:
    degree = len(ascending) - 1
    companion = mp.matrix(degree)
    for i in range(degree):
        companion[i, degree - 1] = -ascending[i] / ascending[degree]
        if i:
            companion[i, i - 1] = 1
    return [mp.chop(mp.re(root), 1e-60) for root in mp.eig(companion, right=False)]


def weights(nodes: Sequence[mp.mpf], degree: int) -> dict[mp.mpf, mp.mpf]:
    """Those of the interpolating rule, which must be exact up to `degree`."""
    powers = range(len(nodes))
    found = mp.lu_solve([[x**k for x in nodes] for k in powers], [moment(k) for k in powers])
    assert all(abs(mp.fdot(found, [x**k for x in nodes]) - moment(k)) < 1e-40 for k in range(degree + 1))
    return dict(zip(nodes, found))


def rule(n: int) -> Iterator[str]:
    legendre = mp.taylor(lambda x: mp.legendre(n, x), 0, n)
    products = [mp.fsum(c * moment(i + k) for i, c in enumerate(legendre)) for k in range(2 * n + 2)]
    stieltjes = mp.lu_solve([products[k : k + n + 1] for k in range(n + 1)], [-x for x in products[n + 1 :]])
    gauss = weights(roots(legendre), 2 * n - 1)
    kronrod = weights([*gauss, *roots([*stieltjes, mp.mpf(1)])], 3 * n + 1)
    yield f"\nKRONROD_{2 * n + 1} = ("
    yield from (f"    {float(x), float(kronrod[x]), float(gauss.get(x, 0))}," for x in sorted(kronrod) if x >= 0)
    yield ")"


def source() -> str:
    with mp.workdps(80):
        return "\n".join([HEADER, *rule(7), *rule(10), ""])


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")
