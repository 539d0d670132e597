import pytest

from bolab.core.errors import InputError
from bolab.objectives.program.template import Template

NAMES = ["lr", "solver", "momentum", "model.depth"]


@pytest.mark.parametrize(
    ("command", "values", "expected"),
    [
        ("run {solver}", {"solver": "a b; c"}, ["a b; c"]),
        ("run {solver}", {"solver": "${HOME} {lr}", "lr": 1}, ["${HOME} {lr}"]),
        ("run ${HOME}/x $HOME ${UNSET}", {}, ["/my home/x", "/my home", "${UNSET}"]),
        ("""run '{"a": {"lr": {lr}}}'""", {"lr": 0.5}, ['{"a": {"lr": 0.5}}']),
        ("run '{print $1}' {} {{lr}} {{x}}", {"lr": 1}, ["{print $1}", "{}", "{lr}", "{x}"]),
        ("run --lr {lr} {lr:.2f}", {"lr": -1e-5}, ["--lr", "-0.00001", "-0.00"]),
        ("run d={model.depth}", {"model.depth": [1, "a"]}, ['d=[1, "a"]']),
        ("run --momentum {momentum} --lr {lr}", {"lr": 1}, ["--lr", "1"]),
        ("run --fast --momentum={momentum} m={momentum}", {}, ["--fast"]),
        ("run --sep '|'", {}, ["--sep", "|"]),
        (["run", "a b", 3, "{lr}"], {"lr": 2}, ["a b", "3", "2"]),
    ],
)
def test_arguments(command, values, expected):
    assert Template(command, NAMES).fill(values, {"HOME": "/my home"}) == ["run", *expected]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run {solvr}", "did you mean solver"),
        ("run {lr} | tail", "no shell"),
        ("run 'open", "no closing quotation"),
        ("", "expected a line"),
        (["run", {"lr": None}], "quote a placeholder"),
    ],
)
def test_refusals(command, message):
    with pytest.raises(InputError, match=message):
        Template(command, NAMES)
