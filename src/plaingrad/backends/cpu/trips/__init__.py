"""Runs independent trips of a `for`, or items of a `map`, side by side in the lanes of vectors.

`dependence` proves that trips are independent, `variation` finds how each value differs from lane to lane, and
`planning` weighs lanes against scalar code. `groups` then emits the loop, and `lanes` the body for one group.
"""
