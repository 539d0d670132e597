import math
from dataclasses import dataclass, field

import pytest

import bolab
from bolab.config.compose import optimizer_recipe
from bolab.core.clock import Clock
from bolab.core.errors import InputError
from bolab.core.problem import Fidelity, Problem
from bolab.core.records import Outcome, Progress, Suggestion
from bolab.core.space import Space
from bolab.runtime import session as session_module
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.journal import Journal
from bolab.store.run import Header, read_run

SPACE = Space({"x": {"type": "float", "low": 0, "high": 1}})
PROBLEM = Problem(SPACE, fidelity=Fidelity(name="epoch", low=2, high=10, reports=True))


@dataclass
class StopsAboveOne:
    level: int | None = None

    def suggest(self, history):
        return Suggestion({"x": history.next_id / 100}, self.level)

    def should_stop(self, history, report):
        return report.value > 1


def opened(path=None, budget=None, **settings):
    header = Header(PROBLEM, {"_target_": f"{__file__}:StopsAboveOne", **settings}, seed=0)
    return Session(header, budget, path and Journal(path))


def feed(session, values, **options):
    trial = session.ask()
    verdicts = [
        session.report(trial.id, Progress(step, Outcome(value, seconds=step)), **options)
        for step, value in enumerate(values, 1)
    ]
    return trial, verdicts


@pytest.mark.parametrize(
    ("values", "status", "value", "fidelity", "cost"),
    [
        ([5, 0.5, 2], "stopped", 2, 3, 0.3),  # nothing stops below the lowest fidelity
        ([0.5] * 9 + [7], "ok", 7, 10, 1),
        ([0.5, 0.5, 0.5, math.nan], "failed", None, 10, 0.4),
        ([math.inf], "failed", None, 10, 0.1),
    ],
)
def test_a_report_ends_a_trial_and_settles_its_cost(
    values, status, value, fidelity, cost, tmp_path
):
    session = opened(tmp_path / "run.jsonl")
    with session.exclusive():
        trial, verdicts = feed(session, values)
        assert verdicts == [True] * (len(values) - 1) + [False]
        assert session.report(trial.id, Progress(9, Outcome(0.0))) is False
    for history in (session.history, read_run(tmp_path / "run.jsonl").history):
        (result,) = history.results
        assert (result.outcome.status, result.outcome.value) == (status, value)
        assert (result.trial.fidelity, result.outcome.seconds) == (fidelity, len(values))
        assert history.spent == result.trial.cost == pytest.approx(cost)
        assert [report.value for report in history.curves.get(0, [])] == values[:-1]


def test_a_program_may_finish_after_its_last_step_but_not_train_on():
    session = opened()
    trial, verdicts = feed(session, [0.5] * 10, ends_itself=True)
    assert all(verdicts)
    assert not session.report(trial.id, Progress(11, Outcome(0.1)), ends_itself=True)
    assert (session.history.best.value, session.history.best.fidelity) == (0.5, 10)
    assert feed(opened(level=3), [0.5] * 3, ends_itself=True)[1] == [True, True, False]


def test_a_crash_costs_what_was_reported_and_a_correction_stays_stopped():
    session = opened()
    session.tell(feed(session, [0.5, 0.5])[0].id, Outcome(None))
    session.tell(feed(session, [0.5, 0.5, 3])[0].id, Outcome(0.25))
    assert session.history.spent == pytest.approx(0.5)
    assert [result.outcome.status for result in session.history.results] == ["failed", "stopped"]
    assert (session.history.best.value, session.history.best.fidelity) == (0.25, 3)


def test_a_trial_that_runs_again_reports_afresh():
    session = opened()
    trial, _ = feed(session, [0.5, 0.4, 0.3])
    session.report(trial.id, Progress(1, Outcome(0.6)))
    assert [(r.step, r.value) for r in session.history.curves[0]] == [(1, 0.6)]


@pytest.mark.parametrize("step", [0, -1, math.nan, math.inf])
def test_a_step_counts_from_one(step):
    session = opened()
    with pytest.raises(InputError, match="count from 0, add 1"):
        session.report(session.ask().id, Progress(step, Outcome(1.0)))


def test_decisions_count_as_overhead(monkeypatch, tmp_path):
    ticks = iter(range(1000))
    clocks = {"perf_counter": ticks.__next__, "process_time": lambda: 0.0}
    monkeypatch.setattr(session_module, "time", type("", (), clocks))
    session = opened(tmp_path / "run.jsonl")
    with session.exclusive():
        feed(session, [0.5, 0.5, 0.5, 2])
    # One suggestion, three decisions, and four seconds of training.
    assert Clock().replay(read_run(tmp_path / "run.jsonl").history.events) == [1 + 3 + 4]


@dataclass
class Curves:
    problem = PROBLEM

    def evaluate(self, trial):
        x, epoch = trial.params["x"], trial.fidelity
        value = math.nan if x > 0.9 and epoch > 2 else x + math.sin(40 * x) / epoch
        return Outcome(value, seconds=epoch * (1 + 7 * x), declared=True)


