"""Generates the Python source that turns staged values back into real objects at run time."""
