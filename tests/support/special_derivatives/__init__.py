"""The first two derivatives of the special functions and the distributions, in every mode, against mpmath."""
