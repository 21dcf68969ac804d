"""Python's operators, builtins, `math` and `cmath` on staged values."""

from plaingrad.library.python import builtins, cmath, math, operator, threading
