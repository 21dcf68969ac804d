"""scikit-learn's `Parallel`, where it means a plain loop: with one job."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import joblib.parallel
from sklearn.utils import parallel

from plaingrad.library.support.replicas import Replica
from plaingrad.staging.errors import Unsupported


class Task(Replica, stands_for=parallel._FuncWrapper):
    """The original only carries this thread's settings to another."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def rebuild(self) -> Any:
        return self.stands_for(self.function)


class Loop(Replica, stands_for=parallel.Parallel):
    """It lacks `pre_dispatch`, so that model selection, which would take minutes to stage, is left to Python."""

    def __init__(self, n_jobs: Any = None, *, verbose: int = 0, prefer: Any = None, require: Any = None) -> None:
        default = joblib.parallel.default_parallel_config
        is_configured = getattr(joblib.parallel._backend, "config", default) is not default
        if verbose or is_configured or n_jobs not in (None, 1):
            raise Unsupported("Parallel is compiled for one job that reports nothing, outside parallel_config")
        self.n_jobs = n_jobs

    def __call__(self, tasks: Iterable[Any]) -> list[Any]:
        return [task.function(*args, **kwargs) for task, args, kwargs in tasks]

    def rebuild(self) -> Any:
        return self.stands_for(self.n_jobs)
