"""A module's text becomes loaded code, with the symbols and the options that it asks for."""

import ctypes
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.native_code import native, run_python

from plaingrad.backends.cpu.llvm import linker
from plaingrad.backends.cpu.llvm.builder import Module, Prototype
from plaingrad.backends.cpu.llvm.types import F64, I64, PTR, VOID


def test_symbols_of_libm_and_of_python_resolve():
    assert native(F64, F64)(lambda f, x: f.call(Prototype("erf", F64, (F64,)), x))(0.5) == math.erf(0.5)
    assert native(PTR)(lambda f: f.address_of(f.module.declare_data("PyFloat_Type")))() == id(float)


def test_one_text_links_against_different_addresses():
    def reader(cell):
        @native(I64)
        def read(f):
            f.module.imports["cell"] = ctypes.addressof(cell)
            return f.load(I64, f.address_of(f.module.declare_data("cell")))

        return read

    cells = [ctypes.c_int64(1), ctypes.c_int64(2)]
    assert [reader(cell)() for cell in cells] == [1, 2]


def test_a_missing_symbol_and_bad_ir_are_exceptions():
    with pytest.raises(RuntimeError):
        native(I64)(lambda f: f.call(Prototype("plaingrad_no_such_symbol", I64)))
    with pytest.raises(RuntimeError, match="nonsense"):
        linker.compile_object("nonsense", linker.LinkOptions())


@pytest.mark.parametrize("vectorise", [False, True])
def test_the_caller_decides_whether_loops_are_vectorised(vectorise):
    def double(f, data, count):
        with f.range(0, count) as i:
            f.store(f.load(F64, f.gep(F64, data, i)) * 2, f.gep(F64, data, i))

    module = Module()
    module.export(Prototype("double", VOID, (PTR, I64)), double)
    text = linker.optimised_text(str(module), linker.LinkOptions(2, vectorise_loops=vectorise))
    assert ("x double>" in text) == vectorise


def test_threads_compile_at_once():
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda n: native(I64)(lambda f: n)(), range(24))) == list(range(24))


def test_a_child_forked_during_a_compile_can_compile():
    script = """
        import itertools, os, threading, time
        from support.native_code import native
        from plaingrad.backends.cpu.llvm.types import I64

        def compile_until_done():
            for n in itertools.takewhile(lambda _: not done.wait(1e-4), itertools.count()):
                native(I64, level=2)(lambda f: n)

        done = threading.Event()
        threading.Thread(target=compile_until_done).start()
        for n in range(5):
            time.sleep(0.01)
            if (child := os.fork()) == 0:
                os._exit(native(I64)(lambda f: -n)() + n)
            print(os.waitpid(child, 0)[1], end="")
        done.set()
    """
    assert run_python(script) == "00000"


def test_dropped_libraries_give_their_memory_back():
    script = """
        import resource
        from support.native_code import native
        from plaingrad.backends.cpu.llvm.types import F64

        def resident_after(numbers):
            for n in numbers:
                assert native(F64, F64, level=2)(lambda f, x: x + n)(1) == n + 1
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

        before = resident_after(range(30))
        print((resident_after(range(30, 230)) - before) // 200)
    """
    assert int(run_python(script)) < 15_000
