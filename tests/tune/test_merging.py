import numpy as np
import pytest

import bolab
from bolab.config.compose import optimizer_recipe
from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.problem import declared_problem
from bolab.core.records import Outcome
from bolab.data.history import read_earlier
from bolab.runtime.session import Session
from bolab.store.journal import Journal
from bolab.store.run import Header, read_run
from bolab.tune.merging import add_history

SPACE = {
    "lr": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "layers": {"type": "int", "low": 1, "high": 4},
}


class Search:
    def __init__(self, folder):
        self.folder, self.journal = folder, folder / "journal.jsonl"
        header = Header(declared_problem(SPACE), optimizer_recipe("random", []), 0)
        self.session = Session(header, journal=Journal(self.journal))

    def ask(self):
        with self.session.exclusive():
            return self.session.ask()

    def tell(self, trial, value):
        with self.session.exclusive():
            self.session.tell(trial.id, Outcome(value))

    def load(self, rows, form="", name="runs.csv"):
        lines = [f"{lr:{form}},{layers},{value:{form}}" for lr, layers, value in rows]
        (self.folder / name).write_text("\n".join(["lr,layers,value", *lines]))
        with self.session.exclusive():
            add_history(self.session, read_earlier(self.folder / name, self.session.header.problem))
        return [result.outcome.value for result in self.session.history.results]


@pytest.fixture
def search(tmp_path):
    return Search(tmp_path)


def row(trial, value):
    return trial.params["lr"], trial.params["layers"], value


@pytest.mark.parametrize("form", ["", ".3g"])
def test_a_told_result_counts_once_and_a_waiting_trial_is_closed(search, form):
    told, waiting, left = search.ask(), search.ask(), search.ask()
    search.tell(told, 0.123456)
    rows = [row(told, 0.123456), row(waiting, 2.0), (0.5, 1, 3.0)]
    assert search.load(rows, form) == search.load(rows, form) == [0.123456, 2, 3]
    assert list(search.session.history.pending) == [left.id]
    assert search.load([*rows[:1], row(waiting, 2.5), rows[2]], form) == [0.123456, 2.5, 3]


def test_repeats_and_neighbours_are_other_experiments(search):
    assert search.load([(0.13, 1, 5.0)]) == [5]
    assert search.load([(0.1, 1, 5.0), (0.13, 1, 6.0), (0.13, 1, 6.0)], name="b.csv") == [
        5,
        5,
        6,
        6,
    ]


def test_a_small_edit_is_a_correction(search):
    search.load([(0.1, 1, 71.2), (0.2, 1, 5.5)])
    assert search.load([(0.1, 1, 71.3), (0.2, 1, 5.5)]) == [71.3, 5.5]
    assert search.load([(0.1, 1, 71.34), (0.2, 1, 5.5)]) == [71.34, 5.5]


def test_a_corrected_setting_takes_the_place_of_the_one_that_never_ran(search):
    search.load([(0.1, 1, 0.5), (0.2, 1, 5.5)])
    assert search.load([(0.01, 3, 0.5), (0.2, 1, 5.5)]) == [0.5, 5.5]
    assert search.session.history.best.params == {"lr": 0.01, "layers": 3}


@pytest.mark.parametrize("edit", [(0.1, 1, 9.9), (0.01, 2, 990.0)])
def test_an_edit_in_a_copy_is_asked_about(search, edit):
    search.load([(0.1, 1, 990.0), (0.2, 1, 5.5)])
    with pytest.raises(InputError, match="may correct trial 0"):
        search.load([edit, (0.2, 1, 5.5)], name="copy.csv")
    with search.session.exclusive():
        search.session.tell(0, Outcome(edit[2]), {"lr": edit[0], "layers": edit[1]})
    assert search.load([edit, (0.2, 1, 5.5)], name="copy.csv") == [edit[2], 5.5]


def test_a_repeat_under_a_used_name_writes_over_nothing(search):
    search.load([(0.1, 1, 7.0), (0.2, 1, 5.5)])
    with pytest.raises(InputError, match="a name that was not used before"):
        search.load(week := [(0.1, 1, 8.0), (0.3, 2, 1.0)])
    assert search.load(week, name="week2.csv") == [7, 5.5, 8, 1]


@pytest.mark.parametrize("values", [[8.0], [8.0, 6.5, 1.0], [8.0, 6.5, 0.0]])
def test_new_results_at_all_the_same_settings_are_asked_about(search, values):
    first = [(0.1, 1, 7.0), (0.2, 1, 5.5), (0.3, 2, 0.0)][: len(values)]
    before = search.load(first)
    week = [(lr, layers, value) for (lr, layers, _), value in zip(first, values, strict=True)]
    with pytest.raises(InputError, match="may correct trial 0"):
        search.load(week)
    assert search.load(first) == before


def test_many_repeats_are_no_change_of_unit(search):
    search.load(rows := many(50))
    noise = np.random.default_rng(1).normal(0, 1e-3, 50).tolist()
    with pytest.raises(InputError, match="may correct trial 0"):
        search.load([(*row[:2], row[2] + e) for row, e in zip(rows, noise, strict=True)])


def many(count):
    rng = np.random.default_rng(0)
    columns = 10 ** rng.uniform(-3, 0, count), rng.integers(1, 5, count), rng.normal(size=count)
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize("form", [".6g", ".3g", ".4f"])
def test_a_file_saved_with_fewer_digits_changes_nothing(search, form):
    values = search.load(rows := many(500))
    size = search.journal.stat().st_size
    assert search.load(rows, form) == values
    assert search.journal.stat().st_size == size


def test_many_corrections_rebuild_the_history_once(search, monkeypatch):
    search.load(rows := many(50))
    built, build = [], History.__init__
    monkeypatch.setattr(History, "__init__", lambda *args: built.append(1) or build(*args))
    values = search.load([(lr, layers, value + 1) for lr, layers, value in rows])
    assert values == [value + 1 for *_, value in rows]
    assert len(built) == 1
    assert [r.outcome.value for r in read_run(search.journal).history.results] == values
    assert len(built) == 3


def test_each_seed_of_a_study_starts_from_its_own_rows(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    args = "objective=branin", "optimizer=random", "budget=3", "jobs=1"
    study(*args, "seeds=3", "output=first")
    first = bolab.load("first").trials
    study(*args, "seeds=4", "history=first", "output=out")
    trials = bolab.load("out").trials
    earlier = trials[trials["origin"] == "history"]
    for seed in range(3):
        own = first[first["seed"] == seed]["value"].tolist()
        assert earlier[earlier["seed"] == seed]["value"].tolist() == own
    unseen = earlier[earlier["seed"] == 3]
    assert (len(unseen), unseen["best_value"].count()) == (9, 0)
