"""Loop fusion: how array operations are grouped into loop nests, and how a nest becomes SIMD code over threads."""
