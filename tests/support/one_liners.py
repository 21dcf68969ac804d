"""Functions that are written as one line of a table."""

from corpus.notebook_cells import run_cell


def function_of(body, namespace):
    """A new `f(x)` with these globals. Its statements are parted by semicolons, and the last is its result."""
    *lines, last = body.split("; ")
    text = "\n    ".join(["import copy, math, numpy as np\ndef f(x):", *lines, f"return {last}\n"])
    function = run_cell(text, f"<cell {hash(text)}>")["f"]
    function.__globals__.update({name: value for name, value in namespace.items() if name[0] != "_"})
    return function
