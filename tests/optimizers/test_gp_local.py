import numpy as np

from bolab.optimizers.gp_local import quadratic_step
from bolab.searchers.gp.isolation import isolated


def valley(params, fidelity=None):
    x, y = params["x"] - 0.3, params["y"] - 0.6
    return (x + y) ** 2 + 100 * (x - y) ** 2


def test_a_quadratic_step_follows_a_narrow_valley_at_an_angle(search_with):
    points = [{"x": x, "y": y} for x, y in np.random.default_rng(0).random((30, 2)).tolist()]
    earlier = [(params, valley(params), None) for params in points]
    session = search_with("random", 1, function=valley, earlier=earlier).run()
    searcher = search_with("gp_local", 1).run().optimizer.searcher
    with isolated(0):
        x, y = quadratic_step(searcher.step(session.history).surrogate)
    assert valley({"x": x, "y": y}) < session.history.best.value / 10


def test_local_steps_have_an_origin_of_their_own_and_resume(search_with):
    search = search_with("gp_local", 24, function=valley)
    history = search.run().history
    assert {trial.origin for trial in history.trials.values()} >= {"initial", "model", "local"}
    assert history.trials[history.best.trial].origin == "local" and history.best.value < 1e-6
    search.assert_resumes([25, 36])


def test_with_a_coarse_parameter_local_steps_stay_near_the_best(search_with):
    space = {"x": {"type": "float", "low": 0, "high": 1}, "n": {"type": "int", "low": 1, "high": 5}}

    def loss(params, fidelity):
        return abs(params["x"] - 0.3) + 0.1 * params["n"]

    history = search_with("gp_local", 16, space, loss).run().history
    steps = [
        abs(result.trial.params["x"] - best.params["x"])
        for result, best in zip(history.results[1:], history.incumbents, strict=False)
        if result.trial.origin == "local"
    ]
    assert steps and max(steps) < 0.35
