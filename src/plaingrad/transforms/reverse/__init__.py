"""Reverse mode, in four steps.

1. `pullback.PASSES` replace the nodes that the sweep has no rule for, and move work into the branches that need it.
2. `sweep` builds the backward pass as if every value of the forward pass were still at hand.
3. `min_cut` chooses, for each region that runs many times, which of those values to tape and which to compute again.
4. `tape` emits the forward pass with its pushes and, on each call of the pullback, the backward pass with its pops.

Once a tape has passed its limit, `checkpointing` cuts its loops into segments after step 3, and steps 2 and 3 repeat.
"""

from __future__ import annotations

from plaingrad.transforms.reverse.linear import derive_vjp
from plaingrad.transforms.reverse.pullback import PullbackEmitter, vjp

__all__ = ["PullbackEmitter", "derive_vjp", "vjp"]
