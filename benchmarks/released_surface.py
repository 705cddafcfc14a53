"""Writes `tests/fixtures/released-surface.json`: everything that users' programs may rely on.

Run it on a commit that is being released. `tests/test_released_surface.py` holds every later commit to the result.
"""

import ast
import json
from importlib import import_module
from pathlib import Path
from typing import Any

import typer.main

import fuzzlens
from benchmarks import ROOT
from fuzzlens.cli import app
from fuzzlens.settings import files
from fuzzlens.settings.constraints import ConstraintSettings
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.strategies import StrategySettings

FIXTURE = ROOT / "tests" / "fixtures" / "released-surface.json"


def commands() -> dict[str, list[str]]:
    """Each command's words, with its flags."""
    found = {}
    waiting: list[tuple[str, Any]] = [("fuzzlens", typer.main.get_command(app))]
    while waiting:
        words, command = waiting.pop()
        spellings = [spelling for parameter in command.params for spelling in parameter.opts]
        found[words] = [spelling for spelling in spellings if spelling.startswith("-")]
        for name, subcommand in getattr(command, "commands", {}).items():
            waiting.append((f"{words} {name}", subcommand))
    return found


def components() -> dict[str, list[str]]:
    """Each mutator, criterion, strategy and constraint, with its parameters in order."""
    found = {}
    for family in (ConstraintSettings, CriterionSettings, MutatorSettings, StrategySettings):
        for name, member in family.members.items():
            found[f"{family.family} {name}"] = list(member.model_fields)
    return found


def python_names() -> dict[str, dict[str, str]]:
    """For each module, its public names and its classes' public members. A function's value is its parameters."""
    package = Path(fuzzlens.__file__).parent
    found = {}
    for path in sorted(package.rglob("*.py")):
        if path.name == "__main__.py":
            continue
        parts = path.relative_to(package.parent).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        exported = getattr(import_module(module), "__all__", [])
        defined = _definitions(ast.parse(path.read_text(encoding="utf-8")).body)
        found[module] = dict.fromkeys(exported, "") | defined
    return found


def _definitions(statements: list[ast.stmt]) -> dict[str, str]:
    found = {}
    for statement in statements:
        if isinstance(statement, ast.FunctionDef):
            found[statement.name] = _parameters(statement)
        elif isinstance(statement, ast.ClassDef):
            found[statement.name] = ""
            members = dict.fromkeys(_instance_attributes(statement), "") | _definitions(statement.body)
            for member, parameters in members.items():
                found[f"{statement.name}.{member}"] = parameters
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            found |= dict.fromkeys(_assigned_names(statement), "")
    return {name: parameters for name, parameters in found.items() if _is_public(name)}


def _parameters(function: ast.FunctionDef) -> str:
    """Names with spaces between. Those after `*` are keyword-only."""
    names = [argument.arg for argument in function.args.args if argument.arg not in ("self", "cls")]
    if function.args.kwonlyargs:
        names += ["*", *(argument.arg for argument in function.args.kwonlyargs)]
    return " ".join(names)


def _assigned_names(statement: ast.Assign | ast.AnnAssign) -> list[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    names = [node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
    return [name for name in names if len(name) > 1]  # a single letter is a type variable


def _instance_attributes(definition: ast.ClassDef) -> list[str]:
    names = []
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            names.append(node.attr)
    return names


def _is_public(name: str) -> bool:
    return all(part == "__init__" or not part.startswith("_") for part in name.split("."))


def main() -> None:
    surface = {
        "commands": commands(),
        "components": components(),
        "presets": files.preset_names(),
        "python": python_names(),
    }
    FIXTURE.write_text(json.dumps(surface, indent=0, sort_keys=True) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
