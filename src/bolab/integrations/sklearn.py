"""``SearchCV``: scikit-learn's randomised search, with bolab choosing the candidates.

``BaseSearchCV`` does the fitting, scoring and refitting. Its hooks for subclasses have private
names, so the version of scikit-learn is bounded and the tests cover each hook.
"""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterSampler, RandomizedSearchCV
from sklearn.utils import check_random_state, get_tags

from bolab.core.errors import InputError, notify
from bolab.core.limits import GOALS
from bolab.core.problem import declared_problem
from bolab.core.related import RelatedSearch
from bolab.core.space import Params
from bolab.data.related import CellReader, RelatedReader, position_among, sources
from bolab.integrations import in_order
from bolab.tune.tuner import Tuner

#: The share cut from each end of a distribution. A model tries the very bounds, which a random
#: draw never does, and those may be infinite or, as 0 is for ``C``, not allowed.
_TAIL = 1e-4
#: The draws that stand for a distribution that has only ``rvs``.
_DRAWS = 256
#: The parameter that picks one of a list of dicts.
_GRID = "grid"
#: The goal of a search with one scorer, named as no scorer would be.
_SCORE = "<score>"


class SearchCV(RandomizedSearchCV):  # type: ignore[misc]
    """A drop-in for ``RandomizedSearchCV`` that learns from each candidate where to look next.

    It takes the same arguments, and has the same attributes once fitted. ``n_jobs`` runs the folds
    of one candidate at once. With several scorers, it searches for the one that ``refit`` names
    or, if that names none, for the front of the first four.

    ``related`` takes searches on other data to learn from: fitted searches, their ``cv_results_``,
    and what ``Tuner`` takes.

    Example:
        >>> from scipy.stats import loguniform
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> search = SearchCV(SVC(), {"C": loguniform(1e-3, 1e3)}, n_iter=8, random_state=0)
        >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.95)
        True
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        related: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            random_state=random_state,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.related = related

    def __sklearn_clone__(self) -> Any:
        """A clone of a fitted search has no results, so ``related`` is passed on as it is."""
        cold = copy.copy(self)
        cold.related = None
        twin = RandomizedSearchCV.__sklearn_clone__(cold)
        twin.related = self.related
        return twin

    def _tuner(self, grids: "_Grids", seed: int, goals: list[str]) -> Tuner:
        directions, related = dict.fromkeys(goals, "maximize"), None
        if self.related is not None:
            problem = declared_problem(grids.space, goals=directions)
            target = self.refit if isinstance(self.refit, str) else None
            reader = RelatedReader(problem, target, grids.columns)
            given = sources(self.related, partial(_as_table, target))
            related = [grids.with_branches(search) for search in reader.read(given)]
            for note in reader.notes if goals == [_SCORE] else ():
                notify(f"related: {note}")
        return Tuner(grids.space, seed=seed, goals=directions, related=related)

    def _run_search(self, evaluate_candidates: Callable[..., Any], *, callback_ctx: Any) -> None:
        rng = check_random_state(self.random_state)
        seed = self.random_state if isinstance(self.random_state, int) else rng.randint(2**31 - 1)
        grids = _Grids(self.param_distributions, rng)
        context = callback_ctx.subcontext(task_name="search", max_subtasks=self.n_iter)
        context.call_on_fit_task_begin(estimator=self)
        folds, goals = _SameFolds(self._checked_cv_orig), [_SCORE]
        tuner = self._tuner(grids, seed, goals)
        asked: list[Params] = []
        candidates: list[dict[str, Any]] = []
        fits, results, failure = [], None, None
        while len(candidates) < self.n_iter and (trial := tuner.ask()):
            asked.append(trial.params)
            candidates.append(grids.candidate(trial.params))
            step = context.subcontext(
                task_name="candidate", max_subtasks=self.n_splits_, sequential_subtasks=False
            )
            step.call_on_fit_task_begin(estimator=self)
            try:
                results = evaluate_candidates(candidates[-1:], folds, callback_ctx=step)
                fits.append(results["fits"][-self.n_splits_ :])
            except ValueError as error:
                # scikit-learn raises when every fit of a call fails, and a call is one candidate.
                if self.error_score == "raise" or "fits failed" not in str(error):
                    raise
                failure = error
                fits.append(None)
            step.call_on_fit_task_end(estimator=self)
            scores = _mean_scores(fits[-1])
            if scores and not scores.keys() >= set(goals):
                # A scorer may return a dict, so only the first result shows the scores' names.
                goals = self._goals(list(scores))
                tuner = self._tuner(grids, seed, goals)
                for params, fit in zip(asked, fits, strict=True):
                    tuner.add(params, _mean_scores(fit))
            else:
                tuner.tell(trial, scores)
        context.call_on_fit_task_end(estimator=self)
        if results is None:
            raise ValueError(f"All {len(candidates)} candidates failed. The last:{failure}")
        if failure:
            count = f"{fits.count(None)} of {len(fits)} candidates failed"
            warnings.warn(f"{count}. The last:{failure}", FitFailedWarning, stacklevel=2)
        failed = [_as_failed(results.pop("fits")[0], self.error_score)] * self.n_splits_
        every_fit = [fit for of_one in fits for fit in of_one or failed]
        results.update(super()._format_results(candidates, self.n_splits_, every_fit))

    def _format_results(self, candidates: Any, n_splits: int, fits: Any, *_: Any) -> dict[str, Any]:
        """Called after every candidate. The table is made once, at the end of ``_run_search``."""
        return {"fits": fits}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def _goals(self, names: list[str]) -> list[str]:
        self._check_refit_for_multimetric(names)
        if isinstance(self.refit, str):
            return [self.refit]
        names = sorted(names) if isinstance(self.scoring, set) else names
        if len(names) > GOALS:
            warnings.warn(
                f"The search is for {', '.join(names[:GOALS])}, and the other scores are only "
                f"recorded. List the {GOALS} that matter most first, or name one as refit.",
                stacklevel=2,
            )
        return names[:GOALS]


def _as_table(goal: str | None, earlier: object) -> tuple[pd.DataFrame, str, str] | None:
    """An earlier search's results, with today's score if it has that, or else its own."""
    results = getattr(earlier, "cv_results_", earlier)
    if not (isinstance(results, Mapping) and "params" in results):
        return None
    scores = {name: column for name, column in results.items() if name.startswith("mean_test_")}
    names = [f"mean_test_{name}" for name in (goal, getattr(earlier, "refit", None))]
    rows = [{f"param_{name}": v for name, v in params.items()} for params in results["params"]]
    resources = {name: results[name] for name in results.keys() & {"n_resources"}}
    table = pd.DataFrame(rows).assign(**scores, **resources)
    return table, next(name for name in (*names, *scores) if name in scores), "maximize"


def _mean_scores(fits: list[dict[str, Any]] | None) -> dict[str, float] | None:
    """None for a failed candidate, whose ``error_score`` might otherwise pass for a good one."""
    if fits is None or any(fit["fit_error"] for fit in fits):
        return None
    scores = [fit["test_scores"] for fit in fits]
    if not isinstance(scores[0], dict):
        scores = [{_SCORE: score} for score in scores]
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}


def _as_failed(fit: dict[str, Any], error_score: float) -> dict[str, Any]:
    """The record of a failed fit, in the shape of one that succeeded."""
    scores = fit["test_scores"]
    score = dict.fromkeys(scores, error_score) if isinstance(scores, dict) else error_score
    return fit | {"fit_time": 0.0, "score_time": 0.0} | {k: score for k in fit if "scores" in k}


class _SameFolds:
    """A splitter that shuffles without a seed would otherwise give each candidate other folds."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._folds: list[Any] = []

    def split(self, *data: Any, **metadata: Any) -> Iterator[Any]:
        self._folds = self._folds or list(self._splitter.split(*data, **metadata))
        return iter(self._folds)


