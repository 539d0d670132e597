import subprocess
import sys

import openpyxl
import pytest

from bolab.core.errors import InputError
from bolab.core.records import Trial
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
    keys = {"target": "y", "direction": "maximize", "space": ["x"]}
    steady, noisy = (table(text, **keys, noisy=flag) for flag in (False, True))
    assert steady.problem.space.rows == [{"x": "a"}, {"x": "b"}]
    assert steady.evaluate(trial_of(steady, {"x": "a"})).value == 5
    assert steady.problem.optimum == noisy.problem.optimum == 6
    assert {noisy.evaluate(trial_of(noisy, {"x": "a"}, repeat=r)).value for r in range(20)} == {
        1,
        9,
    }
    assert noisy.score({"x": "a"}).quality == 5


def test_fidelity_and_cost_columns_with_gaps(table, trial_of):
    keys = {"space": ["depth"], "target": "loss"}
    objective = table(
        CURVES, fidelity={"name": "epochs", "resumable": True}, cost="seconds", **keys
    )
    problem = objective.problem
    assert (problem.fidelity.levels, problem.optimum) == ((1, 3, 9), 4)
    assert problem.space.rows == [{"depth": 1}, {"depth": 2}]
    assert any("1 settings never reach 9" in note for note in objective.notes)
    resumed = objective.evaluate(trial_of(objective, {"depth": 1}, 9, start=3))
    assert (resumed.value, resumed.seconds, resumed.declared) == (4, 15, True)
    assert objective.evaluate(trial_of(objective, {"depth": 2}, 3)).value == 0.5
    narrowed = table(CURVES, fidelity={"name": "epochs", "high": 3}, **keys)
    assert narrowed.problem.optimum == 8


def test_the_space_is_inferred_and_shown(table):
    lines = ["Run ID,lr,units,solver,momentum,depth,y"] + [
        f"{90 - 3 * i},{10 ** (-i / 5)},{i * i + 20},{'sgd' if i % 2 else 'adam'},"
        f"{i % 4 / 4 if i % 2 else ''},{['', '3', '8'][i % 3]},{i}"
        for i in range(21)
    ]
    objective = table(
        "\n".join(lines), target="y", space=["lr", "units", "solver", "momentum", "depth"]
    )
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


@pytest.mark.parametrize("other", ["grade", "purity", "test_accuracy", "params_millions"])
def test_the_parameters_are_asked_for_and_none_is_chosen(table, other):
    rows = [f"{a},{b},{'AB'[a > b]},{a - b}" for a in range(4) for b in range(5)]
    text = "\n".join([f"a,T (K),{other},y", *rows])
    with pytest.raises(InputError, match=rf'\[COLUMN, COLUMN\]`; it has a, "T \(K\)", {other}$'):
        table(text, target="y")
    assert table(text, target="y", space=["a", "T (K)"]).problem.space.names == ("a", "T (K)")


def test_the_result_is_asked_for_unless_one_column_of_numbers_is_left(table):
    text = "yield,a,b\n5,1,1\n7,1,2\n6,2,1\n"
    with pytest.raises(InputError, match=r"`target: COLUMN`; it has yield, a, b$"):
        table(text, direction="maximize")
    assert table(text, direction="maximize", space=["a", "b"]).problem.optimum == 7


def test_mlflow_s_page_export_does_not_say_what_its_parameters_are(table):
    text = "Start Time,User,Status,lr,rmse\n9:00,ann,FINISHED,0.1,2\n9:05,bo,FINISHED,0.2,1\n"
    with pytest.raises(InputError, match=r'COLUMN\]`; it has "Start Time", User, lr$'):
        table(text, target="rmse")
    prefixed = text.replace("lr,rmse", "params.lr,metrics.rmse")
    assert table(prefixed, direction="minimize").problem.space.names == ("params.lr",)


