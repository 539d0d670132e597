from dataclasses import replace

import pandas as pd
import pytest

from bolab.config.task import rows_for_run
from bolab.core.errors import InputError
from bolab.core.problem import Fidelity, Problem, declared_problem
from bolab.core.records import Outcome
from bolab.core.space import Space
from bolab.data.history import read_earlier
from bolab.report.output import write
from bolab.runtime.session import Session
from bolab.store.journal import Journal
from bolab.store.manifest import Entry, Manifest
from bolab.store.run import Header

LR = {"lr": {"type": "float", "low": 1e-4, "high": 1, "log": True}}
LAYERS = {"layers": {"type": "int", "low": 1, "high": 4}}
EPOCHS = Fidelity(name="epochs", low=1, high=9)


def flat(earlier):
    return [(r.params, r.outcome.value, r.fidelity) for r in earlier.rows if r.has_value]


@pytest.fixture
def read(tmp_path):
    def call(text, spec=LR, target=None, fidelity=None, **keys):
        (tmp_path / "h.csv").write_text(text)
        problem = replace(declared_problem(spec, **keys), fidelity=fidelity)
        return read_earlier(tmp_path / "h.csv", problem, target)

    return call


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("number,value,params_lr,state\n0,7,0.1,COMPLETE\n1,8,0.2,PRUNED\n", None),
        ("param_lr,n_resources,mean_test_score\n0.2,10,8\n0.1,30,7\n", None),
        ("number,value_acc,params_lr,state\n0,7,0.1,COMPLETE\n1,,0.2,FAIL\n", "acc"),
        ("number,value,params,state\n,acc,lr,\n0,7,0.1,COMPLETE\n1,8,0.2,RUNNING\n", "acc"),
        ("acc,training_iteration,config/train_loop_config/lr\n7,9,0.1\n8,1,0.2\n", "acc"),
        ("param_net__lr,n_resources,mean_test_score\n0.2,10,8\n0.1,30,7\n", None),
        ("lr,tuner/epochs,score\n0.2,3,8\n0.1,9,7\n", "score"),
        ("lr,status,value\n0.1,ok,7\n0.2,out of memory,8\n", None),
        ("acc,lr,training_iteration,config/lr\n7,0.001,9,0.1\n8,0.001,1,0.2\n", "acc"),
        ("status,metrics.acc,metrics.t,params.lr\nFINISHED,7,1,0.1\nFAILED,8,1,0.2\n", "acc"),
        ("trial_status,score,lr\nCOMPLETED,7,0.1\nEARLY_STOPPED,8,0.2\n", "score"),
        ("Name,State,LR,Val Acc\nx,finished,0.1,7\ny,crashed,0.2,8\n", "val_acc"),
    ],
)
def test_one_rule_reads_each_export_and_keeps_only_finished_runs(read, text, target):
    earlier = read(text, target=target, direction="maximize")
    assert flat(earlier) == [({"lr": 0.1}, 7, None)]
    assert len(earlier.notes) == 1


def test_unusable_rows_are_reported_by_row_and_column(read):
    earlier = read("layers,value\n3.0,0\n3.5,1\nx,1\n2,\n,4\n1,93%\n", LAYERS)
    assert flat(earlier) == [({"layers": 3}, 0, None)]
    assert type(earlier.rows[0][0]["layers"]) is int
    assert [note.removeprefix("h.csv, ").removesuffix("; left out") for note in earlier.notes] == [
        "row 3, column layers: expected a whole number, got 3.5",
        "row 4, column layers: expected a number, got 'x'",
        "row 5, column value: the cell is blank",
        "row 6, column layers: the cell is blank",
        "row 7, column value: expected a number, got '93%'",
    ]


