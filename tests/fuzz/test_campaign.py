"""The long run: it outlives its workers, and hands back small programs."""

import os
import signal
from random import Random

from fuzz import generator, running, shrinking
from fuzz.campaign import Campaign, Job
from fuzz.outcomes import Fault, Tally
from fuzz.workers import Worker


def obey(source, stages):
    """Stands in for the checks, in the worker."""
    if source == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if source == "hang":
        signal.pause()
    if source == "differ":
        raise Fault("jit", "value of result: 1, not 2")
    return Tally({"fell back": source})


def test_a_campaign_reports_a_crash_a_hang_and_a_fault_and_goes_on(tmp_path):
    campaign = Campaign(tmp_path, attempts=0)
    programs = [("a", "crash"), ("b", "hang"), ("c", "differ"), ("d", "why")]
    campaign.run((Job(*program, ["cpu"]) for program in programs), lambda: Worker(patience=3, check=obey), workers=1)
    assert campaign.faults == {"cpu: crash": ["a"], "cpu: hang": ["b"], "jit: value of result": ["c"]}
    assert {path.stem: path.read_text() for path in tmp_path.iterdir()} == dict(programs[:3])
    assert "4 programs, of which 3 differed" in campaign.summary()
    assert "1 (25.0%) fell back\n       1  why (d)" in campaign.summary()


def test_shrinking_keeps_only_what_the_fault_needs():
    source = next(text for number in range(99) if "while" in (text := generator.write_program(Random(number))))
    small = shrinking.shrink(source, lambda text: "while" in text)
    assert "while" in small and len(small) < len(source) / 2
    assert callable(running.load_plain(small).f)
