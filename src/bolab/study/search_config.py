"""A search's ``config.yaml``: its latest settings, and where the user's own code is found."""

from pathlib import Path
from typing import Any

from bolab.analysis.drafts import replace_file
from bolab.study.documents import dump_yaml, read_yaml
from bolab.study.problem_file import make_importable
from bolab.study.search_folder import CONFIG, Search
from bolab.study.sources import code_files, import_roots, is_installed


def saved_config(folder: Path) -> dict[str, Any]:
    return read_yaml(folder / CONFIG) if (folder / CONFIG).exists() else {}


def saved_objective(folder: Path) -> dict[str, Any] | None:
    """The journal's header has the first recipe, whose timeout or script may have changed since."""
    match saved_config(folder):
        case {"objective": [{"recipe": dict(recipe)}]}:
            return recipe
    return None


def find_own_code(folder: Path) -> None:
    """A user's kernel, optimiser or objective is imported from where it was found before."""
    for place in (*saved_config(folder).get("imports", []), Path.cwd()):
        make_importable(Path(place))


def write_config(folder: Path, search: Search, **keys: Any) -> None:
    """In the form of a study, so that ``study=DIR/config.yaml`` stands for the whole command.

    What a call has no say in, as ``bolab ask`` has none in ``workers``, stays as it was saved.
    """
    header, entry, saved = search.header, search.entry, saved_config(folder)
    objective, files = saved_objective(folder), code_files(header.optimizer)
    if header.objective and header.objective != objective:  # asking needs none of its code
        objective, files = header.objective, files + code_files(header.objective)
    roots = map(str, import_roots([file for file in files if not is_installed(file)]))
    saved |= {
        "objective": [{"name": entry.objective, "recipe": objective}],
        "optimizer": [{"name": entry.optimizer, "recipe": header.optimizer}],
        "seeds": [entry.seed],
        "budget": entry.budget,
        "imports": list(dict.fromkeys([*roots, *saved.get("imports", [])])),
    }
    # The file's name outlasts a sitting without it, so that a later edit is still a correction.
    keys["history"] = keys.get("history") or saved.get("history")
    replace_file(folder / CONFIG, dump_yaml(saved | keys).encode())
