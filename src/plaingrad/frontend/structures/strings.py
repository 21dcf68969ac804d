"""Interning: a string that the data chooses among constants is a variant, whose tag is the number of that string.

before:  name = "mild" if c else "flat";  names.append(name);  if names[0] == "mild": ...
after:   name = 64 if c else 65;  names = push(names, name);  if names[0] == 64: ...

A string has one number in the whole function, so no join and no list has to convert between numberings.
"""

from __future__ import annotations

from plaingrad.frontend.state.session import narrowed, session
from plaingrad.frontend.structures import mixed_numbers
from plaingrad.frontend.values.objects import Value, Variant
from plaingrad.staging.staged import Operand

MOST_STRINGS = 64  # That one variable, or one place in the items of a list, may hold.
_FIRST_TAG = 64  # Those of numbers, and of a join's other options, lie below it.


def number_of(text: str) -> int:
    numbers: dict[str, int] = session().profile.seen.setdefault(number_of, {})
    return numbers.setdefault(text, _FIRST_TAG + len(numbers))


def options_of(value: Value) -> dict[int, str]:
    """By their numbers, the strings that the value may be. Empty if it may be anything else."""
    options = mixed_numbers.options_of(narrowed(value))
    texts = [option for option in options if type(option) is str]
    return {number_of(text): text for text in texts} if len(texts) == len(options) else {}


def tag_of(value: Value) -> Operand:
    """The number of whichever string it is."""
    options = value.options if isinstance(value := narrowed(value), Variant) else {0: value}
    return mixed_numbers.retagged(value, {tag: number_of(str(text)) for tag, text in options.items()})
