"""Thirty algorithms, each written with scalar loops, with slices, and on whole arrays.

Each is a class with the three as functions of an array `x`, and the `shape` of that. Its entries lie in (0.1, 1).
"""