def test_a_workbook_s_percentages_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [["base", "load", "y"], ["K", 0.1, 3], [None, 0.25, 1], ["Na", 0.1, 2]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    for cell in book.active["B"]:
        cell.number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    objective = TableObjective(str(tmp_path / "t.xlsx"), "y", space=["base", "load"])
    rows = [tuple(row.values()) for row in objective.problem.space.rows]
    assert rows == [("K", 0.1), ("K", 0.25), ("Na", 0.1)]


def test_an_export_gives_its_prefixed_columns_and_finished_runs(table):
    text = "number,value,duration,params_x,params_seed,state\n" + "\n".join(
        ["0,3,9,1,5,COMPLETE", "1,0,1,2,6,PRUNED", "2,-1,1,3,7,FAIL", "3,2,7,4,8,COMPLETE"]
    )
    problem = table(text).problem
    assert (problem.space.rows, problem.optimum) == ([{"params_x": 1}, {"params_x": 4}], 2)
    assert table(text, space=["x"]).problem.space.rows == [{"x": 1}, {"x": 4}]


@pytest.mark.parametrize(
    ("scores", "direction", "optimum"),
    [((0.7, 0.9), "maximize", 0.9), ((-76, -55), "minimize", 55)],
)
def test_scikit_learn_s_best_row_is_the_best(table, scores, direction, optimum):
    rows = [f"{x},{{}},{score},{score},{2 - x}" for x, score in enumerate(scores)]
    text = "\n".join(["param_x,params,split0_test_score,mean_test_score,rank_test_score", *rows])
    problem = table(text).problem
    assert (problem.space.names, problem.direction) == (("param_x",), direction)
    assert problem.optimum == optimum


def test_real_exports_as_tables(table, shared):
    exports = shared / "exports"
    halving = table((exports / "sklearn_halving.csv").read_text()).problem
    assert (len(halving.space.rows), halving.optimum) == (1, 0.9202462238775088)
    with pytest.raises(InputError, match="it has score, lr, layers"):
        table((exports / "ax.csv").read_text())
    with pytest.raises(InputError, match="which columns were set"):
        table((exports / "ax.csv").read_text(), target="score")


@pytest.mark.parametrize("name", ["accuracy", "loss", "y"])
def test_a_name_does_not_say_which_way_is_better(table, name):
    with pytest.raises(InputError, match="`direction: maximize` or `direction: minimize`"):
        table(f"x,{name}\n1,0.5\n2,0.9\n", space=["x"])


def test_letter_case_makes_no_second_choice(table):
    objective = table("solvent,y\nWater,1\nwater,3\nWater,5\nethanol,4\n", target="y")
    assert objective.problem.space.rows == [{"solvent": "Water"}, {"solvent": "ethanol"}]
    assert objective.problem.optimum == 3
    assert len(table("SMILES,y\nC1CCCCC1,1\nc1ccccc1,3\n", target="y").problem.space.rows) == 2


def test_two_spellings_that_are_both_levels_of_the_design_are_asked_about(table):
    text = "agent,T,y\nCo,20,1\nCO,20,9\nCo,40,2\nCO,40,8\n"
    with pytest.raises(InputError, match="may be one choice or two"):
        table(text, target="y", space=["agent", "T"])
    listed = {"agent": {"choices": ["Co", "CO"]}, "T": None}
    assert table(text, target="y", space=listed).problem.optimum == 1


def test_a_fraction_beside_percentages_is_asked_about(table):
    keys = {"target": "y", "direction": "maximize"}
    assert table("x,y\n1,80%\n2,95\n", **keys).problem.optimum == 95
    with pytest.raises(InputError, match=r"may be 0\.95% or 95%"):
        table("x,y\n1,80%\n2,0.95\n", **keys)
    with pytest.raises(InputError, match=r"may be 0\.9% or 90%"):
        table("x,y\n1,80%\n2,95%\n", constraints=["y <= 0.9"], **keys)


SEVERAL = "a,b,yield,cost\n1,1,10,1\n1,2,50,2\n2,1,70,3\n2,2,90,9\n"


def test_several_goals_are_named_columns(table, trial_of):
    objective = table(SEVERAL, space=["a", "b"], goals={"yield": "maximize", "cost": "minimize"})
    outcome = objective.evaluate(trial_of(objective, {"a": 2, "b": 1}))
    assert (outcome.value, outcome.metrics) == (70, {"yield": 70, "cost": 3})
    assert objective.problem.reference_point == pytest.approx((2, 9.8))
    assert objective.problem.optimum == pytest.approx(8 * 1 + 48 * 1 + 68 * 6 + 88 * 0.8)


@pytest.mark.parametrize(
    ("constraints", "rows", "optimum"),
    [
        (["cost <= 3"], 4, 70),
        (["cost <= 9", "a + b <= 3"], 3, 70),
        (["cost < 3", "b <= 1"], 2, 10),
        (["cost < 1"], 4, None),
    ],
)
def test_the_optimum_is_the_best_row_that_keeps_the_constraints(table, constraints, rows, optimum):
    keys = {"target": "yield", "direction": "maximize", "constraints": constraints}
    problem = table(SEVERAL, space=["a", "b"], **keys).problem
    assert (len(problem.space.rows), problem.optimum) == (rows, optimum)


def test_a_given_space_names_columns_and_narrows_the_rows(table):
    text = "T,base,other,y\n10,NA,1,1\n20,None,2,2\n30,NA,3,3\n20,NA,4,\n15,NA,5,oops\n"
    objective = table(
        text, target="y", direction="maximize", space={"t": {"high": 25}, "base": None}
    )
    assert objective.problem.space.rows == [{"t": 10, "base": "NA"}, {"t": 20, "base": "None"}]
    assert objective.problem.optimum == 2
    assert [note for note in objective.notes if ", row" in note] == [
        "t.csv, row 4, column T: 30 is outside 10 to 25; left out",
        "t.csv, row 5, column y: the cell is blank; left out",
        "t.csv, row 6, column y: expected a number, got 'oops'; left out",
    ]


def test_an_edited_file_is_read_again(table):
    assert [table(f"x,y\n1,{y}\n2,50\n", target="y").problem.optimum for y in (3, 11)] == [3, 11]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "los"}, "did you mean loss"),
        ({"space": ["dept"]}, "space.dept"),
        ({"space": ["loss"], "target": "loss"}, "is the target"),
        ({"space": {"depth": {"tpye": "int"}}, "fidelity": "epochs"}, "did you mean type"),
        ({"space": {"depth": {"low": 5, "high": 6}}, "fidelity": "epochs"}, "no usable row"),
        ({"fidelity": {"low": 1}}, "fidelity"),
        ({"direction": "up", "space": ["depth", "epochs"]}, "unknown direction"),
        ({"space": ["depth"]}, "several values of epochs at one setting"),
    ],
)
def test_bad_keys_are_named(table, keys, message):
    with pytest.raises(InputError, match=message):
        table(CURVES, **{"target": "loss"} | keys)


