"""Why staging or a transform cannot go on."""

from __future__ import annotations

from collections.abc import Hashable

from plaingrad.ir import Atom, Location, cursor


class DifferentiationError(Exception):
    """A derivative was asked of something that has none. The message names the line and the remedy.

    >>> opaque_sine = pg.opaque(np.sin)
    >>> try:
    ...     pg.grad(lambda x: 2 * opaque_sine(x))(1.0)
    ... except pg.DifferentiationError as error:
    ...     print("has no derivative" in str(error))
    True
    """

    __module__ = "plaingrad"


class FallbackError(Exception):
    """A part of a function cannot be compiled, and may not or cannot run in Python.

    >>> import json, plaingrad as pg
    >>> pg.jit(lambda text: json.loads(text), fallback="error")("1")  # doctest: +IGNORE_EXCEPTION_DETAIL
    Traceback (most recent call last):
    FallbackError: runs in Python: json.loads is not compiled
    """

    __module__ = "plaingrad"


class Refusal(FallbackError, DifferentiationError):
    """A transformed function cannot be compiled, and Python cannot stand in for it."""


class MalformedPrimitive(TypeError):
    """A mistake in the definition of a user's primitive. Running it in Python would only hide that."""


class Unsupported(Exception):
    """Valid Python that cannot be compiled, and so falls back to the interpreter. The message is the reason."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(reason)
        self.location = location or cursor.location


class NoRule(Unsupported):
    """A call that only Python can make, whatever staging might learn."""


class WholeFunctionFallback(Unsupported):
    """No part of the call can stand in for this one: Python must run the whole of it."""


class NeedsValue(Unsupported):
    """A runtime value is used where a static one is needed. Specialising or unrolling may supply it."""

    def __init__(self, atom: Atom) -> None:
        super().__init__("a value that is known only at run time is needed at compile time")
        self.atom = atom


class FailedSpeculation(Exception):
    """Compiled code has met a case that it assumed away. It has changed nothing, so a more general form can run."""


class Retry(FailedSpeculation):
    """Raised by compiled code that has met a case for which it must be staged again, with `hints`."""

    hints: frozenset[Hashable]


class Outgrown(FailedSpeculation):
    """Arithmetic on Python numbers has a result of another type than the one for which it was compiled.

    The call starts again with a more general form of that line.
    """


class IntOverflow(Outgrown, OverflowError):
    def __init__(self, message: str = "a Python int in compiled code needs more than 64 bits") -> None:
        super().__init__(message)


class NegativeExponent(Outgrown, ArithmeticError):
    """A power of ints is a float."""


class ComplexPower(Outgrown, ValueError):
    """A power of floats is complex."""
