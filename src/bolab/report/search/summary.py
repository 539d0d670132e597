"""What the page of one search says. It needs neither pandas nor a model, so it is quick to make."""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from bolab.core import confirmation
from bolab.core.history import History
from bolab.core.noise import shows_noise
from bolab.core.records import CONFIRM, RUNOFF, Incumbent, Outcome, Result, Trial
from bolab.core.space import Params
from bolab.report.words import (
    BLANK,
    Cells,
    better,
    counted,
    digits_to_part,
    duration,
    number,
    shown,
    without_blank_columns,
    worth,
)
from bolab.store.manifest import Entry
from bolab.store.run import Ending

if TYPE_CHECKING:
    from bolab.report.search.findings import Findings

#: The most trials that the page lists, and the most causes of failure.
MOST_TRIALS, _MOST_CAUSES = 5000, 50
_NUMBER = re.compile(r"(^exit status -?\d+)|0x[0-9a-f]+|-?\d[\d.]*(?:e[-+]?\d+)?")


@dataclass(frozen=True, eq=False)
class SearchSummary:
    """One run's answer, trials and failures, as text and as cells of tables."""

    history: History
    entry: Entry
    ending: Ending | None = None
    #: The search's folder, and the command that began it.
    folder: Path | None = None
    command: str = ""
    #: For a search that is cut at a deadline, the start of a sentence that says so.
    terms: str | None = None

    @cached_property
    def answer(self) -> Incumbent | None:
        """The setting that best.yaml holds: the best one, unless a model puts that down to luck."""
        trial = self.ending.recommended if self.ending else None
        # Until a search ends, the model's pick is not in the journal.
        if trial is None and self.folder and (path := self.folder / "best.yaml").is_file():
            named = re.match(rb"# trial (\d+)", path.read_bytes())
            trial = int(named[1]) if named else None
        pick = None if trial is None else self.history.trials.get(trial)
        return confirmation.answer_of(self.history, pick)

    @cached_property
    def findings(self) -> "Findings":
        from bolab.report.search.findings import Findings  # it loads PyTorch

        return Findings(self.history, self.answer)

    @cached_property
    def front(self) -> list[Incumbent]:
        return self.history.leaderboard.front if self.history.problem.other_goals else []

    @cached_property
    def results(self) -> list[Result]:
        """In the order that they came, without those that can never be the answer."""
        return [result for result in self.history.results if not result.trial.advisory]

    def setting(self, of: Incumbent) -> Params:
        """With the fidelity."""
        fidelity = self.history.problem.fidelity
        return of.params | ({fidelity.name: of.fidelity} if fidelity else {})

    def as_yaml(self, of: Incumbent) -> str:
        return yaml.safe_dump(self.setting(of), sort_keys=False, allow_unicode=True).rstrip()

    def answer_lines(self, by_model: bool = True) -> Iterator[str]:
        """Without ``by_model``, as on the page of a running search, no model is fitted."""
        history, problem, best = self.history, self.history.problem, self.history.best
        trials = counted(len(history.own_results), "trial")
        when = f"{self.terms}, which allows {trials}" if self.terms else f"After {trials}"
        if miss := history.leaderboard.nearest_miss:
            yield f"{when}, no trial is feasible. The nearest miss is trial {miss.trial}."
        elif not best:
            yield f"{when}, no trial has a result."
        if not (best and self.answer):
            return
        if problem.other_goals:
            size = counted(len(self.front), "setting")
            yield f"{when}, the front holds {size}: no other beats them on every goal."
            when = "On it"
        metric = f"the best {'feasible ' if problem.limits else ''}{problem.metric}"
        value = f"{best.value:.8g} ({better(problem.direction)})"
        answer, is_lucky = self.answer, confirmation.is_needed(history, self.answer)
        if is_lucky and by_model:
            from bolab.insight.estimate import with_estimate  # it loads PyTorch

            answer = with_estimate(history, answer)
        if answer.confirmed or answer.estimate:
            yield (
                f"{when}, the {'confirmed' if answer.confirmed else 'recommended'} setting is that "
                f"of trial {answer.trial}. Its {problem.metric} is {worth(answer)}; "
                f"{better(problem.direction)}."
            )
            if not answer.confirmed:
                yield f"The best result, {best.value:.8g} {_source(best)}, is partly luck."
        else:
            yield f"{when}, {metric} is {value}, {_source(best)}."
            if is_lucky or answer.trial != best.trial:
                yield "That may have been luck."
            if answer.trial != best.trial:
                yield (
                    "Allowing for noise, the model recommends the setting that gave "
                    f"{answer.value:.8g} {_source(answer)}."
                )
        if problem.fidelity and best.fidelity != problem.full_fidelity:
            yield f"No setting has a value at {problem.fidelity.name}={problem.full_fidelity}."

    def advice(self) -> Iterator[str]:
        """The same in the closing lines and on the page."""
        if self.answer:
            yield from self._whether_to_confirm(self.answer)
            yield from self.findings.ranges_to_widen()
            if not (self.ending and self.ending.reason == "exhausted"):
                yield from self.findings.whether_to_go_on(self._command_to_go_on)

    def _whether_to_confirm(self, answer: Incumbent) -> Iterator[str]:
        if answer.confirmed and shows_noise(self.history) is False:
            yield (
                "Every repeat gave the same value, so there is no sign of noise. A program that "
                "fixes its own seed hides it: have it use the trial's, {seed} or $BOLAB_SEED."
            )
        if not confirmation.is_needed(self.history, answer):
            return
        runs, lead = confirmation.USUAL_RUNS, "To measure the answer on fresh seeds, free of luck"
        key = f"confirm={runs + len(confirmation.latest(self.history))}"
        if self.command.startswith("bolab tune"):
            yield f"{lead}: {shlex.join(['bolab', 'tune', f'output={self.folder}', key])}"
        elif self.command.startswith("bolab ask"):
            yield f"{lead}: {shlex.join(['bolab', 'ask', str(self.folder), key])}"
        elif self.command == "bolab.Tuner":
            yield f"{lead}, call tuner.confirm({runs})."

    def _command_to_go_on(self, more: int) -> str | None:
        """None for a search that a program of the user's own drives."""
        budget = f"budget={math.ceil(round(self.history.spent, 6)) + more}"
        if self.command.startswith("bolab ask"):
            return shlex.join(
                ["bolab", "ask", str(self.folder), *[budget] * bool(self.entry.budget)]
            )
        if not self.command.startswith("bolab tune"):
            return None
        # The rule that ended the search would end it again at once.
        lifted = (
            [f"{self.ending.reason}=null"] if self.ending and self.ending.reason != "budget" else []
        )
        return shlex.join(["bolab", "tune", f"output={self.folder}", budget, *lifted])

    def spending(self) -> str:
        own, every = self.history.own_results, self.history.results
        counts = {
            ("trial", "failed"): sum(result.outcome.failed for result in own),
            ("trial", "stopped early"): sum(result.outcome.status == "stopped" for result in own),
            ("earlier result", "added"): len(every) - len(own),
            ("result", "of another task or outside the space"): len(every) - len(self.results),
        }
        told = (f"; {counted(n, noun)} {what}" for (noun, what), n in counts.items() if n)
        evaluating = sum(result.outcome.seconds or 0.0 for result in own)
        overhead = sum(result.trial.overhead + result.overhead for result in own)
        return (
            f"Evaluations took {duration(evaluating)}, and suggestions "
            f"{duration(overhead)}{''.join(told)}."
        )

    def pending_rows(self) -> Cells:
        """The trials without a result yet, each with its latest report."""
        problem, rows = self.history.problem, []
        for trial in self.history.pending.values():
            row = {"trial": str(trial.id)}
            if problem.fidelity:
                curve = self.history.curves.get(trial.id)
                row[problem.metric] = number(curve[-1].value) if curve else BLANK
                row[problem.fidelity.name] = number(curve[-1].step, 10) if curve else BLANK
            rows.append(row | {"setting": describe(trial.params)})
        return without_blank_columns(rows)

    def trial_rows(self) -> Cells:
        """The best first: by the fidelity reached, then by keeping the limits, then by value."""
        problem = self.history.problem

        def rank(result: Result) -> tuple[float, ...]:
            if result.outcome.value is None:
                return 2, 0.0
            share, is_feasible = problem.share(result.trial.fidelity), problem.is_feasible
            loss = problem.sign * result.outcome.value
            return result.trial.advisory, -share, not is_feasible(result.outcome), loss

        ranked = sorted(self.history.results, key=rank)[:MOST_TRIALS]
        figures, rows = self._figures([result.outcome for result in ranked]), []
        for result, cells in zip(ranked, figures, strict=True):
            trial, outcome = result.trial, result.outcome
            if problem.fidelity:
                cells[problem.fidelity.name] = number(trial.fidelity, 10)
            rest = {"took": duration(outcome.seconds), "setting": describe(trial.params)}
            rows.append({"trial": str(trial.id)} | cells | rest | self._note(trial, outcome))
        return without_blank_columns(rows)

    def _note(self, trial: Trial, outcome: Outcome) -> dict[str, str]:
        has_value = outcome.value is not None
        notes = {
            "on the front": any(entry.trial == trial.id for entry in self.front),
            "recommended": not self.front and self.answer and trial.id == self.answer.trial,
            "failed": outcome.failed,
            "partly measured": outcome.status == "partial",
            "breaks a limit": has_value and self.history.problem.breaks_limit(outcome),
            "stopped early": outcome.status == "stopped",
            "runoff between the leaders": trial.origin == RUNOFF,
            "confirms the winner": trial.origin == CONFIRM,
            "earlier result": trial.imported,
            "cannot be the answer": trial.advisory,
        }
        return {"note": ", ".join(note for note, holds in notes.items() if holds) or BLANK}

    def front_rows(self) -> Cells:
        return [
            {"trial": str(entry.trial)} | cells | {"setting": describe(entry.params)}
            for entry, cells in zip(self.front, self._figures(self.front), strict=True)
        ]

    def front_settings(self) -> list[str]:
        return [self.as_yaml(entry) for entry in self.front]

    def _figures(self, rows: Sequence[Outcome | Incumbent]) -> Cells:
        """Each goal and limited metric, with the digits that it takes to tell the rows apart."""
        problem = self.history.problem
        columns = {name: [problem.measured(row, name) for row in rows] for name in problem.metrics}
        digits = {name: min(digits_to_part(values), 10) for name, values in columns.items()}
        return [
            {name: number(values[place], digits[name]) for name, values in columns.items()}
            for place in range(len(rows))
        ]

    def failures(self) -> Cells:
        """A row for each cause, with the first setting that met it."""
        causes: dict[str, list[Result]] = defaultdict(list)
        for result in self.history.own_results:
            if result.outcome.failed:
                # The exit status is kept, but not a size, an address or a time in the message.
                causes[_NUMBER.sub(r"\1", result.outcome.error or "")].append(result)
        return [
            {
                "trial numbers": ", ".join(str(result.trial.id) for result in group[:20])
                + (" …" if len(group) > 20 else ""),
                "cause": str(group[0].outcome.error)[:1500],
                "setting": describe(group[0].trial.params),
            }
            for group in sorted(causes.values(), key=len, reverse=True)[:_MOST_CAUSES]
        ]


def _source(of: Incumbent) -> str:
    if of.runs == 1:
        return f"in trial {of.trial}"
    return f"as the mean of {of.runs} runs, of which trial {of.trial} is the first"


def describe(params: Params, exact: bool = False) -> str:
    return ", ".join(
        f"{name}={value if exact and isinstance(value, float) else shown(value)}"
        for name, value in params.items()
    )
