"""`jacfwd`, `jacrev`, `hessian` and `hvp`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, ParamSpec

from plaingrad.api.derivatives import Grad, derivative_like, directions_for, push_forward, reify_in, result_part, watch
from plaingrad.api.transformed import Transformed, as_tuple, read_argnums
from plaingrad.frontend.operations import for_each
from plaingrad.frontend.reify import Reified
from plaingrad.frontend.values.callables import takes_staged_values
from plaingrad.frontend.values.objects import Value
from plaingrad.ir import Atom, Region
from plaingrad.staging.staged import wrap
from plaingrad.transforms import jacobians

P = ParamSpec("P")


class Jacobian(Transformed):
    """The unit vectors of its mode span the `seeded` values: the inputs or the results."""

    name: ClassVar[str]
    seeded: ClassVar[str]
    mode: ClassVar[str]  # The name of the function that finds the blocks, dense or sparse.
    result_rank: ClassVar[int] = 1  # That of a result whose derivative is a sparse matrix.

    def apply(self, *args: Value, **kwargs: Value) -> Value:
        argnums, has_aux = self.options["argnums"], self.options["has_aux"]
        call, tree = reify_in(self.function, args, kwargs, as_tuple(argnums, int), self.name)
        part = result_part(call, has_aux, self.name)
        self._require_dtypes(call, part.size)
        results, blocks = (self._sparse if self.options["sparse"] else self._dense)(call, part.size)
        if self.seeded == "results" and not self.options["holomorphic"]:
            call.require_real(results, part.size, self._needs_reals)

        def arranged(leaves: Iterable[Value]) -> Value:
            arguments = tree.unflatten_tuple(leaves)
            return arguments[0] if isinstance(argnums, int) else arguments

        rows = list(map(arranged, blocks))
        jacobian = part.unflatten(rows if self.result_rank else [arranged(rows)])
        value = call.finish(results)
        return (jacobian, for_each.to_list(value)[1]) if has_aux else jacobian

    def _dense(self, call: Reified, count: int) -> tuple[list[Atom], list[list[Value]]]:
        scope = [call.returned] if self.seeded == "results" else []

        def transform(region: Region, primals: Sequence[Atom], useful: Sequence[bool]) -> tuple[list[Atom], list[Atom]]:
            results, blocks = getattr(jacobians, self.mode)(region, primals, count, *scope)
            return results, [block for row in blocks for block in row]

        results, blocks = watch(call, count).differentiate([x.atom for x in call.inputs], transform)
        rest = map(wrap, filter(None, blocks))
        typed = call.in_own_dtype if self.seeded == "inputs" else lambda results, n, block: block
        return results, [[typed(results, n, next(rest)) for _ in call.inputs] for n in range(count)]

    def _sparse(self, call: Reified, count: int) -> tuple[list[Atom], list[list[Value]]]:
        from plaingrad.api import sparse_jacobians  # It imports SciPy.

        for what, values, rank in ("an argument", call.inputs, 1), ("a result", call.outputs[:count], self.result_rank):
            if wrong := [value for value in values if value.ndim != rank]:
                needed = f"{what} that is a {'vector' if rank else 'scalar'}"
                raise TypeError(f"with sparse=True, {self.name} needs {needed}, not the shape {wrong[0].shape}")
        if not self.result_rank and count != 1:
            raise TypeError(f"with sparse=True, {self.name} needs one result, not {count}")
        return getattr(sparse_jacobians, self.mode)(call, count)  # type: ignore[no-any-return]

    @property
    def _needs_reals(self) -> str:
        return f"{self.name} needs real {self.seeded}, or holomorphic=True for a holomorphic function"

    def _require_dtypes(self, call: Reified, count: int) -> None:
        is_widened = self.options["sparse"] or self.options["holomorphic"]
        is_complex = {
            "inputs": [value.dtype.kind == "c" for value in call.inputs],
            "results": [
                call.outputs[n].dtype.kind == "c" if is_widened else call.is_always_complex(n) for n in range(count)
            ],
        }
        if self.options["holomorphic"]:
            if not all(map(all, is_complex.values())):
                raise TypeError(f"with holomorphic=True, {self.name} needs complex inputs and results")
        elif any(is_complex[self.seeded]):
            raise TypeError(self._needs_reals)


class Jacfwd(Jacobian):
    name, seeded, mode = "jacfwd", "inputs", "by_columns"


class Jacrev(Jacobian):
    name, seeded, mode = "jacrev", "results", "by_rows"


class Hessian(Jacobian):
    """Only the sparse one, which gains from its symmetry."""

    name, seeded, mode, result_rank = "hessian", "inputs", "of_gradient", 0


class Hvp(Transformed):
    def apply(self, x: Value, direction: Value, /, *args: Value, **kwargs: Value) -> Value:
        gradient = Grad(self.function, argnums=0, has_aux=False)
        call, tree = reify_in(gradient, (x, *args), kwargs, [0], "hvp")
        seeds = directions_for(tree.children[0], call.inputs, direction, "the direction")
        results, derivatives = push_forward(call, seeds, len(call.inputs))
        product = tree.children[0].unflatten(map(derivative_like, call.inputs, derivatives))
        call.finish(results)
        return product


@takes_staged_values
def jacfwd(
    function: Callable[P, Any],
    argnums: int | Iterable[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    sparse: bool = False,
) -> Callable[P, Any]:
    """The Jacobian by forward mode, a column at a time: for functions with no more inputs than results.

    Each leaf of the result becomes the structure of the arguments at `argnums`, with arrays whose axes are those of
    the result and then those of the argument. With `has_aux` the function returns (result, anything), and the
    transform returns (Jacobian, anything). With `sparse`, the argument and the result are vectors, and the Jacobian is
    a `scipy.sparse.csr_array`, which costs one derivative for each set of columns that share no row.

    >>> jacfwd(lambda x: np.array([x[0] * x[1], x[1]]))(np.array([2.0, 3.0]))
    array([[3., 2.],
           [0., 1.]])
    """
    return Jacfwd(function, argnums=read_argnums(argnums), has_aux=has_aux, holomorphic=holomorphic, sparse=sparse)


@takes_staged_values
def jacrev(
    function: Callable[P, Any],
    argnums: int | Iterable[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    sparse: bool = False,
) -> Callable[P, Any]:
    """As `jacfwd`, but by reverse mode, a row at a time: for functions with fewer results than inputs.

    >>> jacrev(lambda x: x[:1] * np.sum(x))(np.array([2.0, 3.0]))
    array([[7., 2.]])
    """
    return Jacrev(function, argnums=read_argnums(argnums), has_aux=has_aux, holomorphic=holomorphic, sparse=sparse)


@takes_staged_values
def hessian(
    function: Callable[P, Any],
    argnums: int | Iterable[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    sparse: bool = False,
) -> Callable[P, Any]:
    """The second derivatives: `jacfwd` of `jacrev`. With `sparse`, a `scipy.sparse.csr_array`.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([2.0, 3.0]))
    array([[6., 4.],
           [4., 0.]])
    """
    argnums = read_argnums(argnums)
    if sparse:
        return Hessian(function, argnums=argnums, has_aux=has_aux, holomorphic=holomorphic, sparse=True)
    return jacfwd(jacrev(function, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


@takes_staged_values
def hvp(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function of `(x, v, *args, **kwargs)` that gives the Hessian of `function(x, *args, **kwargs)` times `v`.

    It costs a few gradients, and never forms the Hessian. It suits the `hessp` of `scipy.optimize.minimize`.

    >>> hvp(lambda x: np.sum(x**3))(np.array([1.0, 2.0]), np.array([1.0, 0.5]))
    array([6., 6.])
    """
    return Hvp(function)
