"""Module splitting: the longest functions go to an object file of their own, for which LLVM may work less hard.

before:  define body { call nest };  define internal nest { ... }
after:   define body { call nest };  declare nest        and        declare body;  define nest { ... }
"""

from __future__ import annotations

import itertools
import re

_FUNCTION = re.compile(r"^define (?:internal )?([^\n@]*(@[^\n(]+)\([^\n]*) \{\n.*?^\}", re.M | re.S)
_SYMBOL = re.compile(r'@(?:"[^"]*"|[\w.$-]+)')


def split(text: str, most_lines: int | None, prefixes: tuple[str, ...]) -> list[str]:
    """The module, or if its functions with these prefixes have more lines, the rest of it and the longest of them."""
    if most_lines is None or text.count("\n") <= most_lines:
        return [text]
    functions = {found[2]: found[0] for found in _FUNCTION.finditer(text)}
    lengths = sorted((body.count("\n"), name) for name, body in functions.items() if name[1:].startswith(prefixes))
    totals = [0, *itertools.accumulate(length for length, _ in lengths)]
    if totals[-1] <= most_lines:
        return [text]
    long = {name for (_, name), total in zip(lengths, totals[1:]) if total > most_lines // 3}
    return [_part(text, functions.keys() - long, functions), _part(text, long, functions)]


def _part(text: str, own: set[str], functions: dict[str, str]) -> str:
    """Constants are private, so each part has its own copies."""
    wanted = {symbol for name, body in functions.items() if name not in own for symbol in _SYMBOL.findall(body)}

    def restated(found: re.Match[str]) -> str:
        if found[2] not in own:
            return f"declare {found[1]}"
        return found[0].replace("define internal ", "define ", 1) if found[2] in wanted else found[0]

    return _FUNCTION.sub(restated, text)
