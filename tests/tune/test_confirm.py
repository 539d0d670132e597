import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from bolab import Tuner
from bolab.cli.main import main
from bolab.core.errors import InputError
from bolab.tune.tuning import tune

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}


def noisy(trial, seed=0):
    return (trial.params["x"] - 0.3) ** 2 + np.random.default_rng(trial.seed(seed)).normal(0, 0.1)


def drive(tuner, f=noisy):
    asked = []
    while trial := tuner.ask():
        tuner.tell(trial, f(trial))
        asked.append(trial)
    return asked


def searched(f=noisy, **keys):
    tuner = Tuner(SPACE, **{"optimizer": "random", "budget": 15} | keys)
    drive(tuner, f)
    return tuner


def test_a_confirmed_value_is_unbiased_and_its_interval_covers():
    errors, covered, luck = [], [], []
    for seed in range(200):
        tuner = searched(f := lambda trial, seed=seed: noisy(trial, seed), seed=seed)
        luck.append(tuner.best.value - (tuner.best.params["x"] - 0.3) ** 2)
        tuner.confirm(9)
        drive(tuner, f)
        answer = tuner.recommended
        errors.append(answer.value - (answer.params["x"] - 0.3) ** 2)
        covered.append(abs(errors[-1]) <= 1.96 * answer.standard_error)
    assert np.mean(luck) < -0.1
    assert abs(np.mean(errors)) < 3 * stats.sem(errors)
    assert 0.9 <= np.mean(covered) < 0.99


def test_the_runoff_chooses_and_only_later_runs_measure():
    tuner = searched(lambda trial: trial.id)
    first, second, third = tuner.trials["param_x"][:3]
    tuner.confirm(9)
    values = iter([9, 0, 9, 10, 11, 12, 13, 14, 15])
    asked = drive(tuner, lambda trial: next(values))
    assert [trial.params["x"] for trial in asked] == [first, second, third, *[second] * 6]
    assert len({trial.seed(0) for trial in asked}) == 9
    answer = tuner.recommended
    assert (answer.params["x"], answer.value, answer.runs) == (second, 12.5, 6)
    interval = stats.t.interval(0.95, 5, 12.5, stats.sem(range(10, 16)))
    assert (answer.estimate.low, answer.estimate.high) == pytest.approx(interval)
    tuner.confirm(2)
    assert {trial.params["x"] for trial in drive(tuner, lambda trial: 20.5)} == {second}
    assert (tuner.recommended.value, tuner.recommended.runs) == (14.5, 8)


def test_it_takes_none_of_the_budget_and_stands_until_a_later_setting_leads(tmp_path):
    tuner = searched(lambda trial: trial.id, directory=tmp_path, max_time=1e6, patience=99)
    tuner.confirm(9)
    batch = tuner.ask_batch(20)
    for trial in batch:
        tuner.tell(trial, trial.id)
    assert len(batch) == 9 and len(tuner.trials) == 24
    later = Tuner(SPACE, directory=tmp_path, budget=17)
    later.tell(later.ask(), 50)
    assert later.recommended == tuner.recommended and later.recommended.confirmed
    later.tell(later.ask(), -50)
    assert later.ask() is None
    assert (later.best.value, later._search.recommended().confirmed) == (-50, False)


def test_undeclared_noise_gets_an_estimate_from_the_other_trials():
    tuner = searched(optimizer="gp_ei", budget=16)
    assert "noise_check" in set(tuner.trials["origin"])
    answer = tuner.recommended
    assert tuner.best.value < answer.estimate.median < answer.estimate.high
    assert answer.estimate.low <= (answer.params["x"] - 0.3) ** 2 <= answer.estimate.high
    assert answer.standard_error > 0 and not answer.confirmed
    assert "the model's estimate" in repr(tuner) and "tuner.confirm(9)" in repr(tuner)


def test_without_noise_there_is_no_standard_error():
    tuner = searched(exact := lambda trial: trial.params["x"])
    assert tuner.recommended.standard_error is None and "confirm" not in repr(tuner)
    tuner.confirm(6)
    drive(tuner, exact)
    assert (tuner.recommended.value, tuner.recommended.standard_error) == (tuner.best.value, None)