class _Grids:
    """``param_distributions`` as a space. Each dict of a list is a branch of it."""

    def __init__(self, distributions: Any, rng: np.random.RandomState) -> None:
        grids = ParameterSampler(distributions, 1).param_distributions  # which checks them
        self.space = {_GRID: {"type": "categorical", "choices": list(range(len(grids)))}}
        #: For each of the estimator's parameters, its keys in the space and their reader.
        self._readers: list[tuple[str, list[str], Callable[..., Any]]] = []
        #: For each key, the column of an earlier search's table that tells it, and how.
        self.columns: dict[str, tuple[str, CellReader]] = {}
        for index, grid in enumerate(grids):
            for name in sorted(grid):
                specs, read = _parameters(name, grid[name], rng)
                if len(specs) == 1:
                    self.columns[f"{index}:{name}:0"] = name, _inverse(specs[0], grid[name], read)
                when: Any = {"when": {_GRID: [index]}} if len(grids) > 1 else {}
                keyed = {f"{index}:{name}:{axis}": spec | when for axis, spec in enumerate(specs)}
                self.space |= keyed
                self._readers.append((name, list(keyed), read))

    def with_branches(self, search: RelatedSearch) -> RelatedSearch:
        """Each earlier setting in the dict that it fits best, which no column of its table says."""
        branches: list[list[str]] = [[] for _ in self.space[_GRID]["choices"]]
        for key in self.columns:
            branches[int(key.partition(":")[0])].append(key)

        def in_branch(params: Params) -> Params:
            fits = [sum(1 if key in params else -2 for key in keys) for keys in branches]
            best = int(np.argmax(fits))
            return {_GRID: best} | {key: params[key] for key in branches[best] if key in params}

        return replace(search, settings=list(map(in_branch, search.settings)))

    def candidate(self, params: Params) -> dict[str, Any]:
        return {
            name: read(*(params[key] for key in keys))
            for name, keys, read in self._readers
            if keys[0] in params
        }


