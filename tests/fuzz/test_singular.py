"""The quick run at singular points, and that it finds derivatives that have not had their limits."""

from random import Random

import pytest

from fuzz import singular
from fuzz.outcomes import Fault
from fuzz.singular import drawing
from plaingrad.singular import watching


def case(number, terms=2):
    return drawing.write_case(Random(number), list(singular.TRANSFORMS), terms)


@pytest.mark.parametrize("number", range(12))
def test_a_derivative_at_a_random_singular_point_is_its_limit(number):
    singular.check(case(number))


@pytest.mark.parametrize("number", [111, 1409, 1430, 1492, 50008, 50131, 50143, 50149, 50230, 50290, 50322])
def test_limits_of_zero_and_of_inputs_with_mixed_scales(number):
    singular.check(case(number, terms=3))


def test_the_chain_rule_alone_is_found_out(monkeypatch):
    monkeypatch.setattr(watching, "choose_watchpoints", lambda *args, **options: [])
    with pytest.raises(Fault, match="wrong"):
        for number in range(20, 30):
            singular.check(case(number))
