"""usage: bolab tell DIR TRIAL VALUE
       bolab tell DIR TRIAL NAME=VALUE ...
       bolab tell DIR sheet=week1.xlsx

Record the value of a trial from bolab ask. VALUE is a number, or failed (or nan) for a trial that
gave none. Telling a trial again corrects it, and the journal keeps both values. The value
withdrawn takes back a trial that will never run, and gives its cost back.

NAME is a metric, as in yield=71 cost=2, or a parameter that was not run as asked.
sheet= records every filled row of a sheet from bolab ask.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from bolab.core.errors import InputError, blamed, notify, one_line
from bolab.core.problem import Problem
from bolab.core.records import Incumbent, Outcome
from bolab.core.space import Params
from bolab.tune.search import Search, open_to_tell
from bolab.tune.status import answer_lines, setting_line
from bolab.tune.tuner import Tuner


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, end="")
        return 0
    # Not argparse, which takes a value such as -1e-5 for an option.
    words = [word for word in argv if word != "--"]
    is_sheet = len(words) == 2 and words[1].startswith("sheet=")
    if not (is_sheet or (len(words) >= 3 and words[1].isdecimal())):
        raise InputError(
            "expected a folder, a trial's id and a value, as in: bolab tell DIR 3 0.9; "
            "or a sheet, as in: bolab tell DIR sheet=week1.xlsx"
        )
    search = open_to_tell(Path(words[0]).expanduser())
    if is_sheet:
        lines = _tell_sheet(search, Path(words[1].removeprefix("sheet=")).expanduser())
    elif [word.lower() for word in words[2:]] == ["withdrawn"]:
        Tuner._of(search).withdraw(int(words[1]))
        lines = [f"trial {words[1]}: withdrawn"]
    else:
        lines = [_tell_one(search, int(words[1]), words[2:])]
    for line in (*lines, *_answer(search)):
        print(one_line(line))
    return 0


def _tell_sheet(search: Search, path: Path) -> list[str]:
    from bolab.data.filled import read_filled  # pandas is slow to import
    from bolab.data.laboratory import search_mark

    assert search.folder is not None
    tuner, added, corrected = Tuner._of(search), [], None
    # One block, so that best.yaml costs one fit and all corrections cost one new history.
    with search.writing() as session:
        experiments, notes = read_filled(path, session.history, search_mark(search.folder))
        with session.run.correcting():
            for row, params, outcome, level, trial in experiments:
                changed = None if trial and params == trial.params else params
                if trial is None:
                    added.append(f"row {row} is now trial {session.history.next_id}")
                    session.add(params, outcome, level, not search.problem.space.contains(params))
                elif old := session.history.told.get(trial.id):
                    session.tell(trial.id, replace(outcome, seconds=old.outcome.seconds), changed)
                    corrected = trial
                else:
                    tuner.tell(trial, outcome, params=changed)
        if corrected:  # the search may be over now, or have another recommendation
            tuner._finished(corrected.id)
    advice = f"{path.name}: {', '.join(added)}. To correct such a row, give it that id"
    return [*notes, *[advice] * bool(added)]


def _tell_one(search: Search, number: int, words: list[str]) -> str:
    problem, history = search.problem, search.session.history
    earlier = history.told[number].outcome if number in history.told else None
    pairs = (word.rsplit("=", 1) for word in words if "=" in word)
    named = {_declared_name(problem, name): text for name, text in pairs}
    values = [word for word in words if "=" not in word]
    changed = {name: named.pop(name) for name in problem.space.names if name in named}
    outcome = _outcome(problem, values, named)
    asked = history.trials.get(number)
    params = asked.params | _setting(problem, changed) if asked and changed else None
    Tuner._of(search).tell(number, outcome, params=params)
    if params and (cause := problem.space.why_outside(params)):
        notify(f"trial {number} is outside the space ({cause}), so it is never the answer")
    correction = f" (corrected from {_spelt(problem, earlier)})" if earlier else ""
    others = ", ".join(name for name in outcome.metrics if name not in problem.metrics)
    kept = f"; kept as further results: {others}" if others else ""
    return f"trial {number}: {_spelt(problem, outcome)}{correction}{kept}"


def _declared_name(problem: Problem, name: str) -> str:
    """Any other name is a further result, so a misspelt parameter must not pass for one."""
    declared = [*problem.space.names, *problem.metrics]
    if name in declared:
        return name
    if same := [known for known in declared if known.casefold() == name.casefold()]:
        return same[0]
    if close := get_close_matches(name, problem.space.names, n=1, cutoff=0.8):
        raise InputError(f"{name} is no parameter; did you mean {close[0]}?")
    return name


def _outcome(problem: Problem, values: list[str], named: dict[str, str]) -> Outcome:
    example = " ".join(f"{name}=..." for name in problem.metrics)
    if len(values) + bool(named) != 1:
        raise InputError(f"expected one value, or each metric by its name, as in {example}")
    numbers = {name: _number(text) for name, text in named.items()}
    numbers = numbers or {problem.metric: _number(values[0])}
    if any(math.isnan(numbers.get(name, 0.0)) for name in problem.metrics):
        return Outcome(None, "failed", "it was reported as failed")
    if absent := [name for name in problem.metrics if name not in numbers]:
        raise InputError(f"{absent[0]} is missing; give each metric by its name, as in {example}")
    return problem.outcome(numbers if named else numbers[problem.metric])


def _number(text: str) -> float:
    """NaN for a failure."""
    try:
        number = math.nan if text.lower() in ("failed", "none", "null") else float(text)
    except ValueError:
        raise InputError(
            f"expected a number such as 0.9 or -1e-3, or failed; got {text!r}"
        ) from None
    return number if math.isfinite(number) else math.nan


def _setting(problem: Problem, texts: dict[str, str]) -> Params:
    from bolab.data.sheet import cell_value

    params = {}
    for name, text in texts.items():
        number = math.nan
        with suppress(ValueError):
            number = float(text)
        with blamed(name):
            params[name] = cell_value(problem.space.parameters[name], text, number, bounded=False)
    return params


def _spelt(problem: Problem, of: Outcome | Incumbent) -> str:
    if isinstance(of, Outcome) and of.failed:
        return "failed"
    if len(problem.metrics) == 1:
        return repr(of.value)
    return " ".join(f"{name}={problem.measured(of, name):.6g}" for name in problem.metrics)


def _answer(search: Search) -> Iterator[str]:
    problem, best = search.problem, search.recommended()
    if best and not problem.other_goals:
        numbers = _spelt(problem, best) if problem.metrics[1:] else f"{best.value:.6g}"
        yield f"best so far: {numbers}, in trial {best.trial}, with {setting_line(problem, best)}"
    else:
        yield from answer_lines(search, best)
