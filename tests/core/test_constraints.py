import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bolab
from bolab.core.constraints import Limit, parse_constraints
from bolab.core.errors import InputError
from bolab.core.problem import Problem, declared_problem
from bolab.core.records import Suggestion
from bolab.core.region import Region
from bolab.runtime.session import Session
from bolab.store.run import Header

UNIT = {"type": "float", "low": 0, "high": 1}
NETWORK = {
    "batch": {"type": "ordinal", "choices": [16, 32, 64, 128]},
    "width": {"type": "int", "low": 8, "high": 512, "log": True},
    "heads": {"type": "int", "low": 1, "high": 12},
    "model.lr": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "act": {"type": "categorical", "choices": ["relu", "tanh"]},
}


def mixture(parts, relation="==", **keys):
    names = [f"x{i}" for i in range(parts)]
    return dict.fromkeys(names, UNIT | keys), [f"{' + '.join(names)} {relation} 1"]


def draws(space, constraints, count=1500):
    found = declared_problem(space, constraints=constraints).space
    points = found.sample(count, np.random.default_rng(1))
    return np.array([[found.decode(point)[name] for name in space] for point in points])


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("size_mb <= 50", [Limit("size_mb", "<=", 50)]),
        ("0.9 < val.acc", [Limit("val.acc", ">", 0.9)]),
        (
            "-1 ≤ `eval/bias (x)` ≤ 2^3",
            [Limit("eval/bias (x)", r, b) for r, b in [(">=", -1), ("<=", 8)]],
        ),
        ("yield >= 1e2", [Limit("yield", ">=", 100)]),
        ("`widths` <= 3", [Limit("widths", "<=", 3)]),
    ],
)
def test_a_name_that_is_no_parameter_is_a_metric(text, limits):
    assert parse_constraints([text], NETWORK) == ([], limits)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("widht <= 100", "did you mean width"),
        ("Batch * width <= 4096", "did you mean batch"),
        ("size_mb <= width", "size_mb is not a parameter"),
        ("size_mb == 3", "not a parameter"),
        ("size_mb <= 50 MB", "without units"),
        ("width + heads", "one comparison"),
        ("width <= 9 or heads <= 2", "one comparison"),
        ("__import__('os').getpid() <= width", "only numbers"),
        ("width <= (1, 2)[0]", "only numbers"),
        ("1 <= 2", "names no parameter"),
        ("act <= 2", "no number"),
        ("model.lr * width == 3", "must be linear"),
        ("batch * width <= 127", "no setting was found"),
        ("model.lr + heads >= 13.001", "no setting was found"),
        ("2 * heads == 7", "no setting was found"),
        ("width >= 9 ** 9 ** 9", "no setting was found"),
        ("5 < size_mb <= 5", "no result can keep both"),
        ("+".join(["width"] * 900) + " <= 1", "past the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_constraint_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        bolab.Tuner(NETWORK, constraints=[text], optimizer="random")


@pytest.mark.parametrize(("relation", "others"), [("==", 9), ("<=", 10)])
def test_a_mixture_of_ten_parts_is_drawn_evenly(relation, others):
    values = draws(*mixture(10, relation))
    for column in values.T:  # each part of an even mixture has a beta distribution
        assert stats.kstest(column, stats.beta(1, others).cdf).statistic < 0.07


def test_every_allowed_point_of_a_lattice_is_as_likely():
    values = draws(*mixture(3, step=0.25), count=3000)
    _, counts = np.unique(values, axis=0, return_counts=True)
    assert len(counts) == math.comb(6, 2)
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_long_chain_of_orderings_is_drawn_evenly():
    names = list("abcdefgh")
    values = draws(dict.fromkeys(names, UNIT), [" <= ".join(names)])
    assert values.mean(axis=0) == pytest.approx(np.arange(1, 9) / 9, abs=0.02)


CASES = [
    (*mixture(4), lambda p: abs(sum(p.values()) - 1) < 1e-9),
    (
        *mixture(5, step=0.05),
        lambda p: (
            abs(sum(p.values()) - 1) < 1e-9 and all(v == round(v * 20) / 20 for v in p.values())
        ),
    ),
    (
        NETWORK,
        ["batch * width <= 4096", "width % heads == 0", "model.lr * batch < 1"],
        lambda p: (
            p["batch"] * p["width"] <= 4096
            and p["width"] % p["heads"] == 0
            and p["model.lr"] * p["batch"] < 1
        ),
    ),
    (
        {name: {"type": "int", "low": 0, "high": 100, "step": 5} for name in "abcd"},
        ["a + b + c = 100", "a - d == 10", "b >= 2 * c"],
        lambda p: (
            p["a"] + p["b"] + p["c"] == 100
            and p["a"] - p["d"] == 10
            and p["b"] >= 2 * p["c"]
            and not any(v % 5 for v in p.values())
        ),
    ),
    (
        {"act": NETWORK["act"], "a": UNIT, "b": UNIT | {"when": {"act": "relu"}}},
        ["a + 0.5 <= b"],
        lambda p: p["act"] == "tanh" or p["a"] + 0.5 <= p["b"],
    ),
]
OPTIMIZERS = "random sobol grid gp_ei gp_halving asha hyperband successive_halving top_k"


@pytest.mark.parametrize("optimizer", OPTIMIZERS.split())
@settings(max_examples=5)
@given(case=st.permutations(CASES).map(lambda cases: cases[0]), seed=st.integers(0, 99))
def test_no_optimizer_breaks_a_constraint_or_a_step(optimizer, case, seed):
    space, constraints, keeps = case
    fidelity = {"name": "epochs", "low": 1, "high": 3}
    tuner = bolab.Tuner(
        space, seed=seed, constraints=constraints, optimizer=optimizer, fidelity=fidelity, budget=7
    )
    while trial := tuner.ask():
        assert keeps(trial.params), trial.params
        tuner.tell(trial, -sum(v**2 for v in trial.params.values() if not isinstance(v, str)))
    assert len(tuner.trials) >= 7
    assert "fallback" not in set(tuner.trials.origin)


class Reckless:
    def suggest(self, history):
        return Suggestion({"x0": 0.93, "x1": 0.52, "x2": 0.0})


def test_the_session_repairs_what_a_careless_optimizer_suggests():
    space, constraints = mixture(3, step=0.1)
    session = Session(Header(declared_problem(space, constraints=constraints), {}, 0))
    session._built = session.history, Reckless()
    assert session.ask().params == {"x0": 0.7, "x1": 0.3, "x2": 0.0}


def test_the_gp_reaches_an_optimum_on_the_edge_of_a_mixture():
    space, constraints = mixture(6)
    goal = np.array([0.6, 0.3, 0.1, 0, 0, 0])
    tuner = bolab.Tuner(space, constraints=constraints, budget=40)
    while trial := tuner.ask():
        tuner.tell(trial, ((np.array([trial.params[name] for name in space]) - goal) ** 2).sum())
    assert tuner.best.value < 2e-3


def test_a_few_allowed_settings_of_very_many_are_each_tried_once():
    space, constraints = mixture(8, "<=", type="int", high=100)
    tuner = bolab.Tuner(space, constraints=constraints, optimizer="random", budget=50)
    while trial := tuner.ask():
        tuner.tell(trial, 0)
    assert len(tuner.trials) == 9


def test_an_earlier_result_that_breaks_a_constraint_is_never_the_answer():
    tuner = bolab.Tuner({"a": UNIT, "b": UNIT}, constraints=["a <= b"], optimizer="random")
    tuner.add({"a": 1, "b": 0}, -5)
    tuner.add({"a": 0, "b": 1}, 3)
    assert tuner.best.value == 3


def test_a_stored_problem_keeps_its_goals_and_constraints():
    goals, texts = {"acc": "maximize", "ms": "minimize"}, ["mb <= 5", "8 <= heads * 2 <= width"]
    problem = declared_problem(NETWORK, goals=goals, constraints=texts)
    again = Problem.from_dict(problem.to_dict())
    assert (again.goals, again.limits) == (problem.goals, problem.limits)
    assert again.space.broken({"heads": 5, "width": 9}).text == texts[1]


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        ({"type": "float", "low": 0.1, "high": 0.45, "step": 0.1}, [0.1, 0.2, 0.3, 0.4]),
        ({"type": "float", "low": 0, "high": 0.3, "step": 0.1}, [0.0, 0.1, 0.2, 0.3]),
        ({"type": "int", "low": 1, "high": 8, "step": 3, "log": True}, [1, 4, 7]),
    ],
)
def test_a_step_gives_exactly_its_values(keys, values):
    tuner = bolab.Tuner({"x": keys}, optimizer="random")
    while trial := tuner.ask():
        tuner.tell(trial, 0)
    assert repr(sorted(tuner.trials.param_x.tolist())) == repr(values)


