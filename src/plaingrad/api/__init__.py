"""The public functions, their dispatch and their caches."""
