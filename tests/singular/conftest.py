import pytest

from plaingrad.singular.resolver import Resolver


@pytest.fixture
def slow_paths(monkeypatch):
    """A list that gets an entry each time that a slow path is taken."""
    taken, resolve = [], Resolver.resolve
    monkeypatch.setattr(Resolver, "resolve", lambda *args: taken.append(None) or resolve(*args))
    return taken