def test_choices_arrive_as_given_also_after_a_resume(tmp_path):
    choices = [{0: 1, 1: 5}, (1, 2), [(3,)], None]
    space = {"c": {"type": "categorical", "choices": choices, "default": (1, 2)}}
    tuner = bolab.Tuner(space, optimizer="random", directory=tmp_path / "search")
    asked = [tuner.ask().params["c"] for _ in choices]
    assert sorted(map(repr, asked)) == sorted(map(repr, choices))
    resumed = bolab.Tuner(space, directory=tmp_path / "search")
    assert [trial.params["c"] for trial in resumed.pending] == asked
    assert resumed.ask() is None
    for number in range(4):
        resumed.tell(number, number)
    assert resumed.best.params == {"c": (1, 2)}
    assert len(bolab.load(tmp_path / "search").trials) == 4


@pytest.mark.parametrize("optimizer", ["gp_ei", "random", "grid", "asha", "optuna_tpe"])
@pytest.mark.parametrize("earlier", [0, 6])
def test_the_defaults_are_tried_first_and_once(optimizer, earlier):
    space = {"a": UNIT | {"default": 0.123}, "act": NETWORK["act"] | {"default": "tanh"}}
    tuner = bolab.Tuner(space, optimizer=optimizer, fidelity={"name": "n", "low": 1, "high": 3})
    for row in range(earlier):
        tuner.add({"a": row / 9, "act": "relu"}, row)
    first, second = tuner.ask(), tuner.ask()
    assert first.params == {"a": 0.123, "act": "tanh"} != second.params


