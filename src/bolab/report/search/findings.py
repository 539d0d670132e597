"""A search's advice, and how its parameters act, in sentences. All come from one fit of its GP."""

from collections.abc import Callable, Iterator, Sequence
from decimal import ROUND_DOWN, Context
from functools import cached_property
from typing import Any

from bolab.core.clock import format_duration
from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.noise import shows_noise
from bolab.core.parameters import Choice, Parameter, Range
from bolab.core.records import Incumbent
from bolab.insight.advice import Advice, forecast
from bolab.insight.effects import (
    CANNOT_TELL,
    MATTERS,
    Effect,
    Slice,
    effects,
    is_explained,
    slice_along,
)
from bolab.insight.samples import sample
from bolab.report.words import listed, number, shown
from bolab.searchers.gp.belief import Belief, fit_belief
from bolab.searchers.gp.related import agreements

#: The closing advice is for so many more full evaluations.
_MORE = 15
#: Importance needs so many results, and at most so many parameters.
_FEWEST, _MOST_PARAMETERS = 5, 50
#: Unexplained results are called noise from so many on, and from three for each parameter.
_ENOUGH_FOR_NOISE = 10
#: A float within this share of its range from an end lies at that end.
_MARGIN = 0.01
#: A gain is negligible below these shares of both the search's progress and the best value.
_OF_PROGRESS, _OF_VALUE = 0.005, 0.001
#: A related search agrees if, from so many results on, its correlation is so many standard errors
#: above 0. So many are named for each verdict.
_FEWEST_TO_AGREE, _AGREED, _NAMED = 3, 1.28, 20


