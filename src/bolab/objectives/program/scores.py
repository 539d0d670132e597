"""Which of a program's printed numbers are its result, by ``metric``, ``pattern`` or neither."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain

from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.problem import Problem
from bolab.core.records import Outcome
from bolab.objectives.program.printed import (
    NUMERAL,
    Reading,
    bare_value,
    fold,
    normalized,
    read_lines,
    value_at,
)
from bolab.objectives.program.series import Point, log_call

#: The metric of a problem that names none.
UNNAMED = "value"
#: Every name is read from this many of a stream's last lines; a wanted name, from all of them.
_LAST_LINES = 5_000
#: A message lists at most this many names.
_SHOWN = 30
#: Names that count a run's progress, and so are never its score.
_COUNTER = re.compile(r"(global_)?(epoch|step|iter|iteration|round|batch|trial|seed|fold)s?")
_NUMERAL = re.compile(NUMERAL)
_DURATION = re.compile(r"(.*_)?(took|time|runtime|elapsed|duration|seconds|secs?|eta)(_.*)?")
_BAR = re.compile(r"\d%\|")
_WORDS = re.compile(r"[^\W\d_]{3,}")


class NoScoreError(UnclearScoreError):
    """The result lacks a number that is wanted. Once a trial has had it, that is a failed trial."""

    def __init__(self, lack: str, metric: str | None = None) -> None:
        super().__init__(lack)
        self.metric = metric
        #: The numbers that the result does have.
        self.numbers: Mapping[str, float] = {}
        #: The run plainly failed, whatever the keys say.
        self.gave_up = False


def what_to_do(error: UnclearScoreError, problem: Problem) -> str:
    """The message that stops a search."""
    rerun = "Then run the same command again: unless the script has changed, no trial runs twice."
    pattern = r"add a line such as `pattern: 'got (\S+)'`"
    otherwise = f"call {log_call(problem.metric)} in the script, or {pattern}"
    if not isinstance(error, NoScoreError):
        return f"{error}. To say which number is the score, {otherwise}. {rerun}"
    numbers = dict([*error.numbers.items()][-_SHOWN:])
    gave = ", ".join(f"{name}={number:.6g}" for name, number in numbers.items())
    if error.metric and len(problem.metrics) > 1:
        advice = "Use those names in the problem file"
    else:
        (name,) = get_close_matches(error.metric or "", numbers, 1, cutoff=0.8) or ["NAME"]
        advice = (
            f"If one of those is the score, add `metric: {name}` to the problem file"
            " (with `direction: maximize` if more is better)"
        )
    if not numbers:
        return f"{error}. It gave no named number: {otherwise}. {rerun}"
    return f"{error}. It gave {gave}. {advice}. Otherwise {otherwise}. {rerun}"


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(str(pattern), re.MULTILINE)
    except re.error as error:
        raise InputError(f"pattern: not a regular expression ({error})") from None
    if compiled.groups > 1:
        raise InputError("pattern: needs one group, around the score; write others as (?:...)")
    return compiled


class Output:
    """What a command printed. Loggers and progress bars write to standard error."""

    def __init__(self, stdout: str, stderr: str = "") -> None:
        self._lines = [[*filter(str.strip, text.splitlines())] for text in (stdout, stderr)]
        self._readings = [list(read_lines(lines[-_LAST_LINES:])) for lines in self._lines]

    def numbers(self) -> dict[str, float]:
        """The last value of each name."""
        stdout, stderr = self._readings
        return _numbers(stderr) | _numbers(stdout)

    def named(self, metric: str) -> Reading:
        """The last value of a metric."""
        stem = fold(metric).rpartition("_")[2]
        found: list[Reading] = []
        for lines, readings in zip(self._lines, self._readings, strict=True):
            with suppress(UnclearScoreError) if found else nullcontext():
                earlier = (line for line in lines[:-_LAST_LINES] if stem in line.casefold())
                if last := find(metric, readings):
                    _refuse_two_series(metric, last, readings)
                last = last or find(metric, read_lines([*earlier][-_LAST_LINES:]))
                found += [last] if last else []
        if not found:
            raise NoScoreError(f"it printed no {metric}", metric)
        # Under a heading, as in "train loss", standard error gives another metric.
        is_exact = [fold("_".join(last.words)) == fold(metric) for last in found]
        return found[0] if is_exact == [True, False] else self._final(metric, *found)

    def matched(self, pattern: re.Pattern[str]) -> Reading:
        """The number in the last match of a pattern's group."""
        found: list[Reading] = []
        for lines, readings in zip(self._lines, self._readings, strict=True):
            with suppress(UnclearScoreError) if found else nullcontext():
                matches = [*pattern.finditer("\n".join(lines))]
                found += [_unless_lost(_captured(match), readings) for match in matches[-1:]]
        if not found:
            raise NoScoreError("nothing matched the pattern")
        return self._final("the pattern's number", *found)

    def _final(self, name: str, out: Reading, err: Reading | None = None) -> Reading:
        """Of each stream's last value. Nothing shows which stream was written to last."""
        if err is None or not math.isfinite(out.number or 0):
            return out
        if not math.isfinite(err.number or 0):
            return err  # it diverged
        if _is_copy(out, err):
            return out
        # Beside a value for each epoch, a progress bar shows one batch's, or the last epoch's.
        words = [r.words for r in self._readings[0] if r.number is not None]
        own = (r.words for r in self._readings[0] if (r.line, r.text) == (out.line, out.text))
        if _BAR.search(err.line) and words.count(next(own, ())) > 1:
            return out
        lines = " and ".join(repr(last.line.strip()[-200:]) for last in (out, err))
        raise UnclearScoreError(
            f"{name} ends on one value on standard output and on another on standard error: {lines}"
        )

    def plain(self) -> Reading:
        """The score without a key: a last line of one number, or the only name there is."""
        stdout, stderr = self._readings
        for line in reversed(self._lines[0]):
            if bare := bare_value(line):
                return _checked(bare)
            if re.search(r"\d", line) or any(read_lines([line])):
                break
        values = [r for r in stdout if r.number is not None or r.is_ambiguous or not r.name]
        logged = [r for r in stderr if r.number is not None and re.search("[=:]", r.line)]
        rivals = [r for r in (*values, *logged) if not _COUNTER.fullmatch(fold(r.name))]
        names = {fold(r.name) for r in rivals}
        if len(names) == 1 and (name := names.pop()) and not _DURATION.fullmatch(name):
            last = find(name, stdout)
            # "Read 500 rows" names no score, and "Done in 3 s" may follow the score's own line.
            if last and last.line == line and not re.search(r"\d [^\W\d]+\W*$", line):
                return self.named(name)
        if not any(r.number is not None or not r.name for r in (*stdout, *stderr)):
            raise NoScoreError("it printed no number")
        raise NoScoreError("it is not plain which number is the score")

    def gave_up(self) -> bool:
        """Whether it printed no number at all, or ended on nan or inf, as a diverged run does."""
        stdout, stderr = (
            [r for r in rs if r.number is not None or not r.name] for rs in self._readings
        )
        return not (stdout or stderr) or any(re.search("(?i)nan|inf", r.text) for r in stdout[-1:])


