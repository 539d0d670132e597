import pytest

from bolab.config.compose import optimizer_recipe
from bolab.core.errors import InputError, StorageError
from bolab.core.problem import Problem
from bolab.core.records import Outcome
from bolab.core.space import Space
from bolab.runtime.session import Session, build_optimizer
from bolab.store.journal import Journal
from bolab.store.run import Header, read_run

PROBLEM = Problem(Space({"x": {"type": "float", "low": 0, "high": 1}}), optimum=0.0)
HEADER = Header(PROBLEM, optimizer_recipe("random"), seed=0)


def test_pending_trials_count_against_the_budget_and_earlier_results_do_not():
    session = Session(HEADER, budget=2.5)
    session.add({"x": "0.5"}, Outcome(1.0))
    assert [trial.id for trial in iter(session.ask, None)] == [1, 2]
    assert session.out_of_budget
    assert session.history.best.params == {"x": 0.5}


def test_two_sessions_on_one_journal_make_one_run(tmp_path):
    path = tmp_path / "run.jsonl"
    sessions, alone = [Session(HEADER, 6, Journal(path)) for _ in range(2)], Session(HEADER, 6)
    for step in range(6):
        asker, teller = sessions[step % 2], sessions[step % 3 % 2]
        with asker.exclusive():
            trial = asker.ask()
        with teller.exclusive():
            teller.tell(trial.id, Outcome(step))
        assert trial.params == alone.ask().params
    assert [result.outcome.value for result in read_run(path).history.results] == list(range(6))


def test_a_correction_changes_the_best_and_the_journal_keeps_both(tmp_path):
    session = Session(HEADER, journal=Journal(tmp_path / "run.jsonl"))
    with session.exclusive():
        for value in (0.125, 2.0):
            session.tell(session.ask().id, Outcome(value))
        session.tell(0, Outcome(12.5))
    assert session.history.best.value == read_run(session.journal.path).history.best.value == 2.0
    assert '"value":0.125' in session.journal.path.read_text()


def test_an_unknown_trial_is_refused_with_those_that_wait():
    session = Session(HEADER)
    session.ask()
    with pytest.raises(InputError, match="no trial 5; waiting for a value: 0"):
        session.tell(5, Outcome(1))


def test_a_value_that_cannot_be_stored_is_in_the_message(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    session = Session(HEADER, journal=Journal(tmp_path / "run.jsonl"))
    with session.exclusive():
        trial = session.ask()
        with (
            monkeypatch.context() as patch,
            pytest.raises(StorageError, match=r"No space.*trial 0 gave 0\.75"),
        ):
            patch.setattr("os.fsync", full)
            session.tell(trial.id, Outcome(0.75))
        session.tell(trial.id, Outcome(0.75))
    assert session.journal.path.read_text().count('"tell"') == 1


def test_an_optimiser_is_not_shown_the_optimum():
    recipe = {"_target_": "bolab.optimizers.asha.ASHA", "searcher": None}
    problem = Problem.from_dict(
        PROBLEM.to_dict() | {"fidelity": {"name": "f", "low": 1, "high": 3}}
    )
    assert problem.optimum == 0
    assert build_optimizer(Header(problem, recipe, 0), None)._problem.optimum is None
