"""Whether a user's function can be called with every setting of the space."""

import ast
import symtable
from inspect import Parameter, Signature
from pathlib import Path

from bolab.core.errors import InputError, nearest
from bolab.core.problem import Problem
from bolab.objectives.program.checkpoints import CHECKPOINT_DIR, is_resumable
from bolab.objectives.program.imports import parse_script


def check_script(path: Path, name: str, problem: Problem) -> None:
    """What can be known without running the file. The rest is checked once it is imported."""
    tree = parse_script(path)
    text = ast.unparse(tree)
    try:
        symbols = symtable.symtable(text, str(path), "exec").get_symbols()
    except SyntaxError as error:
        raise InputError(f"{path} is not valid Python: {error.msg}") from None
    known = [s.get_name() for s in symbols if s.is_local() or s.is_declared_global()]
    if name not in known and not any(way in text for way in ("import *", "globals", "__getattr__")):
        hint = nearest(name, known) if known else "it defines nothing"
        raise InputError(f"function: {path.name} has no {name!r}; {hint}")
    stores = (n for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    found = [n for n in tree.body if isinstance(n, ast.FunctionDef) and n.name == name]
    if found and not found[-1].decorator_list and all(node.id != name for node in stores):
        check_signature(_signature(found[-1].args), f"{path.name}:{name}", problem)


def _signature(args: ast.arguments) -> Signature:
    listed = [(arg, Parameter.POSITIONAL_ONLY) for arg in args.posonlyargs] + [
        (arg, kind)
        for kind, group in [
            (Parameter.POSITIONAL_OR_KEYWORD, args.args),
            (Parameter.KEYWORD_ONLY, args.kwonlyargs),
            (Parameter.VAR_KEYWORD, [args.kwarg] if args.kwarg else []),
        ]
        for arg in group
    ]
    required = len(args.posonlyargs) + len(args.args) - len(args.defaults)
    defaults = [None] * required + [*args.defaults, *args.kw_defaults, None]
    return Signature(
        [
            Parameter(arg.arg, kind, default=default or Parameter.empty)
            for (arg, kind), default in zip(listed, defaults, strict=False)
        ]
    )


def check_signature(signature: Signature, function: str, problem: Problem) -> None:
    space, parameters = problem.space, signature.parameters.values()
    passed = [*space.names, *([problem.fidelity.name] if problem.fidelity else [])]
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for name in passed:
            if name not in named:
                takes = f"it takes ({', '.join(named)}), and each parameter is passed by name"
                raise InputError(f"function: {function} has no argument {name!r}; {takes}")
    for p in parameters:
        if p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            continue
        if p.name in space.names and space.parameters[p.name].when:
            advice = "it is not passed when inactive, so give it a default"
        elif p.name in passed or (p.name == CHECKPOINT_DIR and is_resumable(problem)):
            continue
        elif p.name == CHECKPOINT_DIR:
            advice = "it is passed only when the fidelity has resumable: true"
        else:
            advice = "add it to the space, or give it a default"
        raise InputError(f"function: {function} needs {p.name!r}; {advice}")