def test_the_fidelity_reached_counts_and_not_the_one_planned(read):
    text = "config/lr,config/epochs,training_iteration,value\n0.1,9,3,1\n0.2,9,9,2\n0.3,9,0,3\n"
    earlier = read(text, fidelity=EPOCHS)
    assert flat(earlier) == [({"lr": 0.1}, 1, 3), ({"lr": 0.2}, 2, 9)]
    assert "row 4, column training_iteration" in earlier.notes[0]


def test_missing_columns_are_refused(read):
    with pytest.raises(InputError, match="no column for lr"):
        read("rate,value\n0.1,1\n")
    with pytest.raises(InputError, match="`target: score`"):
        read("lr,score\n0.1,1\n")
    with pytest.raises(InputError, match="mixes 2 objectives"):
        read("objective,optimizer,origin,param_lr,value\na,r,r,0.1,1\nb,r,r,0.1,2\n")


def test_real_exports(shared):
    momentum = {"type": "float", "low": 0, "high": 0.99, "when": {"solver": "sgd"}}
    solver = {"solver": {"type": "categorical", "choices": ["adam", "sgd"]}, "momentum": momentum}
    optuna = read_earlier(shared / "exports/optuna.csv", Problem(Space(LR | LAYERS | solver)))
    assert (len(optuna.rows), len(optuna.notes)) == (8, 2)
    first = {"lr": 0.01567667719550607, "layers": 3, "solver": "adam"}
    assert flat(optuna)[0] == (first, 3.542510432192712, None)
    ax = read_earlier(shared / "exports/ax.csv", Problem(Space(LR | LAYERS)), "score")
    assert (len(ax.rows), flat(ax)[0]) == (4, ({"lr": 0.01, "layers": 2}, 5, None))
    tree = Space(
        {
            "min_samples_leaf": {"type": "int", "low": 1, "high": 20},
            "max_features": {"type": "categorical", "choices": ["sqrt", 0.5]},
            "max_depth": {"type": "ordinal", "choices": [3, 8, None]},
        }
    )
    plain = read_earlier(shared / "exports/sklearn.csv", Problem(tree, "maximize"))
    assert [params["max_depth"] for params, *_ in plain.rows] == [
        None,
        None,
        8,
        None,
        None,
        3,
        8,
        None,
    ]
    halving = read_earlier(shared / "exports/sklearn_halving.csv", Problem(tree, "maximize"))
    assert [value for _, value, _ in flat(halving)] == [0.9202462238775088]