def _unless_lost(found: Reading, readings: Sequence[Reading]) -> Reading:
    """A pattern of digits skips a final "loss: nan", but an earlier loss is no score."""
    for twin in (r for r in readings if (r.line, r.text) == (found.line, found.text)):
        last = [r for r in readings if r.words == twin.words][-1]
        return _checked(last) if last.number is None or math.isnan(last.number) else found
    return found


def _is_copy(first: Reading, second: Reading) -> bool:
    """Whether they are one value, to the digits that the shorter shows."""

    def half_a_digit(reading: Reading) -> float:
        digits, _, exponent = re.sub("[dDE]", "e", reading.text).partition("e")
        if decimals := re.search(r"[.,](\d+)$", digits):
            return 0.5 * float(f"1e{int(exponent or 0) - len(decimals[1])}")
        return 0.005 * abs(reading.number or 0)  # tqdm shows three digits, and 0.9996 as 1

    gap = abs((first.number or 0) - (second.number or 0))
    return gap <= 1.000001 * max(half_a_digit(first), half_a_digit(second))


def _numbers(readings: Sequence[Reading]) -> dict[str, float]:
    # A name that never has a number, as in "results: saved", is no metric.
    metrics = {r.words for r in readings if r.name and r.number is not None}
    last = {r.words: r for r in readings if r.words in metrics}
    counts = Counter(reading.name for reading in last.values())
    return {
        (" ".join(words) if counts[r.name] > 1 else r.name).replace(" ", "_"): r.number
        for words, r in last.items()
        if r.number is not None
    }


