"""`explain`, which sets what the compiler did beside the user's source."""

from __future__ import annotations

import contextlib
import copy
import linecache
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from plaingrad import backends
from plaingrad.api.dispatch import Dispatcher
from plaingrad.api.inspection import scratch_dispatcher
from plaingrad.api.mixed_mode import PlainDispatcher
from plaingrad.api.reporting import Reporter
from plaingrad.api.transformed import Transformed
from plaingrad.frontend.driver import Request, Unstageable, compiling
from plaingrad.frontend.linking import StagedProgram
from plaingrad.frontend.runtime.sites import Site
from plaingrad.ir import Location
from plaingrad.ir.location import is_installed
from plaingrad.staging.errors import DifferentiationError, FallbackError

_OWN_FILES = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LONGEST_GAP = 6  # Lines with no node, between two that have one, which are shown all the same.


class Note(NamedTuple):
    """`kind` is "python", "fused", "vectorised", "threaded" or "taped"."""

    file: str
    line: int
    kind: str
    text: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """It prints as the source with a note under each line that has one.

    `fallbacks` lists the places that run in Python, each with its `file`, `line` and `reason`. `blockers` adds the
    lines inside NumPy, SciPy and scikit-learn that are their causes. `notes` has all the notes, and `recompilations`
    the reason for each time that the function was compiled again.
    """

    fallbacks: list[Site]
    blockers: list[Site]
    notes: list[Note]
    recompilations: list[str]
    _places: list[Location]

    def __repr__(self) -> str:
        functions: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
        for place in self._places:
            functions[place.file, place.function].add(place.line)
        parts = ["\n".join(self._listing(file, name, lines)) for (file, name), lines in functions.items()]
        count = len(self.fallbacks)
        summary = f"{count or 'No'} {'line falls' if count < 2 else 'lines fall'} back to Python."
        return "\n\n".join([*parts, "\n".join([summary, *(f"Compiled again: {why}." for why in self.recompilations)])])

    def _listing(self, file: str, function: str, lines: set[int]) -> Iterator[str]:
        yield f"{function} in {file}"
        last = min(lines) - 1
        for line in sorted(lines):
            between = range(last + 1, line)
            yield from [_numbered(file, n) for n in between] if len(between) <= _LONGEST_GAP else ["   ..."]
            yield (shown := _numbered(file, last := line))
            indent = " " * (len(shown) - len(linecache.getline(file, line).strip()))
            yield from (f"{indent}^ {note.kind}: {note.text}" for note in self.notes if note[:2] == (file, line))


def _numbered(file: str, line: int) -> str:
    return f"{line:6}  {linecache.getline(file, line).expandtabs().rstrip()}"


def _in_user_code(location: Location) -> list[Location]:
    return [place for place in location.chain() if not place.file.startswith(_OWN_FILES)]


def _notes(remarks: Iterable[tuple[Location, str, str]]) -> list[Note]:
    placed = [(at, kind, text) for where, kind, text in remarks for at in _in_user_code(where)[:1]]
    return list(dict.fromkeys(Note(at.file, at.line, str(kind), text) for at, kind, text in placed))


def _stage_fully(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[list[StagedProgram], list[Site], list[Site]]:
    """The programs of the call, the places that need Python, and the lines in libraries that are the cause."""
    dispatcher, root = scratch_dispatcher(function)
    try:
        programs, sites = _try_call(dispatcher, root, args, kwargs)
    except DifferentiationError:
        if not (sites := [site for site in dispatcher.profile.sites.values() if site.reason]):
            raise
        programs = []
    return programs, sites, _survey(root, args, kwargs) if dispatcher.profile.has_left_a_library else []


def _try_call(
    dispatcher: Dispatcher, root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[list[StagedProgram], list[Site]]:
    request, programs = Request(root, args, kwargs, has_sites=dispatcher.has_sites), list[StagedProgram]()
    try:
        program = dispatcher.stage(request)
        if dispatcher.profile.has_traps or not all(site.outcomes for site in program.sites):
            dispatcher.call(root, *copy.deepcopy((args, kwargs)))
            program = dispatcher.stage(request)
        return [program], program.sites
    except Unstageable as failure:
        if not isinstance(dispatcher, PlainDispatcher):
            return [], [Site(failure.site.location, f"{failure.site.reason}, so the whole function does")]
    dispatcher.programs = programs
    dispatcher.call(root, *copy.deepcopy((args, kwargs)))
    return programs, list(dispatcher.reporter.fallbacks.values())


def _survey(root: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Site]:
    """All the lines of packages that need Python. A real call gives up on a library's function at the first."""
    dispatcher = Dispatcher("vm", Reporter("allow"), is_fixed=True)
    dispatcher.profile.surveys = True
    with contextlib.suppress(FallbackError, DifferentiationError):
        dispatcher.call(root, *copy.deepcopy((args, kwargs)))
    return [site for site in dispatcher.profile.sites.values() if is_installed(site.file)]


def _by_line(sites: list[Site]) -> list[Site]:
    return list({(site.file, site.line): site for site in reversed(sites) if site.reason}.values())[::-1]


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """What becomes of a call, line by line: fallbacks, fused, vectorised and threaded loops, and the tape.

    If a part falls back, the types after it are known only by running it, so the call is made on copies of the
    arguments. If a function of NumPy, SciPy or scikit-learn does, it is made once more, to list every line in that
    function which stops it. A derivative that is refused is explained too.

    >>> import numpy as np
    >>> report = explain(lambda x: np.sum(np.exp(x) * x), np.ones(100))
    >>> report.fallbacks, report.notes[0].kind
    ([], 'fused')
    """
    from plaingrad.backends.cpu import remarks_on

    programs, sites, causes = _stage_fully(function, args, kwargs)
    with compiling():
        remarks = [each for p in programs for each in remarks_on(backends.speculated(p.graph), p.signature)]
    nodes = [node for program in programs for node in program.graph.all_nodes()]
    fallbacks, blockers = _by_line(sites), _by_line([*sites, *causes])
    said = [(site.location, "python", str(site.reason)) for site in blockers]
    said += [(remark.location, remark.kind, remark.text) for remark in remarks]
    locations = dict.fromkeys([*(node.location for node in nodes), *(site.location for site in blockers)])
    places = [place for location in locations for place in reversed(_in_user_code(location))]
    history = list(function.dispatcher.recompilations) if isinstance(function, Transformed) else []
    return Explanation(fallbacks, blockers, _notes(said), history, places)
