"""Runs independent iterations of a `for`, or items of a `map`, side by side in the lanes of vectors.

1. `promotion` first moves sums at fixed places of an array out of their loops.
2. `dependence` proves that iterations are independent, from the `versions` of each carried value and its `indices`. Failing
   that, `waves` may find that they can run a little behind each other.
3. `variation` finds how each value differs from lane to lane, and `planning` weighs lanes against scalar code.
4. `groups` emits the loop, and `lanes` the body for one group, with `elements` in registers and `places` in memory.
"""
