"""Rewrites that keep a graph's meaning."""
