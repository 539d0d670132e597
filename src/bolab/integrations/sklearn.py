"""``SearchCV``: scikit-learn's randomised search, with bolab choosing the candidates.

``BaseSearchCV`` does the fitting, scoring and refitting. Its hooks for subclasses have private
names, so the version of scikit-learn is bounded and the tests cover each hook.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterSampler, RandomizedSearchCV
from sklearn.utils import check_random_state, get_tags

from bolab.core.errors import InputError
from bolab.core.limits import GOALS
from bolab.core.space import Params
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

    Example:
        >>> from scipy.stats import loguniform
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> search = SearchCV(SVC(), {"C": loguniform(1e-3, 1e3)}, n_iter=8, random_state=0)
        >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.95)
        True
    """

    def _run_search(self, evaluate_candidates: Callable[..., Any], *, callback_ctx: Any) -> None:
        rng = check_random_state(self.random_state)
        seed = self.random_state if isinstance(self.random_state, int) else rng.randint(2**31 - 1)
        grids = _Grids(self.param_distributions, rng)
        context = callback_ctx.subcontext(task_name="search", max_subtasks=self.n_iter)
        context.call_on_fit_task_begin(estimator=self)
        folds, goals = _SameFolds(self._checked_cv_orig), [_SCORE]
        tuner = Tuner(grids.space, seed=seed, goals=dict.fromkeys(goals, "maximize"))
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
                tuner = Tuner(grids.space, seed=seed, goals=dict.fromkeys(goals, "maximize"))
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
        for index, grid in enumerate(grids):
            for name in sorted(grid):
                specs, read = _parameters(name, grid[name], rng)
                when: Any = {"when": {_GRID: [index]}} if len(grids) > 1 else {}
                keyed = {f"{index}:{name}:{axis}": spec | when for axis, spec in enumerate(specs)}
                self.space |= keyed
                self._readers.append((name, list(keyed), read))

    def candidate(self, params: Params) -> dict[str, Any]:
        return {
            name: read(*(params[key] for key in keys))
            for name, keys, read in self._readers
            if keys[0] in params
        }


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
