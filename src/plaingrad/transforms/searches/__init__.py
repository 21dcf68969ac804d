"""Implicit differentiation of searches: loops, such as bisection, that comparisons steer towards a root.

The chain rule takes each comparison as fixed, and so gives the derivative of the bracket's ends. `detection` finds the
loops that may be searches, `residuals` records what they compare, and `roots` gives them the derivative of the root.
"""

from plaingrad.transforms.searches.roots import with_roots

__all__ = ["with_roots"]
