"""A short run of benchmarks/leaks.py, with its limits scaled to match."""

from support.native_code import run_python


def test_calls_and_dropped_functions_leave_nothing_behind():
    script = """
        import functools, gc, leaks, plaingrad as pg
        from plaingrad.api import transformed
        from plaingrad.backends.cpu.llvm.linker import Library

        def libraries():
            gc.collect()
            return sum(type(each) is Library for each in gc.get_objects())

        print(max(leaks.growth(lambda _: call(), 10_000) for call in leaks.CALLS.values()) < 0.15)
        transformed._shared_dispatcher = functools.lru_cache(2)(transformed._shared_dispatcher.__wrapped__)
        for transform in (pg.jit, pg.grad):
            counts = [(leaks.compile_and_drop(transform, number), libraries())[1] for number in range(6)]
            print(counts[-1] - counts[2])
    """
    assert run_python(script).split() == ["True", "0", "0"]
