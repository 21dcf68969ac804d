"""Mixed-mode execution: Python runs a function that does not compile whole, and calls compiled regions of it."""
