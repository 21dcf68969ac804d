"""`scipy.interpolate`. Each class is a thin replica, whose mathematics is traced."""

from plaingrad.library.scipy.interpolate import bsplines, fitpack, grids, piecewise, radial, scattered, tables
