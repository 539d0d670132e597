"""Users' YAML files, and a problem file as the recipe of an objective.

Scalars are those of YAML 1.2, and nothing is interpolated. So ``1e-4`` is a number, while ``no``,
``010``, ``1:30`` and ``${HOME}`` stay text.
"""

import inspect
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from bolab.core.errors import InputError, describe_character, nearest, validated
from bolab.core.limits import check_limit
from bolab.core.recipe import locate, offer_imports, takes

_BYTES = 10_000_000
#: With aliases written out, since a few lines of them can stand for billions of values.
_VALUES = 1_000_000

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]{3})*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+"
    r"|\.inf)|\.nan",
    "merge": r"<<",
}
#: Web pages and word processors paste spaces that YAML takes for letters.
_ODD_SPACE = r"([^\S \t\r\n]|[\u200b\ufeff])"
_MISPLACED_SPACE = re.compile(rf"(?m)(?:^[ -]*|: *){_ODD_SPACE}|{_ODD_SPACE}+ *\r?(?:$|:)")


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def check_printable(self, data: str) -> None:
        if found := self.NON_PRINTABLE.search(data):
            raise InputError(f"{describe_character(data, found.start())}; delete it")

    def scan_plain(self) -> Any:
        token: Any = super().scan_plain()
        text, start = token.start_mark.buffer, token.start_mark.pointer
        if found := _MISPLACED_SPACE.search(text[start : token.end_mark.pointer]):
            place = describe_character(text, start + found.start(found.lastindex or 0))
            raise InputError(f"{place}; type an ordinary space there")
        return token

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if (name := (key.tag, str(key.value))) in seen:
                twice = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=twice, problem_mark=key.start_mark)
            seen.add(name)
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        waiting, count = [node], 0
        while waiting:
            item = waiting.pop()
            if item.tag.rpartition(":")[2] not in (*_SCALARS, "str", "seq", "map"):
                unknown = f"the tag {item.tag} is not supported"
                raise yaml.MarkedYAMLError(problem=unknown, problem_mark=item.start_mark)
            if isinstance(item, yaml.CollectionNode):
                pairs = isinstance(item, yaml.MappingNode)
                waiting += [part for pair in item.value for part in pair] if pairs else item.value
                count += len(item.value)
                check_limit(count, _VALUES, "values", "use fewer aliases")
        return super().construct_document(node)


class _Dumper(yaml.SafeDumper):
    """Quotes any text that a reader of either version of YAML would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # Only double quotes keep Unicode's line breaks, such as U+0085.
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


for _kind, _pattern in _SCALARS.items():
    for _owner in (_Loader, _Dumper):
        _owner.add_implicit_resolver(
            f"tag:yaml.org,2002:{_kind}", re.compile(f"(?:{_pattern})$"), None
        )


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a file."""
    try:
        check_limit(path.stat().st_size, _BYTES, "bytes of YAML", "is this the right file?")
        data = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "check the indentation (spaces only), and put text with { [ : or # in quotes"
        raise InputError(f"{path}{line}: {error.problem}; {advice}") from None
    except yaml.reader.ReaderError as error:
        line = f", line {len(path.read_bytes()[: error.position + 1].splitlines())}"
        raise InputError(f"{path}{line}: it is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, LookupError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(data, dict) or not all(isinstance(key, str) for key in data):
        raise InputError(f"{path}: expected lines of the form 'key: value', got {data!r:.60}")
    return data


def dump_yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


PROBLEM_KINDS = {
    "function": "bolab.objectives.program.function.FunctionObjective",
    "command": "bolab.objectives.program.command.CommandObjective",
    "table": "bolab.objectives.table.TableObjective",
    "estimator": "bolab.objectives.estimator.EstimatorObjective",
}
BY_HAND = "bolab.objectives.manual.ManualObjective"
#: What bolab itself hands to an objective.
_OFFERED = ("seed", "folder", "base")
_OF_THE_COMMAND = ("budget", "optimizer", "workers", "history", "related", "max_time", "output")


class _Typed(BaseModel):
    noisy: bool = False
    sources: list[str] | str = []
    space: dict[Any, Any] | list[Any] | str | None = None


def read_problem(path: Path) -> dict[str, Any]:
    """The file's keys, its ``_target_``, and the ``base`` folder that its paths start from."""
    base = path.absolute().parent.resolve()
    keys: dict[str, Any] = _anchored(read_yaml(path), base)
    # "no" is text in these files, and any text would count as true.
    keys |= validated(_Typed, keys, str(path)).model_dump(exclude_unset=True)
    offer_imports(base)
    if "_target_" in keys:
        return keys | {"base": str(base)} if takes(keys, "base") else keys
    if reserved := [key for key in keys if key in _OFFERED or key.startswith("_")]:
        raise InputError(f"{path}: {reserved[0]} is not a key of a problem file; leave it out")
    kinds = [kind for kind in PROBLEM_KINDS if kind in keys]
    if len(kinds) > 1:
        raise InputError(f"{path}: has both {kinds[0]} and {kinds[1]}; keep one")
    target = PROBLEM_KINDS[kinds[0]] if kinds else BY_HAND
    known = [name for name in inspect.signature(locate(target)).parameters if name not in _OFFERED]
    for key in keys:
        if key in _OF_THE_COMMAND:
            raise InputError(f"{path}: {key} belongs on the command line, as {key}={keys[key]}")
        if key not in known:
            hint = nearest(key, known if kinds else [*PROBLEM_KINDS, *known])
            raise InputError(f"{path}: unknown key {key!r}; {hint}")
    return {"_target_": target, **keys, "base": str(base)}


def _anchored(value: Any, base: Path) -> Any:
    """``_target_: file.py:Name`` means the file beside the problem file, wherever bolab runs."""
    if isinstance(value, list):
        return [_anchored(item, base) for item in value]
    if not isinstance(value, dict):
        return value
    keys = {key: _anchored(item, base) for key, item in value.items()}
    target = keys.get("_target_", "")
    if not isinstance(target, str):
        raise InputError(f"_target_: expected module.Name or file.py:Name, got {target!r}")
    return keys | {"_target_": str(base / target)} if ".py:" in target else keys
