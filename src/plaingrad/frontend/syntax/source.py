"""Source recovery: finds the syntax tree of a function object, and tells the user's code from that of libraries."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import linecache
import re
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple, TypeAlias

FunctionNode: TypeAlias = ast.FunctionDef | ast.Lambda

# Their functions are constants, which may have a rule or be declared pure. The library of each adapter is added.
LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "matplotlib", "sklearn", "mpmath", "sympy", "tqdm"}
# Where one of those has neither, these are staged from source. The rest talk to the world or keep state in C.
_READABLE = re.compile(
    r"(numpy(?!\.(random|testing))|scipy(?!\.(sparse\.(?!linalg)|io|datasets))|sklearn|_?collections(_abc)?|abc"
    r"|colorsys|contextlib|dataclasses|functools|importlib\.metadata|inspect|numbers|statistics|types|typing)(\.|$)"
)


class Parsed(NamedTuple):
    """A text, its tree, and the code of every function in it. Staging names places by nodes, so these must last."""

    text: str
    tree: ast.Module
    codes: list[CodeType]


received: dict[str, dict[str, Parsed]] = {}  # By file name, the texts that came with pickles from other processes.


def package_of(thing: Any) -> str:
    """The top-level package that defines a function, a class or a module."""
    if isinstance(thing, FunctionType):
        return str(thing.__globals__.get("__name__")).partition(".")[0]
    name = thing.__name__ if isinstance(thing, type(sys)) else getattr(thing, "__module__", None)
    if name == "builtins" and isinstance(thing, type) and not thing.__flags__ & IMMUTABLE:
        # A class gets that module if `exec` has made it in a namespace that has no name.
        name = "None" if any(isinstance(member, FunctionType) for member in vars(thing).values()) else name
    return (name if isinstance(name, str) else type(thing).__module__).partition(".")[0]


def public_name(thing: Any) -> str | None:
    """The shortest dotted name by which a library offers a function or a class, if one does."""
    name, module = getattr(thing, "__name__", ""), getattr(thing, "__module__", None)
    parts = (module if isinstance(module, str) else "scipy.special").split(".")  # SciPy's ufuncs name no module.
    prefixes = [".".join(parts[: n + 1]) for n in range(len(parts))]
    for owner in (prefixes[0].lstrip("_"), *prefixes):
        if getattr(sys.modules.get(owner), "__dict__", {}).get(name) is thing:
            return name if owner in ("builtins", "__main__") else f"{owner}.{name}"
    return None


def an_instance_of(kind: type) -> str:
    """How a message names a value of this class."""
    name = public_name(kind) or kind.__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def is_library(thing: Any) -> bool:
    package = package_of(thing)
    # A user's own statistics.py is no part of the standard library.
    file = getattr(sys.modules.get(package), "__file__", None) or _STANDARD_FOLDER
    return package in LIBRARIES and (package not in sys.stdlib_module_names or file.startswith(_STANDARD_FOLDER))


def is_users(thing: Any) -> bool:
    return not is_library(thing) and package_of(thing) != "plaingrad"


def is_readable(thing: Any) -> bool:
    """Whether it is a library's function or class whose source may be staged."""
    module = thing.__globals__.get("__name__") if isinstance(thing, FunctionType) else getattr(thing, "__module__", "")
    is_python = isinstance(thing, FunctionType) or (isinstance(thing, type) and not thing.__flags__ & IMMUTABLE)
    return is_python and _READABLE.match(str(module)) is not None and is_library(thing)


def is_open(thing: Any) -> bool:
    """Whether staging looks into it."""
    return is_users(thing) or is_readable(thing)


