"""The thread pool, with one thread and with several."""

import pytest
from support.native_code import run_python
from support.native_jobs import SCENARIOS


@pytest.mark.parametrize("scenario", [scenario.__name__ for scenario in SCENARIOS])
def test_with_four_threads(scenario):
    script = f"from support import native_jobs; native_jobs.{scenario}(); print('passed')"
    assert run_python(script, PLAINGRAD_NUM_THREADS="4").endswith("passed")


def test_one_thread_runs_the_chunks_in_order_until_one_fails():
    script = (
        "from support.native_jobs import parallel; print(parallel(lambda *both: print(*both) or both[0] // 2 * 7, 5))"
    )
    assert run_python(script, PLAINGRAD_NUM_THREADS="1").splitlines() == ["0 0", "1 0", "2 0", "7"]