def test_tables_are_read_without_torch():
    code = "import sys, bolab.objectives.table, bolab.data.history; exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_where_runs_report_blank_results_to_the_end_are_a_diverged_run(table):
    runs = {1: ["3", "2", "1", ""], 2: ["3", "", "2.5", ""], 3: ["0.1", "NaN", "", ""], 4: [""] * 4}
    text = "depth,epoch,seconds,loss\n" + "".join(
        f"{depth},{epoch},{epoch if loss else ''},{loss}\n"
        for depth, losses in runs.items()
        for epoch, loss in enumerate(losses, 1)
    )
    keys = {"target": "loss", "cost": "seconds", "space": ["depth"]}
    assert len(table(text, fidelity="epoch", **keys).problem.space.rows) == 2
    objective = table(text, fidelity={"name": "epoch", "reports": True}, **keys)
    problem = objective.problem
    assert (problem.optimum, problem.fidelity.levels) == (1, (1, 2, 3))
    curves = [
        [objective.evaluate(Trial(0, row, epoch, (), "")) for epoch in (1, 2, 3)]
        for row in problem.space.rows
    ]
    values = [[outcome.value for outcome in curve] for curve in curves]
    assert values == [[3, 2, 1], [3, 3, 2.5], [0.1, None, None], [None] * 3]
    assert curves[2][2].seconds == 2  # the last time that was recorded
