"""A user's code, for sweep.py: a training job, and a loop over it through each Python interface.

python benchmarks/workloads.py LOOP TRIALS
"""

import math
import random
import sys
import time

SPACE = {
    "lr": {"type": "float", "low": 1e-5, "high": 1, "log": True},
    "width": {"type": "int", "low": 16, "high": 512, "step": 8},
    "dropout": {"type": "float", "low": 0, "high": 0.8},
    "decay": {"type": "float", "low": 0, "high": 1},
    "norm": {"type": "categorical", "choices": ["batch", "layer", "group"]},
}
GOALS = {"loss": "minimize", "latency": "minimize"}
CONSTRAINTS = ["size <= 3", "dropout + decay <= 1.2"]
EPOCHS = {"name": "epoch", "low": 1, "high": 27, "reports": True}


def train(lr, width, dropout, decay, norm, epoch=27):
    loss = (math.log10(lr) + 3) ** 2 / 9 + (dropout - 0.2 - decay / 4) ** 2 + 20 / width
    return loss + 0.05 * (norm != "layer") + (1 + decay) / epoch


def metrics(**setting):
    width = setting["width"]
    latency = math.sqrt(width) * (1.2 - setting["dropout"] / 2)
    return {"loss": train(**setting), "latency": latency, "size": width / 100}


def logs(lr, width, dropout, decay, norm):
    """Its loss rises again after the best epoch."""
    import bolab

    for epoch in range(1, 28):
        bolab.log(step=epoch, loss=train(lr, width, dropout, decay, norm, epoch) + epoch / 200)


def noisy(lr, width, dropout, decay, norm):
    return train(lr, width, dropout, decay, norm) + random.gauss(0, 0.05)


def slow(lr, width, dropout, decay, norm):
    time.sleep(0.025)
    return train(lr, width, dropout, decay, norm)


class Climb:
    """A user's own method, which keeps its state."""

    def __init__(self, dim, seed):
        self.rng, self.best, self.loss = random.Random(seed), [0.5] * dim, math.inf

    def ask(self):
        return [min(max(self.rng.gauss(x, 0.1), 0), 1) for x in self.best]

    def tell(self, x, loss):
        if loss < self.loss:
            self.best, self.loss = x, loss


def tuner(trials, job=train, **keys):
    import bolab

    search = bolab.Tuner(SPACE, budget=trials, **keys)
    while trial := search.ask():
        search.tell(trial, job(**trial.params))
    return search


def goals(trials):
    return tuner(trials, metrics, goals=GOALS, constraints=CONSTRAINTS).front


def deadline(trials):
    import bolab

    search = bolab.Tuner(SPACE, budget=trials, max_time=600 * trials)
    while trial := search.ask():
        search.tell(trial, train(**trial.params), seconds=trial.params["width"])


def batches(trials):
    import bolab

    search = bolab.Tuner(SPACE, budget=trials)
    while batch := search.ask_batch(8):
        for trial in batch:
            search.tell(trial, train(**trial.params))


def reports(trials, take="last"):
    import bolab

    search = bolab.Tuner(SPACE, budget=trials / 5, fidelity=EPOCHS, take=take)
    while trial := search.ask():
        epoch = 1
        while search.report(trial, epoch, train(**trial.params, epoch=epoch)):
            epoch += 1


def best_reports(trials):
    reports(trials, take="best")


def log_calls(trials):
    """Outside bolab, a program logs to the file that its caller names."""
    import os

    os.environ["BOLAB_METRICS"] = "metrics.jsonl"
    for _ in range(trials):
        logs(1e-3, 64, 0.2, 0.1, "layer")


def related(trials):
    """A short search, whose related tables are what grows."""
    return tuner(20, related=[f"earlier{number}.csv" for number in range(5)])


def confirm(trials):
    search = tuner(20, noisy, noisy=True)
    search.confirm(9 * trials // 40)
    while trial := search.ask():
        search.tell(trial, noisy(**trial.params))
    return search.recommended.standard_error


def own_method(trials):
    return tuner(trials, optimizer="climb", overrides=["--config-dir=conf"])


def questions(trials):
    """What a user asks of a search, here of one that starts from earlier results."""
    import bolab

    search = bolab.Tuner(SPACE, history="runs.csv")
    return search.predict(search.recommended.params), search.advice(), search.trials


def sampler(trials):
    import optuna

    import bolab

    def objective(trial):
        return train(
            trial.suggest_float("lr", 1e-5, 1, log=True),
            trial.suggest_int("width", 16, 512, step=8),
            trial.suggest_float("dropout", 0, 0.8),
            trial.suggest_float("decay", 0, 1),
            trial.suggest_categorical("norm", SPACE["norm"]["choices"]),
        )

    optuna.create_study(sampler=bolab.OptunaSampler(seed=0)).optimize(objective, trials)


def search_cv(trials):
    from scipy.stats import loguniform
    from sklearn.datasets import load_diabetes
    from sklearn.kernel_ridge import KernelRidge

    import bolab

    space = {"alpha": loguniform(1e-6, 100), "gamma": loguniform(1e-4, 100)}
    inputs, targets = load_diabetes(return_X_y=True)
    search = bolab.SearchCV(KernelRidge(kernel="rbf"), space, n_iter=trials, cv=2, random_state=0)
    search.fit(inputs[:100], targets[:100])


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