def _inverse(spec: dict[str, Any], given: Any, read: Callable[..., Any]) -> CellReader:
    """From a value that the estimator was given to the one that is searched."""
    listed = list(map(read, spec.get("choices", ())))

    def inverse(text: str, number: float) -> Any:
        if spec["type"] == "categorical":
            return position_among(listed, text, number)
        if np.isnan(number):
            raise InputError(f"expected a number, got {text!r}")
        if listed:
            return float(np.interp(number, listed, spec["choices"]))
        return float(given.cdf(number)) if spec["type"] == "float" else number

    return inverse


def _parameters(
    name: str, given: Any, rng: np.random.RandomState
) -> tuple[list[dict[str, Any]], Callable[..., Any]]:
    """What is searched, and the function from those values to the one that the estimator is given.

    A distribution is searched by quantile, and so on the scale that the user chose. One that draws
    a vector has a quantile for each entry.
    """
    quantile = {"type": "float", "low": _TAIL, "high": 1 - _TAIL}
    if hasattr(given, "ppf") and np.ndim(middle := given.ppf(0.5)):
        shape, dtype = middle.shape, int if hasattr(given, "pmf") else float
        return [quantile] * middle.size, lambda *qs: given.ppf(np.reshape(qs, shape)).astype(dtype)
    if hasattr(given, "ppf") and hasattr(given, "pmf"):
        if getattr(given, "dist", given).name == "randint":
            low, high = given.support()
            return [{"type": "int", "low": low, "high": high}], int
        values = np.unique(given.ppf(np.linspace(_TAIL, 1 - _TAIL, _DRAWS)))
        return _parameters(name, [int(v) if v.is_integer() else v for v in values.tolist()], rng)
    if hasattr(given, "ppf"):
        return [quantile], lambda q: float(given.ppf(q))
    if hasattr(given, "rvs"):
        given = [given.rvs(random_state=rng) for _ in range(_DRAWS)]
    if isinstance(given, str | Mapping) or not len(given):
        raise InputError(
            f"param_distributions: {name} needs a list or a distribution, got {given!r}"
        )
    ordered = in_order(given)
    listed = ordered or list(given)
    kind = "ordinal" if ordered else "categorical"
    return [{"type": kind, "choices": list(range(len(listed)))}], listed.__getitem__
