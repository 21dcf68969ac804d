"""Python's operators, attributes and iteration on the frontend's values."""
