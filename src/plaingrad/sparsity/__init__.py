"""Sparse Jacobians by compression: columns that share no row are found together, by one directional derivative.

1. `dependences` turns a derivative into a program that lists which of its elements come from which.
2. `patterns` finds the sparsity pattern from that list, and colours its columns.
3. `plans` keeps the outcome for as long as a guard proves that it holds.
4. `compression` takes one derivative for each colour, and picks the entries out of them.

`splitting` first sets apart the terms that no point moves, whose entries are then kept with the plan.
"""
