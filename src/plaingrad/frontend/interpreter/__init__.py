"""The partial evaluator of statements, expressions and calls."""