def test_a_confirming_run_is_never_stopped_or_resumed():
    fidelity = {"name": "epoch", "low": 1, "high": 9, "reports": True, "resumable": True}
    tuner = Tuner(SPACE, optimizer="stopping_asha", budget=6, fidelity=fidelity)
    for worse_by in (0, 100):
        while trial := tuner.ask():
            epoch = 1
            while tuner.report(trial, epoch, worse_by + noisy(trial)):
                epoch += 1
        if not worse_by:
            tuner.confirm(6)
    last = tuner.trials.tail(6)
    assert set(last["fidelity"]) == {9} and set(last["cost"]) == {1}
    assert tuner.recommended.value > 99


def test_a_winner_that_breaks_a_limit_on_fresh_seeds_is_no_answer():
    tuner = searched(lambda t: {"value": t.id, "size": 1}, constraints=["size <= 2"])
    tuner.confirm(4)
    unlucky = tuner.best.params
    drive(tuner, lambda t: {"value": t.id, "size": 9 if t.params == unlucky else 1})
    assert tuner.recommended.params != unlucky and tuner.recommended.runs == 3


@pytest.mark.parametrize("runs", [0, 2.5, True, "9", 10**6])
def test_a_bad_number_of_runs_is_refused(runs):
    with pytest.raises(InputError, match="confirm"):
        searched().confirm(runs)


def test_there_must_be_one_answer():
    with pytest.raises(InputError, match="no answer yet"):
        Tuner(SPACE, optimizer="random").confirm(9)
    with pytest.raises(InputError, match="several goals"):
        Tuner(SPACE, optimizer="random", goals={"a": "minimize", "b": "minimize"}).confirm(9)


PROGRAMS = {
    "command": {"command": "sh job.sh {x} {seed}", "metric": "loss"},
    "function": {"function": "job.py:f"},
}


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.sh").write_text('echo "loss=$(($2 % 1000))"\n')
    Path("job.py").write_text("def f(x, seed=0):\n    return x + seed % 1000\n")
    for name, keys in PROGRAMS.items():
        Path(f"{name}.yaml").write_text(json.dumps(keys | {"space": SPACE, "noisy": True}))


@pytest.mark.parametrize("program", PROGRAMS)
def test_fresh_seeds_reach_a_program_and_the_same_command_adds_nothing(scripts, program):
    args = [f"objective=./{program}.yaml", "optimizer=random", "budget=4", "output=out"]
    for _ in range(2):
        done = tune([*args, "confirm=9", "workers=2"])
    results = done.session.history.results
    assert len(results) == 13
    assert [int(r.outcome.value) for r in results[4:]] == [
        r.trial.seed(0) % 1000 for r in results[4:]
    ]
    assert [result.trial.origin for result in results[4:]] == ["runoff"] * 3 + ["confirm"] * 6
    assert done.recommended().value == pytest.approx(
        np.mean([r.outcome.value for r in results[7:]])
    )


def test_a_noisy_search_gives_an_estimate_and_the_command_that_confirms(scripts, capsys):
    def shown():
        files = [Path("my out", name).read_text() for name in ("best.yaml", "report.html")]
        return [capsys.readouterr().out, *files]

    assert main(["tune", "objective=./command.yaml", "optimizer=random", "output=my out"]) == 0
    texts = shown()
    assert len({re.search(r"about (\S+) \(the model", text)[1] for text in texts}) == 1
    assert all("confirm=9" in text for text in texts)
    assert main(shlex.split(re.search(r"luck: bolab (.*)", texts[0])[1])) == 0
    texts = shown()
    assert len({re.search(r"(\S+) \(the mean of 6 fresh runs; stan", t)[1] for t in texts}) == 1
    assert "free of luck" not in "".join(texts) and "After 24 trials" in texts[2]


def test_bolab_ask_confirms(scripts, capsys):
    for number in range(3):
        main(["ask", "lab", "objective=./command.yaml", "optimizer=random", "budget=3"])
        main(["tell", "lab", str(number), str(number)])
    capsys.readouterr()
    for _ in range(2):
        assert main(["ask", "lab", "confirm=4", "n=9"]) == 0
    trials = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert len({trial["seed"] for trial in trials[:4]}) == 4 and trials[4:] == [None]
