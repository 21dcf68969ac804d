"""Compound values in terms of scalars and arrays: tagged unions, pytrees, and lists as structs of arrays."""