def is_ours(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module of the compiler."""
    return str(namespace.get("__name__")).partition(".")[0] == "plaingrad"


def is_library_layer(module: Any) -> bool:
    """Whether this names a module of our own implementation of NumPy and SciPy."""
    return str(module).startswith("plaingrad.library.")


IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_STANDARD_FOLDER = ast.__file__.removesuffix("ast.py")


def find_definition(code: CodeType, namespace: dict[str, Any]) -> FunctionNode | None:
    """The definition that compiles to `code`. Source that has been edited since does not count."""
    return next(filter(None, (find_in(module, code, namespace) for module in candidates(code, namespace))), None)


def candidates(code: CodeType, namespace: dict[str, Any]) -> Iterator[Parsed]:
    """The files and cells that may have the definition."""
    if code.co_filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield _parse_once(sys.orig_argv[sys.orig_argv.index("-c") + 1])
    if code.co_filename.startswith("<frozen ") and "__file__" in namespace:
        yield _parse_once("".join(linecache.getlines(namespace["__file__"])))
    yield _parse_once("".join(linecache.getlines(code.co_filename, namespace)))
    yield from tuple(received.get(code.co_filename, {}).values())
    linecache.checkcache(code.co_filename)  # The module may have been edited and loaded again.
    yield _parse_once("".join(linecache.getlines(code.co_filename, namespace)))


def find_in(module: Parsed, code: CodeType, namespace: dict[str, Any]) -> FunctionNode | None:
    found = _definitions(module, code.co_name, code.co_firstlineno)
    matches = [node for node, other in found if other == code or _behaviour(other) == _behaviour(code)]
    if not matches and "@pytest_ar" in namespace:  # pytest rewrites the `assert`s of a test module as it loads.
        matches = [node for node, _ in found if any(isinstance(n, ast.Assert) for n in ast.walk(node))]
    return matches[0] if matches else None


def _behaviour(code: CodeType) -> tuple[Any, ...]:
    """What a code object does, in a form that does not depend on the statements compiled along with it."""

    def operand(instruction: dis.Instruction) -> Any:
        if isinstance(instruction.argval, CodeType):
            return _behaviour(instruction.argval)
        return None if instruction.opcode in dis.hasjrel else repr(instruction.argval)

    # A call on a module is compiled one way if the import is in sight and another way if not, as in a notebook.
    same = {"LOAD_METHOD": "LOAD_ATTR", "PUSH_NULL": None, "NOP": None, "EXTENDED_ARG": None}
    steps = ((same.get(i.opname, i.opname), operand(i), i.positions) for i in dis.get_instructions(code))
    return code.co_varnames, *(step for step in steps if step[0])


def parse(text: str) -> Parsed:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(text, "<source>", "exec", dont_inherit=True, flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            return Parsed(text, ast.parse(text), list(nested_codes(module)))
    except (SyntaxError, ValueError):
        return Parsed(text, ast.Module([], []), [])


_parse_once = functools.lru_cache(maxsize=64)(parse)


def _definitions(module: Parsed, name: str, line: int) -> list[tuple[FunctionNode, CodeType]]:
    """The functions of that name that start on that line."""
    nodes = [node for node in _functions_at(module.tree, line) if getattr(node, "name", "<lambda>") == name]
    found = []
    for code in module.codes:
        if code.co_firstlineno == line and code.co_name == name:
            if around := [node for node in nodes if _spans(node, code)]:
                found.append((max(around, key=lambda node: node.col_offset), code))
    return found


def _functions_at(parent: ast.AST, line: int) -> Iterator[FunctionNode]:
    for node in ast.iter_child_nodes(parent):
        first = min(getattr(part, "lineno", line) for part in (node, *getattr(node, "decorator_list", ())))
        if first == line and isinstance(node, ast.FunctionDef | ast.Lambda):
            yield node
        if first <= line <= getattr(node, "end_lineno", line):
            yield from _functions_at(node, line)


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_codes(constant)


def _spans(node: FunctionNode, code: CodeType) -> bool:
    """Whether every instruction lies in the lambda's body. Lambdas can share a line, and definitions cannot."""
    if isinstance(node, ast.FunctionDef):
        return True
    first, last = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    spans = [((line, start), (end_line, end)) for line, end_line, start, end in code.co_positions() if end]
    return all(first <= start and end <= last for start, end in spans)


def enclosing_class(code: CodeType) -> str | None:
    """The innermost class in whose body the code stands, however many functions lie between."""
    parts = code.co_qualname.split(".")
    classes = [name for name, inner in itertools.pairwise(parts) if inner != "<locals>" and not name.startswith("<")]
    return classes[-1] if classes else None
