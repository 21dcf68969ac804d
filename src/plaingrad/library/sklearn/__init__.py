"""What scikit-learn does that cannot be staged from its source. Each module loads once its subject is imported."""

from plaingrad.staging import hooks

_MODULES = {"utils._unique": "pairwise", "neighbors": "neighbours", "svm": "svm", "tree": "trees"}

hooks.deferred.update({f"sklearn.{theirs}": f"{__name__}.{ours}" for theirs, ours in _MODULES.items()})
hooks.deferred["sklearn.utils.parallel"] = f"{__name__}.parallel"
