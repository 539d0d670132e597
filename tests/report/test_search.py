"""The report of a single search."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

import bolab
from bolab.cli.main import main
from bolab.core.constraints import parse_constraints
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Prediction, Result, Trial
from bolab.core.space import Space
from bolab.report.output import publish, write
from bolab.report.results import load, rebuild
from bolab.store.run import Ending
from tests.analysis.scripted import LINE, Script, write_study
from tests.report.layout import overflow

UNIT = {"type": "float", "low": 0, "high": 1}
SPACE = Space(
    {
        "rate": {"type": "float", "low": 1e-5, "high": 1, "log": True},
        "kind": {"type": "categorical", "choices": ["no", "<b>", None]},
        "extra": UNIT | {"when": {"kind": ["no"]}},
        "idle": UNIT,
    }
)


def training(params, rng):
    return (np.log10(params["rate"]) + 3) ** 2 / 4 + (params["kind"] != "no") + rng.normal() / 20


def search(folder, function, trials=30, seed=0, space=SPACE, **script):
    rng = np.random.default_rng(seed)
    params = [space.decode(point) for point in rng.random((trials, space.dim))]
    values = [function(setting, rng) for setting in params]
    scripts = [Script("a", values, problem=Problem(space), params=params, **script)]
    return write_study(folder, scripts, kind="tune")


def test_an_unused_parameter_is_not_blamed_and_real_ones_are_found(tmp_path):
    found = [load(search(tmp_path, training, seed=seed)).importance for seed in range(10)]
    shares = np.array([t.set_index("parameter")["importance"][list(SPACE.names)] for t in found])
    assert ((shares[:, :2] > 0.05).sum(axis=0) >= 9).all()
    assert ((shares[:, 2:] >= 0.05).sum(axis=0) <= 1).all()


@pytest.mark.parametrize(("reach", "verdict"), [(0.5, "cannot tell"), (1, "little effect")])
def test_an_effect_is_ruled_out_only_where_trials_have_been(tmp_path, reach, verdict):
    params = [{"a": a, "b": reach * b} for a, b in np.random.default_rng(0).random((30, 2))]
    values = [np.sin(6 * setting["a"]) for setting in params]
    script = Script("a", values, problem=Problem(Space({"a": UNIT, "b": UNIT})), params=params)
    results = load(write_study(tmp_path, [script], kind="tune"))
    assert results.importance["verdict"].tolist() == ["matters", verdict]
    assert ("its median" in results.charts["parameter_2"].legend) == (verdict != "cannot tell")


def test_pure_noise_cannot_tell(tmp_path):
    noise = [search(tmp_path / str(s), lambda _, rng: rng.normal(), seed=s) for s in range(10)]
    assert sum(set(load(folder).importance["verdict"]) == {"cannot tell"} for folder in noise) >= 9


def test_a_steep_u_is_put_into_words(tmp_path):
    warned = 0
    for seed in range(5):
        found = load(search(tmp_path, training, 25, seed)).findings
        said = dict(line.split(": ") for line in found.how_they_act())
        assert said["kind"].startswith("best with no")
        shape = r"best from (\S+) to ([^\s;]+)(?:; much worse (.*))?\."
        low, high, sides = re.fullmatch(shape, said["rate"]).groups()
        assert 3e-5 < float(low) < 1e-3 < float(high) < 3e-2
        warned += bool(sides)  # only where the model is sure
        for side, bound in map(str.split, sides.split(" and ") if sides else []):
            assert float(bound) < 1e-4 if side == "below" else float(bound) > 1e-2
    assert warned >= 4


def test_the_band_along_a_parameter_holds_the_truth(tmp_path):
    def bowl(params, rng=None):
        return (params["a"] - 0.3) ** 2 + params["b"] + (rng.normal() / 50 if rng else 0)

    held = []
    for seed in range(5):
        found = load(search(tmp_path, bowl, 30, seed, Space({"a": UNIT, "b": UNIT}))).search
        along = found.findings.slice("a")
        truth, (_, low, high) = bowl(found.answer.params | {"a": along.units}), along.band
        held.append((low <= truth) & (truth <= high))
        assert np.median(high - low) < 0.15
    assert np.mean(held) > 0.8


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def fragile(params, rng):
        failure = Outcome(None, error="<i>diverged</i> " + "x" * 300)
        return failure if params["rate"] > 0.1 else training(params, rng)

    write(folder := search(tmp_path_factory.mktemp("search"), fragile))
    return folder


@pytest.mark.parametrize("width", [1440, 1024, 390])
def test_the_page_has_the_answer_every_trial_and_the_failures(folder, visit, width):
    page, trouble = visit(folder / "report.html", width)
    trials = load(folder).trials
    best = trials.loc[trials["value"].idxmin()]
    setting = yaml.safe_load(page.inner_text("#setting"))
    assert setting == {name: best[f"param_{name}"] for name in SPACE.names}
    listed = page.locator("[data-head=trial]").all_inner_texts()
    assert listed == [str(trial) for trial in trials.sort_values("value", kind="stable")["trial"]]
    failed = ", ".join(map(str, trials.query("status == 'failed'")["trial"]))
    assert page.inner_text("[data-head='trial numbers']") == failed
    assert page.inner_text("[data-head=cause]").startswith("<i>diverged</i>")
    assert page.locator("svg[role=img]").count() == 1 + SPACE.dim
    assert page.locator("#chart-trials [data-trial]").count() == len(trials)
    links = [link.get_attribute("href") for link in page.locator("a").all()]
    assert "plots/f.trials.pdf" in links and all((folder / link).exists() for link in links)
    assert overflow(page) == [] and not trouble


def test_the_folder_loses_what_only_a_study_needs(tmp_path):
    write(write_study(tmp_path, [Script("a", [2, 1])]))
    before = {path.name for path in tmp_path.iterdir()}
    write(write_study(tmp_path, [Script("a", [2, 1])], kind="tune"))
    after = {path.name for path in tmp_path.iterdir()}
    assert {"ranks.csv", "comparisons.csv", "break_even.csv", "summary.tex"} <= before - after
    assert after - before == {"importance.csv", "importance.parquet"}


def test_a_deadline_cuts_the_search(tmp_path, capsys):
    write_study(tmp_path, [Script("a", [5, 3, 4, 1], seconds=60)], kind="tune")
    asked = ["report", str(tmp_path), "--deadline", "3.5min", f"output={tmp_path / 'cut'}"]
    assert main(asked) == 0
    said = "which allows 3 trials, the best value is 3 (lower is better), in trial 1."
    assert f"{said}\nx=1.0" in capsys.readouterr().out
    page = (tmp_path / "cut" / "report.html").read_text("utf-8")
    assert said in page and ">x: 1.0</pre>" in page and "x=3" not in page


def test_the_answer_is_the_recommendation_and_never_an_advisory_row(tmp_path):
    rows = [
        ({"imported": True, "outside": True, "cost": 0.0}, Outcome(-9.0)),
        ({}, Outcome(1.0)),
        ({}, Outcome(2.0)),
        ({}, Outcome(3.0, "stopped")),
    ]
    events = []
    for number, (keys, outcome) in enumerate(rows):
        trial = Trial(number, {"x": float(number)}, None, (), "random", **keys)
        events += [trial, Result(trial, outcome)]
    events.append(Ending("budget", 3, recommended=2))
    script = Script("a", [], problem=LINE, events=events, budget=3, reason=None)
    results = load(write_study(tmp_path, [script]))
    found = results.search
    assert (found.answer.params, found.failures()) == ({"x": 2.0}, [])
    assert "recommends the setting that gave 2 in trial 2" in " ".join(found.answer_lines())
    assert [row["trial"] for row in found.trial_rows()] == ["1", "2", "3", "0"]
    assert results.runs["failures"].item() == 0


def test_choices_that_json_changes_are_reported_from_tables_too(tmp_path):
    space = Space({"weights": {"type": "categorical", "choices": [{0: 1, 1: 5}, (1, 2), None]}})
    search(tmp_path / "a", lambda params, _: float(params["weights"] != {0: 1, 1: 5}), 12, 0, space)
    publish(load(tmp_path / "a"), tmp_path / "tables")
    found = rebuild([tmp_path / "tables"]).search
    assert yaml.safe_load(found.as_yaml(found.answer)) == {"weights": {0: 1, 1: 5}}
    assert found.findings.effects[0].verdict == "matters"


def test_a_part_of_a_mixture_is_not_blamed_for_what_another_does(tmp_path):
    spec = dict.fromkeys(["real", "b", "c", "heat", "d"], UNIT)
    space = Space(spec, constraints=parse_constraints(["real + b + c == 1"], spec)[0])
    problem, found = Problem(space), []
    for seed in range(10):
        params = [space.decode(point) for point in space.sample(20, np.random.default_rng(seed))]
        values = [4 * (p["real"] - 0.4) ** 2 + p["heat"] / 2 for p in params]
        write_study(tmp_path, [Script("a", values, problem=problem, params=params)], kind="tune")
        found.append(load(tmp_path).importance.set_index("parameter"))
    shares = pd.DataFrame([table["importance"] for table in found])
    assert not (shares[["b", "c", "d"]] >= 0.05).any(axis=None)
    # Moving b moves the real part too, but none of the share may go to b for that.
    assert (shares[["real", "heat"]].sum(axis=1) > 0.95).sum() >= 9


def test_the_page_widens_only_a_range_that_matters(tmp_path):
    params = [{"a": a, "idle": idle} for a, idle in np.random.default_rng(0).random((20, 2))]
    params.append({"a": 1.0, "idle": 0.0})
    problem, values = Problem(Space({"a": UNIT, "idle": UNIT})), [-p["a"] for p in params]
    write_study(tmp_path, [Script("a", values, problem=problem, params=params)], kind="tune")
    notes = [line for line in load(tmp_path).search.advice() if "range" in line]
    assert notes == ["The best a lies on its upper bound, 1; a wider range may do better."]


def test_failures_that_differ_in_a_number_share_a_row(tmp_path):
    errors = [
        "exit status 1: 466 MiB",
        "exit status 137",
        "exit status 1: 5.5 MiB",
        "exit status 2",
    ]
    write_study(tmp_path, [Script("a", [1, *(Outcome(None, error=text) for text in errors)])])
    rows = load(tmp_path).search.failures()
    assert [row["trial numbers"] for row in rows] == ["1, 3", "2", "4"]


def test_predictions_count_only_up_to_the_deadline(tmp_path):
    write_study(tmp_path, [Script("a", [1, 1, 9, 9], predictions=[Prediction(1, 0, 2)] * 4)])
    found = load(tmp_path, deadline=2.5).calibration
    assert found[["predictions", "coverage"]].iloc[0].tolist() == [2, 1]


def test_a_diverged_trial_does_not_flatten_the_others(tmp_path):
    results = load(write_study(tmp_path, [Script("a", [1e6, 0.5, 0.4, 0.3, 0.25, 0.2])]))
    marks = {mark.name: mark for mark in results.charts["trials"].marks}
    assert marks["off the scale"].trials == [0]
    assert marks["trial"].y.max() - marks["recommended"].y.item() > 0.8


def test_a_trial_stopped_before_its_limited_metric_breaks_no_limit(tmp_path):
    fidelity = {"name": "epoch", "low": 1, "high": 9, "reports": True}
    problem = {"goals": {"loss": "minimize"}, "constraints": ["size <= 5"], "fidelity": fidelity}
    tuner = bolab.Tuner({"x": UNIT}, **problem, budget=3, directory=tmp_path / "search")
    while trial := tuner.ask():
        loss = trial.params["x"]
        if all(tuner.report(trial, epoch, {"loss": loss + 1 / epoch}) for epoch in range(1, 9)):
            tuner.tell(trial, {"loss": loss, "size": 1})
    assert main(["report", str(tmp_path / "search")]) == 0
    page = (tmp_path / "search" / "report.html").read_text(encoding="utf-8")
    assert "stopped early" in page and "at a lower fidelity" in page
    assert "breaks a limit" not in page
