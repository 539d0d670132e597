"""A short, unique name for each variant, and the columns that tell variants apart."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bolab.config.settings import Choice
from bolab.core.errors import InputError


def distinct(variants: Sequence[Choice]) -> list[Choice]:
    return list({repr(variant): variant for variant in variants}.values())


def _varying(variants: Sequence[Choice], absence_counts: bool) -> list[str]:
    seen: dict[str, list[str]] = defaultdict(list)
    for variant in variants:
        for key, value in variant.settings.items():
            seen[key].append(repr(value))
    return [
        key
        for key, values in seen.items()
        if len(set(values)) > 1 or (absence_counts and len(values) < len(variants))
    ]


def _short(key: str) -> str:
    return key.replace("/", ".").split(".", 1)[-1]


def _file_names(variants: Sequence[Choice]) -> dict[str, str]:
    """A history goes by its file's name, unless another has that name too."""
    paths = {path for variant in variants if (path := variant.settings.get("history"))}
    names = [Path(path).name for path in paths]
    return {p: name if names.count(name) == 1 else p for p, name in zip(paths, names, strict=True)}


def _spelt(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return (
        str(value).lower() if isinstance(value, bool) else "null" if value is None else str(value)
    )


def label(*kinds: Sequence[Choice]) -> list[list[tuple[str, dict[str, Any]]]]:
    """For each variant of each kind: ``gp_ei[kernel=rbf]``, and ``{"kernel": "rbf"}``."""
    shown: list[dict[str, list[str]]] = []
    columns: dict[str, None] = {}
    for variants in kinds:
        families = defaultdict(list)
        for variant in variants:
            families[variant.label or variant.name].append(variant)
        shown.append({stem: _varying(family, True) for stem, family in families.items()})
        swept = [key for keys in shown[-1].values() for key in keys]
        columns |= dict.fromkeys([*swept, *_varying(variants, False)])
    shorts = [_short(key) for key in columns]
    names = {key: _short(key) if shorts.count(_short(key)) == 1 else key for key in columns}
    return [_labelled(*pair, names) for pair in zip(kinds, shown, strict=True)]


def _labelled(
    variants: Sequence[Choice], shown: dict[str, list[str]], names: dict[str, str]
) -> list[tuple[str, dict[str, Any]]]:
    found: dict[str, dict[str, Any]] = {}
    files = _file_names(variants)
    for variant in variants:
        stem, settings = variant.label or variant.name, variant.settings
        if path := settings.get("history"):
            settings = settings | {"history": files[path]}
        parts = [f"{names[key]}={_spelt(settings[key])}" for key in shown[stem] if key in settings]
        text = f"{stem}[{','.join(parts)}]" if parts else stem
        if text in found:
            raise InputError(f"the study lists two different things as {text}; give one a label")
        found[text] = {names[key]: value for key, value in settings.items() if key in names}
    return list(found.items())