CHOICES = [None, "None", "NA", "=1+1", 0.5, 3, True, [64, 32], ""]
PICK = {"pick": {"type": "categorical", "choices": CHOICES}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    header = Header(Problem(Space(LAYERS | PICK), fidelity=EPOCHS), {}, 0)
    session = Session(header, journal=Journal(folder / "journal" / "a.jsonl"))
    with session.exclusive():
        for number, pick in enumerate(CHOICES):
            session.add({"layers": 1, "pick": pick}, Outcome(number / 3))
        session.add({"layers": 4, "pick": 3}, Outcome(-1.0), 3)
        session.add({"layers": 2, "pick": 3}, Outcome(None))
    entry = Entry(journal="journal/a.jsonl", objective="f", optimizer="o", seed=0, budget=None)
    Manifest(runs=[entry]).write(folder)
    write(folder)
    return folder


@pytest.mark.parametrize("name", ["", "trials.csv", "trials.parquet"])
def test_our_own_results_carry_over_to_an_edited_problem(folder, name):
    full = [({"layers": 1, "pick": pick}, number / 3, 9) for number, pick in enumerate(CHOICES)]
    same = read_earlier(folder / name, Problem(Space(LAYERS | PICK), fidelity=EPOCHS))
    assert repr(flat(same)) == repr([*full, ({"layers": 4, "pick": 3}, -1.0, 3)])
    narrow = Space({"layers": {"type": "int", "low": 1, "high": 2}} | PICK)
    narrowed = read_earlier(folder / name, Problem(narrow, fidelity=EPOCHS))
    assert repr(flat(narrowed)) == repr(flat(same))
    assert [r.advisory for r in narrowed.rows if r.has_value] == [False] * len(CHOICES) + [True]
    without_fidelity = read_earlier(folder / name, Problem(Space(LAYERS | PICK)))
    assert len(flat(without_fidelity)) == len(CHOICES)
    assert "stopped short of 9" in without_fidelity.notes[0]


def test_a_halving_search_s_resource_is_the_fidelity_only_where_it_is_named(read):
    text = "param_lr,n_resources,mean_test_score\n0.2,3,1\n0.1,3,2\n0.1,9,7\n"
    assert flat(read(text, fidelity=EPOCHS, direction="maximize")) == [({"lr": 0.1}, 7, None)]
    named = "param_lr,n_resources,param_epochs,mean_test_score\n0.2,3,3,1\n0.1,9,9,7\n"
    assert [r.fidelity for r in read(named, fidelity=EPOCHS, direction="maximize").rows] == [3, 9]


@pytest.mark.parametrize("column", ["epoch", "Epochs", "tuner/epochs", "training_iteration"])
def test_short_runs_never_count_as_full(read, column):
    rows = read(f"lr,{column},value\n0.2,3,1\n0.1,9,7\n", fidelity=EPOCHS).rows
    assert [row.fidelity for row in rows] == [3, 9]


@pytest.mark.parametrize("column", ["num_epochs", "steps", "training_iteration"])
def test_a_column_that_may_be_the_fidelity_is_asked_about(read, column):
    with pytest.raises(InputError, match=f"{column} may tell how long"):
        read(f"lr,{column},value\n0.2,2,1\n0.1,4,7\n", fidelity=EPOCHS)


def test_runs_that_all_stopped_before_their_plan_are_not_full(read):
    text = "config/lr,config/epochs,training_iteration,value\n0.2,9,1,1\n0.1,9,3,7\n"
    with pytest.raises(InputError, match="training_iteration may tell how long"):
        read(text, fidelity=EPOCHS)
    from_zero = "config/lr,epoch,training_iteration,value\n0.2,0,1,1\n0.1,8,9,7\n"
    assert [row.fidelity for row in read(from_zero, fidelity=EPOCHS).rows] == [1, 9]


@pytest.mark.parametrize("epochs", [(2, 8), (0, 4)])
def test_epochs_that_may_count_from_zero_are_asked_about(read, epochs):
    text = "lr,epoch,value\n0.2,{},1\n0.1,{},7\n".format(*epochs)
    with pytest.raises(InputError, match="if it counts from 0, add 1"):
        read(text, fidelity=EPOCHS)
    assert read(text.replace("epoch", "fidelity"), fidelity=EPOCHS).rows[-1].fidelity == epochs[1]


def test_one_report_of_a_whole_run_is_no_fidelity(read):
    text = "config/lr,training_iteration,value\n0.2,1,1\n0.1,1,7\n"
    assert [row.fidelity for row in read(text, fidelity=EPOCHS).rows] == [None, None]
    planned = "config/lr,config/epochs,training_iteration,value\n0.2,9,1,1\n0.1,9,1,7\n"
    assert [row.fidelity for row in read(planned, fidelity=EPOCHS).rows] == [9, 9]


def test_a_learning_curve_is_not_averaged_as_repeats(read):
    with pytest.raises(InputError, match=r"`fidelity: \{name: epoch, low: 1, high: 2\}`"):
        read("lr,epoch,value\n0.1,1,9\n0.1,2,5\n0.2,1,8\n0.2,2,6\n")


def test_another_column_does_not_stand_in_for_the_target_unsaid(read):
    with pytest.raises(InputError, match="`target: accuracy`"):
        read("lr,value,accuracy\n0.1,5,0.9\n", target="acc")
    with pytest.raises(InputError, match="`target: value_accuracy`"):
        read("params_lr,value_accuracy\n0.1,0.9\n", metric="loss")
    with pytest.raises(InputError, match="`target: value_accuracy`"):
        read("params_lr,value_accuracy\n0.1,0.9\n")
    earlier = read("lr,value\n0.1,5\n", target="acc")
    assert earlier.notes == ["h.csv has no column acc, so the result is taken from value"]


LOSSES = "param_lr,mean_test_score\n0.1,-76\n0.2,-55\n"
ACCURACIES = "param_lr,mean_test_score\n0.1,0.7\n0.2,0.9\n"


def test_scikit_learn_s_scores_are_greater_is_better(read):
    assert [value for _, value, _ in flat(read(LOSSES, metric="rmse"))] == [76, 55]
    assert [value for _, value, _ in flat(read(LOSSES, direction="maximize"))] == [-76, -55]
    named = "param_lr,mean_test_r2,mean_test_neg_log_loss\n0.1,0.5,-2\n"
    assert read(named, metric="log_loss").rows[0].outcome.value == 2
    with pytest.raises(InputError, match="`direction: maximize`"):
        read(ACCURACIES)
    with pytest.raises(InputError, match="negated losses, but this problem maximises accuracy"):
        read(LOSSES, metric="accuracy", direction="maximize")


def test_several_scores_serve_a_goal_and_a_limit(read):
    text = "param_lr,mean_test_r2,mean_test_rmse,rank_test_rmse,mean_fit_time\n0.1,0.4,-60,1,2\n"
    (row,) = read(text, goals={"r2": "maximize"}, constraints=["rmse <= 70"]).rows
    assert row.outcome.value == 0.4
    assert row.outcome.metrics.items() >= {"r2": 0.4, "rmse": 60, "mean_fit_time": 2}.items()


def test_several_goals_need_their_names(read):
    goals = {"loss": "minimize", "acc": "maximize"}
    earlier = read("params_lr,values_acc,values_loss\n0.1,0.9,2\n0.2,9%,3\n", goals=goals)
    assert [row.outcome.metrics for row in earlier.rows] == [{"loss": 2, "acc": 0.9}]
    assert "row 3, column values_acc" in earlier.notes[0]
    with pytest.raises(InputError, match="no column acc"):
        read("params_lr,values_0,values_1\n0.1,0.9,2\n", goals=goals)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("multi_index", [False, True])
def test_optuna_s_own_export_in_each_form(tmp_path, suffix, multi_index):
    optuna = pytest.importorskip("optuna")
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    with pytest.warns(optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(["loss"])
    study.optimize(lambda t: t.suggest_float("lr", 1e-4, 1) * t.suggest_int("layers", 1, 4), 3)
    frame, path = study.trials_dataframe(multi_index=multi_index), tmp_path / f"study.{suffix}"
    getattr(frame, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path)
    rows = read_earlier(path, Problem(Space(LR | LAYERS), metric="loss")).rows
    assert [row.params for row in rows] == [pytest.approx(t.params) for t in study.trials]
    assert [row.outcome.value for row in rows] == pytest.approx([t.value for t in study.trials])


def test_rounding_errors_are_no_other_values(read):
    spec = {
        "p": {"type": "ordinal", "choices": [0.1, 0.3]},
        "q": {"type": "float", "low": 0, "high": 0.1},
    }
    (row,) = read("p,q,value\n0.30000000000000004,0.10000000149011612,1\n", spec).rows
    assert (row.params, row.advisory) == ({"p": 0.3, "q": 0.1}, False)


def test_a_new_parameter_counts_at_its_default(read, folder):
    added = {"drop": {"type": "float", "low": 0, "high": 1, "default": 0.25}}
    assert read("lr,value\n0.1,1\n", LR | added).rows[0].params == {"lr": 0.1, "drop": 0.25}
    rows = read("lr,drop,value\n0.1,,1\n0.1,0.5,1\n", LR | added).rows
    assert [row.params["drop"] for row in rows] == [0.25, 0.5]
    with pytest.raises(InputError, match="rename drop_rate to drop"):
        read("lr,drop_rate,value\n0.1,0.5,1\n", LR | added)
    with pytest.raises(InputError, match="rename params_learning_rate to lr"):
        read("params_learning_rate,drop,value\n0.1,0,1\n", {"lr": added["drop"]} | added)
    with pytest.raises(InputError, match="has layers but no n_layers"):
        read_earlier(folder, Problem(Space({"n_layers": LAYERS["layers"] | {"default": 1}} | PICK)))
    rows = read_earlier(folder, Problem(Space(LAYERS | PICK | added), fidelity=EPOCHS)).rows
    assert [r.params["drop"] for r in rows if r.has_value] == [0.25] * (len(CHOICES) + 1)


def test_rows_that_today_s_space_does_not_allow_are_advisory(read):
    text = "lr,layers,value\n0.1,2,1\n0.1,9,0\n0.9,4,0\n"
    rows = read(text, LR | LAYERS, constraints=["lr * layers <= 1"]).rows
    assert [row.advisory for row in rows] == [False, True, True]


def stored(folder, problem, results, seeds=(0,), objective=None):
    entries = []
    for seed in seeds:
        name = f"journal/{seed}.jsonl"
        session = Session(Header(problem, {}, seed, objective), journal=Journal(folder / name))
        with session.exclusive():
            for layers, given in enumerate(results(seed), 1):
                session.add({"layers": layers}, problem.outcome(given))
        entries.append(Entry(journal=name, objective="f", optimizer="o", seed=seed, budget=None))
    Manifest(runs=entries).write(folder)
    write(folder)


@pytest.mark.parametrize("name", ["", "trials.csv"])
def test_a_folder_of_another_metric_is_refused_unless_it_recorded_ours(tmp_path, name):
    accuracy = declared_problem(LAYERS, "maximize", metric="accuracy")
    stored(tmp_path, accuracy, lambda seed: [{"accuracy": 0.7, "cost": 5}])
    with pytest.raises(InputError, match=r"accuracy.*loss|loss.*accuracy"):
        read_earlier(tmp_path / name, declared_problem(LAYERS, metric="loss"))
    with pytest.raises(InputError, match="maximize accuracy, and this problem is to minimize"):
        read_earlier(tmp_path / name, declared_problem(LAYERS))
    (row,) = read_earlier(tmp_path / name, declared_problem(LAYERS, metric="cost")).rows
    assert (row.outcome.value, row.outcome.metrics) == (5, {"accuracy": 0.7, "cost": 5})
    (row,) = read_earlier(tmp_path / name, declared_problem(LAYERS), "accuracy").rows
    assert row.outcome.value == 0.7


def test_a_copy_of_trials_still_shows_its_direction(tmp_path):
    stored(tmp_path, declared_problem(LAYERS, "maximize"), lambda seed: [0.7, 0.9, 0.8])
    pd.read_csv(tmp_path / "trials.csv").to_csv(copy := tmp_path / "copy.csv")
    assert len(read_earlier(copy, declared_problem(LAYERS, "maximize")).rows) == 3
    with pytest.raises(InputError, match="`target: value`"):
        read_earlier(copy, declared_problem(LAYERS))


@pytest.mark.parametrize("name", ["", "trials.parquet"])
def test_each_seed_of_a_shifted_objective_has_its_own_rows(tmp_path, name):
    problem, shifted = declared_problem(LAYERS), {"benchmark": "b", "task": 1, "shift": True}
    stored(tmp_path, problem, lambda seed: [seed], range(3), shifted)
    earlier = read_earlier(tmp_path / name, problem)

    def seen(seed, objective):
        rows, _ = rows_for_run(earlier, Header(problem, {}, seed, objective))
        return [(row.outcome.value, row.advisory) for row in rows]

    assert seen(1, shifted) == [(1, False)]
    assert seen(7, shifted) == [(0, True), (1, True), (2, True)]
    assert seen(1, shifted | {"task": 2}) == [(1, True)]
