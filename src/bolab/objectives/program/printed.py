"""The named numbers in what a program printed.

``name=value``, ``name: value``, ``name value``, JSON and printed dicts are read, after any log
prefix. Nothing here guesses: text that could be two numbers is marked, not converted.
"""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

_MISSING = r"(?i:[-+]?(?:nan|inf|infinity)|n/?a|<na>|none|null|nil|missing|undefined)(?![\w/])"
#: Apostrophes, underscores and narrow spaces only ever group digits.
_GROUPING = "'’_\u00a0\u2009\u202f"
NUMERAL = rf"[-+]?(?:\d+(?:[.,{_GROUPING}]\d+)*\.?|\.\d+)(?:[eEdD][-+]?\d+)?"
_VALUE = re.compile(
    rf"""["'*]{{0,2}}(?:\[(?={NUMERAL}\]))?[$€£]?(?:(?P<numeral>{NUMERAL})|{_MISSING})"""
)
#: After a numeral, these make it part of something else: 45/50, 0:12, 1m30s, 1.2k, 3 x 10^-4.
_GOES_ON = re.compile(r"[/:^-]\d|\ufffd\d{3}|[^\W\d]+\d|[kKMGB]\b| ?[x×*·] ?10|[eE][-+]?(?!\w)")
#: A second value, as in "93.75 (48.50)": one batch's, and then the mean so far.
_SECOND = re.compile(
    r"%? {0,2}[(\[] *(?:(?i:avg|mean)\W+)?[-+]?(?:\d*\.\d+(?:e[-+]?\d+)?%?|\d+%) *[)\]]"
)
_SPACED_GROUP = re.compile(r" \d{3}(?![\d/%])")
#: How NumPy, PyTorch, JAX and TensorFlow print one number.
_WRAPPED = re.compile(
    rf"(?:<tf\.Tensor:[^<>]{{0,80}}numpy=|\b(?:np\.\w+|tf\.Tensor|tensor|[aA]rray|Decimal)\()\[*'?"
    rf"({NUMERAL}|{_MISSING})'?\]*(?:, ?[a-z_]+=(?:[^()]|\([^()]*\)){{0,120}})?[)>]"
)

_WORD = r"[^\W\d](?:[\w@/.^'-]{0,80}[\w²])?"
_TOKEN = re.compile(
    r"(?P<brace>[{}])"
    r"""|(?P<pair>\()?(?P<quote>["'])(?P<key>[^"']{1,80})(?P=quote) *(?(pair)[,:]|(?::|=>)) *"""
    rf"|(?<![\w@/.])(?P<phrase>{_WORD}(?: {_WORD}){{0,4}}?)(?: ?[(\[][^\d()\[\]]{{1,12}}[)\]])?"
    rf"(?:\s*(?P<sign>=>?|[:：≈]|->|-(?= \d))\s*|(?: is| was| of)?[\s│┃]+(?=[-+]?\.?\d|{_MISSING}))"
)
#: What a number counts, as in "val_loss 5 epochs without gain".
_THINGS = re.compile(r" [a-z]+[^s]s\b(?!\s*[-=:.\d])")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"|\'([^\']*)\'')
_TABLE_ROW = re.compile(r"\|([^|]*)\|([^|]*)\|")
#: A file's name may hold an earlier value, as in epoch=2-val_loss=0.29.ckpt.
_PATH = re.compile(
    r"""(?<![^\s'",;])(?:[.~]*/\w[^\s'",;]*|[^\s'",;]{1,300}\.(?:ckpt|pth?|h5|hdf5|keras|pkl|joblib"""
    r"|bin|safetensors|np[yz]|onnx|json|ya?ml|csv|txt|log|png|pdf)\b)"
)
#: Dates, times, and the file, line and process that a logger adds.
_LOG_PREFIX = re.compile(
    r"\b\d{2,4}[-/]\d\d[-/]\d{2,4}(?:T|\b)|(?<![\d:=])\b\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|\+[\d:]+)?"
    r"|(?<![\w.])\w+\.py:\d+|(?<=:)[\w<>]+:\d+(?= - )|\bpid=\d+"
    r"|\b(?:DEBUG|INFO|WARNING|ERROR)\b(?::[\w.]+:)?"
)
#: How full a tqdm bar is, which is no value of the name before it: "Epoch: 17%|█▋   |".
_BAR = re.compile(r"\b\d{1,3}%(?=\|[ \d#█-▏]+\|)")
#: As in "Epoch [3/10]".
_BRACKETED_COUNT = re.compile(r"(?i)\b(epoch|step|iter|iteration|batch) ?\[(\d+)(?:/\d+)?\]")

