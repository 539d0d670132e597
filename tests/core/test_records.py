import math
from fractions import Fraction

import numpy as np
import pytest

from bolab.core.errors import InputError
from bolab.core.problem import Problem, parse_fidelity
from bolab.core.records import Outcome
from bolab.core.space import Space

SPACE = Space({"x": {"type": "float", "low": 0, "high": 1}})


def test_a_number_of_any_library_is_a_value():
    import torch

    tensor = torch.tensor(2.0, requires_grad=True)
    for value in [2, np.float32(2), np.int64(2), np.array(2.0), tensor, Fraction(2)]:
        assert repr(Outcome(value).value) == "2.0"


@pytest.mark.parametrize("value", [None, math.nan, math.inf, np.float32("-inf")])
def test_what_is_not_finite_is_a_failure(value):
    assert Outcome(value) == Outcome(None, "failed", f"the value was {value}")


@pytest.mark.parametrize("value", ["0.5", [0.5], np.ones(3), {"loss": 1}, 1j])
def test_what_is_not_one_number_is_refused(value):
    with pytest.raises(InputError, match="must be one number"):
        Outcome(value)


def test_a_fidelity_snaps_to_what_can_be_run():
    def snapped(**spec):
        return repr([parse_fidelity({"name": "f", **spec}).snap(v) for v in (0.01, 2.6, 99)])

    assert snapped(low=1, high=9) == "[1, 3, 9]"
    assert snapped(low=0.5, high=9) == "[0.5, 2.6, 9.0]"
    assert snapped(low=1, high=9, levels=[1, 4, 9]) == "[1, 4, 9]"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "f", "low": 0, "high": 9}, "needs 0 < low <= high"),
        ({"name": "f", "low": 1, "high": 9, "levels": [1, 3]}, "levels must run from low"),
        ({"name": "f", "low": 1, "high": 9, "resumeable": True}, "did you mean resumable"),
        ({"name": "x", "low": 1, "high": 9}, "x is in the space too"),
    ],
)
def test_a_bad_fidelity_is_refused(spec, message):
    with pytest.raises(InputError, match=f"^fidelity: .*{message}"):
        Problem(SPACE, fidelity=parse_fidelity(spec))


def test_regret_is_never_negative():
    problem = Problem(SPACE, "maximize", optimum=5.0)
    assert [problem.regret(quality) for quality in (3.0, 5.5)] == [2.0, 0.0]
