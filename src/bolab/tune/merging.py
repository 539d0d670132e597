"""Earlier results merged into a search, so that each experiment counts once.

A row is the same experiment as a trial if their settings agree to the digits that the file shows.
It is then known already, or gives a waiting trial its result, or corrects what the file said.
Where it could as well be a repeat as a correction, the user is asked.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.polynomial import Polynomial

from bolab.config.task import rows_for_run
from bolab.core.errors import InputError, notify
from bolab.core.parameters import Array, Range
from bolab.core.problem import Problem
from bolab.core.records import HISTORY, Outcome, Result, Trial
from bolab.core.space import Params, spell_setting
from bolab.data.history import Earlier, Row
from bolab.runtime.session import Session
from bolab.store.run import Task

#: In a column of fewer numbers, 0.1 may be exact, so it is no rounding of 0.13 ...
_FEW = 10
#: ... but only of what lies within this share of its size.
_CLOSE = 0.02
#: A result that its own file changes by more than this share was edited, not rounded.
_EDIT = 0.005
_CORRECTIONS_SHOWN = 10
#: How a row resembles a trial: in both setting and result, exactly or when rounded, or in one.
_Likeness = Literal["equal", "rounded", "same setting", "same result"]


@contextmanager
def _in_bulk(session: Session) -> Iterator[None]:
    """Many results at once: one sync of the journal, with the next trial, and one new history."""
    with ExitStack() as stack:
        if journal := session.journal:
            stack.callback(setattr, journal, "durable", journal.durable)
            journal.durable = False
        stack.enter_context(session.run.correcting())
        yield


def add_history(
    session: Session, earlier: Earlier, seen_before: bool = False, task: Task | None = None
) -> None:
    """Add the rows that the search lacks, and say what was done.

    If this file was ``seen_before``, as the search's last history, it may correct the earlier
    results that do not record which file they came from. Today's ``task`` is None unless its
    files were looked at.
    """
    code = task.codes[0] if task and not session.header.objective else None
    rows, note = rows_for_run(earlier, session.header, examine=bool(task), code=code)
    if session.history.next_id:  # in a new search, each experiment keeps its number
        rows = [row._replace(id=None) for row in rows]
    rows = _with_corrections(session, rows)
    valued = [row for row in rows if row.has_value or earlier.run is None]
    with _in_bulk(session):
        notes = _merge(session, valued, str(earlier.path), seen_before)
        others = [row for row in rows if earlier.run and not row.has_value]
        if added := _add_valueless(session, others):
            notes.append(f"{added:,} failed or partly measured, and added too")
    for line in filter(None, [note, *notes]):
        notify(f"history: {line}")


def _with_corrections(session: Session, rows: list[Row]) -> list[Row]:
    """A row that is still as it was read does not undo a correction that was told since."""
    problem, told = session.header.problem, session.history.told
    if not session.run.as_read:
        return rows

    def identity(params: Params, outcome: Outcome) -> object:
        numbers = [problem.measured(outcome, name) for name in problem.metrics]
        return problem.space.key(params), repr(numbers)

    places = {identity(row.params, row.outcome): place for place, row in enumerate(rows)}
    current: dict[int, Row] = dict(enumerate(rows))
    for number, old in session.run.as_read.items():
        new, stale = told.get(number), identity(old.trial.params, old.outcome)
        if new and stale in places and identity(new.trial.params, new.outcome) not in places:
            row = current.pop(place := places.pop(stale))
            if not new.outcome.failed:
                current[place] = row._replace(params=new.trial.params, outcome=new.outcome)
    return [current[place] for place in sorted(current)]


def _add_valueless(session: Session, rows: list[Row]) -> int:
    """Add a folder's failed and partial results that the search lacks, and count them."""
    space, before = session.header.problem.space, len(session.history.results)
    known = Counter((r.trial.key, r.outcome.status) for r in session.history.results)
    for row in rows:
        known[identity := (space.key(row.params), row.outcome.status)] -= 1
        if known[identity] < 0:
            session.add(*row)
    return len(session.history.results) - before


