"""Runs independent iterations of a `for`, or items of a `map`, side by side in the lanes of vectors.

1. `scalar_promotion` first moves sums at fixed places of an array out of their loops.
2. `dependence` proves that iterations are independent, from `update_chains` and `access_analysis`. Failing that,
   `wavefront` may find that they can run a little behind each other.
3. `uniformity` finds how each value differs from lane to lane, and `profitability` weighs lanes against scalar code.
4. `vector_loop` emits the loop, and `widen` the body for one group, with `small_arrays` and `vector_memory`.
"""
