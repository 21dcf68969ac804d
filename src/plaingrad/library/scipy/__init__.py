"""SciPy in terms of primitives. Each module loads once the user has imported the one that it implements."""

from plaingrad.primitives import hooks

hooks.deferred.update({f"scipy.{name}": f"{__name__}.{name}" for name in ("special", "linalg", "stats")})
