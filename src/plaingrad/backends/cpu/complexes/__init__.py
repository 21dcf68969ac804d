"""Turns a graph of complex numbers into one of reals, which are all that the rest of the backend knows."""

from plaingrad.backends.cpu.complexes.splitting import has_complex, paired_signature, split_complex

__all__ = ["has_complex", "paired_signature", "split_complex"]
