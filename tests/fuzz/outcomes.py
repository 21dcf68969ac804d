"""What a check of a program can find."""

import contextlib
import re
import traceback
import warnings
from dataclasses import dataclass, field

import plaingrad as pg


class Fault(AssertionError):
    """The compiler is wrong. Faults with one `label` are likely to have one cause."""

    def __init__(self, stage: str, message: str, error: BaseException | None = None) -> None:
        super().__init__(f"{stage}: {message}" + (f": {error}" if error else ""))
        frames = traceback.extract_tb(error.__traceback__) if error else []
        origin = f" in {frames[-1].name}" if frames else ""
        self.label = f"{stage}: {message if error else re.split(r'[:[]', message)[0]}{origin}"
        self.__cause__ = error


@dataclass
class Tally:
    """The events that make a program's agreement count for less, each with its first reason."""

    events: dict[str, str] = field(default_factory=dict)

    def note(self, event: str, reason: object = "") -> None:
        self.events.setdefault(event, re.sub(r"^.*?:\d+: (.*?: )?| \(at .*", "", str(reason).partition("\n")[0]))

    @contextlib.contextmanager
    def watching_fallbacks(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
        for warning in caught:
            if warning.category is pg.FallbackWarning:
                self.note("fell back", warning.message)

    def is_refusal(self, error: Exception | None) -> bool:
        """Whether the compiler has declined in so many words, which is never a wrong answer."""
        if refused := isinstance(error, pg.FallbackError | pg.DifferentiationError):
            self.note("was refused", error)
        return refused
