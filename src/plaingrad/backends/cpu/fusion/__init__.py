"""Loop nests: how array operations are grouped into them, and how one becomes vector code over threads."""
