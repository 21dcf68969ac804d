"""Times each library function against NumPy at about a million elements, and lists those that take twice as long.

python benchmarks/library.py [TEXT ...]   # only the expressions that contain one of the texts

It counts the CPU time of the whole process, so set PLAINGRAD_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1.
"""

import linecache
import sys
import time
import timeit

import numpy as np
import scipy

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
    np.unique(i, return_inverse=True); np.isin(i, i[:1000]); np.setdiff1d(i, i[:1000]); np.bincount(i % 100)
    np.linalg.solve(m, x[:1000]); np.linalg.inv(m); np.linalg.slogdet(m); np.linalg.cholesky(m + 1000 * np.eye(1000))
    np.linalg.qr(m); np.linalg.eigvalsh(m); np.linalg.svdvals(m[:300]); np.linalg.pinv(m[:100])
    np.linalg.lstsq(x.reshape(-1, 10), y[:100000]); np.polyfit(x[:250000], y[:250000], 3)
    np.linalg.solve(x.reshape(-1, 4, 4), y.reshape(-1, 4, 4)); np.linalg.det(x.reshape(-1, 4, 4))
    np.linalg.inv(x.reshape(-1, 10, 10)); np.linalg.inv(x.reshape(-1, 20, 20)); np.linalg.inv(x.reshape(-1, 50, 50))
    np.linalg.eigh(x[:90000].reshape(-1, 3, 3)); np.fft.fft(x); np.fft.irfft(x); np.fft.rfft2(m); np.exp(1j * x)
    abs(x + 1j * y); (x + 1j) / (y + 1j); (m[:300] + 1j) @ (m + 1j); np.polynomial.chebyshev.chebval(x, y[:8])
    scipy.linalg.solve_triangular(m + 1000 * np.eye(1000), m)
    scipy.linalg.solve_banded((1, 1), m.reshape(4, -1)[:3], y[:250000])
    scipy.linalg.expm(m[:300, :300] / 30); scipy.linalg.toeplitz(m[0])
    scipy.spatial.distance.cdist(m[:, :3], m[:, 3:6])
    scipy.spatial.distance.pdist(m[:, :8]); scipy.signal.convolve2d(m, m[:3, :3]); scipy.signal.fftconvolve(x, y[:999])
    scipy.signal.lfilter(y[:3], [1, 0.5, 0.1], x); scipy.ndimage.gaussian_filter(m, 2)
    scipy.ndimage.uniform_filter(m, 9)
    scipy.integrate.simpson(x); scipy.stats.norm.logpdf(x, y); scipy.stats.gamma.cdf(x, 2); scipy.special.betaln(x, y)
"""
SPECIAL = "erf erfc erfinv ndtr ndtri log_ndtr expit logit gamma gammaln digamma i0 j0 k0 logsumexp softmax"
EXPRESSIONS = [
    *(f"np.{name}(x)" for name in UNARY.split()),
    *(f"np.{name}(x, y)" for name in BINARY.split()),
    *(f"np.{name}(m, {axis})" for name in ALONG_AN_AXIS.split() for axis in (0, 1)),
    *(f"scipy.special.{name}(x)" for name in SPECIAL.split()),
    *(part.strip() for line in OTHERS.strip().splitlines() for part in line.split(";")),
]


def function_of(expression):
    source, file = f"def function(x, y, m, i, b):\n    return {expression}\n", f"<{expression}.>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"np": np, "scipy": scipy, "__name__": "benchmark"}
    exec(compile(source, file, "exec"), namespace)
    return namespace["function"]


def seconds(function, arguments):
    function(*arguments)
    return min(timeit.repeat(lambda: function(*arguments), timer=time.process_time, number=1, repeat=3))


def main(texts):
    random = np.random.default_rng(0)
    x, y, m = random.random(SIZE), random.random(SIZE), random.random((SIDE, SIDE))
    arguments = x, y, m, random.integers(SIZE, size=SIZE), random.random(SIZE) < 0.5
    ratios = {}
    print(f"{'':80}{'NumPy':>10}{'plaingrad':>10}  (ms)")
    for expression in EXPRESSIONS:
        if not texts or any(text in expression for text in texts):
            plain = function_of(expression)
            theirs, ours = seconds(plain, arguments), seconds(pg.jit(plain, fallback="error"), arguments)
            ratios[expression] = ours / theirs
            print(f"{expression:80}{theirs * 1e3:10.2f}{ours * 1e3:10.2f}", flush=True)
    print(f"\nTime as a share of NumPy's, in geometric mean: {np.exp(np.mean(np.log(list(ratios.values())))):.2f}")
    print("More than twice NumPy's time:")
    for expression in sorted((e for e in ratios if ratios[e] > 2), key=ratios.get, reverse=True):
        print(f"  {ratios[expression]:6.1f}x  {expression}")


if __name__ == "__main__":
    main(sys.argv[1:])
