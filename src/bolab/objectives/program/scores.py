"""Which of a program's printed numbers are its result, by ``metric``, ``pattern`` or neither."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.problem import Problem
from bolab.objectives.program.printed import (
    NUMERAL,
    Reading,
    bare_value,
    fold,
    normalized,
    read_lines,
    value_at,
)

#: Every name is read from this many of a stream's last lines; a wanted name, from all of them.
_LAST_LINES = 5_000
#: A message lists at most this many names.
_SHOWN = 30
#: Names that count a run's progress, and so are never its score.
_COUNTER = re.compile(r"(global_)?(epoch|step|iter|iteration|round|batch|trial|seed|fold)s?")
#: Names that are hardly anything but a score.
_SCORE = re.compile(r"(.*_)?(loss|acc|accuracy|score|error|r?mse|mae|auc|f1|r2|reward|perplexity)")
_FRACTION = re.compile(r"(?<![\w.:])\d*(?:[.,]\d+|\de-\d+)(?![\d.])")
_NUMERAL = re.compile(NUMERAL)
_DURATION = re.compile(r"(.*_)?(took|time|runtime|elapsed|duration|seconds|secs?|eta)(_.*)?")
#: Keras's progress bar, before its last batch.
_UNFINISHED_BAR = re.compile(r" *(\d+)/(?!\1 )\d+ [━\[].*(/step|ETA)")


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
    if not isinstance(error, NoScoreError):
        return f"{error}. Correct that with metric: or pattern:, or in the script. {rerun}"
    numbers = dict([*error.numbers.items()][-_SHOWN:])
    gave = ", ".join(f"{name}={number:.6g}" for name, number in numbers.items())
    names = [name for name in numbers if not _is_bookkeeping(name)]
    close = get_close_matches(error.metric or "", names)
    scores = [name for name in names if _SCORE.fullmatch(fold(name))]
    held_out = [name for name in (*scores, *names) if re.match("(?i)val|eval|dev", name)]
    if not names:
        advice = r"Print the score as in loss=0.25, or add a line such as `pattern: 'got (\S+)'`"
    elif error.metric and len(problem.metrics) > 1:
        advice = "Use those names in the problem file"
    else:
        likely = (close or held_out or scores or names)[0]
        advice = (
            f"Name the score in the problem file, as in `metric: {likely}`"
            " (with `direction: maximize` if more is better)"
        )
    return f"{error}. It gave {gave or 'no named number'}. {advice}. {rerun}"


def _is_bookkeeping(name: str) -> bool:
    return bool(_COUNTER.fullmatch(fold(name)) or _DURATION.fullmatch(fold(name)))


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(str(pattern), re.MULTILINE)
    except re.error as error:
        raise InputError(f"pattern: not a regular expression ({error})") from None
    if compiled.groups > 1:
        raise InputError("pattern: needs one group, around the score; write others as (?:...)")
    return compiled


class Output:
    """What a command printed. Standard error, where loggers write, comes second."""

    def __init__(self, stdout: str, stderr: str = "") -> None:
        self._lines = [[*filter(str.strip, text.splitlines())] for text in (stdout, stderr)]
        self._readings = [list(read_lines(lines[-_LAST_LINES:])) for lines in self._lines]

    def numbers(self) -> dict[str, float]:
        """The last value of each name."""
        numbers: dict[str, float | None] = {}
        for readings in reversed(self._readings):
            # A name that never has a number, as in "results: saved", is no metric.
            metrics = {r.words for r in readings if r.name and r.number is not None}
            last = {r.words: r for r in readings if r.words in metrics}
            counts = Counter(reading.name for reading in last.values())
            for words, reading in last.items():
                name = " ".join(words) if counts[reading.name] > 1 else reading.name
                numbers[name.replace(" ", "_")] = reading.number
        return {name: number for name, number in numbers.items() if number is not None}

    def named(self, metric: str) -> Reading:
        """The last value of a metric."""
        stem = fold(metric).rpartition("_")[2]
        for lines, readings in zip(self._lines, self._readings, strict=True):
            earlier = (line for line in lines[:-_LAST_LINES] if stem in line.casefold())
            found = find(metric, readings) or find(metric, read_lines([*earlier][-_LAST_LINES:]))
            if found:
                return found
        raise NoScoreError(f"it printed no {metric}", metric)

    def matched(self, pattern: re.Pattern[str]) -> Reading:
        """The number in the last match of a pattern's group."""
        for lines, readings in zip(self._lines, self._readings, strict=True):
            text = "\n".join(lines)
            for match in [*pattern.finditer(text)][-1:]:
                found = _captured(match)
                # A pattern of digits skips a final "loss: nan", but an earlier loss is no score.
                for twin in (r for r in readings if (r.line, r.text) == (found.line, found.text)):
                    last = [r for r in readings if r.words == twin.words][-1]
                    return (
                        _checked(last) if last.number is None or math.isnan(last.number) else found
                    )
                return found
        raise NoScoreError("nothing matched the pattern")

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
        if any(_SCORE.fullmatch(fold(r.name)) for r in values):
            # Beside a loss, the whole numbers of "Loaded 500 rows" or of a warning are no scores.
            rivals = [r for r in rivals if _SCORE.fullmatch(fold(r.name)) or _has_fraction(r)]
        names = {fold(r.name) for r in rivals}
        if len(names) == 1 and (name := names.pop()) and not _DURATION.fullmatch(name):
            last = find(name, stdout)
            # "Read 500 rows" names no score, and "Done in 3 s" may follow the score's own line.
            if last and last.line == line and not re.search(r"\d [^\W\d]+\W*$", line):
                return last
        if not any(r.number is not None or not r.name for r in (*stdout, *stderr)):
            raise NoScoreError("it printed no number")
        raise NoScoreError("it is not plain which number is the score")

    def gave_up(self) -> bool:
        """Whether it printed no number at all, or ended on nan or inf, as a diverged run does."""
        stdout, stderr = (
            [r for r in rs if r.number is not None or not r.name] for rs in self._readings
        )
        return not (stdout or stderr) or any(re.search("(?i)nan|inf", r.text) for r in stdout[-1:])


