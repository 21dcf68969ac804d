"""Analyses of syntax trees, which need no staged value."""
