"""The pandas Series and DataFrame."""
