"""Labelled data, of pandas and xarray, by the inspector-executor method. Nothing here imports either library.

The inspector (`inspection.py`) runs among the guards. It has the library itself work out the labels of each result, and
which numbers go where. The executor (`executor.py`, `reductions.py`) is the graph, which sees no labels.
"""

from plaingrad.frontend.capture.adapters import register_adapter
from plaingrad.frontend.runtime.outer_state import CHECKPOINTS
from plaingrad.staging import hooks

_PACKAGES = "pandas", "xarray"

register_adapter(f"{__name__}.adapter", *_PACKAGES)
CHECKPOINTS.update(dict.fromkeys(_PACKAGES, lambda *args: hooks.load(f"{__name__}.templates").Checkpoint(*args)))
