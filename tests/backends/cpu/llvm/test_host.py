"""The processor and the number of threads follow the machine, unless they are set."""

import platform

import pytest
from support.native_code import run_python

from plaingrad.backends.cpu.llvm import host

NAMED_CPUS = {
    "x86_64": {"x86-64": (16, 16, False), "x86-64-v3": (32, 16, True)},
}.get(platform.machine(), {"generic": (16, 32, True)})


@pytest.mark.parametrize("name", NAMED_CPUS)
def test_a_named_cpu_has_its_own_vectors(monkeypatch, name):
    monkeypatch.setenv("PLAINGRAD_CPU", name)
    cpu = host.cpu()
    assert (cpu.vector_bytes, cpu.vector_registers, cpu.has_fma) == NAMED_CPUS[name]


def test_an_unknown_cpu_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("PLAINGRAD_CPU", "z80")
    with pytest.raises(ValueError, match=r"PLAINGRAD_CPU must be one of generic.*z80"):
        host.cpu()


def test_the_thread_count_can_be_set(monkeypatch):
    monkeypatch.setenv("PLAINGRAD_NUM_THREADS", "3")
    assert host.thread_count() == 3


@pytest.mark.parametrize("setting", ["0", "-1", "many"])
def test_a_bad_thread_count_is_refused_by_name(monkeypatch, setting):
    monkeypatch.setenv("PLAINGRAD_NUM_THREADS", setting)
    with pytest.raises(ValueError, match="PLAINGRAD_NUM_THREADS"):
        host.thread_count()


def test_the_default_thread_count_follows_the_affinity():
    script = """
        import os
        from plaingrad.backends.cpu.llvm import host
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(host.thread_count())
    """
    assert run_python(script, PLAINGRAD_NUM_THREADS="") == "1"


def test_importing_the_runtime_does_not_load_llvm():
    script = "import sys, plaingrad.backends.cpu.runtime.gemm; print('llvmlite.binding' in sys.modules)"
    assert run_python(script) == "False"
