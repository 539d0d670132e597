"""What a finished search has to say."""

from collections.abc import Iterator

from bolab.core.clock import format_duration
from bolab.core.history import History
from bolab.core.parameters import Range
from bolab.core.records import FALLBACK, Incumbent
from bolab.core.space import Space
from bolab.store.run import Run
from bolab.study.best import setting_line

#: A float within this share of its range from a bound lies on it.
_MARGIN = 0.01

WHY_STOPPED = {
    "budget": "the budget is used up; a larger budget= goes on",
    "exhausted": "every setting that the optimiser can offer has been tried",
    "max_time": "max_time has passed; a longer max_time= goes on",
}


def conclusion(run: Run) -> Iterator[str]:
    history, problem = run.history, run.history.problem
    own = [result for result in history.results if result.trial.cost]
    counts = {
        "trials": len(own),
        "failed": sum(result.outcome.status != "ok" for result in own),
        "drawn at random after a failed model step": sum(r.trial.origin == FALLBACK for r in own),
        "earlier results": len(history.results) - len(own),
    }
    tally = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    if run.ending:
        yield f"Stopped ({tally or 'no trial'}): {WHY_STOPPED[run.ending.reason]}."
    if best := history.best:
        yield f"Best {problem.metric}: {best.value:.6g}, in trial {best.trial}, with"
        yield setting_line(problem, best)
        if problem.fidelity and best.fidelity != problem.full_fidelity:
            yield f"No setting has a value at {problem.fidelity.name}={problem.full_fidelity}."
        yield from _bound_notes(problem.space, best)
    if run.ending and run.ending.recommended is not None:
        pick = history.trials[run.ending.recommended]
        yield f"Allowing for noise, the model recommends trial {pick.id}, with"
        yield setting_line(problem, pick)
    yield from _time_note(history)


def _bound_notes(space: Space, best: Incumbent) -> Iterator[str]:
    for name, parameter in space.free.items():
        if name not in best.params or (parameter.type == "categorical" or parameter.size <= 2):
            continue
        value, low, high = best.params[name], parameter.decode(0.0), parameter.decode(1.0)
        unit, near = parameter.encode(value), isinstance(parameter, Range)
        for side, bound, gap in (("lower", low, unit), ("upper", high, 1 - unit)):
            if value == bound or (near and gap <= _MARGIN):
                advice = "a wider range may do better"
                yield f"The best {name} lies on its {side} bound, {bound}; {advice}."


def _time_note(history: History) -> Iterator[str]:
    evaluating = sum(r.outcome.seconds or 0.0 for r in history.results if r.trial.cost)
    if overhead := sum(trial.overhead for trial in history.trials.values()):
        ratio = evaluating / overhead
        yield (
            f"Evaluation took {format_duration(evaluating)} and the optimiser's overhead "
            f"{format_duration(overhead)}: a ratio of {float(f'{ratio:.3g}'):,.12g} to 1."
        )
