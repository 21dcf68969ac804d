"""Derivatives and batching, from graph to graph."""