def add_pending(session: Session, earlier: Earlier, folder: Path | None) -> None:
    """Experiments that were under way in the earlier search now wait for their values here."""
    history, space = session.history, session.header.problem.space
    known, numbers = {trial.key for trial in history.trials.values()}, []
    is_new = all(trial.imported for trial in history.trials.values())
    for old in earlier.pending:
        if (key := space.key(old.params)) not in known:
            number = old.id if is_new and old.id not in history.trials else history.next_id
            fidelity = old.fidelity or history.problem.full_fidelity
            trial = Trial(number, old.params, fidelity, key, HISTORY, history.cost(key, fidelity))
            session.record(replace(trial, outside=not space.contains(old.params)))
            numbers.append(str(number))
    if numbers:
        ask = shlex.join(["bolab", "ask", str(folder), "--pending", "sheet=pending.xlsx"])
        sheet = f"; for a sheet of them: {ask}" if folder else ""
        notify(f"history: still waiting for a value here: trial {', '.join(numbers)}{sheet}")


def _merge(session: Session, rows: list[Row], source: str, seen_before: bool) -> list[str]:
    """Record each row as a new result, a waiting trial's, or a correction. Returns notes on that.

    A row of another task gives no value to a trial of today's.
    """
    problem, history = session.header.problem, session.history

    def is_from_source(result: Result) -> bool:
        if (recorded := result.outcome.source) is None:
            return seen_before and result.trial.imported
        # The project may have been moved or copied since.
        namesake = Path(recorded).name == Path(source).name
        return recorded == source or (namesake and seen_before)

    results = [r for r in history.results if not r.outcome.failed]
    trials = [result.trial for result in results] + list(history.pending.values())
    matcher = _Matcher(problem, rows, trials, [result.outcome for result in results])
    of_this_file = {place for place, result in enumerate(results) if is_from_source(result)}
    # Each of these maps a row's place to its trial's, and takes both out of later pairings.
    known = matcher.pair(range(len(results)), "equal")
    rounded = matcher.pair(range(len(results)), "rounded")
    closed = matcher.pair(range(len(results), len(trials)), "same setting")
    corrected = {r: t for r, t in rounded.items() if t in of_this_file and matcher.was_edited(r, t)}
    revalued = matcher.pair(of_this_file, "same setting")
    # New results at the old settings may be repeats, of which a few give the old result by chance.
    kept = of_this_file & {*known.values(), *rounded.values()}
    if len(revalued) > len(kept) and not matcher.is_converted(revalued):
        advice = "for repeats, give the file a name that was not used before"
        raise _correction_or_repeat(source, rows, results, revalued, advice)
    moved = matcher.pair(of_this_file, "same result") if kept else {}
    corrected |= revalued | moved
    if doubtful := _edits_in_a_copy(matcher, results, known | rounded, of_this_file):
        advice = "for other experiments, delete the file's rows that the search has already"
        raise _correction_or_repeat(source, rows, results, doubtful, advice)
    matched = known | rounded | closed | corrected

    notes = []
    for place in [*closed, *corrected]:
        if rows[place].code and not trials[matched[place]].other_task:
            for pairs in (matched, closed, corrected):
                pairs.pop(place, None)
    for place, row in enumerate(rows):
        outcome = replace(row.outcome, source=source)
        if place in closed or place in corrected:
            session.tell(trials[matched[place]].id, outcome, row.params if place in moved else None)
        elif place not in matched:
            session.add(*row._replace(outcome=outcome))
    for place, old in list(corrected.items())[:_CORRECTIONS_SHOWN]:
        change = f"from {results[old].outcome.value} to {rows[place].outcome.value}"
        if place in moved:
            before, after = (spell_setting(each.params) for each in (trials[old], rows[place]))
            change = f"from {before} to {after}"
        notes.append(f"trial {trials[old].id} is corrected {change}")
    if gone := of_this_file - set(matched.values()):
        numbers = ", ".join(str(trials[place].id) for place in sorted(gone)[:_CORRECTIONS_SHOWN])
        notes.append(f"{len(gone):,} no longer in the file stay in the search (trial {numbers})")
    counts = [f"{len(rows) - len(matched):,} added"]
    counts += [f"{len(closed):,} told to trials that waited"] * bool(closed)
    counts += [f"{len(matched) - len(closed):,} already in the search"]
    return [*notes, ", ".join(counts)]


