"""Gives other keywords to the calls in a row, with values from `library/keywords/*.txt`.

A line there is `keyword: values`, or `functions keyword: values` for the functions of those names in the package
after which the file is named. A value is written as a row is, and in it `FIRST` stands for the first argument of the
call and `RESULT` for the call as it was.
"""

import ast
import functools
import inspect
from dataclasses import replace
from pathlib import Path

import numpy as np

# The methods that take their keywords as `**kwargs` have those of the function.
_METHODS = {getattr(np.ndarray, name): getattr(np, name) for name in "sum prod max min mean var std".split()}


@functools.cache
def _table():
    table = {}
    for path in sorted((Path(__file__).parents[2] / "library" / "keywords").glob("*.txt")):
        for line in path.read_text().splitlines():
            if line and not line.startswith("#"):
                head, _, values = line.partition(":")
                *functions, keyword = head.split()
                for owner in [(path.stem, function) for function in functions] or [None]:
                    table.setdefault((owner, keyword), []).extend(ast.parse(f"[{values}]").body[0].value.elts)
    return table


def package_of(function):
    if isinstance(function, np.ufunc):
        return "numpy" if getattr(np, function.__name__, None) is function else "scipy"
    owner = getattr(function, "__objclass__", function)
    return (getattr(owner, "__module__", None) or type(getattr(owner, "__self__", owner)).__module__).partition(".")[0]


def documented(function):
    """The parameters, in order, as far as they are known."""
    try:
        return list(inspect.signature(_METHODS.get(function, function)).parameters.values())
    except (TypeError, ValueError):
        return []


def is_keyword(parameter):
    return parameter.default is not parameter.empty and parameter.kind != parameter.POSITIONAL_ONLY


def _arguments(call, function):
    """The nodes that are passed by position. The first of a method's is its receiver."""
    is_method = getattr(function, "__objclass__", None) is np.ndarray
    return [call.func.value] * is_method + call.args


def _positions(function):
    return [p.name for p in documented(function) if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def given(call, function):
    """The names of the parameters that the call passes."""
    return {*_positions(function)[: len(_arguments(call, function))], *(keyword.arg for keyword in call.keywords)}


def options(function):
    """For each keyword of the function that the table has, its values."""
    name, table = (package_of(function), getattr(function, "__name__", None)), _table()
    keywords = [p.name for p in documented(function) if is_keyword(p)]
    keywords += [keyword for owner, keyword in table if owner == name and keyword not in keywords]
    found = {keyword: table.get((name, keyword)) or table.get((None, keyword)) for keyword in keywords}
    return {keyword: values for keyword, values in found.items() if values}


def with_keyword(row, number, keyword, value):
    """The row in which the call of that number passes this value, in the place of any other."""
    tree = row.statements
    call, function = row.calls(tree)[number]
    if keyword == "where" and isinstance(function, np.ufunc) and "out" not in given(call, function):
        # Without `out`, what is not selected is undefined.
        call.keywords.append(ast.keyword("out", ast.parse(f"np.ones_like({ast.unparse(call)})", mode="eval").body))
    arguments, text = _arguments(call, function), ast.unparse(value)
    first = ast.unparse(arguments[0]) if arguments else "v"
    value = ast.parse(text.replace("FIRST", f"({first})").replace("RESULT", ast.unparse(call)), mode="eval").body
    if keyword in (passed := _positions(function)[: len(arguments)]):
        call.args[passed.index(keyword) - len(arguments)] = value
    else:
        call.keywords = [*(each for each in call.keywords if each.arg != keyword), ast.keyword(keyword, value)]
    return replace(row, text="; ".join(map(ast.unparse, tree.body)))


def variants(row):
    """Each call's number and function, with each keyword and value that the table has for it."""
    for number, (_, function) in enumerate(row.calls(row.statements)):
        for keyword, values in options(function).items():
            for value in values:
                yield number, function, keyword, value


def as_method(row):
    """The row in which a result such as `np.sum(m, 0)` is `m.sum(0)`."""
    tree = row.statements
    for call, function in row.calls(tree):
        name = getattr(function, "__name__", "")
        is_shared = function is getattr(np, name, None) and callable(getattr(np.ndarray, name, None))
        if is_shared and name not in ("resize", "sort", "partition") and call.args and ast.unparse(call.args[0]) != "s":
            call.func = ast.Attribute(call.args.pop(0), name)
    return replace(row, text="; ".join(map(ast.unparse, tree.body)))
