"""SciPy in terms of primitives. Each module loads once the user has imported the one that it implements."""

from plaingrad.staging import hooks

_MODULES = [
    "cluster.vq",
    "fft",
    "integrate",
    "interpolate",
    "linalg",
    "ndimage",
    "optimize",
    "signal",
    "spatial.distance",
    "special",
    "stats",
]

hooks.deferred.update({f"scipy.{name}": f"{__name__}.{name.partition('.')[0]}" for name in _MODULES})
hooks.deferred.update({f"scipy.{name}": f"{__name__}.{name}" for name in ("sparse", "sparse.linalg")})
