import pickle

import joblib
import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import bolab

X, Y = load_iris(return_X_y=True)
C = {"C": stats.loguniform(1e-3, 1e3)}


class Bowl(RegressorMixin, BaseEstimator):
    """Its score is known, and it cannot be fitted where ``a`` is negative."""

    def __init__(self, a=0.5, b=0):
        self.a, self.b = a, b

    def fit(self, x, y):
        if self.a < 0:
            raise ValueError("a is negative")
        self.rows_ = x.sum()
        return self

    def score(self, x, y):
        return -((self.a - 0.7) ** 2) - (self.b - 3) ** 2 / 50


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(bolab.SearchCV(Ridge(), {"alpha": [0.1, 1.0]}, cv=2, error_score="raise"))


def test_it_has_the_results_of_a_randomized_search_on_the_same_candidates():
    keys = {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro", "return_train_score": True}
    grid = {"C": [0.01, 1, 100], "kernel": ["rbf", "linear"]}
    ours = bolab.SearchCV(SVC(), grid, n_iter=20, **keys).fit(X, Y)
    theirs = RandomizedSearchCV(SVC(), grid, n_iter=6, **keys).fit(X, Y)
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    scores = [
        {
            (p["C"], p["kernel"]): s
            for p, s in zip(r["params"], r["mean_test_f1_macro"], strict=True)
        }
        for r in (ours.cv_results_, theirs.cv_results_)
    ]
    assert scores[0] == scores[1]
    assert ours.best_score_ == theirs.best_score_
    assert pickle.loads(pickle.dumps(ours)).score(X, Y) > 0.9


def test_it_finds_an_optimum_and_repeats():
    space = {"a": stats.uniform(0, 4), "b": stats.randint(-20, 20)}
    search = bolab.SearchCV(Bowl(), space, n_iter=25, cv=2, random_state=1)
    assert search.fit(X, Y).best_score_ > -0.005
    assert clone(search).fit(X, Y).cv_results_["params"] == search.cv_results_["params"]


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, -99])
def test_a_failed_candidate_keeps_its_row_and_the_search_goes_on(error_score):
    grid = {"a": [-2, -1, 0.7, 2, 3], "b": [3]}
    with pytest.warns(FitFailedWarning, match="2 of 5 candidates failed"):
        search = bolab.SearchCV(Bowl(), grid, cv=2, error_score=error_score).fit(X, Y)
    scores = dict(
        zip(search.cv_results_["param_a"], search.cv_results_["mean_test_score"], strict=True)
    )
    np.testing.assert_equal([scores[-2], scores[-1], scores[0.7]], [error_score, error_score, 0])
    assert search.best_params_ == {"a": 0.7, "b": 3}


@pytest.mark.parametrize("error_score", [np.nan, "raise"])
def test_it_raises_when_nothing_can_be_fitted(error_score):
    with pytest.raises(ValueError, match="a is negative"):
        bolab.SearchCV(Bowl(), {"a": [-1, -2]}, error_score=error_score).fit(X, Y)


def test_every_candidate_has_the_same_shuffled_folds():
    def rows(estimator, x, y):
        return estimator.rows_

    search = bolab.SearchCV(Bowl(), {"a": [1, 2, 3]}, cv=KFold(3, shuffle=True), scoring=rows)
    assert len(set(search.fit(X, Y).cv_results_["split0_test_score"])) == 1


def test_a_pipeline_with_branches_groups_and_objects_as_choices():
    pipeline = Pipeline([("scale", "passthrough"), ("model", SVC())])
    grids = [
        {"model": [SVC()], "model__C": C["C"], "model__class_weight": [None, {0: 1, 1: 5, 2: 1}]},
        {
            "model": [LogisticRegression()],
            "scale": [StandardScaler(), MinMaxScaler()],
            "model__max_iter": stats.poisson(500),
        },
    ]
    search = bolab.SearchCV(pipeline, grids, n_iter=10, cv=GroupKFold(3), random_state=0)
    candidates = search.fit(X, Y, groups=np.arange(150) % 6).cv_results_["params"]
    assert {frozenset(params) for params in candidates} == set(map(frozenset, grids))
    assert search.best_score_ > 0.9


def test_it_nests_and_runs_folds_in_parallel():
    search = bolab.SearchCV(SVC(), C, n_iter=6, cv=2, n_jobs=2, random_state=0)
    with joblib.parallel_config("threading"):
        assert cross_val_score(search, X, Y, cv=2).min() > 0.85


def test_a_distribution_of_listed_values():
    space = {"degree": stats.rv_discrete(values=([2, 5], [0.5, 0.5]))}
    search = bolab.SearchCV(SVC(), space, cv=2).fit(X, Y)
    assert sorted(search.cv_results_["param_degree"]) == [2, 5]


def test_a_callable_refit_chooses_among_five_scorers():
    scoring = ["f1_macro", "accuracy", "recall_macro", "balanced_accuracy", "f1_micro"]
    keys = {"scoring": scoring, "refit": lambda results: results["mean_test_f1_micro"].argmax()}
    with pytest.warns(
        UserWarning, match="for f1_macro, accuracy, recall_macro, balanced_accuracy,"
    ):
        search = bolab.SearchCV(SVC(), C, n_iter=6, cv=2, random_state=0, **keys).fit(X, Y)
    assert search.cv_results_["rank_test_f1_micro"][search.best_index_] == 1


def two_scores(estimator, x, y):
    return {"score": -abs(estimator.a - 3), "near": estimator.score(x, y)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "refit", ["near", False, lambda results: results["rank_test_near"].argmin()]
)
def test_a_scorer_may_return_a_dict_after_a_first_candidate_that_failed(refit):
    keys = {"n_iter": 14, "cv": 2, "scoring": two_scores, "refit": refit, "random_state": 0}
    table = bolab.SearchCV(Bowl(b=3), {"a": stats.uniform(-5, 9)}, **keys).fit(X, Y).cv_results_
    assert np.isnan(table["mean_test_near"][0]) and len(set(table["param_a"])) == 14
    assert np.nanmax(table["mean_test_near"]) > (-0.01 if refit == "near" else -0.5)


@pytest.mark.parametrize(
    "vector",
    [
        stats.uniform([0, 0], [1, 4]),
        stats.randint(np.array([0, 0]), np.array([3, 5])),
        stats.multivariate_normal([1, 2]),
        stats.dirichlet([1, 1]),
    ],
)
def test_a_distribution_may_draw_vectors(vector):
    def nearness(estimator, x, y):
        return -np.sum((estimator.b - np.array([1, 3])) ** 2)

    keys = {"n_iter": 14, "cv": 2, "scoring": nearness, "random_state": 0}
    search = bolab.SearchCV(Bowl(), {"b": vector}, **keys).fit(X, Y)
    found, drawn = search.best_params_["b"], vector.rvs(random_state=0)
    assert (found.shape, found.dtype) == (drawn.shape, drawn.dtype)
    assert search.best_score_ > -0.05 or not hasattr(vector, "ppf")
