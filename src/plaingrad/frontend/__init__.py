"""From Python source to a graph: an online partial evaluator over the syntax tree.

Each subpackage imports only those after it: `interpreter`, `operations`, `prelude`, `fallback`, `control`, `codegen`,
`capture`, `structures`, `state`, `runtime`, `values`, `reflection`, `syntax`. An operation may still have to stage a
call, as `a + b` does of `__add__`. It does so through the session's `Evaluator`, which is the only way back up.
"""
