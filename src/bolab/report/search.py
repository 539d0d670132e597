"""What the report of a single search says, up to the deadline if there is one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import yaml

from bolab.analysis.advice import Adviser
from bolab.analysis.columns import GOAL, METRIC, spell
from bolab.analysis.ranking import Standing
from bolab.analysis.surrogate import ResponseSurface, settings, usable_rows
from bolab.core.problem import Problem
from bolab.core.space import Params
from bolab.report import sentences
from bolab.report.results import Results
from bolab.report.sentences import BLANK, better, counted, digits_to_part, duration, number, shown
from bolab.report.tables import Cells, without_blank_columns

_BEST_TRIALS, _MOST_ROWS = 10, 50
_NUMBER = re.compile(r"(^exit status -?\d+)|0x[0-9a-f]+|-?\d[\d.]*(?:e[-+]?\d+)?")


@dataclass(frozen=True, eq=False)
class Search:
    """One run's answer, advice, best trials and failures, as text and as cells of tables."""

    results: Results
    standing: Standing
    problem: Problem
    #: Its row of ``runs``, and its rows of ``trials`` that came in time.
    run: Any
    trials: pd.DataFrame

    @classmethod
    def of(cls, results: Results) -> "Search | None":
        """None unless the results are of one run that has begun."""
        if len(results.runs) != 1 or not results.standings:
            return None
        standing = results.standings[0]
        if not (problem := standing.cohort.problem):
            return None
        (trace,) = standing.cohort.traces
        trials = results.trials.sort_values("step").iloc[: standing.count(trace)]
        return cls(results, standing, problem, trace.run, trials)

    @property
    def surface(self) -> ResponseSurface | None:
        return self.results.surfaces[self.run.objective]

    @property
    def front(self) -> pd.DataFrame:
        return self.results.front

    @cached_property
    def own(self) -> pd.DataFrame:
        """The trials that this search ran, without the earlier results."""
        return self.trials[~self.trials["imported"]]

    @cached_property
    def values(self) -> pd.DataFrame:
        """The trials that gave a value."""
        return usable_rows(self.trials)

    @property
    def parameters(self) -> list[str]:
        """The most important first."""
        surface = self.surface
        return [e.parameter for e in surface.effects] if surface else list(self.problem.space.free)

    @property
    def best(self) -> int | None:
        trial: Any = self.trials["best_trial"].iloc[-1] if len(self.trials) else pd.NA
        return None if pd.isna(trial) else int(trial)

    @cached_property
    def recommended(self) -> int | None:
        """The trial that best.yaml holds, unless a deadline cuts the search short."""
        if len(self.trials) < len(self.results.trials):
            return self.best
        if pd.notna(self.run.recommended_trial):
            return int(self.run.recommended_trial)
        # Until a search ends, the model's pick is not in the journal.
        path = self.results.folders[0] / "best.yaml"
        named = re.match(rb"# trial (\d+)", path.read_bytes()) if path.is_file() else None
        return int(named[1]) if named and len(self._rows(int(named[1]))) else self.best

    def _rows(self, trial: int | None) -> pd.DataFrame:
        return self.trials[self.trials["trial"].isin([trial])]

    @cached_property
    def setting(self) -> Params | None:
        """The recommended parameters, and the fidelity."""
        if not len(rows := self._rows(self.recommended)):
            return None
        (params,), fidelity = settings(self.problem, rows), self.problem.fidelity
        return params | (
            {fidelity.name: fidelity.snap(rows["fidelity"].item())} if fidelity else {}
        )

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.setting, sort_keys=False, allow_unicode=True).rstrip()

    def describe(self, params: Params, exact: bool = False) -> str:
        return ", ".join(f"{n}={spell(v) if exact else shown(v)}" for n, v in params.items())

    def answer(self) -> Iterator[str]:
        problem, own = self.problem, self.own
        trials = counted(len(own), "trial")
        when = f"After {trials}"
        if self.results.is_timed:
            when = f"{sentences.terms(self.standing.verdict)}, which allows {trials}"
        if self.best is None:
            missed = problem.limits and len(self.values)
            yield f"{when}, no trial {'is feasible' if missed else 'has a result'}."
            if isinstance(self.run.nearest_miss, str):
                yield f"The nearest miss of the whole search is {self.run.nearest_miss}."
            return
        if problem.other_goals:
            size = counted(len(self.front), "setting")
            yield f"{when}, the front holds {size}: no other beats them on every goal."
            when = "On it"
        best = f"the best {'feasible ' if problem.limits else ''}{problem.metric}"
        value = f"{self.trials['best_value'].iloc[-1]:.8g} ({better(problem.direction)})"
        yield f"{when}, {best} is {value}, in trial {self.best}."
        if self.recommended != self.best:
            value = f"{self._rows(self.recommended)['value'].item():.8g}"
            yield (
                f"That may have been luck. Allowing for noise, the model recommends trial "
                f"{self.recommended}, which gave {value}."
            )
        if problem.fidelity and self._rows(self.best)["fidelity"].item() != problem.full_fidelity:
            yield f"No setting has a value at {problem.fidelity.name}={problem.full_fidelity}."

    def advice(self) -> list[str]:
        if self.best is None:
            return []
        whole = len(self.trials) == len(self.results.trials) and pd.notna(self.run.stop_reason)
        adviser = Adviser(self.problem, self.trials, self.surface)
        bounds = adviser.on_bounds(self.setting or {})
        return [*adviser.sentences(self.run.stop_reason if whole else None), *bounds]

    def spending(self) -> str:
        own = self.own
        counts = {
            ("trial", "failed"): own["value"].isna().sum(),
            ("trial", "stopped early"): (own["status"] == "stopped").sum(),
            ("earlier result", "added"): len(self.trials) - len(own),
            ("result", "outside the space, and not shown"): (
                self.trials["value"].notna().sum() - len(self.values)
            ),
        }
        told = (f"; {counted(n, noun)} {what}" for (noun, what), n in counts.items() if n)
        return (
            f"Evaluations took {duration(own['eval_seconds'].sum())}, and suggestions "
            f"{duration(own['overhead_seconds'].sum())}{''.join(told)}."
        )

    def best_trials(self) -> Cells:
        """The highest fidelity first, and within it the feasible ones first."""
        rows, problem = self.values, self.problem
        order = {
            "fidelity": -rows["fidelity"],
            "infeasible": ~rows.get("feasible", rows["value"].notna()),
        }
        ranked = pd.DataFrame(order | {"loss": problem.sign * rows["value"]})
        rows = rows.loc[ranked.sort_values([*order, "loss"], kind="stable").index[:_BEST_TRIALS]]
        columns = {problem.metric: "value"} | {name: METRIC + name for name in problem.metrics[1:]}
        if problem.fidelity:
            columns[problem.fidelity.name] = "fidelity"
        listed = self._cells(rows, columns)
        for cells, row in zip(listed, rows.itertuples(), strict=True):
            notes = {
                "recommended": row.trial == self.recommended,
                "breaks a limit": not getattr(row, "feasible", True),
                "stopped early": row.status == "stopped",
                "earlier result": row.imported,
            }
            cells["note"] = ", ".join(note for note, holds in notes.items() if holds) or BLANK
        return without_blank_columns(listed)

    def front_rows(self) -> Cells:
        if self.front.empty:
            return []
        goals = {goal.metric: GOAL + goal.metric for goal in self.problem.goals}
        limited = {name: METRIC + name for name in self.problem.metrics if name not in goals}
        step = -(-len(self.front) // _MOST_ROWS)
        return self._cells(self.front.iloc[::step], goals | limited)

    def _cells(self, rows: pd.DataFrame, columns: dict[str, str]) -> Cells:
        figures = {name: rows.reindex(columns=[c])[c].tolist() for name, c in columns.items()}
        digits = {name: min(digits_to_part(values), 10) for name, values in figures.items()}
        return [
            {"trial": str(trial)}
            | {name: number(values[place], digits[name]) for name, values in figures.items()}
            | {"setting": self.describe(params)}
            for place, (trial, params) in enumerate(
                zip(rows["trial"], settings(self.problem, rows), strict=True)
            )
        ]

    def failures(self) -> Cells:
        """A row for each cause, with the first setting that met it."""
        failed = self.own[self.own["value"].isna()]
        # The exit status is kept, but not a size, an address or a time in the message.
        causes = failed["error"].fillna("").str.replace(_NUMBER, r"\1", regex=True)
        groups = sorted((rows for _, rows in failed.groupby(causes)), key=len, reverse=True)
        return [
            {
                "trial numbers": ", ".join(map(str, rows["trial"][:20]))
                + (" …" if len(rows) > 20 else ""),
                "cause": str(rows["error"].iloc[0])[:1500],
                "setting": self.describe(settings(self.problem, rows.head(1))[0]),
            }
            for rows in groups[:_MOST_ROWS]
        ]
