"""All that touches the C interfaces of CPython and NumPy, so that the rest of the backend never sees an object."""

from plaingrad.backends.cpu.bridge.argument_slots import Buffer, Datum
from plaingrad.backends.cpu.bridge.context import Context
from plaingrad.backends.cpu.bridge.entry import Bridge, EntryFunction, PairedSignature
from plaingrad.backends.cpu.bridge.jobs import task_signature
from plaingrad.backends.cpu.bridge.state import Status

__all__ = ["Bridge", "Buffer", "Context", "Datum", "EntryFunction", "PairedSignature", "Status", "task_signature"]
