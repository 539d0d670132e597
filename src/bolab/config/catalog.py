"""Hydra's composition of one choice, such as an optimiser with its searcher and kernel."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bolab.config.folders import find
from bolab.core.errors import InputError

Node = dict[str, Any]


class Catalog:
    """Holds a loader of its own, so it also works inside a user's Hydra application.

    The loader is private to Hydra, hence our upper bound on its version. The public ``compose``
    needs the one process-wide instance, which such an application already occupies.
    """

    def __init__(self, folders: tuple[Path, ...]) -> None:
        self.folders = folders
        Plugins.instance()  # registers the kinds of config source
        path = ConfigSearchPathImpl()
        path.append("hydra", "pkg://hydra.conf")
        for folder in folders:
            path.append("main", f"file://{folder}")
        path.append("schema", "structured://")
        self._loader = ConfigLoaderImpl(path)
        self._composed: dict[tuple[str, ...], tuple[Node, dict[str, str]]] = {}

    def compose(self, kind: str, name: str, groups: Mapping[str, str]) -> tuple[Node, list[str]]:
        """The unresolved config, and the nested groups that it lets one choose from."""
        picks = (f"+{kind}='{name}'", *(f"{group}='{pick}'" for group, pick in groups.items()))
        if picks not in self._composed:
            for group, pick in {kind: name, **groups}.items():
                find(self.folders, group.partition("@")[0], pick)
            try:
                config = self._loader.load_configuration(None, list(picks), RunMode.RUN, False)
            except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
                cause = str(error).partition("\n\n")[0] or error.__cause__
                raise InputError(f"{kind}={name}: {cause}") from None
            data: Any = OmegaConf.to_container(config)
            self._composed[picks] = data.get(kind) or {}, data["hydra"]["runtime"]["choices"]
        node, choices = self._composed[picks]
        return deepcopy(node), [group for group in choices if group.startswith(f"{kind}/")]


def resolve(kind: str, node: Node) -> Node:
    """Fill in ``${...}``, once. From here on a config is plain data."""
    if not any(mark in repr(node) for mark in ("${", "???")):
        return node
    try:
        config = OmegaConf.create({kind: node})
        data: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{error.full_key}: {cause}; set it with {error.full_key}=...") from None
    return dict(data[kind])
