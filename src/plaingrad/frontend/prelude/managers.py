"""Context managers, each as a generator that yields once."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs
from __future__ import annotations


def by_protocol(manager):
    value = manager.__enter__()
    try:
        yield value
    except BaseException as error:
        if not manager.__exit__(type(error), error, None):
            raise
    else:
        manager.__exit__(None, None, None)


def suppressing(kinds):
    try:  # noqa: SIM105
        yield None
    except kinds:
        pass