_SPLIT = r"train(?:ing)?|val|valid|validation|test|testing|eval|evaluation|dev|holdout"
#: These words make another metric of the name that follows: the best loss is not the loss.
_QUALIFIER = re.compile(
    rf"{_SPLIT}|\w+'s|best|worst|mean|avg|average|median|std|min|max|total"
    r"|previous|initial|baseline|target|running|smoothed",
    re.IGNORECASE,
)
#: A heading for the rest of its line, as in "Test set: loss=0.3" or "[val] loss: 0.3".
_HEADING = re.compile(
    rf"(?<![\w/.-])({_SPLIT})(?: set| results?| metrics)?(?: ?[:\])|]| -| [Ee]p)", re.I
)
_FILLER = {
    *("a", "after", "an", "and", "at", "by", "for", "from", "in", "is", "of", "on", "than"),
    *("the", "to", "was", "with", "final", "done", "finished"),
}


@dataclass(frozen=True)
class Reading:
    """One value in a program's output."""

    #: Empty for a number without a name.
    name: str
    #: NaN where the value is missing, as with NA; None where the text is no one number.
    number: float | None
    text: str
    line: str
    #: The keys and headings that it stands under, outermost first.
    scope: tuple[str, ...] = ()

    @property
    def words(self) -> tuple[str, ...]:
        return *self.scope, *self.name.split()

    @property
    def is_ambiguous(self) -> bool:
        """It begins as a number does, and cannot be read as just one."""
        return self.number is None and bool(re.match(NUMERAL, self.text))


def fold(name: str) -> str:
    """``val_loss``, ``val/loss``, ``Val loss`` and LightGBM's ``val's loss`` are one name."""
    return re.sub(r"(?:'s)?[\s_/.-]+", "_", name.casefold())


def to_number(numeral: str) -> float | None:
    """None where a comma may be either a decimal sign or a separator, as in 1,234."""
    digits, _, exponent = re.sub("[dDE]", "e", numeral).rstrip(".").partition("e")
    digits = re.sub(rf"[{_GROUPING}](?=\d{{3}}(?!\d))", "", digits)
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", digits) and not exponent:
        return None
    if re.fullmatch(r"[-+]?\d+,\d+|[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+", digits):
        if "." in digits and re.search(r",\d{3}$", digits):  # or a list of 1.234 and 567
            return None
        digits = digits.replace(".", "").replace(",", ".")
    elif re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", digits):
        digits = digits.replace(",", "")
    plain = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", digits)
    return float(f"{digits}e{exponent or 0}") if plain else None


def normalized(line: str) -> str:
    return _WRAPPED.sub(r"\1", re.sub(r"[−–](?=\.?\d)", "-", line))


def value_at(text: str, start: int = 0) -> tuple[float | None, str, int]:
    """The number that begins at ``start`` (see ``Reading.number``), its text, and its end."""
    match = _VALUE.match(text, start)
    if match and not match["numeral"]:
        return math.nan, match[0].strip("\"'*"), match.end()
    if match and not _GOES_ON.match(text, match.end()):
        numeral = match["numeral"]
        if re.fullmatch(r"[-+]?[1-9]\d{0,2}", numeral) and _SPACED_GROUP.match(text, match.end()):
            return None, text[start : match.end() + 4], match.end() + 4
        if second := _SECOND.match(text, match.end()):
            return None, text[match.start("numeral") : second.end()], second.end()
        return to_number(numeral), numeral, match.end()
    word = "".join(text[start : start + 40].split(maxsplit=1)[:1])
    return None, word.strip("\"',"), start + len(word) if match else start


