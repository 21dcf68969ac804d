"""The function that `jit(f, debug_nans=True)` compiles."""

from __future__ import annotations

from plaingrad.api.transformed import Transformed
from plaingrad.frontend.interpreter import calls
from plaingrad.frontend.reify import reify
from plaingrad.frontend.values.objects import Value


class DebugNans(Transformed):
    """Raises `FloatingPointError`, at the line where it arose, for a NaN or an inf that it returns or writes."""

    def apply(self, *args: Value, **kwargs: Value) -> Value:
        from plaingrad.transforms.nan_tracking import refuse_nonfinite  # Plain `jit` loads no transform.

        call = reify(lambda _: calls.call(self.function, args, kwargs), [])
        return call.finish(refuse_nonfinite(call.region))
