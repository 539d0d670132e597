"""Each integration takes earlier searches in its own library's form."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import RandomizedSearchCV
from sklearn.svm import SVC

import bolab


@pytest.mark.parametrize("as_table", [False, True])
def test_optuna_goes_from_the_centre_to_an_earlier_study_s_best(as_table):
    optuna = pytest.importorskip("optuna")

    def loss(trial):
        act = trial.suggest_categorical("act", ["relu", None, 1])
        return np.log10(trial.suggest_float("lr", 1e-5, 1, log=True) / 1e-4) ** 2 + 9 * bool(act)

    random = optuna.samplers.RandomSampler(0)
    old = optuna.create_study(direction="maximize", sampler=random)
    old.optimize(lambda trial: 5 - loss(trial), n_trials=40)
    related = (old.trials_dataframe(), "value", "maximize") if as_table else old
    sampler = pickle.loads(pickle.dumps(bolab.OptunaSampler(0, related=related)))
    study = optuna.create_study(sampler=sampler)
    study.optimize(loss, n_trials=4)
    assert study.trials[1].params["act"] is None and study.trials[1].value < 0.3


def test_scikit_learn_starts_in_the_best_branch_of_a_fitted_search():
    data = load_iris(return_X_y=True)
    grids = [
        {"kernel": ["sigmoid"], "C": [0.1, 1, 10]},
        {"kernel": ["rbf"], "C": loguniform(1e-5, 1), "gamma": loguniform(1e-6, 1)},
    ]
    old = RandomizedSearchCV(SVC(), grids, n_iter=40, cv=2, random_state=0).fit(*data)
    search = bolab.SearchCV(SVC(), grids, n_iter=3, cv=2, random_state=0, related=[old])
    scores = clone(search).fit(*data).cv_results_["mean_test_score"]
    assert scores[0] >= np.quantile(old.cv_results_["mean_test_score"], 0.9) > 0.9


def test_a_hydra_sweep_starts_from_a_table(tmp_path):
    (tmp_path / "june.csv").write_text("n,score\n3,0.1\n17,0.9\n30,0.2")
    app = "import hydra\nhydra.main(version_base=None)(lambda cfg: cfg.n)()"
    (tmp_path / "app.py").write_text(app)
    keys = ["budget=1", "optimizer=random", "related=[june.csv:score:maximize]"]
    args = ["-m", "hydra/sweeper=bolab", "hydra.sweep.dir=out", "+n=range(1,40)"]
    args += [f"hydra.sweeper.{key}" for key in keys]
    subprocess.run([sys.executable, "app.py", *args], cwd=tmp_path, check=True)
    assert bolab.load(tmp_path / "out").trials.param_n.tolist() == [17]
