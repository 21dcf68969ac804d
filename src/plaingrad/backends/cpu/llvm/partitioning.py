"""Module splitting: the longest functions go to an object file of their own, for which LLVM may work less hard.

before:  define body { call nest };  define internal nest { ... }
after:   define body { call nest };  declare nest        and        declare body;  define nest { ... }
"""

from __future__ import annotations

import re

_FUNCTION = re.compile(r"^define (?:internal )?([^\n@]*(@[^\n(]+)\([^\n]*) \{\n.*?^\}", re.M | re.S)
_SYMBOL = re.compile(r'@(?:"[^"]*"|[\w.$-]+)')


def split(text: str, most_lines: int | None) -> list[str]:
    """The module if it has at most so many lines. Otherwise its shortest functions, in half as many, and the rest."""
    if most_lines is None or text.count("\n") <= most_lines:
        return [text]
    functions = {found[2]: found[0] for found in _FUNCTION.finditer(text)}
    short, lines = set(), 0
    for name in sorted(functions, key=lambda name: len(functions[name])):
        if (lines := lines + functions[name].count("\n")) <= most_lines // 2:
            short.add(name)
    long = functions.keys() - short
    return [_part(text, short, functions), _part(text, long, functions)] if long else [text]


def _part(text: str, own: set[str], functions: dict[str, str]) -> str:
    """Constants are private, so each part has its own copies."""
    wanted = {symbol for name, body in functions.items() if name not in own for symbol in _SYMBOL.findall(body)}

    def restated(found: re.Match[str]) -> str:
        if found[2] not in own:
            return f"declare {found[1]}"
        return found[0].replace("define internal ", "define ", 1) if found[2] in wanted else found[0]

    return _FUNCTION.sub(restated, text)
