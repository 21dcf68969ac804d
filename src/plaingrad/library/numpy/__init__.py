"""NumPy, divided as NumPy divides itself."""