def _has_fraction(reading: Reading) -> bool:
    return bool(_FRACTION.search(reading.text if reading.name else reading.line))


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


def _ends_in(words: Sequence[str], wanted: str) -> bool:
    return any(fold("_".join(words[start:])) == wanted for start in range(len(words)))


def _checked(reading: Reading) -> Reading:
    """With a number, which is NaN where other text stands in its place."""
    if reading.is_ambiguous:
        where = f"{reading.text} in the line {reading.line.strip()[:200]!r}"
        raise UnclearScoreError(f"{where} is not plainly one number; print it as in 1234.5")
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


class Curve:
    """Turns a running command's lines into reports: a step, and the score there.

    The step is the last number printed under the fidelity's name, or before the line as in
    ``[12]``; a count in whole numbers from 0 is moved up by one. Without either, the scores are
    counted.
    """

    def __init__(
        self, fidelity: str, metric: str, pattern: re.Pattern[str] | None, start: float
    ) -> None:
        self._names = {fold(fidelity).removesuffix("s") + ending for ending in ("", "s")}
        self._metric, self._pattern, self._start, self._step = metric, pattern, start, start
        #: By stream, since the two are not read in the order of their writing.
        self._counters: dict[int, float] = {}
        self._offset, self._last = 0, Reading("", None, "", "")
        self._stream: int | None = None

    def read(self, stream: int, text: str) -> Iterator[tuple[float, Reading, Output]]:
        """Each step with its score and the rest of its line. ``text`` is whole lines."""
        for line, ending in re.findall(r"(?<![^\r\n])([^\r\n]+)(\r*\n|\r)", text):
            readings = list(read_lines([line]))
            self._count(stream, line, readings)
            score = self._score(line, readings)
            if not score or self._stream not in (None, stream) or _UNFINISHED_BAR.match(line):
                continue
            # A progress bar is redrawn with one batch's value, or still with the last epoch's.
            is_bar = ending == "\r" or re.search(r"\d%\|", line)
            if is_bar and (score.text == self._last.text or "100%" not in line):
                continue
            counter = self._counters.get(stream)
            step = self._step + 1 if counter is None else counter + self._offset
            if step > self._step:
                self._step, self._last, self._stream = step, score, stream
                yield step, score, Output(line)

    def _score(self, line: str, readings: list[Reading]) -> Reading | None:
        with suppress(UnclearScoreError):  # the whole log is judged when the command ends
            if self._pattern:
                return _captured(match) if (match := self._pattern.search(line)) else None
            score = find(self._metric, readings) if self._metric else bare_value(line)
            # A line cannot show that "train loss" is all there is of loss, as a whole log can.
            if score and fold(self._metric) in (fold(score.name), fold("_".join(score.words))):
                is_same = not self._last.line or score.words == self._last.words
                return _checked(score) if is_same else None
        return None

    def _count(self, stream: int, line: str, readings: list[Reading]) -> None:
        named = (r for r in readings if fold(r.name.rpartition(" ")[2]) in self._names)
        # "epochs=50" in an echo of the settings is no step, but "epoch 3" is.
        texts = [r.text for r in named if not r.name.endswith("s") or self._score(line, readings)]
        pattern, text = (r"(\d+(?:\.\d+)?)", texts[0]) if texts else (r"\[(\d+)\]\s", line)
        if count := re.match(pattern, text):
            if not self._counters and float(count[1]) == self._start:
                self._offset = 1
            elif float(count[1]) % 1:  # as Hugging Face's 0.0, 0.01, ...: how much is done already
                self._offset = 0
            self._counters[stream] = float(count[1])
