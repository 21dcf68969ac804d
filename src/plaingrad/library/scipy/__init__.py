"""SciPy in terms of primitives. Each module loads once the user has imported the one that it implements."""

from plaingrad.primitives import hooks

_MODULES = {
    "fft": "fft",
    "integrate": "quadrature",
    "linalg": "linalg",
    "ndimage": "images",
    "signal": "signal",
    "spatial.distance": "distances",
    "special": "special",
    "stats": "stats",
}

hooks.deferred.update({f"scipy.{theirs}": f"{__name__}.{ours}" for theirs, ours in _MODULES.items()})
