"""The values of the partial evaluator: staged numbers and arrays, its own symbolic classes, and static objects."""
