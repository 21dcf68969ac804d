"""From Python source to a graph: a partial evaluator over the syntax tree."""

from plaingrad.frontend import staging

__all__ = ["staging"]
