"""A new process loads only what it needs, and acts as one that has loaded everything."""

from support.native_code import run_python

# What a plain gradient never needs, and what it needs only to emit code.
UNUSED = """
    scipy pandas numpy.polynomial opt_einsum difflib subprocess
    plaingrad.mixed_mode plaingrad.sparsity plaingrad.singular.resolver
    plaingrad.transforms.batching plaingrad.transforms.jacobians plaingrad.transforms.taylor
    plaingrad.primitives.fft plaingrad.primitives.linalg plaingrad.primitives.special
    plaingrad.library.labelled.adapter plaingrad.library.numpy.lib.statistics
    plaingrad.library.numpy.fft plaingrad.library.numpy.linalg plaingrad.library.numpy.random
""".split()
EMITTING = [f"plaingrad.backends.cpu.{name}" for name in ("program", "lowering", "fusion", "vectorize")]


def test_a_first_gradient_leaves_the_heavy_parts_unloaded(tmp_path):
    script = """
        import sys, numpy as np, plaingrad as pg
        from plaingrad.backends.cpu.llvm import sources
        sources.version, sources.are_as_loaded = lambda: "1", lambda: True

        def loss(x):
            y = np.zeros(len(x), np.float64)
            for i in range(1, len(x)):
                y[i] = max(y[i - 1], x[i]) ** 2
            return np.sum(np.tanh(y)) + x.mean()

        pg.grad(loss)(np.arange(5.0))
        print(*sys.modules)
    """
    cold, warm = (set(run_python(script, PLAINGRAD_CACHE_DIR=str(tmp_path / "cache")).split()) for _ in range(2))
    assert cold >= set(EMITTING)
    assert cold & set(UNUSED) == warm & {*UNUSED, *EMITTING} == set()


def test_what_loads_on_demand_is_found_on_demand_and_changes_nothing_else():
    script = """
        import sys, plaingrad as pg
        from plaingrad.frontend.values import objects
        from plaingrad.staging import hooks

        pg.grad
        others = hooks.methods, hooks.properties, objects.SUBSTITUTES, objects.REPLICAS, objects.RECIPES
        eager, before, waiting = dict(hooks.implementations), list(map(dict, others)), dict(hooks.on_demand)
        for module in waiting:
            hooks.load(module)
        late = hooks.implementations.keys() - eager.keys()
        assert len(late) > 150 and list(others) == before and eager.items() <= hooks.implementations.items()
        print([original for original in late if set(hooks._candidates(original)) != waiting.keys()])
    """
    assert run_python(script) == "[]"


def test_the_registry_has_the_primitives_that_nothing_has_imported():
    script = """
        import plaingrad as pg
        try:
            pg.register(type("Mine", (pg.Primitive,), {"name": "svd", "__module__": "mine"}))
        except ValueError as error:
            print(error)
    """
    assert run_python(script) == "'svd' is the name of a built-in primitive"
    assert {"erf", "fft", "svd"} <= set(run_python("import plaingrad as pg; print(*pg.primitives)").split())


def test_a_part_that_loads_under_a_patch_takes_the_originals():
    script = """
        from unittest import mock
        import numpy as np, plaingrad as pg

        def f(x):
            return np.linalg.det(x) + np.fft.fft(x).real.sum() + np.random.default_rng(0).random() + np.median(x)

        compiled, x = pg.jit(f, backend="vm", fallback="allow"), np.eye(2)
        with (
            mock.patch("numpy.linalg.det", np.linalg.norm),
            mock.patch("numpy.fft.fft", lambda x: 3 * x),
            mock.patch("numpy.random.default_rng", lambda seed: np.random.RandomState(seed)),
            mock.patch("numpy.median", np.max),
        ):
            assert np.isclose(compiled(x), f(x))
        assert np.isclose(pg.jit(f, backend="vm", fallback="error")(x), f(x))
    """
    run_python(script)


def test_a_part_whose_import_was_interrupted_loads_at_the_next_call():
    script = """
        import contextlib, numpy as np, plaingrad as pg
        from plaingrad.staging import registry

        f, register = pg.jit(lambda x: np.linalg.det(x), backend="vm", fallback="error"), registry.register

        def interrupted(cls):
            registry.register = register
            register(cls)
            raise KeyboardInterrupt

        registry.register = interrupted
        with contextlib.suppress(KeyboardInterrupt):
            print("not interrupted", f(np.eye(2)))
        print(f(np.eye(2)))
    """
    assert run_python(script) == "1.0"


def test_threads_may_make_their_first_calls_at_once():
    script = """
        import sys, threading, numpy as np, plaingrad as pg
        from concurrent.futures import ThreadPoolExecutor

        sys.setswitchinterval(1e-5)
        x = np.array([[2.0, 1.0], [0.0, 3.0]])
        jobs = [
            lambda: pg.grad(lambda x: np.linalg.det(x))(x)[0, 0],
            lambda: pg.jit(lambda x: np.median(x) + np.fft.fft(x)[0, 0].real, fallback="error")(x),
            lambda: pg.vmap(lambda row: np.polyval(row, 2.0))(x)[0],
            lambda: pg.primitives["erf"]()(np.float64(0)),
        ]
        start = threading.Barrier(len(jobs))
        with ThreadPoolExecutor(len(jobs)) as pool:
            print(*(round(float(y), 9) for y in pool.map(lambda job: (start.wait(), job())[1], jobs)))
    """
    assert run_python(script) == "3.0 4.5 5.0 0.0"