def bare_value(line: str) -> Reading | None:
    """The line's value, if it holds nothing else. R prints ``[1]`` before it."""
    text = _LOG_PREFIX.sub("", normalized(line)).strip().removeprefix("[1] ")
    text = re.sub(r"^(?:\[[^\d\]]*\]|[\s|:]|- )*", "", text)
    number, shown, end = value_at(text)
    if re.fullmatch(r"[1-9]\d*,\d+", shown):  # or a row of a CSV file
        number = None
    return Reading("", number, shown, line) if end and text[end:] in ("", "%", "]") else None


def read_lines(lines: Iterable[str]) -> Iterator[Reading]:
    """Every value in order. Each line that holds a number without a name gives one such reading."""
    keys: list[str] = []
    for line in lines:
        if not re.match(r"""\s*["'{}\[\]]|\s+[-\d]""", line):  # no indented JSON goes on here
            keys.clear()
        yield from _read_line(line, normalized(line), keys)


def _read_line(line: str, text: str, keys: list[str]) -> Iterator[Reading]:
    """``keys`` holds the key of each brace that is open, and carries over to the next line."""
    if row := _TABLE_ROW.fullmatch(text.strip()):
        text = f"{row[1]} {row[2]}"
    text = _BRACKETED_COUNT.sub(r"\1 \2", _BAR.sub("", text))
    text = _PATH.sub("|", _LOG_PREFIX.sub("|", text))
    position, key, unnamed = 0, "", False
    heading: tuple[str, ...] = ()
    while token := _TOKEN.search(text, position):
        skipped = text[position : token.start()]
        unnamed |= _has_number(skipped)
        if found := _HEADING.findall(text[position : token.end()]):
            heading = (found[-1],)
        position = token.end()
        if token["brace"]:
            keys[:] = [*keys[:20], key] if token["brace"] == "{" else keys[:-1]
            key = ""
            continue
        name = token["key"] or _name(token["phrase"], token["sign"] == "=")
        number, shown, end = value_at(text, position)
        spaced = not (token["key"] or token["sign"])
        # In a row of numbers, or after one, a word need not name the number that follows it.
        in_row = re.match(r"\s+[-+]?\.?\d", text[end : end + 40]) or re.search(r"\.\d+ $", skipped)
        counts = shown.isdigit() and _THINGS.match(text, end)
        if not name or (spaced and (in_row or counts)):
            continue
        key = token["key"] or ""
        scope = tuple(filter(None, keys))
        if not re.match(rf"(?i)({_SPLIT})(\b|_)", name):
            scope = (*heading, *scope)
        if key and end == position and (quoted := _QUOTED.match(text, position)):
            inner = _read_line(line, quoted[1] or quoted[2] or "", [])
            yield from (replace(r, scope=(*scope, key, *r.scope)) for r in inner if r.name)
            end = quoted.end()
        if not shown.startswith("{"):
            yield Reading(name, number, shown, line, scope)
            key = ""
        position = end
    if unnamed or _has_number(text[position:]):
        yield Reading("", None, "", line)


def _has_number(text: str) -> bool:
    return bool(re.search(r"(?<![\w.])\.?\d", text))


def _name(phrase: str, assigned: bool) -> str:
    """The words that name a value, without those that only lead up to it."""
    *before, last = phrase.split()
    if not assigned and last.lower() in _FILLER - {"final", "a"}:
        return ""
    # A name from the program's code, such as val_loss, is whole by itself.
    whole, words = assigned or bool(re.search(r"[_/@.]", last)), [last]
    for word in reversed(before):
        if _QUALIFIER.fullmatch(word) or not (whole or word.lower() in _FILLER):
            words.insert(0, word)
        elif word.lower() != "final":
            break
    return " ".join(words)
