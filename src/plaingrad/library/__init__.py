"""NumPy, `math` and the builtins in terms of primitives. Importing the package fills the tables in `hooks`."""

from plaingrad.library import formulas, operators, ufuncs

__all__ = ["formulas", "operators", "ufuncs"]
