"""Calls from compiled code into Python."""
