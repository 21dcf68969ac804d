"""Structured control flow: branches, loops, exceptions and recursion, and the joins between their paths."""
