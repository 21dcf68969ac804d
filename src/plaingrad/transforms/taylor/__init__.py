"""Taylor mode: each active value gets a truncated power series, by rules that follow from the forward ones."""

from plaingrad.transforms.taylor.expander import derive_taylor, jet
from plaingrad.transforms.taylor.series import PowerSeries, Stacked, Terms, collect, dense

__all__ = ["PowerSeries", "Stacked", "Terms", "collect", "dense", "derive_taylor", "jet"]
