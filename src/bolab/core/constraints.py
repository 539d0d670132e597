"""Constraints as users type them. They are parsed into arithmetic, and never run as code.

One that names parameters is a ``Constraint``, which no suggestion breaks. One that names anything
else is a ``Limit`` on a metric, which only a trial can test.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from bolab.core.errors import InputError, nearest
from bolab.core.limits import CONSTRAINT_LENGTH, CONSTRAINTS, check_limit
from bolab.core.parameters import Array

_RELATIONS = {ast.LtE: "<=", ast.Lt: "<", ast.GtE: ">=", ast.Gt: ">", ast.Eq: "==", ast.NotEq: "!="}
_MIRRORED = str.maketrans("<>", "><")
_SPELLINGS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "×": "*", "−": "-", "^": "**"})
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_OF_ONE: dict[str, Any] = {"abs": np.abs, "sqrt": np.sqrt, "log": np.log, "exp": np.exp}
_OF_SEVERAL: dict[str, Any] = {"min": np.minimum, "max": np.maximum}
#: Sides this close, relative to their size, are equal: 0.1 + 0.2 keeps ``<= 0.3``.
_ROUNDING = 1e-12
#: The same for an equation, whose terms may have been through a file.
_EQUATION_ROUNDING = 1e-9
#: No balance hits a total exactly, so a measured setting may miss an equation by this share of it.
WEIGHING = 0.01


@dataclass(frozen=True)
class Limit:
    """A bound that a metric must keep, as in ``size_mb <= 50``."""

    metric: str
    #: One of ``<=``, ``<``, ``>=`` and ``>``.
    relation: str
    bound: float

    def __str__(self) -> str:
        return f"{self.metric} {self.relation} {self.bound:.12g}"

    @property
    def sign(self) -> int:
        """``sign * (value - bound)`` is the excess, which is positive past the bound."""
        return 1 if self.relation.startswith("<") else -1

    def holds(self, value: float) -> bool:
        on_bound = value == self.bound and "=" in self.relation
        return on_bound or self.sign * (value - self.bound) < 0


@dataclass(frozen=True)
class Constraint:
    """One comparison between parameters. It applies where all of its ``names`` are active."""

    text: str
    left: ast.expr
    relation: str
    right: ast.expr

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*_names(self.left), *_names(self.right)]))

    def gap(self, values: Mapping[str, Array]) -> Array:
        """For each setting, 0 where it holds and otherwise how far the sides are from holding."""
        with np.errstate(all="ignore"):
            left, right = evaluate(self.left, values), evaluate(self.right, values)
            rounding = _EQUATION_ROUNDING if self.relation == "==" else _ROUNDING
            equal = np.abs(left - right) <= rounding * (np.abs(left) + np.abs(right))
            holds = {"<": left < right, ">": left > right, "!": True, "=": False}[self.relation[0]]
            holds = np.where(equal, self.relation in ("<=", ">=", "=="), holds)
            distance = np.nan_to_num(np.abs(left - right), nan=1e100, posinf=1e100) + 1e-100
        inactive = np.isnan([values[name] for name in self.names]).any(axis=0)
        return np.where((holds & np.isfinite(left - right)) | inactive, 0.0, distance)

    def is_within_weighing(self, values: Mapping[str, Array]) -> Any:
        """For each setting, whether this is a linear equation that it misses only slightly."""
        if self.relation != "==" or not (form := self.linear()):
            return False
        weights, constant = form
        terms = np.array([weight * values[name] for name, weight in weights.items()])
        total = abs(constant) or np.abs(terms).sum(axis=0) / 2
        return np.abs(terms.sum(axis=0) + constant) <= (WEIGHING + _EQUATION_ROUNDING) * total

    @np.errstate(all="ignore")
    def linear(self) -> tuple[dict[str, float], float] | None:
        """The weights w and the constant c of ``left - right = w·x + c``, if it has that form."""
        if max(_degree(self.left), _degree(self.right)) > 1:
            return None
        names = self.names
        corners = dict(zip(names, np.eye(len(names), len(names) + 1), strict=True))
        *sums, constant = evaluate(self.left, corners) - evaluate(self.right, corners)
        return dict(zip(names, np.subtract(sums, constant).tolist(), strict=True)), float(constant)


def parse_constraints(
    texts: object, parameters: Collection[str], metrics: Collection[str] = ()
) -> tuple[list[Constraint], list[Limit]]:
    """Sort a problem's ``constraints`` by kind. ``metrics`` are those known by name already."""
    listed = [texts] if isinstance(texts, str) else () if texts is None else texts
    if not isinstance(listed, list | tuple) or not all(isinstance(text, str) for text in listed):
        raise InputError(f"constraints: expected a list of lines such as a + b <= 1, got {texts!r}")
    check_limit(len(listed), CONSTRAINTS, "constraints", "state fewer")
    constraints, limits = [], []
    for text in listed:
        check_limit(len(text), CONSTRAINT_LENGTH, "characters in a constraint", "shorten it")
        try:
            for part in _comparisons(text, [*parameters, *metrics]):
                if part.names and all(name in parameters for name in part.names):
                    constraints.append(part)
                else:
                    limits.append(_as_limit(part, parameters, metrics))
        except InputError as error:
            raise InputError(f"constraints: {text}: {error}") from None
    return constraints, limits


