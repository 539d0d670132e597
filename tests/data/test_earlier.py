import pytest

from bolab.core.errors import InputError
from bolab.core.problem import Fidelity, Problem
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
    return [(params, outcome.value, level) for params, outcome, level in earlier.rows]


@pytest.fixture
def read(tmp_path):
    def call(text, spec=LR, target=None, fidelity=None):
        (tmp_path / "h.csv").write_text(text)
        return read_earlier(tmp_path / "h.csv", Problem(Space(spec), fidelity=fidelity), target)

    return call


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("number,value,params_lr,state\n0,7,0.1,COMPLETE\n1,8,0.2,PRUNED\n", None),
        ("param_lr,n_resources,mean_test_score\n0.2,10,8\n0.1,30,7\n", None),
        ("acc,lr,training_iteration,config/lr\n7,0.001,9,0.1\n8,0.001,1,0.2\n", "acc"),
        ("status,metrics.acc,metrics.t,params.lr\nFINISHED,7,1,0.1\nFAILED,8,1,0.2\n", "acc"),
        ("trial_status,score,lr\nCOMPLETED,7,0.1\nEARLY_STOPPED,8,0.2\n", "score"),
        ("Name,State,LR,Val Acc\nx,finished,0.1,7\ny,crashed,0.2,8\n", "val_acc"),
    ],
)
def test_one_rule_reads_each_export_and_keeps_only_finished_runs(read, text, target):
    earlier = read(text, target=target)
    assert flat(earlier) == [({"lr": 0.1}, 7, None)]
    assert len(earlier.notes) == 1


def test_unusable_rows_are_reported_by_row_and_column(read):
    earlier = read("layers,value\n3.0,0\n3.5,1\n99,1\n2,\n,4\n1,93%\n", LAYERS)
    assert flat(earlier) == [({"layers": 3}, 0, None)]
    assert type(earlier.rows[0][0]["layers"]) is int
    assert [note.removeprefix("h.csv, ").removesuffix("; left out") for note in earlier.notes] == [
        "row 3, column layers: expected a whole number, got 3.5",
        "row 4, column layers: 99 is outside 1 to 4",
        "row 5, column value: the cell is blank",
        "row 6, column layers: the cell is blank",
        "row 7, column value: expected a number, got '93%'",
    ]


def test_the_fidelity_reached_counts_and_not_the_one_planned(read):
    text = "config/lr,config/epochs,training_iteration,value\n0.1,9,3,1\n0.2,9,9,2\n0.3,9,50,3\n"
    earlier = read(text, fidelity=EPOCHS)
    assert flat(earlier) == [({"lr": 0.1}, 1, 3), ({"lr": 0.2}, 2, 9)]
    assert "row 4, column training_iteration" in earlier.notes[0]


def test_missing_columns_are_refused(read):
    with pytest.raises(InputError, match="no column for lr"):
        read("rate,value\n0.1,1\n")
    with pytest.raises(InputError, match="name the result with target"):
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
    plain = read_earlier(shared / "exports/sklearn.csv", Problem(tree))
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
    halving = read_earlier(shared / "exports/sklearn_halving.csv", Problem(tree))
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
    assert flat(narrowed) == full
    assert "4 is outside 1 to 2" in narrowed.notes[0]
    without_fidelity = read_earlier(folder / name, Problem(Space(LAYERS | PICK)))
    assert len(without_fidelity.rows) == len(CHOICES)
    assert "stopped short of 9" in without_fidelity.notes[0]


def test_a_halving_search_s_rows_of_data_are_not_taken_for_epochs(read):
    text = "param_lr,n_resources,mean_test_score\n0.2,8,1\n0.1,8,2\n0.1,24,7\n"
    assert flat(read(text, fidelity=EPOCHS)) == [({"lr": 0.1}, 7, None)]
    rows = Fidelity(name="rows", low=8, high=72)
    assert [level for *_, level in flat(read(text, fidelity=rows))] == [8, 8, 24]


def test_another_column_does_not_stand_in_for_the_target_unsaid(read):
    earlier = read("lr,value,accuracy\n0.1,5,0.9\n", target="acc")
    assert earlier.notes == ["h.csv has no column acc, so the result is taken from value"]
