"""Functions whose source, like that of a notebook's cell, exists only in this process."""

import linecache

import numpy as np

CELL = """
import dataclasses
import numpy as np
import plaingrad as pg

@dataclasses.dataclass
class Settings:
    limit: float

    def is_reached(self, x):
        return True if x <= self.limit else False

SETTINGS = Settings(1.0)

@pg.jit
def halve(x):
    return x if SETTINGS.is_reached(x) else halve(x / 2)

@pg.custom_jvp
def square(x):
    return x * x

square.defjvp(lambda primals, tangents: (square(*primals), 2 * primals[0] * tangents[0] if primals[0] > 0 else 0.0))

def make_model(gain):
    def model(x):
        return gain * square(halve(x))
    return model
"""


def run_cell(text=CELL, name="<cell-1>"):
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    namespace = {"__name__": "__main__"}
    exec(compile(text, name, "exec"), namespace)
    return namespace


def model_derivative(x, gain):
    """The derivative of the cell's model."""
    scale = 0.5 ** np.maximum(np.ceil(np.log2(x)), 0)
    return 2 * gain * x * scale**2
