"""YAML as users mean it: the scalars of YAML 1.2, and no interpolation.

So ``1e-4`` is a number, while ``no``, ``010``, ``1:30`` and ``${HOME}`` stay text.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from bolab.core.errors import InputError
from bolab.core.limits import check_limit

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


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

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
        raise InputError(f"{path}: {error.reason} at {error.position}; save it as UTF-8") from None
    except (ValueError, LookupError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(data, dict) or not all(isinstance(key, str) for key in data):
        raise InputError(f"{path}: expected lines of the form 'key: value', got {data!r:.60}")
    return data


def dump_yaml(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
