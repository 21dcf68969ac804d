"""Fitted decision trees. scikit-learn finds the leaves, whose values are constant around a point."""

from __future__ import annotations

from typing import Any

from sklearn.ensemble import _gradient_boosting
from sklearn.tree import _tree

from plaingrad.frontend.operations.interop import export
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.ir import FLOAT, INDEX, ArrayType
from plaingrad.library.support.operands import NDArray
from plaingrad.library.support.pure_calls import pure_call
from plaingrad.library.support.replicas import Replica, sealed, substitutes
from plaingrad.staging.staged import Staged


def _ask(holder: Any, method: str, x: NDArray) -> Any:
    return getattr(holder[()][0], method)(x)


@takes_staged_values
def _descend(real: Any, method: str, x: Any, *sizes: int) -> Staged:
    x = export(x)
    result = ArrayType((x.type.shape[0], *map(int, sizes)), FLOAT if sizes else INDEX)
    return pure_call(_ask, [result], real, method, x)[0]


class Tree(Replica, stands_for=_tree.Tree):
    _real: Any
    _sizes: tuple[int, ...]

    def apply(self, X: NDArray) -> Staged:
        return _descend(self._real, "apply", X)

    def predict(self, X: NDArray) -> Staged:
        return _descend(self._real, "predict", X, *self._sizes)

    @classmethod
    def take_apart(cls, real: Any, /) -> dict[str, Any] | None:
        return {"_real": sealed(real), "_sizes": real.value.shape[1 + (real.n_outputs == 1) :]}

    def rebuild(self) -> Any:
        return self._real[0]


@substitutes(_gradient_boosting.predict_stages)
def _add_stages(estimators: Any, X: NDArray, scale: float, out: NDArray) -> None:
    for stage in estimators:
        for k, estimator in enumerate(stage):
            out[:, k] += scale * estimator.tree_.predict(X)[:, 0]
