"""A study's findings in plain words, the same in the terminal and on the page."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from bolab.analysis.ranking import CANNOT_TELL, Finding, Standing, Verdict
from bolab.analysis.statistics import ALPHA, median, seeds_needed
from bolab.analysis.traces import Cohort
from bolab.report.words import better, counted, digits_to_part, duration, listed, number

#: A verdict names at most so many of the rivals on either side.
_NAMED = 3


def terms(verdict: Verdict) -> str:
    """When the optimisers are compared, as the start of a sentence."""
    if verdict.max_time:
        return "Within max_time"
    if verdict.deadline_seconds is None:
        spent = counted(round(verdict.budget, 2), "evaluation") if verdict.budget else ""
        return f"After {spent}" if spent else "So far"
    price = "the recorded evaluation times"
    if verdict.eval_seconds is not None:
        price = f"{duration(verdict.eval_seconds)} an evaluation"
    return f"At {price} and a deadline of {duration(verdict.deadline_seconds)}"


def line(standing: Standing) -> str:
    """All that the terminal says of an objective."""
    when = terms(standing.verdict)
    return f"{standing.cohort.objective}, {when[0].lower()}{when[1:]}: {answer(standing)}"


def answer(standing: Standing) -> str:
    """Who leads and how sure that is, and then the figures behind it."""
    verdict, finding = standing.verdict, standing.finding
    if len(verdict.quality) == 1 and finding.first:
        ((name, value),) = verdict.quality.items()
        reached = "has no result on most seeds" if value is None else f"reaches {number(value)}"
        return f"{name} {reached} ({metric(verdict)}).{_nearest_miss(standing)}"
    evidence = _evidence(standing) if finding.first else ""
    return f"{headline(finding, standing)}{evidence}{_nearest_miss(standing)}"


def headline(finding: Finding, standing: Standing) -> str:
    """The finding at any budget or deadline; ``standing`` gives only the design of the study."""
    if not finding.first:
        limited = (problem := standing.cohort.problem) and problem.limits
        return f"No optimiser has a {'feasible ' if limited else ''}result."
    if len(standing.ranks) == 1:
        return f"{finding.leader} has no rival."
    if finding.significant:
        return f"{finding.leader} wins."
    lead = f"{finding.leader} is ahead"
    if not finding.leader:
        lead = f"{listed(finding.first)} share the first rank"
    late = finding.unobserved
    cut = f" The budget of {listed(late)} ran out before the deadline." if late else ""
    seeds, needed = standing.verdict.seeds, seeds_needed(len(standing.pairs))
    if finding.leader and seeds < needed and not (finding.beaten or finding.better):
        return f"Cannot tell: {lead}, but a winner needs {needed} shared seeds, not {seeds}.{cut}"
    if standing.verdict.reference:
        outcomes = {
            "beats": finding.beaten,
            "loses to": finding.better,
            "cannot be told from": finding.undecided,
        }
        told = "; ".join(f"{verb} {listed(names)}" for verb, names in outcomes.items() if names)
        return f"No winner: {lead}. The reference, {finding.subject}, {told}.{cut}"
    if finding.beaten:
        doubted = "the rest" if len(finding.undecided) > _NAMED else listed(finding.undecided)
        lead += f" and beats {listed(finding.beaten, _NAMED)}, but its lead over {doubted}"
    elif finding.leader:
        lead += ", but its lead"
    return f"Cannot tell: {lead}{' could be chance' if finding.leader else ''}.{cut}"


def metric(verdict: Verdict) -> str:
    return f"{verdict.metric}, {better(verdict.direction)}"


def _evidence(standing: Standing) -> str:
    """The first in rank against the second."""
    verdict = standing.verdict
    (first, ours), (second, theirs), *_ = verdict.quality.items()
    digits = digits_to_part([ours, theirs])
    shown = ("no result" if value is None else number(value, digits) for value in (ours, theirs))
    medians = f"median {verdict.metric} {' against '.join(shown)}, {better(verdict.direction)}"
    if not len(gained := standing.gains(first, second)):
        return f" {first} and {second} share no seed ({medians})."
    record = f"better than {second} on {sum(gained > 0)} of {counted(len(gained), 'seed')}"
    if not gained.any():
        return f" {first} and {second} are equal on every seed ({medians})."
    if level := sum(gained == 0):
        record += f", and level on {level}"
    text = f" {'It' if standing.finding.significant else first} is {record} ({medians})."
    behind = ours is not None and theirs is not None and standing.cohort.sign * (ours - theirs) > 0
    if behind and standing.finding.leader:
        gain = median(gained)
        why = f"its median gain is {number(gain, 2)}" if 0 < gain < math.inf else "it wins more"
        text += f" It ranks first because runs are compared within a seed, where {why}."
    return text


def _nearest_miss(standing: Standing) -> str:
    runs = [trace.run for trace in standing.cohort.traces]
    if not (missed := [run for run in runs if isinstance(run.nearest_miss, str)]):
        return ""
    run = min(missed, key=lambda run: run.excess)
    return (
        f" No trial was feasible in {len(missed):,} of "
        f"{counted(len(runs), 'run')}, and such runs rank last. The nearest miss was by "
        f"{run.optimizer} on seed {run.seed}: {run.nearest_miss}."
    )


def measure(standing: Standing) -> str:
    """What is compared on an objective."""
    verdict, problem = standing.verdict, standing.cohort.problem
    text = f"Each run's best {verdict.metric}"
    points = (trace.run.reference_point for trace in standing.cohort.traces)
    if problem and (stored := next((p for p in points if isinstance(p, str)), None)):
        goals = listed(f"{goal.metric} ({better(goal.direction)})" for goal in problem.goals)
        point = ", ".join(f"{name} = {number(x)}" for name, x in json.loads(stored).items())
        text = f"The hypervolume of each run's front over {goals}, up to the point {point}"
    if problem and problem.limits:
        text += f", among trials with {listed(problem.limits)}"
    return f"{text}; {better(verdict.direction)}."


def across(overall: pd.DataFrame) -> str:
    """Who has the best mean rank, and whom it beats by Friedman's and Nemenyi's tests."""
    best, names, ranks = overall.iloc[0], overall["optimizer"], overall["mean_rank"]
    first = names[ranks == best["mean_rank"]]
    verb, they = ("has", "Its") if len(first) == 1 else ("share", "Their")
    text = f"Across {counted(best['objectives'], 'objective')}, {listed(first)} {verb} the best "
    differ = best["friedman_p"] < ALPHA
    beaten = names[differ & (ranks - best["mean_rank"] > best["critical_difference"])]
    if len(first) == len(names):
        return f"{text}mean rank."
    if beaten.empty:
        return f"{text}mean rank, but that lead could be chance."
    rest = "" if len(beaten) + len(first) == len(names) else "; over the rest it could be chance"
    return f"{text}mean rank. {they} lead over {listed(beaten)} is significant{rest}."


def break_evens(rows: Sequence[Any]) -> Iterator[str]:
    """Of one objective's rows of ``break_even``; a model's undecided pairs share a sentence."""
    undecided: dict[str, list[str]] = {}
    for row in rows:
        if row.verdict == CANNOT_TELL:
            undecided.setdefault(row.optimizer, []).append(row.baseline)
        elif pd.notna(row.verdict):
            yield _break_even(row)
    for model, baselines in undecided.items():
        rivals = listed(baselines, word="or")
        yield f"Cannot tell whether {model} is better than {rivals}, so no break-even is given."


def _break_even(row: Any) -> str:
    model, baseline = row.optimizer, row.baseline
    if row.verdict == baseline:
        return f"{baseline} beats {model} even when overhead is not counted."
    pays = f"{model} is worth its overhead against {baseline}"
    least, most = row.at_least_seconds, row.at_most_seconds
    if row.outcome == "always":
        found = f"{pays} however fast an evaluation is"
    elif math.isinf(least):
        return f"{model} beats {baseline} at the common budget, but not at the end of its own."
    elif math.isinf(most):
        found = f"Cannot tell from which evaluation time {pays}"
    else:
        found = f"{pays} when an evaluation takes over {duration(most)}"
    if row.outcome == "bound":
        less = f"as low as {duration(least)}" if least else "near zero"
        return (
            f"{found}. The break-even may be {less}: {baseline} ran out of budget before {model} "
            f"had finished. Run again with {row.setting} to measure it."
        )
    low, high = row.low_seconds, row.high_seconds
    if low == high or math.isnan(low):
        return f"{found}."
    ends = [f"over {duration(low)}"] * (low > 0) + [f"under {duration(high)}"] * (high < math.inf)
    if not ends:
        return f"{found}, but the seeds differ too much to be sure of that."
    return f"{found}. With 95% confidence, the break-even is {' and '.join(ends)}."


def _untimed(cohorts: Sequence[Cohort]) -> list[str]:
    return list(dict.fromkeys(n for c in cohorts for n in c.runs if n not in c.timed.runs))


def elsewhere(cohorts: Sequence[Cohort]) -> str:
    """The caveat for results that bolab did not measure; empty if there are none."""
    if not (names := _untimed(cohorts)):
        return ""
    return (
        f"Run elsewhere: {listed(names)}. Its values and their signs are taken as given, each as "
        "one full evaluation, and paired by seed."
    )


def disturbed_clock(runs: pd.DataFrame) -> list[str]:
    """A warning if an optimiser's overhead passes its processor time by a quarter and a second."""
    times = runs.reindex(columns=["optimizer", "overhead_seconds", "overhead_cpu_seconds"]).dropna()
    slowed = [
        f"{name} ({duration(wall)} against {duration(cpu)})"
        for name, wall, cpu in times.groupby("optimizer").sum().itertuples()
        if wall > max(1.25 * cpu, cpu + 1)
    ]
    if not slowed:
        return []
    return [
        "The clock was disturbed by load, or an optimiser waited: overhead is well above CPU time "
        f"for {listed(slowed)}. Times and break-evens are inflated; results by cost are not. "
        "To time it again, use a quiet machine, fewer jobs= and another output=."
    ]


