"""Times each library function against NumPy at about a million elements, and lists those that take twice as long.

python benchmarks/library.py [TEXT ...]   # only the expressions that contain one of the texts
"""

import linecache
import sys
import timeit

import numpy as np

import plaingrad as pg

SIZE, SIDE = 10**6, 1000
UNARY = """
    exp expm1 log log1p log2 sqrt cbrt sin cos tan arcsin arctan sinh tanh arcsinh floor rint sign isnan isfinite square
    reciprocal frexp modf spacing sinc i0 round nan_to_num copy zeros_like sum prod mean var std max argmax ptp any
    count_nonzero cumsum cumprod nansum nanmax nanmean nanstd nanmedian median sort argsort unique diff gradient
    trapezoid unwrap nonzero histogram linalg.norm
"""
BINARY = """
    add divide power remainder floor_divide fmod maximum fmax hypot arctan2 logaddexp heaviside nextafter isclose
    allclose array_equal dot append isin union1d corrcoef histogram2d
"""
ALONG_AN_AXIS = "sum prod mean var max argmax cumsum cumprod median sort argsort"
OTHERS = """
    x[i]; x[b]; m[i[:1000] % 1000]; m[:, i[:1000] % 1000]; m.T.copy(); x.astype(np.float32); np.where(b, x, y)
    np.clip(x, 0.2, 0.8); np.select([b, x > 0.5], [x, y]); np.choose(b, [x, y]); np.take(x, i); np.argwhere(m > 0.5)
    np.arange(len(x)); np.linspace(0, x[0], len(x)); np.eye(len(m)); np.meshgrid(m[0], m[1]); np.indices(m.shape)
    np.concatenate([x, y]); np.stack([x, y], 1); np.roll(m, 3, 1); np.tile(m[0], 1000); np.repeat(m[0], 1000)
    np.repeat(x, i % 3); np.pad(m, 2); np.pad(m, 2, "reflect"); np.delete(x, 5); np.insert(x, 5, 1.0); np.tril(m)
    np.diag(m[0]); np.outer(m[0], m[1]); np.kron(m[:30, :30], m[:30, :30]); m @ m[0]; m[0] @ m; m @ m; np.cov(m[:100])
    np.einsum("ij,ij->i", m, m); np.einsum("ij,kj->ik", m[:200], m); np.cross(x[:999999].reshape(-1, 3), y[:3])
    np.searchsorted(m[0].cumsum(), 500 * x); np.interp(500 * x, m[0].cumsum(), m[1]); np.digitize(x, [0.2, 0.5])
    np.partition(x, 1000); np.quantile(x, [0.1, 0.9]); np.lexsort((x, b)); np.bincount(i); np.bincount(i, x)
    np.convolve(x, y[:5]); np.convolve(x, y[:100], "valid"); np.polyval(y[:8], x); np.vander(x[:100000], 10)
    np.maximum.accumulate(x); np.logaddexp.reduce(x); np.gcd(i, 360); np.bitwise_count(i); np.ldexp(x, i % 9); i // 7
    np.packbits(b); np.average(x, weights=y); np.hanning(len(x)); np.unravel_index(i, (1000, 1000))
    np.add.reduceat(x, np.arange(0, len(x), 10)); np.take_along_axis(m, i.reshape(m.shape) % 1000, 1)
"""
EXPRESSIONS = [
    *(f"np.{name}(x)" for name in UNARY.split()),
    *(f"np.{name}(x, y)" for name in BINARY.split()),
    *(f"np.{name}(m, {axis})" for name in ALONG_AN_AXIS.split() for axis in (0, 1)),
    *(part.strip() for line in OTHERS.strip().splitlines() for part in line.split(";")),
]


def function_of(expression):
    source, file = f"def function(x, y, m, i, b):\n    return {expression}\n", f"<{expression}.>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"np": np, "__name__": "benchmark"}
    exec(compile(source, file, "exec"), namespace)
    return namespace["function"]


def seconds(function, arguments):
    function(*arguments)
    return min(timeit.repeat(lambda: function(*arguments), number=1, repeat=5))


def main(texts):
    random = np.random.default_rng(0)
    x, y, m = random.random(SIZE), random.random(SIZE), random.random((SIDE, SIDE))
    arguments = x, y, m, random.integers(SIZE, size=SIZE), random.random(SIZE) < 0.5
    ratios = {}
    print(f"{'':56}{'NumPy':>10}{'plaingrad':>10}  (ms)")
    for expression in EXPRESSIONS:
        if not texts or any(text in expression for text in texts):
            plain = function_of(expression)
            theirs, ours = seconds(plain, arguments), seconds(pg.jit(plain, fallback="error"), arguments)
            ratios[expression] = ours / theirs
            print(f"{expression:56}{theirs * 1e3:10.2f}{ours * 1e3:10.2f}", flush=True)
    print(f"\nTime as a share of NumPy's, in geometric mean: {np.exp(np.mean(np.log(list(ratios.values())))):.2f}")
    print("More than twice NumPy's time:")
    for expression in sorted((e for e in ratios if ratios[e] > 2), key=ratios.get, reverse=True):
        print(f"  {ratios[expression]:6.1f}x  {expression}")


if __name__ == "__main__":
    main(sys.argv[1:])
