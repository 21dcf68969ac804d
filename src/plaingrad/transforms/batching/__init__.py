"""Batching (`vmap`): from a region that computes one item to one that computes them all.

`mapped_values` finds the values that differ from item to item, and the nodes that must run for each item separately.
`strategies` adds those that are quicker so. `items` builds the `map` for such nodes, and `batcher` gives every other
node to its `vmap` rule.
"""

from __future__ import annotations

from plaingrad.transforms.batching.batcher import Batched, batch, batch_as_loop, derive_vmap

__all__ = ["Batched", "batch", "batch_as_loop", "derive_vmap"]
