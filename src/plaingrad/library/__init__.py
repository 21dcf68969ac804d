"""NumPy, SciPy, math and the builtins in terms of primitives."""
