"""The graph that every layer reads and writes."""

from plaingrad.ir.builder import Builder, at, current_builder, cursor
from plaingrad.ir.graph import (
    Atom,
    Const,
    Effect,
    FrameState,
    Function,
    Node,
    Region,
    Size,
    Var,
    atom_size,
    size_atom,
    zero,
)  # fmt: skip
from plaingrad.ir.location import NOWHERE, Location
from plaingrad.ir.printer import format_graph
from plaingrad.ir.types import BOOL, DTYPES, FLOAT, INDEX, OBJECT, ArrayType, is_inexact, may_match, static_part
from plaingrad.ir.verifier import InvalidGraph, require_types, verify

__all__ = [
    "BOOL", "DTYPES", "FLOAT", "INDEX", "NOWHERE", "OBJECT", "ArrayType", "Atom", "Builder", "Const", "Effect",
    "FrameState", "Function", "InvalidGraph", "Location", "Node", "Region", "Size", "Var", "at", "atom_size",
    "current_builder", "cursor", "format_graph", "is_inexact", "may_match", "require_types", "size_atom",
    "static_part", "verify", "zero",
]  # fmt: skip