def finite(numbers: Mapping[str, float | None]) -> dict[str, float]:
    return {name: n for name, n in numbers.items() if n is not None and math.isfinite(n)}


def find(metric: str, readings: Iterable[Reading]) -> Reading | None:
    """The last value under exactly that name or, failing that, under the one that ends in it."""
    wanted = fold(metric)
    groups: dict[str, list[Reading]] = {}
    for reading in readings:
        if reading.name and _ends_in(reading.words, wanted):
            groups.setdefault(fold("_".join(reading.words)), []).append(reading)
    # A name that never has a number, as in an echoed loss=mse, is no metric.
    groups = {
        name: group
        for name, group in groups.items()
        if any(r.number is not None or r.is_ambiguous for r in group)
    }
    if wanted not in groups and len(groups) > 1:
        raise UnclearScoreError(f"{metric} may be {' or '.join(groups)}")
    if not groups:
        return None
    *earlier, last = groups.get(wanted) or groups.popitem()[1]
    if earlier and earlier[-1].line is last.line and earlier[-1].text != last.text:
        raise UnclearScoreError(f"{metric} has two values in the line {last.line.strip()[:200]!r}")
    return _checked(last)


def _refuse_two_series(metric: str, last: Reading, readings: Iterable[Reading]) -> None:
    """As where "[fit] loss=" and "[held-out] loss=" take turns. A closing line is no series."""

    def label(reading: Reading) -> list[str]:
        return _WORDS.findall(reading.line.partition(reading.name)[0])

    if fold(last.name) != fold(metric):
        return  # the metric includes its heading
    own, rival = label(last), None
    for reading in reversed([r for r in readings if r.name == last.name and r.number is not None]):
        if label(reading) != own:
            rival = rival or reading
        elif rival and rival.number != last.number:
            lines = " and ".join(repr(r.line.strip()[:200]) for r in (rival, last))
            raise UnclearScoreError(f"{metric} is printed in two kinds of line, as in {lines}")


def _ends_in(words: Sequence[str], wanted: str) -> bool:
    return any(fold("_".join(words[start:])) == wanted for start in range(len(words)))


def _checked(reading: Reading) -> Reading:
    """With a number, which is NaN where other text stands in its place."""
    if reading.is_ambiguous:
        where = f"{reading.text} in the line {reading.line.strip()[:200]!r}"
        raise UnclearScoreError(f"{where} is not plainly one number")
    return replace(reading, number=math.nan) if reading.number is None else reading


def _captured(match: re.Match[str]) -> Reading:
    (start, end), text = match.span(match.re.groups), match.string
    line = text[text.rfind("\n", 0, max(start, 0)) + 1 :].partition("\n")[0]
    group = text[start:end].strip()
    whole = _NUMERAL.match(text, max(start, 0))
    if whole and end == match.end() < whole.end() and not ("." in group and text[end] == ","):
        group = whole[0]  # a pattern of digits would cut 1e-05 or 31,020.25 short
    group = normalized(group)
    number, shown, read = value_at(group)
    if not read:
        numerals = re.findall(rf"(?<![\w.]){NUMERAL}", group)
        number, shown, _ = value_at(numerals[0]) if len(numerals) == 1 else (None, group, 0)
    return _checked(Reading("", number, shown, line))


