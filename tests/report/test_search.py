"""The report of a single search."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from bolab.cli.main import main
from bolab.core.constraints import parse_constraints
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Prediction, Result, Trial
from bolab.core.space import Space
from bolab.report.figures import tuning
from bolab.report.figures.canvas import styled
from bolab.report.output import publish, write
from bolab.report.results import load, rebuild
from bolab.report.search import Search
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
    found = load(write_study(tmp_path, [script], kind="tune")).importance
    assert found["verdict"].tolist() == ["matters", verdict]


def test_pure_noise_cannot_tell(tmp_path):
    noise = [search(tmp_path / str(s), lambda _, rng: rng.normal(), seed=s) for s in range(10)]
    assert sum(set(load(folder).importance["verdict"]) == {"cannot tell"} for folder in noise) >= 9


def test_the_model_is_scikit_learns_and_its_band_holds_the_truth(tmp_path):
    def bowl(params, rng=None):
        return (params["a"] - 0.3) ** 2 + params["b"] + (rng.normal() / 50 if rng else 0)

    space = Space({"a": UNIT, "b": UNIT})
    surface = load(search(tmp_path, bowl, space=space)).surfaces["f"]
    *weights, _, amplitude, noise = np.exp(surface._fit)
    kernel = amplitude * kernels.Matern(np.power(weights, -0.5), nu=2.5)
    oracle = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None)
    oracle.fit(surface._x[:, :2], surface._y)
    points = np.random.default_rng(1).random((200, 2))
    means = surface._posterior(points, surface._fit)[0]
    assert means == pytest.approx(oracle.predict(points), abs=1e-6)
    start = np.zeros(5)
    slopes = approx_fprime(start, lambda logs: surface._misfit(logs)[0], 1e-6)
    assert surface._misfit(start)[1] == pytest.approx(slopes, abs=1e-3)
    _, low, high = surface.band(points)
    truth = np.array([bowl(space.decode(point)) for point in points])
    assert np.mean((low <= truth) & (truth <= high)) > 0.85 and np.median(high - low) < 0.1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def fragile(params, rng):
        failure = Outcome(None, error="<i>diverged</i> " + "x" * 300)
        return failure if params["rate"] > 0.1 else training(params, rng)

    write(folder := search(tmp_path_factory.mktemp("search"), fragile))
    return folder


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_has_the_answer_the_best_trials_and_the_failures(folder, visit, width):
    page, trouble = visit(folder / "report.html", width)
    trials = load(folder).trials
    best = trials.loc[trials["value"].idxmin()]
    setting = yaml.safe_load(page.inner_text("#setting"))
    assert setting == {name: best[f"param_{name}"] for name in SPACE.names}
    listed = page.locator("[data-head=trial]").all_inner_texts()
    assert listed == [str(trial) for trial in trials.nsmallest(10, "value")["trial"]]
    failed = ", ".join(map(str, trials.query("status == 'failed'")["trial"]))
    assert page.inner_text("[data-head='trial numbers']") == failed
    assert page.inner_text("[data-head=cause]").startswith("<i>diverged</i>")
    assert page.locator("img").count() == 1 + SPACE.dim
    assert overflow(page) == [] and not trouble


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
        ({"imported": True, "advisory": True, "cost": 0.0}, Outcome(-9.0)),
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
    found = Search.of(results)
    assert (found.best, found.setting, found.failures()) == (1, {"x": 2.0}, [])
    assert "recommends trial 2" in " ".join(found.answer())
    assert [row["trial"] for row in found.best_trials()] == ["1", "2", "3"]
    assert results.runs["failures"].item() == 0


def test_choices_that_json_changes_are_reported_from_tables_too(tmp_path):
    space = Space({"weights": {"type": "categorical", "choices": [{0: 1, 1: 5}, (1, 2), None]}})
    search(tmp_path / "a", lambda params, _: float(params["weights"] != {0: 1, 1: 5}), 12, 0, space)
    publish(load(tmp_path / "a"), tmp_path / "tables")
    found = Search.of(rebuild([tmp_path / "tables"]))
    assert yaml.safe_load(found.as_yaml()) == {"weights": {0: 1, 1: 5}}
    assert found.surface.effects[0].verdict == "matters"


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
    notes = [line for line in Search.of(load(tmp_path)).advice() if "bound" in line]
    assert notes == ["The best a lies on its upper bound, 1.0; a wider range may do better."]


def test_failures_that_differ_in_a_number_share_a_row(tmp_path):
    errors = [
        "exit status 1: 466 MiB",
        "exit status 137",
        "exit status 1: 5.5 MiB",
        "exit status 2",
    ]
    write_study(tmp_path, [Script("a", [1, *(Outcome(None, error=text) for text in errors)])])
    rows = Search.of(load(tmp_path)).failures()
    assert [row["trial numbers"] for row in rows] == ["1, 3", "2", "4"]


def test_predictions_count_only_up_to_the_deadline(tmp_path):
    write_study(tmp_path, [Script("a", [1, 1, 9, 9], predictions=[Prediction(1, 0, 2)] * 4)])
    found = load(tmp_path, deadline=2.5).calibration
    assert found[["predictions", "coverage"]].iloc[0].tolist() == [2, 1]


def test_a_band_is_not_sure_of_a_parameter_that_the_trials_cannot_judge(tmp_path):
    def value(params, rng=None):
        return 4 * (params["a"] - 0.3) ** 2 + params["weak"] / 8 + (rng.normal() / 20 if rng else 0)

    space, line, held = Space({"a": UNIT, "weak": UNIT}), np.linspace(0, 1, 5), []
    for seed in range(12):
        surface = load(search(tmp_path, value, 10, seed, space)).surfaces["f"]
        units = np.column_stack([np.full(5, 0.6), line])
        plain, wide = surface.band(units), surface.band_along("weak", units)
        assert (wide[1] <= plain[1]).all() and (wide[2] >= plain[2]).all()
        truth = value({"a": 0.6, "weak": line})
        held.append([(low <= truth) & (truth <= high) for _, low, high in (plain, wide)])
    plain, wide = np.mean(held, axis=(0, 2))
    assert plain + 0.1 < wide > 0.85


def test_a_diverged_trial_does_not_flatten_the_others(tmp_path):
    found = Search.of(load(write_study(tmp_path, [Script("a", [1e6, 0.5, 0.4, 0.3, 0.25, 0.2])])))
    with styled():
        figure = tuning.trials(found)
    low, high = figure.axes[0].get_ylim()
    assert low < 0.2 and 0.5 < high < 1
    assert "off the scale" in [text.get_text() for text in figure.legends[0].texts]
