"""How the user hears of code that runs in Python, and of a derivative that is zero for a doubtful reason."""


class FallbackWarning(UserWarning):
    """A part of a compiled function runs in Python. The message names the line and the reason.

    >>> import warnings
    >>> warnings.simplefilter("ignore", FallbackWarning)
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


class ZeroDerivativeWarning(UserWarning):
    """An input reaches the result through comparisons alone, as in bisection. The message names the line.

    >>> import warnings
    >>> warnings.simplefilter("ignore", ZeroDerivativeWarning)
    """

    __module__ = "plaingrad"
