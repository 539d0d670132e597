import math

import pytest

from bolab.core.errors import InputError
from bolab.objectives.program.logs import readable
from bolab.objectives.program.scores import (
    compile_pattern,
    last_json_value,
    last_match,
    last_number,
)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (b"epoch 1\nloss 1e-3\ndone\n", 0.001),
        (b"loss=-2.5E+2", -250),
        (b"accuracy: 0.93.", 0.93),
        (b"finished...5", 5),
        (b"score .5", 0.5),
        (b" 10%|#\r 99%|####\r0.25\r\n", 0.25),
        (b"\xff\xfe caf\xe9 0.75\n", 0.75),
        (b"\x1b[32m0.5\x1b[0m\n", 0.5),
        (b"np.float64(0.125)\n", 0.125),
        (b"tensor(0.3750, device='cuda:0')\n", 0.375),
        (b"0.9 top1\ninfo: saved to v1.2.3\n", 0.9),
        (b"0.9\nloss -inf\n", -math.inf),
        (b"nothing here\n", None),
    ],
)
def test_last_number(output, expected):
    assert last_number(readable(output)) == expected


def test_a_final_nan_hides_earlier_numbers():
    assert math.isnan(last_number("epoch 3 loss NaN\n"))


def test_json_key_comes_from_the_last_line_that_has_it():
    output = '{"acc": 0.1}\n{"acc": 0.8, "step": 40}\n{"saved": 1}\n{broken\nbye 3\n'
    assert last_json_value(output, "acc") == 0.8
    assert last_json_value(output, "loss") is None
    assert last_json_value('{"acc": 0.1}\n{"acc": null}', "acc") is None
    assert last_json_value('{"acc": 0.1}\n{"acc": nan}', "acc") is None


def test_pattern_takes_its_last_match():
    assert last_match("acc=0.1\racc=0.7 t=9\ntook 3", compile_pattern(r"^acc=(\S+)")) == 0.7


@pytest.mark.parametrize("pattern", ["(", "(a)(b)"])
def test_bad_patterns_are_refused(pattern):
    with pytest.raises(InputError, match="pattern"):
        compile_pattern(pattern)