def methods(table: pd.DataFrame) -> list[tuple[str, str]]:
    """A heading and a paragraph for each row of ``Results.methods``."""
    varies, found = table["optimizer"].duplicated(keep=False), []
    for row, is_one_of_several in zip(table.to_dict("records"), varies, strict=True):
        where = f", in {counted(row['runs'], 'run')} on {listed(row['objectives'])}"
        found.append((row["optimizer"] + where * is_one_of_several, row["method"]))
    return found


def warnings(
    runs: pd.DataFrame,
    sources: pd.DataFrame,
    calibration: pd.DataFrame,
    cohorts: Sequence[Cohort],
    is_timed: bool,
) -> Iterator[str]:
    """What a reader must know before trusting the numbers."""
    statuses = runs["status"].value_counts()
    total = counted(len(runs), "run")
    waiting = statuses.get("running", 0) + statuses.get("pending", 0)
    if waiting and len(runs) > 1:
        left = "They are left out, except on an objective where no run has ended."
        yield f"Unfinished: {waiting:,} of {total}. {left}"
    if failed := statuses.get("failed", 0):
        yield f"Failed: {failed:,} of {total}. Each counts with what it had found, or as the worst."
    for name, rows in runs[runs["fallbacks"] > 0].groupby("optimizer"):
        trials = counted(rows["fallbacks"].sum(), "trial")
        cause = f" ({rows['fallback_cause'].iloc[0]})" if "fallback_cause" in rows else ""
        yield f"A random point stood in for {name} in {trials}{cause}."
    if untimed := _untimed(cohorts):
        left = "every comparison by the clock" + (", such as this one" if is_timed else "")
        yield f"{elsewhere(cohorts)} It has no clock, so it is left out of {left}."
        for cohort in () if is_timed else cohorts:
            if cohort.timed.traces and cohort.budget < cohort.timed.budget:
                short = min(
                    (t.run for t in cohort.traces if not t.is_timed), key=lambda r: r.budget
                )
                yield (
                    f"On {cohort.objective}, seed {short.seed} of {short.optimizer} has only "
                    f"{counted(int(short.budget), 'trial')}, so all are compared there, and not "
                    f"after {cohort.timed.budget:g} evaluations."
                )
        theirs = runs[runs["optimizer"].isin(untimed)]
        signs = theirs["direction"].map({"minimize": 1.0, "maximize": -1.0})
        gain = signs * (theirs["optimum"] - theirs["quality"])
        # The margin is for a value that was rounded.
        for name, rows in theirs[gain > 1e-3 * theirs["optimum"].abs() + 1e-9].groupby("optimizer"):
            yield (
                f"{name} is better than the best known value of "
                f"{listed(rows['objective'].unique())}. Check the sign of its values, and that "
                "they are of the same function, without noise."
            )
    machines = sources["machine"].dropna().str.split(" + ", regex=False).explode().unique()
    if len(machines) > 1:
        yield (
            f"Runs were timed on different machines ({'; '.join(machines)}), so wall-clock, "
            "overhead and break-even mix their speeds. The sources table says which ran where."
        )
    modelled = sources[sources["optimizer"].isin(runs.loc[runs["model_based"], "optimizer"])]
    for name, rows in modelled.dropna(subset="release").groupby("optimizer", sort=False):
        if len(releases := sorted(set(" + ".join(rows["release"]).split(" + ")))) > 1:
            yield (
                f"The trials of {name} were chosen by bolab {listed(releases)}, whose algorithms "
                "may differ, so its results are not those of one method. The sources table says "
                "which release chose which run's trials."
            )
    wrong = calibration[calibration["overconfident"]]
    for optimizer, rows in wrong.groupby("optimizer", sort=False):
        shares = zip(rows["objective"], rows["coverage"], strict=True)
        where = listed(f"{objective} ({share:.0%})" for objective, share in shares)
        when = "by the deadline " if is_timed else ""
        yield (
            f"The model of {optimizer} is confidently wrong: its 95% band held far too few "
            f"results {when}on {where}. Try another kernel or warp."
        )
