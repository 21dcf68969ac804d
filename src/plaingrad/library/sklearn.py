"""What scikit-learn's validators do that cannot be staged from their source."""

from __future__ import annotations

from sklearn.utils import _unique

from plaingrad.frontend.values.objects import SUBSTITUTES, Value


def _without_note(labels: Value) -> Value:
    """The original notes the distinct labels in the array's dtype, only so that later checks need not find them."""
    return labels


SUBSTITUTES[_unique._attach_unique] = _without_note