def _comparisons(text: str, known: Collection[str]) -> Iterator[Constraint]:
    """``a <= b <= c`` is two. Names such as ``model.lr`` are masked while Python's parser reads."""
    masked: dict[str, str] = {}

    def mask(match: re.Match[str]) -> str:
        masked[alias := f"_name{len(masked)}_"] = match[0].strip("`")
        return alias

    options = "".join(f"{re.escape(name)}|" for name in sorted(known, key=len, reverse=True))
    line = re.sub(rf"`[^`]+`|(?<![\w.])(?:{options}[^\W\d][\w.]*)(?![\w.]|\s*\()", mask, text)
    line = re.sub(r"(?<![<>=!])=(?![<>=])", "==", " ".join(line.translate(_SPELLINGS).split()))
    try:
        tree = ast.parse(line, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    if not isinstance(tree, ast.Compare) or any(type(op) not in _RELATIONS for op in tree.ops):
        raise InputError(
            "expected one comparison, without units, such as a + b <= 1 or size_mb <= 50; "
            "put a metric's name in `backticks` if it has spaces or signs"
        )
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = masked.get(node.id, node.id)
    for op, (left, right) in zip(tree.ops, pairwise([tree.left, *tree.comparators]), strict=True):
        part = Constraint(text, left, _RELATIONS[type(op)], right)
        try:
            part.gap(dict.fromkeys(part.names, np.ones(1)))  # refuses what is not arithmetic
        except (RecursionError, OverflowError):
            raise InputError("it has too many terms, or too large a number") from None
        yield part


def _as_limit(part: Constraint, parameters: Collection[str], metrics: Collection[str]) -> Limit:
    unknown = [name for name in part.names if name not in parameters]
    if not unknown:
        raise InputError("it names no parameter and no metric")
    name, relation, bound = part.left, part.relation, part.right
    if isinstance(bound, ast.Name):
        name, relation, bound = bound, relation.translate(_MIRRORED), name
    plain = isinstance(name, ast.Name) and not any(_names(bound)) and relation not in ("==", "!=")
    certain = unknown[0] in metrics or f"`{unknown[0]}`" in part.text
    if not plain or (not certain and any(_is_misspelling(unknown[0], p) for p in parameters)):
        raise InputError(
            f"{unknown[0]} is not a parameter; {nearest(unknown[0], parameters)} "
            f"(a limit on a metric reads like `{unknown[0]}` <= 50)"
        )
    with np.errstate(all="ignore"):
        number = float(evaluate(bound, {}))
    if not np.isfinite(number):
        raise InputError(f"its bound comes to {number}; give a finite number")
    return Limit(unknown[0], relation, number)


def _is_misspelling(name: str, known: str) -> bool:
    """One letter off, or in another case. ``c1`` beside ``x1`` is too short to tell."""
    matcher = SequenceMatcher(None, name.lower(), known.lower())
    shared = sum(block.size for block in matcher.get_matching_blocks())
    return matcher.ratio() >= 0.8 and shared >= max(len(name), len(known)) - 1


def _names(node: ast.AST) -> Iterator[str]:
    functions = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
    return (n.id for n in ast.walk(node) if isinstance(n, ast.Name) and n not in functions)


def evaluate(node: ast.expr, values: Mapping[str, Array]) -> Any:
    """The value of an arithmetic expression, given those of its names."""
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return np.float64(number)
        case ast.Name(id=name):
            return values[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](evaluate(operand, values))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](evaluate(left, values), evaluate(right, values))
        case ast.Call(ast.Name(id=name), [argument], []) if name in _OF_ONE:
            return _OF_ONE[name](evaluate(argument, values))
        case ast.Call(ast.Name(id=name), [_, _, *_] as arguments, []) if name in _OF_SEVERAL:
            return reduce(_OF_SEVERAL[name], (evaluate(each, values) for each in arguments))
    functions = ", ".join([*_OF_ONE, *_OF_SEVERAL])
    raise InputError(f"it may hold only numbers, names, + - * / // % ** and {functions}")


def _degree(node: ast.expr) -> int:
    """0 for a constant, 1 for a linear expression, and more for anything else."""
    match node:
        case ast.Name():
            return 1
        case ast.UnaryOp(_, operand):
            return _degree(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return max(_degree(left), _degree(right))
        case ast.BinOp(left, ast.Mult(), right):
            return _degree(left) + _degree(right)
        case ast.BinOp(left, ast.Div(), right):
            return _degree(left) + 2 * _degree(right)
    return 2 if any(_names(node)) else 0
