"""Python's builtins, operators, `math` and `cmath`."""