class Findings:
    """Of several goals, the first counts."""

    def __init__(self, history: History, answer: Incumbent | None) -> None:
        self._history, self._answer, self._problem = history, answer, history.problem
        self._space, self._sample = history.problem.space, sample(history)
        self._results = [
            result
            for result in history.results
            if result.outcome.value is not None and not result.trial.advisory
        ]

    @cached_property
    def belief(self) -> Belief | None:
        return fit_belief(self._sample)

    @cached_property
    def effects(self) -> list[Effect]:
        """The most important first; none if the results are too few or all alike."""
        belief = self.belief if self._space.dim <= _MOST_PARAMETERS else None
        if not belief or len(belief.targets) < _FEWEST:
            return []
        return effects(self._sample, belief, self._is_explained)

    @cached_property
    def _is_explained(self) -> bool:
        return bool(self.belief and is_explained(self._sample, self.belief))

    def is_decided(self, name: str) -> bool:
        """Whether a parameter is known to matter, or to have little effect."""
        return any(e.parameter == name and e.verdict != CANNOT_TELL for e in self.effects)

    def slice(self, name: str) -> Slice | None:
        """Through the answer or, for a parameter that it leaves out, the best trial that has it."""
        if not (self.belief and self.effects):
            return None
        ranked = sorted(self._results, key=lambda r: self._problem.losses(r.outcome)[0])
        around = [self._answer.params if self._answer else {}, *(r.trial.params for r in ranked)]
        centre = next((params for params in around if name in params), None)
        return slice_along(self._space, self.belief, name, centre) if centre else None

    @cached_property
    def is_noise(self) -> bool:
        """Whether the parameters explain nothing of the results. Repeats that agree say no."""
        if len(self._results) < max(_ENOUGH_FOR_NOISE, 3 * self._space.dim) or not self.belief:
            return False
        return not (shows_noise(self._history) is False or self._is_explained)

    @cached_property
    def related(self) -> list[str]:
        """Which related searches agreed with today's results, and which were set aside."""
        found = sorted(agreements(self._history), key=lambda each: -each.correlation)
        if not found:
            return []
        count = found[0].results
        if count < _FEWEST_TO_AGREE:
            names = listed(each.name for each in found)
            return [f"Too few results to tell whether today's task agrees with {names}."]
        is_modelled = any(trial.prediction for trial in self._history.trials.values())
        bar = _AGREED / (count - 1) ** 0.5
        groups = {
            "Agreed with today's results": [each for each in found if each.correlation >= bar],
            "Not yet clear": [each for each in found if 0 < each.correlation < bar],
            "Set aside, as they did not agree" if is_modelled else "Did not agree": [
                each for each in found if each.correlation <= 0
            ],
        }
        lines = [
            f"{verdict}: {listed((f'{e.name} ({e.correlation:.2f})' for e in group), _NAMED)}."
            for verdict, group in groups.items()
            if group
        ]
        return [f"Related searches, by rank correlation with today's {count:,} results:", *lines]

    def advice(self, more: int) -> Advice:
        if not self._answer or len(self._results) < 2:
            which = ", one of them feasible" if self._problem.limits else ""
            raise InputError(f"advice: it needs two results{which}")
        if not self.belief or self.is_noise:
            return Advice(more)
        return forecast(self._history, self.belief, self._answer, more)

    def whether_to_go_on(self, command_for: Callable[[int], str | None]) -> Iterator[str]:
        """``command_for`` gives the command that runs so many more full evaluations."""
        may_pay = True
        if self._answer and not self._problem.other_goals:  # a front has no one gain to speak of
            verdict, may_pay = self._verdict(self._answer)
            yield verdict
        if may_pay and (command := command_for(_MORE)):
            yield f"To go on: {command}"

    def _verdict(self, answer: Incumbent) -> tuple[str, bool]:
        """The advice, and whether going on may pay."""
        metric, sign = self._problem.metric, self._problem.sign
        if len(self._results) < 3 or not self.belief:
            is_flat = len(self._results) > 2 and len({r.outcome.value for r in self._results}) == 1
            why = "all results are the same" if is_flat else "too few results"
            return f"Cannot tell what more trials would add: {why}.", True
        if self.is_noise:
            return (
                f"The results look like noise: no parameter helps to predict {metric}. You can "
                "stop, since more such trials would probably find only a luckier value."
            ), False
        found, trials = self.advice(_MORE), self._more_trials()
        if not found.gain_high:
            return f"{trials} would very probably not improve {metric}: you can stop.", False
        gain, high = _at_most(found.gain), _at_most(found.gain_high)
        likely = f"improve {metric} by about {gain}" if found.gain else f"not improve {metric}"
        rarely = "and one time in ten by" if found.gain else "but one time in ten would gain"
        text = f"{trials} would probably {likely}{f', {rarely} {high}' * (high != gain)}."
        first = sorted(self._problem.losses(r.outcome)[0] for r in self._results[:_FEWEST])
        progress = first[len(first) // 2] - sign * answer.value
        if found.gain_high < min(_OF_PROGRESS * progress, _OF_VALUE * abs(answer.value)):
            return f"{text} That is little beside what the search has gained: you can stop.", False
        if found.gain:
            return f"{text} Go on if a gain of {gain} is worth that to you.", True
        return f"{text} Stop, unless that chance is worth it to you.", True

    def _more_trials(self) -> str:
        own = self._history.own_results
        text = f"{_MORE} more {'full evaluations' if self._problem.fidelity else 'trials'}"
        seconds = sum((r.outcome.seconds or 0.0) + r.trial.overhead + r.overhead for r in own)
        if not (seconds and (cost := sum(result.trial.cost for result in own))):
            return text
        amount, unit = format_duration(_MORE * seconds / cost).split()
        return f"{text} (about {_rounded(float(amount))} {unit})"

    def ranges_to_widen(self) -> Iterator[str]:
        """An idle parameter often ends at an end of its range too, and is left out."""
        if not self._answer or self._problem.other_goals:
            return
        params = self._answer.params
        ends = {n: _end(p, params[n]) for n, p in self._space.free.items() if n in params}
        if not any(ends.values()):
            return
        names = [effect.parameter for effect in self.effects if effect.verdict == MATTERS]
        # Before there is a model, a search's only parameter is taken to matter.
        for name in ends if self._space.dim == 1 and not self.effects else names:
            if end := ends.get(name):
                yield f"The best {name} lies on its {end}; a wider range may do better."

    def how_they_act(self) -> Iterator[str]:
        """A sentence for each parameter that matters."""
        for name in (effect.parameter for effect in self.effects if effect.verdict == MATTERS):
            if along := self.slice(name):
                aside = ", limits aside" * bool(self._history.problem.limits)
                yield f"{name}{aside}: {_shape(self._space.free[name], along)}."


def _end(parameter: Parameter, value: Any) -> str | None:
    """Which end of its range a value lies at, if any."""
    if parameter.type == "categorical" or parameter.size <= 2:
        return None
    for side, unit in (("lower", 0.0), ("upper", 1.0)):
        is_near = isinstance(parameter, Range) and abs(parameter.encode(value) - unit) <= _MARGIN
        if is_near or value == parameter.decode(unit):
            return f"{side} bound, {shown(parameter.decode(unit))}"
    return None


def _shape(parameter: Parameter, along: Slice) -> str:
    """As in "best from 0.005 to 0.05; much worse above 0.09"."""
    values = [parameter.decode(unit) for unit in along.units.tolist()]
    if parameter.type == "categorical":
        best, worse = ([shown(values[i]) for i in part] for part in (along.best, along.much_worse))
        poor = f"; much worse with {listed(worse, word='or')}" if worse else ""
        return f"best with {listed(best, word='or')}{poor}"
    first, last = along.best[0], along.best[-1]
    below = [index for index in along.much_worse if index < first][-1:]
    above = [index for index in along.much_worse if index > last][:1]
    # Each bound is the last value that is not much worse.
    places = [first, last, *(i + 1 for i in below), *(i - 1 for i in above)]
    names = dict(zip(places, _apart(parameter, [values[i] for i in places]), strict=True))
    text = (
        f"best from {names[first]} to {names[last]}" if first < last else f"best at {names[last]}"
    )
    if parameter.size > 2 and (first == 0) != (last == len(values) - 1):
        text += f", the {'lower' if first == 0 else 'upper'} end of its range"
    sides = [f"below {names[i + 1]}" for i in below] + [f"above {names[i - 1]}" for i in above]
    return f"{text}; much worse {' and '.join(sides)}" if sides else text


def _apart(parameter: Parameter, values: Sequence[Any]) -> list[str]:
    """Floats with the fewest digits that tell them apart, and other values as they are."""
    if isinstance(parameter, Choice) or parameter.grain:
        return [shown(value) for value in values]
    spelt = ([_rounded(value, digits) for value in values] for digits in range(2, 18))
    return next(names for names in spelt if len(set(names)) == len(set(values)))


def _at_most(gain: float) -> str:
    """To two digits, downwards: rounding up could promise more than there is to gain."""
    return _rounded(float(Context(2, ROUND_DOWN).create_decimal(f"{gain:.12g}")))


def _rounded(value: float, digits: int = 2) -> str:
    """1200 and not 1.2e+03."""
    return number(float(number(value, digits)), max(digits, 6))
