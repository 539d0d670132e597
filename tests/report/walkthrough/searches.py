"""Small real searches to explain."""

from bolab import Tuner
from bolab.cli.explain import find, sliced
from bolab.report.walkthrough.replay import Replay

LINE = {"x": {"type": "float", "low": -1, "high": 2}}
MIXED = {
    "lr": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "layers": {"type": "int", "low": 1, "high": 4},
    "solver": {"type": "categorical", "choices": ["adam", "sgd", None]},
    "momentum": {"type": "float", "low": 0, "high": 0.99, "when": {"solver": ["sgd"]}},
}


def bowl(params):
    return sum((value - 0.3) ** 2 for value in params.values() if isinstance(value, int | float))


def search(folder, space=LINE, objective=bowl, trials=6, overrides=(), **options):
    tuner = Tuner(space, directory=folder, overrides=["optimizer.initial=3", *overrides], **options)
    for _ in range(trials):
        trial = tuner.ask()
        tuner.tell(trial, objective(trial.params))
    return tuner


def replay(folder):
    subject = find(folder, {})
    names = sliced(subject.run.header.problem.space, [])
    return list(Replay(subject, names).rounds(range(len(subject.trials) + 1)))
