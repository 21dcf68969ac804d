"""Differential testing: each result of a table's row, on drawn inputs and keywords, against NumPy or SciPy.

A comment at the end of a row holds marks, each of which says what the original leaves open:

| Mark | Meaning |
|---|---|
| `normwise` | rounding is relative to the largest element of a result, as in a factorisation or a Fourier transform |
| `double` | the original computes in double precision whatever it is given, and only rounds its result |
| `unsigned` | the sign of a zero depends on the processor |
| `reordered` | so does the order of terms, and where huge inputs overflow in the original, any result will do |
| `finite` | the results for NaN and infinities are undefined, so none is drawn |
| `moderate` | nor are huge and tiny values, for that reason or because values decide how much is allocated |
| `bounded` | nor are values on the verge of overflow or underflow, where some step may leave the range |
| `generic` | nor are ties and zeros, at which rounding decides a rank, a sign or an order |
| `singular` | at a matrix that is singular to rounding, the original may raise or give anything |
| `real` | nor are complex numbers |
| `nonempty` | nor are empty arrays, which the original treats in a way that their type does not show |
| `ulps=N` | the original itself is only that accurate |
"""
