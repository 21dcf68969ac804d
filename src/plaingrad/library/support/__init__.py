"""Argument parsing and size arithmetic that the functions of the library share."""