def test_a_number_that_was_rounded_on_its_way_is_accepted():
    space = {"a": {"type": "ordinal", "choices": [0.1, 0.3]}, "b": UNIT | {"high": 0.1}}
    tuner = bolab.Tuner(space, optimizer="random")
    tuner.add({"a": 0.1 + 0.2, "b": np.float32(0.1)}, 1)
    assert tuner.best.params == {"a": 0.3, "b": 0.1}


SHARE = {"type": "float", "low": 0, "high": 100}


@pytest.mark.parametrize("water", [SHARE, SHARE | {"step": 0.5}])
def test_an_equation_leaves_its_parameters_free_where_one_is_inactive(water):
    kind = {"type": "categorical", "choices": ["plain", "mixed"]}
    spec = {"kind": kind, "water": water, "add": water | {"high": 10, "when": {"kind": "mixed"}}}
    space = declared_problem(spec, constraints=["water + add == 100"]).space
    rng = np.random.default_rng(0)
    for points in (space.sample(2000, rng), space.snap(rng.random((2000, 3)))):
        settings = list(map(space.decode, points))
        plain = [setting["water"] for setting in settings if "add" not in setting]
        assert stats.kstest(plain, "uniform", (0, 100)).pvalue > 1e-3
        sums = [setting["water"] + setting["add"] for setting in settings if "add" in setting]
        assert len(sums) > 500 and sums == pytest.approx([100] * len(sums))


@pytest.mark.parametrize("text", ["a * b <= 0", "min(a, b) <= 0", "a * b == 0"])
def test_a_constraint_that_holds_only_at_an_edge_asks_for_a_step(text):
    with pytest.raises(InputError, match=r"give (a, b|them) a step"):
        declared_problem({"a": UNIT, "b": UNIT}, constraints=[text])
    found = draws(dict.fromkeys("ab", UNIT | {"step": 0.01}), [text], 200)
    assert (found.min(axis=1) == 0).all() and (found.max(axis=0) > 0.9).all()


@pytest.mark.parametrize("bound", ["sqrt(-1)", "1 / 0", "log(0)", "1e999", "0 / 0"])
def test_a_limit_needs_a_finite_bound(bound):
    with pytest.raises(InputError, match="give a finite number"):
        parse_constraints([f"size <= {bound}"], NETWORK)


@pytest.mark.parametrize(("relation", "others"), [("==", 39), ("<=", 40)])
def test_a_mixture_of_many_parts_is_even_and_takes_few_points(relation, others, monkeypatch):
    sizes, complete = [], Region._complete
    monkeypatch.setattr(Region, "_complete", lambda r, u: sizes.append(len(u)) or complete(r, u))
    found = draws(*mixture(40, relation), count=500)
    assert sum(sizes) < 100_000
    for part in found.T[::13]:
        assert stats.kstest(part, "beta", (1, others)).pvalue > 1e-3


def test_a_weighed_mixture_may_miss_its_total_by_a_hundredth():
    space = declared_problem(dict.fromkeys("abc", SHARE), constraints=["a + b + c == 100"]).space
    weighed = {"a": 60.0, "b": 23.1, "c": 17.0}
    assert space.contains(weighed) and space.contains(dict.fromkeys("abc", 33.0))
    assert sum(space.nearest(weighed).values()) == pytest.approx(100)
    assert "has 101.1 against 100, and may be off by 1%" in space.why_outside(weighed | {"c": 18})
    rows = [weighed, weighed | {"c": 18.0}]
    table = declared_problem(space.to_dict(), constraints=["a + b + c == 100"], rows=rows).space
    assert table.rows == [weighed] and not table.broken(weighed)
    counted = dict.fromkeys("ab", SHARE | {"type": "int"})
    exact = declared_problem(counted, constraints=["a + b == 100"]).space
    assert not exact.contains({"a": 50, "b": 51})
