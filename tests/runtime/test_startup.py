import pytest

from bolab import Tuner
from bolab.config.compose import optimizer_recipe, single
from bolab.core.errors import InputError
from bolab.core.recipe import build
from bolab.core.records import Outcome, Progress
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.run import Header

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}
EPOCHS = {"name": "epoch", "low": 1, "high": 27}
REPORTS = EPOCHS | {"reports": True}


def reporting(optimizer="stopping_asha", budget=12, **keys):
    return Tuner(SPACE, optimizer=optimizer, budget=budget, **{"fidelity": REPORTS} | keys)


def drive(tuner, startup, trials=1000):
    """The seconds of a search whose training takes 100 s."""
    total = 0.0
    while trials and (trial := tuner.ask()):
        trials -= 1
        for epoch in range(1, 28):
            seconds = startup + 100 * epoch / 27
            if not tuner.report(trial, epoch, trial.params["x"] + 1 / epoch, seconds=seconds):
                break
        total += seconds
    return total


@pytest.mark.parametrize("optimizer", ["stopping_asha", "median_rule", "hyperband", "asha"])
@pytest.mark.parametrize("startup", [0, 50, 300])
def test_a_budget_takes_as_long_as_so_many_full_runs(optimizer, startup):
    tuner = reporting(optimizer)
    assert 10.9 <= drive(tuner, startup) / (startup + 100) <= 12.1
    short = (tuner.trials["fidelity"] < 27).sum()
    assert tuner.best.fidelity == 27 or optimizer == "asha"
    assert short > 3 if startup < 300 else short <= 4 * (optimizer in ("hyperband", "asha"))


@pytest.mark.parametrize("resumable", [False, True])
def test_short_and_long_runs_show_the_start_up_and_earlier_trials_pay_it(resumable):
    tuner = Tuner(SPACE, optimizer="asha", budget=12, fidelity=EPOCHS | {"resumable": resumable})
    while trial := tuner.ask():
        training = 100 * (trial.fidelity - (trial.start or 0)) / 27
        tuner.tell(trial, trial.params["x"], seconds=50 + training)
    trials = tuner.trials
    assert trials["cost"].tolist() == pytest.approx(trials["eval_seconds"] / 150, abs=0.005)


def test_it_is_said_once_that_stopping_cannot_pay_and_a_resume_agrees(tmp_path, capsys):
    whole = reporting()
    drive(whole, 50)
    for trials in (2, 5, 1000):
        drive(parts := reporting(directory=tmp_path / "a"), 50, trials)
    columns = ["param_x", "fidelity", "cost"]
    assert parts.trials[columns].equals(whole.trials[columns])
    assert "cannot pay" not in capsys.readouterr().err
    for trials in (2, 5, 1000):
        drive(reporting(directory=tmp_path / "b"), 300, trials)
    assert capsys.readouterr().err.count("75% of a full run's time is start-up") == 1


def test_a_declared_share_is_not_measured():
    tuner = reporting(fidelity=REPORTS | {"startup_share": 0})
    drive(tuner, 300)
    assert tuner.trials["cost"].tolist() == pytest.approx(tuner.trials["fidelity"] / 27)
    with pytest.raises(InputError, match="startup_share"):
        reporting(fidelity=REPORTS | {"startup_share": 50})


def measured(heads, training=10.0, wrap_up=0.0, at_once=False, repeatable=False):
    """The start-up that is learnt from full runs, whose times count as measured."""
    problem = reporting()._search.problem
    session = Session(Header(problem, optimizer_recipe("random"), 0), repeatable=repeatable)
    batch = [session.ask() for _ in heads] if at_once else []
    for head in heads:
        trial = batch.pop(0) if at_once else session.ask()
        for epoch in range(1, 28):
            outcome = Outcome(1.0, seconds=head + training * epoch / 27)
            session.report(trial.id, Progress(epoch, outcome), ends_itself=True)
        session.tell(trial.id, Outcome(1.0, seconds=head + training + wrap_up))
    return session.history.startup


def test_measured_times_give_the_start_up():
    assert measured([10, 10]) == 0.5
    assert measured([10, 10], wrap_up=20) == 0.25  # a stop saves the wrap-up
    assert measured([90]) == 0
    assert measured([90, 10]) == 0.5
    assert measured([0.1, 0.1], training=0.01) == 0
    assert measured([10, 30, 50, 70, 90], at_once=True) == 0.5  # the later ones waited


def test_a_short_run_is_priced_against_runs_that_end_by_themselves():
    tuner = reporting(budget=10)
    while trial := tuner.ask():
        for epoch in range(1, 7):  # of 27
            if not tuner.report(trial, epoch, trial.params["x"], seconds=2 + epoch):
                break
        else:
            tuner.tell(trial, trial.params["x"], seconds=8)
    trials = tuner.trials
    assert (trials["status"] == "stopped").sum() > 5
    assert trials["eval_seconds"].sum() == pytest.approx(10 * 8, rel=0.15)


def test_measured_time_steers_no_study():
    assert measured([10, 10], repeatable=True) == 0


@pytest.mark.parametrize("key", ["reports", "resumable"])
def test_a_benchmark_declares_its_start_up(key):
    keys = ["objective.eval_time=100s", "+objective.startup=50s", f"objective.fidelity.{key}=true"]
    objective = build(single(["objective=branin", *keys])["objective"], seed=0)
    session = Session(Header(objective.problem, optimizer_recipe("hyperband"), 0), 12)
    search(session, SimulatedWorkers(objective, session.history, 0))
    results = session.history.results
    for result in results:
        seconds = 50 + 100 * (result.trial.fidelity - (result.trial.start or 0)) / 27
        assert result.outcome.seconds == pytest.approx(seconds)
        assert result.trial.cost == pytest.approx(seconds / 150)
    assert 11 < session.history.spent <= 12
    assert session.history.best.fidelity == 27 > results[0].trial.fidelity


def test_where_stopping_cannot_pay_gp_halving_is_gp_ei():
    halving, plain = (reporting(name, budget=7) for name in ("gp_halving", "gp_ei"))
    assert drive(halving, 300) == drive(plain, 300) == 7 * 400
    assert halving.trials["param_x"].tolist() == plain.trials["param_x"].tolist()


@pytest.mark.parametrize("startup", [50, 300])
def test_gp_halving_keeps_to_the_time_of_its_budget_without_reports(startup):
    tuner, total = Tuner(SPACE, optimizer="gp_halving", budget=6, fidelity=EPOCHS), 0
    while trial := tuner.ask():
        total += (seconds := startup + 100 * trial.fidelity / 27)
        tuner.tell(trial, trial.params["x"] + 1 / trial.fidelity, seconds=seconds)
    assert 5 <= total / (startup + 100) <= 6.1 and tuner.best.fidelity == 27
