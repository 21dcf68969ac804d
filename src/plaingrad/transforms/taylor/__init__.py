"""Taylor mode: each active value gets a truncated power series, by rules that follow from the forward ones."""

from plaingrad.primitives import hooks
from plaingrad.transforms.taylor.series import Series, Stacked, Terms, collect, dense
from plaingrad.transforms.taylor.transform import derive_taylor, jet

hooks.derivations["taylor"] = derive_taylor

__all__ = ["Series", "Stacked", "Terms", "collect", "dense", "jet"]
