"""Executables whose native code is written by hand, for the tests of the bridge."""

import numpy as np

from plaingrad.backends.cpu.bridge import Bridge
from plaingrad.backends.cpu.llvm import linker
from plaingrad.backends.cpu.llvm.builder import Module
from plaingrad.backends.signature import Form, Signature
from plaingrad.ir import ArrayType, Location, Node, Region, Var

PLACE = Location("model.py", 12, "model")


def var(dtype, *shape):
    return Var(ArrayType(shape, dtype))


def node_of(primitive, inputs, results):
    return Node(primitive, tuple(inputs), tuple(results), (), PLACE)


def forms_of(variables):
    return tuple(Form.ARRAY if v.type.shape else Form.PYTHON for v in variables)


def build(params, results, body, signature=None):
    """`body(context, *arguments)` gives a datum for each result."""
    signature = signature or Signature(forms_of(params), forms_of(results))
    bridge, module = Bridge(Region(tuple(params), (), tuple(results)), signature), Module()
    entry = bridge.entry(module)
    entry.finish(body(entry.context, *entry.arguments))
    return bridge.executable(linker.link(module, linker.LinkOptions(0)))


def identity(form, *params):
    forms = (form,) * len(params)
    return build(params, params, lambda context, *arguments: arguments, Signature(forms, forms))


def address(array):
    return np.asarray(array).ctypes.data