@dataclass
class Program(Curves):
    """Runs a trial from its first epoch, as a script does."""

    epochs: list = field(default_factory=list)

    def stream_reports(self, trial):
        for epoch in range(2, 11):
            self.epochs.append(epoch)
            outcome = self.evaluate(type(trial)(0, trial.params, epoch, (), ""))
            yield Progress(epoch, outcome)
        yield outcome


def simulate(path, objective, name, workers):
    session = Session(Header(PROBLEM, optimizer_recipe(name), 0), 9, Journal(path, durable=False))
    with session.exclusive():
        search(session, SimulatedWorkers(objective, session.history, 0, workers))
    return [(r.trial.id, r.trial.params, r.trial.cost, r.outcome) for r in session.history.results]


@pytest.mark.parametrize("objective", [Curves, Program])
@pytest.mark.parametrize(("name", "workers"), [("median_rule", 1), ("stopping_asha", 3)])
def test_a_run_killed_between_any_reports_ends_as_an_unbroken_one(
    objective, name, workers, tmp_path
):
    path = tmp_path / "run.jsonl"
    expected = simulate(path, objective(), name, workers)
    assert {"ok", "stopped"} <= {outcome.status for *_, outcome in expected}
    lines = path.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines), 4):
        path.write_bytes(b"".join(lines[:count]))
        assert simulate(path, objective(), name, workers) == expected


def test_a_stopped_program_trains_no_further(tmp_path):
    program = Program()
    results = simulate(tmp_path / "run.jsonl", program, "stopping_asha", 1)
    assert len(program.epochs) == sum(round(10 * cost) - 1 for _, _, cost, _ in results)


def limited_tuner(folder):
    return bolab.Tuner(
        SPACE.to_dict(),
        goals={"loss": "minimize"},
        constraints=["size_mb <= 50"],
        fidelity={"name": "epoch", "low": 1, "high": 3, "reports": True},
        optimizer="random",
        directory=folder,
    )


def test_reports_keep_every_metric_and_a_limited_one_keeps_its_latest_value(tmp_path):
    tuner = limited_tuner(tmp_path)
    trial = tuner.ask()
    assert tuner.report(trial, 1, {"loss": 0.5, "acc": 0.7}, seconds=40)
    assert tuner.report(trial, 2, {"loss": 0.4, "size_mb": 12}, seconds=60)
    assert not tuner.report(trial, 3, {"loss": 0.3}, seconds=95)
    assert tuner.report(tuner.ask(), 1, {"loss": 0.9}, seconds=7)
    assert tuner.best.metrics == {"loss": 0.3, "size_mb": 12}
    columns = ["trial", "step", "value", "seconds", "metric_acc", "metric_size_mb"]
    assert bolab.load(tmp_path).reports[columns].fillna(-1).to_numpy().tolist() == [
        [0, 1, 0.5, 40, 0.7, -1],
        [0, 2, 0.4, 60, -1, 12],
        [0, 3, 0.3, 95, -1, 12],
        [1, 1, 0.9, 7, -1, -1],
    ]


def test_a_trial_cannot_be_complete_without_its_limited_metric(tmp_path):
    tuner = limited_tuner(tmp_path)
    with pytest.raises(InputError, match="needs size_mb too"):
        tuner.report(tuner.ask(), 3, {"loss": 0.3})
    assert len(tuner.pending) == 1


def test_a_study_lists_each_trials_reports_up_to_its_end(tmp_path):
    study = ["objective=learning_rate", "objective.fidelity.reports=true", "seeds=2", "budget=4"]
    results = bolab.run([*study, "optimizer=stopping_asha", f"output={tmp_path}"])
    last = results.reports.groupby(["seed", "trial"])[["step", "value"]].last()
    ended = results.trials.set_index(["seed", "trial"]).sort_index()[["fidelity", "value"]]
    assert last.to_numpy().tolist() == ended.to_numpy().tolist()
    assert set(results.trials["status"]) == {"ok", "stopped"}


def test_take_best_scores_and_stops_trials_by_their_best_step(tmp_path):
    def run(take, curves):
        tuner = bolab.Tuner(
            SPACE.to_dict(),
            goals={"acc": "maximize"},
            fidelity={"name": "epoch", "low": 2, "high": 4, "reports": True},
            optimizer="stopping_asha",
            overrides=["optimizer.eta=2"],
            take=take,
        )
        for curve in curves:
            trial = tuner.ask()
            all(tuner.report(trial, n, {"acc": a, "n": n}) for n, a in enumerate(curve, 1))
        return tuner.trials[["status", "value", "metric_n"]].to_numpy().tolist()

    curves = [[0.5, 0.6, 0.5, 0.55], [0.9, 0.1, 0.2, 0.2]]
    assert run("last", curves) == [["ok", 0.55, 4], ["stopped", 0.1, 2]]
    assert run("best", curves) == [["ok", 0.6, 2], ["ok", 0.9, 1]]
    with pytest.raises(InputError, match="take: expected last or best"):
        run("max", [])