def _edits_in_a_copy(
    matcher: "_Matcher", results: list[Result], same: dict[int, int], of_this_file: set[int]
) -> dict[int, int]:
    """A file with half of an earlier file's rows is its copy, so a similar row may be an edit."""
    sources = [result.outcome.source for result in results]
    whole, kept = Counter(sources), Counter(sources[place] for place in same.values())
    copied = {name for name, count in kept.items() if name and 2 * count >= whole[name]}
    places = {place for place, name in enumerate(sources) if name in copied} - of_this_file
    return matcher.pair(places, "same setting") | matcher.pair(places, "same result")


def _correction_or_repeat(
    source: str, rows: list[Row], results: list[Result], pairs: dict[int, int], advice: str
) -> InputError:
    row, old = rows[min(pairs)], results[pairs[min(pairs)]]
    new_setting, old_setting = spell_setting(row.params), spell_setting(old.trial.params)
    return InputError(
        f"history: {source} has {row.outcome.value} at {new_setting}, which may correct "
        f"trial {old.trial.id} ({old.outcome.value} at {old_setting}) or be another "
        f"experiment. Nothing was added: for a correction, first run `bolab tell` for that "
        f"trial, or for many with a sheet that has their ids; {advice}"
    )


class _Matcher:
    """Pairs rows with trials, each at most once. The first trials have ``outcomes``."""

    def __init__(
        self, problem: Problem, rows: list[Row], trials: list[Trial], outcomes: list[Outcome]
    ) -> None:
        space = problem.space
        floats = [n for n, p in space.free.items() if isinstance(p, Range) and p.type == "float"]
        exact = [name for name in space.names if name not in floats]

        def group(of: Row | Trial) -> object:
            values = [of.params.get(name) for name in exact]
            return repr(values), of.fidelity or problem.full_fidelity

        def numbers(settings: Sequence[Row | Trial], results: Sequence[Outcome]) -> Array:
            """``(m, floats + metrics)``, with 0 for what is inactive or not known yet."""
            table = np.zeros((len(settings), len(floats) + len(problem.metrics)))
            for column, name in enumerate(floats):
                table[:, column] = [each.params.get(name, 0.0) for each in settings]
            for column, name in enumerate(problem.metrics, len(floats)):
                table[: len(results), column] = [problem.measured(o, name) for o in results]
            return np.nan_to_num(table)

        self._floats = len(floats)
        self._row_groups, self._trial_groups = list(map(group, rows)), list(map(group, trials))
        self._rows = numbers(rows, [row.outcome for row in rows])
        self._trials = numbers(trials, outcomes)
        self._free_rows, self._free_trials = set(range(len(rows))), set(range(len(trials)))

    def pair(self, candidates: Iterable[int], by: _Likeness) -> dict[int, int]:
        """The places of unpaired rows, each with that of an unpaired trial among ``candidates``."""
        any_setting = by == "same result"
        groups: dict[object, list[int]] = defaultdict(list)
        for place in sorted(self._free_trials.intersection(candidates)):
            groups[any_setting or self._trial_groups[place]].append(place)
        waiting: dict[object, list[int]] = defaultdict(list)
        for row in sorted(self._free_rows):
            waiting[any_setting or self._row_groups[row]].append(row)
        pairs: dict[int, int] = {}
        for group in groups.keys() & waiting.keys():
            if by in ("equal", "same result"):
                pairs |= self._equal(waiting[group], groups[group], self._floats * any_setting)
            else:
                width = None if by == "rounded" else self._floats
                pairs |= self._nearest(waiting[group], groups[group], width)
        self._free_rows -= pairs.keys()
        self._free_trials -= set(pairs.values())
        return dict(sorted(pairs.items()))

    def _equal(self, rows: list[int], trials: list[int], first: int) -> dict[int, int]:
        places = defaultdict(list)
        for trial in reversed(trials):
            places[self._trials[trial, first:].tobytes()].append(trial)
        found = ((row, places[self._rows[row, first:].tobytes()]) for row in rows)
        return {row: same.pop() for row, same in found if same}

    def _nearest(self, rows: list[int], trials: list[int], width: int | None) -> dict[int, int]:
        if width == 0:
            return dict(zip(rows, trials, strict=False))
        (row_slack, trial_slack), pairs = self._slack, {}
        # Sorted on the column that tells most, a row is compared with its neighbours alone.
        axis = np.argmax([len(np.unique(column)) for column in self._rows[rows, :width].T])
        order = np.array(trials)[np.argsort(self._trials[trials, axis], kind="stable")]
        keys, free = self._trials[order, axis], np.ones(len(order), bool)
        reaches = np.maximum(row_slack[rows, axis], trial_slack[order, axis].max())
        starts = np.searchsorted(keys, self._rows[rows, axis] - reaches)
        ends = np.searchsorted(keys, self._rows[rows, axis] + reaches, "right")
        for row, start, end in zip(rows, starts, ends, strict=True):
            if len(near := start + np.flatnonzero(free[start:end])):
                gaps = np.abs(self._trials[order[near], :width] - self._rows[row, :width])
                slack = np.maximum(row_slack[row, :width], trial_slack[order[near], :width])
                distances = (gaps / slack).max(axis=1)
                if distances.min() <= 1:
                    free[best := near[distances.argmin()]] = False
                    pairs[row] = int(order[best])
        return pairs

    @cached_property
    def _slack(self) -> tuple[Array, Array]:
        return _rounding(self._rows), _rounding(self._trials, least_digits=3)

    def was_edited(self, row: int, trial: int) -> bool:
        """Whether the results of a pair differ by more than the file's rounding of the old ones."""
        new, old = self._rows[row, self._floats :], self._trials[trial, self._floats :]
        slack = self._slack[0][row, self._floats :]
        few = [len(np.unique(column[:100])) < _FEW for column in self._rows.T[self._floats :]]
        return bool(
            (np.abs(new - old) > np.where(few, np.minimum(slack, _EDIT * abs(old)), slack)).any()
        )

    def is_converted(self, pairs: dict[int, int]) -> bool:
        """Whether many results changed by one exact factor and offset, as no repeats would."""
        new = self._rows[list(pairs), self._floats :]
        old = self._trials[list(pairs.values()), self._floats :]
        return all(
            len(np.unique(before)) >= _FEW
            and np.allclose(
                Polynomial.fit(before, after, 1)(before), after, 0, 1e-9 * np.ptp(after)
            )
            for before, after in zip(old.T, new.T, strict=True)
            if (before != after).any()
        )


def _rounding(table: Array, least_digits: int = 1) -> Array:
    """How far each number may be from the one that it was rounded from.

    A column is saved with so many decimals, or so many digits; its longest numbers show how many.
    One with fewer than ``least_digits`` is taken as exact.
    """
    slack = np.abs(table) * 1e-12 + 1e-300
    for column, numbers in enumerate(table.T):
        distinct = np.unique(numbers[np.isfinite(numbers) & (numbers != 0)])
        sample = distinct[:: max(len(distinct) // 200, 1)].tolist()
        spelt = [Decimal(repr(number)).normalize().as_tuple() for number in sample]
        if (digits := max((len(each.digits) for each in spelt), default=0)) < least_digits:
            continue
        last_decimal = min(0, *(int(each.exponent) for each in spelt))
        last_digit = np.floor(np.log10(np.abs(numbers).clip(1e-300))) - digits + 1
        half = 0.5000001 * 10.0 ** np.maximum(last_digit, last_decimal)
        if len(distinct) < _FEW:
            half = np.minimum(half, _CLOSE * np.abs(numbers))
        slack[:, column] += half
    return slack
