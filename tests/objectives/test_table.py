import subprocess
import sys

import pytest

from bolab.core.errors import InputError
from bolab.objectives.table import TableObjective

CURVES = """config_id,depth,epochs,seconds,loss
7,1,1,2,9
7,1,3,5,8
7,1,9,20,4
8,2,1,3,0.5
8,2,9,30,6
9,3,1,1,0.1
"""


@pytest.fixture
def table(tmp_path):
    def make(text, **keys):
        (tmp_path / "t.csv").write_text(text)
        return TableObjective("t.csv", base=str(tmp_path), **keys)

    return make


def test_replicates_are_averaged_or_drawn(table, trial_of):
    text = "entry,x,replicate,y\n1,a,1,1\n2,a,2,9\n3,b,1,6\n"
    steady, noisy = (table(text, direction="maximize", noisy=flag) for flag in (False, True))
    assert steady.problem.space.rows == [{"x": "a"}, {"x": "b"}]
    assert steady.evaluate(trial_of(steady, {"x": "a"})).value == 5
    assert steady.problem.optimum == noisy.problem.optimum == 6
    assert {noisy.evaluate(trial_of(noisy, {"x": "a"}, repeat=r)).value for r in range(20)} == {
        1,
        9,
    }
    assert noisy.score({"x": "a"}).quality == 5


def test_fidelity_and_cost_columns_with_gaps(table, trial_of):
    objective = table(CURVES, fidelity={"name": "epochs", "resumable": True}, cost="seconds")
    problem = objective.problem
    assert (problem.fidelity.levels, problem.optimum) == ((1, 3, 9), 4)
    assert problem.space.rows == [{"depth": 1}, {"depth": 2}]
    assert any("1 settings never reach 9" in note for note in objective.notes)
    resumed = objective.evaluate(trial_of(objective, {"depth": 1}, 9, start=3))
    assert (resumed.value, resumed.seconds, resumed.declared) == (4, 15, True)
    assert objective.evaluate(trial_of(objective, {"depth": 2}, 3)).value == 0.5
    narrowed = table(CURVES, space=["depth"], fidelity={"name": "epochs", "high": 3})
    assert narrowed.problem.optimum == 8


def test_the_space_is_inferred_and_shown(table):
    lines = ["Run ID,lr,units,solver,momentum,depth,y"] + [
        f"{90 - 3 * i},{10 ** (-i / 5)},{i * i + 20},{'sgd' if i % 2 else 'adam'},"
        f"{i % 4 / 4 if i % 2 else ''},{['', '3', '8'][i % 3]},{i}"
        for i in range(21)
    ]
    objective = table("\n".join(lines))
    assert objective.problem.space.to_dict() == {
        "lr": {"type": "float", "low": 1e-4, "high": 1, "log": True},
        "units": {"type": "int", "low": 20, "high": 420},
        "solver": {"type": "categorical", "choices": ["adam", "sgd"]},
        "momentum": {"type": "ordinal", "choices": [0.25, 0.75], "when": {"solver": ["sgd"]}},
        "depth": {"type": "categorical", "choices": [3, 8, None]},
    }
    assert len(objective.problem.space.rows) == 21
    assert "  units: {type: int, low: 20, high: 420}" in objective.notes
    assert objective.notes[-1] == "t.csv: not parameters: Run ID"


def test_another_measurement_beside_a_grid_is_no_parameter(table):
    rows = [f"{a},{b},{a * 7.1 + b * b},{a - b}" for a in range(4) for b in range(5)]
    assert table("\n".join(["a,b,purity,y", *rows])).problem.space.names == ("a", "b")


def test_a_given_space_names_columns_and_narrows_the_rows(table):
    text = "T,base,other,y\n10,NA,1,1\n20,None,2,2\n30,NA,3,3\n20,NA,4,\n15,NA,5,oops\n"
    objective = table(text, direction="maximize", space={"t": {"high": 25}, "base": None})
    assert objective.problem.space.rows == [{"t": 10, "base": "NA"}, {"t": 20, "base": "None"}]
    assert objective.problem.optimum == 2
    assert [note for note in objective.notes if ", row" in note] == [
        "t.csv, row 4, column T: 30 is outside 10 to 25; left out",
        "t.csv, row 5, column y: the cell is blank; left out",
        "t.csv, row 6, column y: expected a number, got 'oops'; left out",
    ]


def test_an_edited_file_is_read_again(table):
    assert [table(f"x,y\n1,{y}\n2,50\n").problem.optimum for y in (3, 11)] == [3, 11]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "los"}, "did you mean loss"),
        ({"space": ["dept"]}, "space.dept"),
        ({"space": ["loss"]}, "is the target"),
        ({"space": {"depth": {"tpye": "int"}}}, "did you mean type"),
        ({"space": {"depth": {"low": 5, "high": 6}}}, "no usable row"),
        ({"fidelity": {"low": 1}}, "fidelity"),
        ({"direction": "up"}, "direction"),
    ],
)
def test_bad_keys_are_named(table, keys, message):
    with pytest.raises(InputError, match=message):
        table(CURVES, **keys)


def test_tables_are_read_without_torch():
    code = "import sys, bolab.objectives.table, bolab.data.history; exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
