"""The public functions, their dispatch and their caches."""

from plaingrad import library as _library  # noqa: F401  (It fills the tables that staging reads.)
