"""The adapters beside ``bolab.Tuner``, and ``SearchCV`` beside ``RandomizedSearchCV``.

python benchmarks/integrations.py overhead
python benchmarks/integrations.py regret
python benchmarks/integrations.py fits --seeds 10
"""

import argparse
import time
import warnings

import numpy as np
import optuna
from scipy import stats
from sklearn import datasets
from sklearn.base import BaseEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor

import bolab

NAMES = list("abcd")
SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in NAMES}


def landscape(seed, x):
    """A tilted, rippled bowl whose least value is 0."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(4, 4)) @ (np.asarray(x) - rng.uniform(0.1, 0.9, 4))
    return float((z**2).sum() + 0.05 * (1 - np.cos(9 * z)).sum())


class Landscape(BaseEstimator):
    def __init__(self, seed=0, a=0, b=0, c=0, d=0):
        self.seed, self.a, self.b, self.c, self.d = seed, a, b, c, d

    def fit(self, x):
        return self

    def score(self, x):
        return -landscape(self.seed, [self.a, self.b, self.c, self.d])


def through_tuner(seed, trials):
    tuner = bolab.Tuner(SPACE, seed=seed, budget=trials)
    while trial := tuner.ask():
        tuner.tell(trial, landscape(seed, [trial.params[name] for name in NAMES]))
    return tuner.best.value


def through_optuna(seed, trials, peer=False):
    study = optuna.create_study(
        sampler=optuna.samplers.RandomSampler(seed) if peer else bolab.OptunaSampler(seed)
    )
    study.optimize(lambda t: landscape(seed, [t.suggest_float(n, 0, 1) for n in NAMES]), trials)
    return study.best_value


def through_sklearn(seed, trials, peer=False):
    space, folds = dict.fromkeys(NAMES, stats.uniform()), [([0], [1])]
    search = (RandomizedSearchCV if peer else bolab.SearchCV)(
        Landscape(seed), space, n_iter=trials, cv=folds, random_state=seed, refit=False
    )
    return -search.fit(np.zeros((2, 1))).best_score_


def regret(seeds):
    own = np.array([through_tuner(seed, 40) for seed in range(seeds)])
    for run in (through_optuna, through_sklearn):
        logs = np.log([run(seed, 40) for seed in range(seeds)] / own)
        ratio, reach = np.exp([logs.mean(), 2 * stats.sem(logs)])
        print(f"{run.__name__} over Tuner: {ratio:.2f} ({ratio / reach:.2f}-{ratio * reach:.2f})")


def overhead(_):
    """What an adapter adds: its time, less its search's own overhead and the host library's."""
    from bolab.runtime.session import Session

    asking, ask = [], Session.ask

    def timed_ask(*args):
        began = time.process_time()
        trial = ask(*args)
        asking.append(time.process_time() - began)
        return trial

    def milliseconds(run, trials, **keys):
        asking.clear()
        began = time.process_time()
        run(0, trials, **keys)
        return (time.process_time() - began - sum(asking)) / trials * 1e3

    Session.ask = timed_ask
    for run in (through_optuna, through_sklearn):
        run(0, 10)
        for trials in (100, 1000):
            added = milliseconds(run, trials) - milliseconds(run, trials, peer=True)
            print(f"{run.__name__}, {trials} trials: {added:.2f} ms a suggestion")


def tasks():
    wide, scaled = stats.loguniform, lambda model: make_pipeline(StandardScaler(), model)
    digits = [part[:600] for part in datasets.load_digits(return_X_y=True)]
    cancer, diabetes, wine = (
        load(return_X_y=True)
        for load in (datasets.load_breast_cancer, datasets.load_diabetes, datasets.load_wine)
    )
    yield "SVC, digits", SVC(), {"C": wide(1e-3, 1e3), "gamma": wide(1e-6, 1)}, digits, "accuracy"
    yield "SVC, wine", SVC(), {"C": wide(1e-2, 1e6), "gamma": wide(1e-9, 1)}, wine, "accuracy"
    space = {"C": wide(1e-2, 1e4), "gamma": wide(1e-4, 10), "epsilon": wide(1e-2, 100)}
    space = {f"svr__{name}": each for name, each in space.items()}
    yield "SVR, diabetes", scaled(SVR()), space, diabetes, "r2"
    space = {"alpha": wide(1e-6, 100), "gamma": wide(1e-4, 100), "kernel": ["rbf", "laplacian"]}
    yield "kernel ridge, diabetes", KernelRidge(), space, diabetes, "r2"
    space = {"alpha": wide(1e-7, 10), "l1_ratio": stats.uniform(), "eta0": wide(1e-5, 1)}
    space = {f"sgdclassifier__{name}": each for name, each in space.items()}
    sgd = SGDClassifier("log_loss", penalty="elasticnet", learning_rate="constant", random_state=0)
    yield "SGD, breast cancer", scaled(sgd), space, cancer, "neg_log_loss"
    space = {
        "max_depth": stats.randint(1, 20),
        "min_samples_leaf": stats.randint(1, 100),
        "ccp_alpha": wide(1e-2, 1e3),
    }
    yield "tree, diabetes", DecisionTreeRegressor(random_state=0), space, diabetes, "r2"


def fits(seeds):
    """The candidates that SearchCV needs for the score that random search has after 60."""
    for name, model, space, data, scoring in tasks():
        needed = []
        for seed in range(seeds):
            keys = {"cv": 3, "scoring": scoring, "random_state": seed, "refit": False}
            goal = RandomizedSearchCV(model, space, n_iter=60, **keys).fit(*data).best_score_
            ours = bolab.SearchCV(model, space, n_iter=60, **keys).fit(*data).cv_results_
            reached = np.flatnonzero(ours["mean_test_score"] >= goal - 1e-12)
            needed.append(reached[0] + 1 if len(reached) else np.inf)
        half = sum(count <= 30 for count in needed)
        print(
            f"{name}: median {np.median(needed):g}; within 30 on {half} of {seeds} seeds",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["overhead", "regret", "fits"])
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    globals()[args.what](args.seeds)
