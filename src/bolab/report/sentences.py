"""The findings in plain words, the same in the terminal and on the page."""

import math
from collections.abc import Iterator
from typing import Any

from bolab.analysis.ranking import Verdict
from bolab.analysis.statistics import seeds_needed
from bolab.report.results import Results
from bolab.report.wording import counted, digits_to_part, duration, listed, number


def answer(verdict: Verdict) -> str:
    """Two sentences: who leads, and how sure that is."""
    known = {name: value for name, value in verdict.quality.items() if value is not None}
    if not known:
        return f"{_terms(verdict)}, no optimiser has a result on most seeds. Cannot tell who leads."
    digits = digits_to_part(known.values())
    (first, best), *others = verdict.quality.items()
    figure = number(best, digits)
    if not others:
        return f"{_terms(verdict)}, {first} reaches {figure}. There is no other to compare it with."
    second, next_best = others[0]
    if verdict.leader is None:
        tie = f"{first} and {second} are level, with a median of {figure}"
        return f"{_terms(verdict)}, {tie}. Cannot tell which is better."
    against = "no result yet" if next_best is None else number(next_best, digits)
    lead = f"{first} leads with a median of {figure}, against {against} for {second}"
    if best == next_best:
        lead = f"{first} and {second} share a median of {figure}, and {first} wins more seeds"
    return f"{_terms(verdict)}, {lead}. {_certainty(verdict)}"


def _terms(verdict: Verdict) -> str:
    if verdict.max_time:
        return "Within max_time"
    if verdict.deadline_seconds is None:
        spent = counted(round(verdict.budget, 2), "evaluation") if verdict.budget else ""
        return f"After {spent}" if spent else "So far"
    price = "the recorded evaluation times"
    if verdict.eval_seconds is not None:
        price = f"{duration(verdict.eval_seconds)} an evaluation"
    return f"At {price} and a deadline of {duration(verdict.deadline_seconds)}"


def _certainty(verdict: Verdict) -> str:
    seeds, needed = counted(verdict.seeds, "seed"), seeds_needed(len(verdict.quality))
    if verdict.significant:
        return f"Its lead over every other optimiser is significant on {seeds}."
    if verdict.unobserved:
        return (
            f"Cannot tell whether that lead is real: {listed(verdict.unobserved)} ran out of "
            "budget before the deadline, so give a larger budget or an earlier deadline."
        )
    if verdict.seeds < needed:
        return f"Cannot tell whether that lead is real: {seeds} cannot show it, and {needed} could."
    return f"Cannot tell whether that lead is real: on {seeds} it could be chance."


def break_even(row: Any) -> str:
    """One row of ``break_even``."""
    ahead = f"{row.optimizer} is ahead of {row.baseline}"
    least, most = row.at_least_seconds, row.at_most_seconds
    closing = f"{row.setting} would close the bound"
    if row.outcome == "bound" and math.isinf(most):
        floor = f", except that it is not below {duration(least)}" if least else ""
        return f"Cannot tell when {ahead}{floor}: the baseline stopped too soon; {closing}."
    found = {"always": "at any evaluation time", "never": "at no evaluation time"}.get(
        row.outcome, f"above {duration(most)} an evaluation"
    )
    if row.outcome == "bound":
        found += f", and perhaps from {duration(least)}" if least else ", and perhaps below"
    end = f"; {closing}." if row.outcome == "bound" else "."
    low, high = row.low_seconds, row.high_seconds
    if row.seeds < seeds_needed(2) or (low == 0 and math.isinf(high)):
        seeds = counted(row.seeds, "seed")
        return f"Cannot tell when {ahead}: “{found}” could be chance on {seeds}{end}"
    if low == high and row.outcome != "above":
        return f"{ahead} {found}{end}"
    limits = f"{duration(low)} to {duration(high)}" if low else f"at most {duration(high)}"
    return f"{ahead} {found} (95% interval: {limits}){end}"


def warnings(results: Results) -> Iterator[str]:
    """What a reader must know before trusting the numbers."""
    statuses = results.runs["status"].value_counts()
    total = counted(len(results.runs), "run")
    waiting = statuses.get("running", 0) + statuses.get("pending", 0)
    if waiting and len(results.runs) > 1:
        yield f"Unfinished: {waiting:,} of {total}. They count only where no run has ended."
    if failed := statuses.get("failed", 0):
        yield f"Failed: {failed:,} of {total}. Each counts with what it had found, or as the worst."
    for name, runs in results.runs[results.runs["fallbacks"] > 0].groupby("optimizer"):
        trials = counted(runs["fallbacks"].sum(), "trial")
        cause = f" ({runs['fallback_cause'].iloc[0]})" if "fallback_cause" in runs else ""
        yield f"A random point stood in for {name} in {trials}{cause}."
    machines = results.sources["machine"].dropna().str.split(" + ", regex=False).explode().unique()
    if len(machines) > 1:
        yield (
            f"Runs were timed on different machines ({'; '.join(machines)}), so wall-clock, "
            "overhead and break-even mix their speeds. The sources table says which ran where."
        )
    wrong = results.calibration[results.calibration["overconfident"]]
    for optimizer, rows in wrong.groupby("optimizer", sort=False):
        shares = zip(rows["objective"], rows["coverage"], strict=True)
        where = listed(f"{objective} ({share:.0%})" for objective, share in shares)
        yield (
            f"The model of {optimizer} is confidently wrong: its 95% band held far too few "
            f"results on {where}. Try another kernel or warp."
        )
