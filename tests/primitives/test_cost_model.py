from plaingrad.backends.cpu import maths
from plaingrad.primitives import cost_model


def test_every_function_that_the_cpu_backend_calls_has_a_price():
    assert maths.NAMES <= cost_model._VECTOR_CYCLES.keys()