class PrintedCurve:
    """Turns a command's lines into points. ``score`` is the whole name that its final score had.

    A point's count is the last number printed under the fidelity's name, or before a line as in
    ``[12]``.
    """

    def __init__(self, problem: Problem, score: str, pattern: re.Pattern[str] | None) -> None:
        self._counter = fold(problem.fidelity.name if problem.fidelity else "").removesuffix("s")
        self._score_name, self._pattern, self._problem = fold(score), pattern, problem
        #: By stream, since the two are not read in the order of their writing.
        self._counts: dict[int, float] = {}
        #: The lines since the last score. They are parsed only if a count must be sought there.
        self._skipped: tuple[list[str], list[str]] = [], []
        self._stream: int | None = None
        self._last_text = ""
        self._others: dict[str, float | None] = {}

    def read(self, stream: int, text: str, seconds: float | None = None) -> Iterator[Point]:
        """``text`` is whole lines."""
        for line, ending in re.findall(r"(?<![^\r\n])([^\r\n]+)(\r*\n|\r)", text):
            for name in self._problem.metrics[1:]:
                with suppress(UnclearScoreError):
                    self._others |= {name: r.number} if (r := _find_in(line, name)) else {}
            # A progress bar is redrawn with one batch's value, or still with the last epoch's.
            is_bar = ending == "\r" or _BAR.search(line)
            is_whole = self._stream in (None, stream) and (not is_bar or "100%" in line)
            score = self._score(line) if is_whole else None
            if not score or (is_bar and score.text == self._last_text):
                self._skipped[stream].append(line)
                continue
            self._last_text, self._stream, readings = score.text, stream, list(read_lines([line]))
            self._update_count(stream, line)
            metrics = named_numbers(self._problem, score, self._others, _numbers(readings))
            count = self._counts.get(stream)
            outcome = Outcome(score.number, seconds=seconds, metrics=metrics)
            yield Point(None, outcome) if count is None else Point(count, outcome, slack=1)

    def _score(self, line: str) -> Reading | None:
        with suppress(UnclearScoreError):  # the whole log is judged when the command ends
            if self._pattern:
                return _captured(match) if (match := self._pattern.search(line)) else None
            score = _find_in(line, self._score_name) if self._score_name else bare_value(line)
            if score and fold("_".join(score.words)) == self._score_name:
                return _checked(score)
        return None

    def _update_count(self, stream: int, scored: str) -> None:
        for line in chain([scored], reversed(self._skipped[stream])):
            readings = read_lines([line] if self._counter in fold(line) else [])
            names = (self._counter, f"{self._counter}s")
            named = (r for r in readings if fold(r.name.rpartition(" ")[2]) in names)
            # "epochs=50" in an echo of the settings is no step, but "epoch 3" is.
            texts = [r.text for r in named if line is scored or not r.name.endswith("s")]
            pattern, text = (r"(\d+(?:\.\d+)?)", texts[0]) if texts else (r"\[(\d+)\]\s", line)
            if count := re.match(pattern, text):
                self._counts[stream] = float(count[1])
                break
        self._skipped[stream].clear()


def _find_in(line: str, metric: str) -> Reading | None:
    """Most lines lack some word of the name, and are not worth parsing."""
    is_likely = all(word in line.casefold() for word in fold(metric).split("_"))
    return find(metric, read_lines([line])) if is_likely else None


def named_numbers(
    problem: Problem,
    score: Reading,
    others: Mapping[str, float | None],
    printed: Mapping[str, float],
) -> dict[str, float]:
    """The wanted metrics go by the problem's spelling. Without a key, the score has no name."""
    named = ({} if problem.metric == UNNAMED else {problem.metric: score.number}) | dict(others)
    return finite({k: n for k, n in printed.items() if fold(k) not in map(fold, named)} | named)
