"""``related=N`` hands every optimiser the same searches on other tasks of the family."""

from pathlib import Path

import pandas as pd
import pytest

import bolab
from bolab.core.errors import InputError
from bolab.store.manifest import Manifest
from bolab.store.run import read_run

BEST = {"a": 1, "b": 4, "c": 7, "d": 9}
ARGS = [
    "objective=./p.yaml",
    "optimizer=random,sobol",
    "budget=4",
    "seeds=2",
    "jobs=1",
    "output=out",
]


@pytest.fixture(autouse=True)
def _family(project):
    rows = [(task, n, abs(n - best)) for task, best in BEST.items() for n in range(12)]
    pd.DataFrame(rows, columns=["data", "n", "loss"]).to_csv("t.csv", index=False)
    Path("p.yaml").write_text("table: t.csv\ntarget: loss\nspace: [n]\ntask_column: data\ntask: a")


def test_all_get_the_same_other_tasks_and_try_their_best_first(study):
    assert not study(*ARGS, "objective.task=all", "related=2")
    handed = {}
    for entry in Manifest.read(Path("out")).runs:
        history = read_run(Path("out", entry.journal)).history
        tasks = [search.name.removeprefix("task ") for search in history.related]
        assert len(set(tasks)) == 2 and entry.settings["task"] not in tasks
        first = [(trial.origin, trial.params["n"]) for trial in history.trials.values()][:2]
        assert first == [("related", BEST[task]) for task in tasks]
        assert handed.setdefault((entry.objective, entry.seed), history.related) == history.related
    assert len(handed) == 8


def test_the_count_is_an_axis_and_none_changes_no_run(study):
    study(*ARGS)
    cold = {path.name: path.read_bytes() for path in Path("out/journal").glob("*.jsonl")}
    study(*ARGS, "related=0,3")
    assert all(Path("out/journal", name).read_bytes() == text for name, text in cold.items())
    counts = bolab.load("out").trials.query("origin == 'related'").optimizer.value_counts()
    assert dict(counts[counts > 0]) == {"random[related=3]": 6, "sobol[related=3]": 6}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["related=4"], "only 3 other tasks"),
        (["related=1", "objective=./bowl.yaml"], "no other tasks"),
        (["objective.task=e"], "'e' is none of the tasks"),
    ],
)
def test_what_the_family_lacks_is_refused(study, args, cause):
    with pytest.raises(InputError, match=cause):
        study(*ARGS, *args)


@pytest.mark.parametrize(
    ("family", "file", "column", "task", "metric", "best"),
    [
        ("deepar", "DeepAR.csv.zip", "task", "solar", "metric_CRPS", "min"),
        ("aryl_halides", "aryl_halide.csv", "aryl_halide", "3-iodopyridine", "yield", "max"),
    ],
)
def test_a_family_s_optimum_is_that_of_its_published_rows(
    shared, study, family, file, column, task, metric, best
):
    keys = [f"objective.task={task}", f"objective.data_dir={shared / 'data'}", "related=1"]
    keys += ["jobs=1", "output=out"]
    assert not study(f"objective={family}", "optimizer=random", "budget=3", "seeds=1", *keys)
    rows = pd.read_csv(shared / "data/related" / file)
    last = bolab.load("out").trials.iloc[-1]
    optimum = rows[rows[column] == task][metric].agg(best)
    assert last.regret == pytest.approx(abs(last.best_value - optimum))
