"""jit, grad, vmap and Taylor mode for plain NumPy code."""
