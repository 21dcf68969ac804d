"""The compiled routines under `sosfilt` and `upfirdn`."""

from __future__ import annotations

import operator

import numpy as np
from scipy.signal import _upfirdn_apply
from scipy.signal._sosfilt import _sosfilt

from plaingrad.library.scipy.signal.convolutions import lfilter
from plaingrad.library.support.arguments import only
from plaingrad.library.support.axes import positions
from plaingrad.library.support.operands import strong
from plaingrad.primitives.control import for_loop
from plaingrad.primitives.elementwise import where
from plaingrad.primitives.shapes import reshape
from plaingrad.staging.hooks import implements
from plaingrad.staging.staged import Array, Int, Real, Staged


@implements(_sosfilt)
def filter_by_sections(sos: Staged, x: Array, zi: Array) -> None:
    def section(i: Staged, signals: Staged, delays: Staged) -> list[Staged]:
        signals, delays[:, i] = lfilter(sos[i, :3], sos[i, 3:], signals, 1, delays[:, i])
        return [reshape(signals, x.shape), delays]

    x[...], zi[...] = for_loop(sos.shape[0], section, [x, zi])


implements(_upfirdn_apply._output_len)(lambda taps, size, up, down: ((size - 1) * up + taps - 1) // down + 1)
implements(_upfirdn_apply.mode_enum)(_upfirdn_apply.mode_enum)


@implements(_upfirdn_apply._apply)
def resample(data: Staged, phases: Staged, out: Array, up: Int, down: Int, axis: Int, mode: Int, cval: Real) -> None:
    """A polyphase filter: the taps of each phase lie together, in reverse."""
    only("mode", operator.index(mode) == _upfirdn_apply.mode_enum("constant"), True)
    x, y = (np.moveaxis(a, operator.index(axis), -1) for a in (data, out))
    taps, times = phases.reshape(up, -1), positions(y.shape[-1]) * down

    def add_tap(j: Staged, total: Staged) -> list[Staged]:
        places = times // up - (taps.shape[1] - 1 - j)
        samples = where((places >= 0) & (places < x.shape[-1]), x[..., np.clip(places, 0, x.shape[-1] - 1)], cval)
        return [total + (samples * taps[times % up, j]).astype(out.dtype)]

    (y[...],) = for_loop(taps.shape[1], add_tap, [strong(y)])
