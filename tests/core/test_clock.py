import pytest

from bolab.core.clock import Clock, format_duration, parse_duration
from bolab.core.errors import InputError
from bolab.core.records import Outcome, Result, Trial


def test_overhead_delays_a_start_but_overlaps_with_other_workers():
    earlier = Trial(0, {}, None, (), "history", cost=0.0, imported=True)
    a, b, c = (Trial(i, {}, None, (), "random", overhead=1.0) for i in (1, 2, 3))
    took = {
        trial.id: Result(trial, Outcome(0.0, seconds=s))
        for trial, s in [(earlier, 99), (a, 10), (b, 3), (c, 4)]
    }
    events = [earlier, took[0], a, b, took[2], c, took[3], took[1]]
    assert Clock().replay(events) == [0, 2 + 3, 6 + 4, 1 + 10]
    assert Clock(lambda result: 100.0, overhead=False).replay(events) == [0, 100, 200, 200]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        (90, 90),
        ("250ms", 0.25),
        ("40min", 2400),
        ("1h30m", 5400),
        ("1.5 Hours", 5400),
        (1e-3, 1e-3),
    ],
)
def test_durations_as_people_type_them(text, seconds):
    assert parse_duration(text, "timeout") == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "soon", "-5s", "1:30", "1h30", "3 weeks", "1e999", True])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InputError, match=r"^timeout: expected a time"):
        parse_duration(text, "timeout")


@pytest.mark.parametrize(
    "text", ["0 s", "12.3 µs", "4.5 ms", "1 s", "89 s", "40 min", "10 h", "3 d"]
)
def test_a_printed_duration_can_be_typed_back(text):
    assert format_duration(parse_duration(text, "timeout")) == text
