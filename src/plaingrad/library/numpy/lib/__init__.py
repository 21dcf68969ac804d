"""The functions of `numpy.lib`, which are built on those of `core`."""
