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
        ("run {lr:.3g} {momentum:.1e}", {"lr": -1e-5, "momentum": 1e-5}, ["-0.00001", "1.0e-05"]),
        (
            "run {solver:--fast} {lr:--a/--no-a}",
            {"solver": True, "lr": False},
            ["--fast", "--no-a"],
        ),
        ("run --quiet {solver:--fast} {lr:--a}", {"lr": False}, ["--quiet"]),
        ("run --sizes {lr:*} -v", {"lr": (8, -1e-5)}, ["--sizes", "8", "-0.00001", "-v"]),
        (r"run C:\data\x.csv", {}, [r"C:\data\x.csv"]),
        ("run a\\ b 'c\u00a0d'", {}, ["a b", "c\u00a0d"]),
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
        ("run --lr\u00a0{lr}", "no-break space after 'run --lr'"),
        ("run –lr {lr}", "en dash"),
        ("run x{lr:--fast}", "between spaces"),
        ("", "expected a line"),
        (["run", {"lr": None}], "quote a placeholder"),
    ],
)
def test_refusals(command, message):
    with pytest.raises(InputError, match=message):
        Template(command, NAMES)
