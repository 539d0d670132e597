"""Finding the score in what a program printed."""

import json
import re

from bolab.core.errors import InputError

# Digits within a name, as in top1 or float64, are not a number; nor is the "inf" of "info".
_NUMBER = re.compile(
    r"(?<!\w)(?<!\d\.)[-+]?(?:(?:\d+\.?\d*|(?<!\.)\.\d+)(?:e[-+]?\d+)?|(?:nan|inf|infinity)\b)",
    re.IGNORECASE,
)
# PyTorch prints a tensor's device after its value.
_DEVICE = re.compile(r"device='\w+:\d+'")


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(str(pattern), re.MULTILINE)
    except re.error as error:
        raise InputError(f"pattern: not a regular expression ({error})") from None
    if compiled.groups > 1:
        raise InputError("pattern: needs one group, around the score; write others as (?:...)")
    return compiled


def last_number(output: str) -> float | None:
    for line in reversed(output.splitlines()):
        if numbers := _NUMBER.findall(_DEVICE.sub("", line)):
            return float(numbers[-1])
    return None


def last_match(output: str, pattern: re.Pattern[str]) -> float | None:
    matches = pattern.findall(output.replace("\r", "\n"))
    return last_number(matches[-1]) if matches else None


def last_json_value(output: str, key: str) -> float | None:
    """From the last line that is a JSON object with ``key``."""
    for line in reversed(output.splitlines()):
        if not line.lstrip().startswith("{"):
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError:
            if f'"{key}"' in line:  # an earlier epoch's score must not stand in for this one
                return None
            continue
        if key in record:
            return None if isinstance(record[key], list | dict) else last_number(str(record[key]))
    return None
