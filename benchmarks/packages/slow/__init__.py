"""Regressions: calls that were chosen because they once took too long to compile. They count towards no rate."""
