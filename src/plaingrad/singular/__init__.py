"""Derivatives at singular points, where the chain rule meets 0 × ∞, a tie or a repeated eigenvalue.

The fast path is the chain rule, with a count of the times that the function has stood on a singular locus:

1. `watchpoints` chooses the loci that can mislead the chain rule.
2. `watching` adds the count to the function, and a `Limit` to its derivative.

If the count is not zero, the slow path finds the derivative as its limit from nearby:

3. `resolver` drives it, and `probes` makes the graphs that it runs.
4. `search` finds whether the inputs can leave the loci, and in which directions.
5. `extrapolation` finds the limit along one direction.
6. `verdict` decides between those limits and the chain rule's result.

`remembered` does the like for a result that a tolerance has let stand, and `decisions` finds derivatives that are
zero only because a comparison has no derivative.
"""

from plaingrad.singular.watching import Watched

__all__ = ["Watched"]
