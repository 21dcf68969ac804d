"""From Python source to a graph: a partial evaluator over the syntax tree."""

# isort: off
from plaingrad.frontend.interpreter import calls  # The one order in which the circle of imports loads.
from plaingrad.frontend import driver

__all__ = ["calls", "driver"]
