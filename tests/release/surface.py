"""A release's public surface, as data: `python tests/release/surface.py > surface.json`.

Run it in the release's checkout. Public means exported by a package, or used by the labs,
solutions, notebooks, docs, examples or exported files.
"""

import ast
import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

from pydantic import BaseModel

USERS = ["labs", "solutions", "notebooks/src", "docs", "examples", "agentrl_lab/backends"]
IMPORT = re.compile(r"from (agentrl_lab[\w.]*) import (\([^)]*\)|[\w, ]+)")
DOTTED = re.compile(r"agentrl_lab(?:\.[A-Za-z]\w*)+")


def find(dotted):
    module, _, name = dotted.partition(":")
    found = importlib.import_module(module)
    if not name or hasattr(found, name):
        return getattr(found, name) if name else found
    return importlib.import_module(f"{module}.{name}")


def public_names():
    names = set()
    for path in Path("agentrl_lab").rglob("__init__.py"):
        package = importlib.import_module(".".join(path.parent.parts))
        names |= {f"{package.__name__}:{name}" for name in getattr(package, "__all__", [])}
    for folder in USERS:
        kinds = [".jinja"] if folder.startswith("agentrl_lab") else [".py", ".md", ".yaml"]
        for path in (path for path in Path(folder).rglob("*") if path.suffix in kinds):
            text = path.read_text(encoding="utf-8")
            for module, listed in IMPORT.findall(text):
                names |= {f"{module}:{part.split()[0]}" for part in re.findall(r"\w[\w ]*", listed)}
            for dotted in DOTTED.findall(text):
                value = pkgutil.resolve_name(dotted)
                is_module = inspect.ismodule(value)
                names.add(
                    dotted
                    if is_module
                    else f"{value.__module__}:{value.__qualname__.split('.')[0]}"
                )
            for name in [name for name in names if ":" in name and inspect.ismodule(find(name))]:
                used = re.findall(rf"\b{name.partition(':')[2]}\.(\w+)", text)
                names |= {f"{name.replace(':', '.')}:{n}" for n in used if hasattr(find(name), n)}
    for path in Path("agentrl_lab").rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if "@exercise(" in ast.unparse(node)[:10]:
                names.add(f"{'.'.join(path.with_suffix('').parts)}:{node.name}")
    return sorted(names)


def parameters(function):
    """Each as [name, kind, default]. A default that is no plain value is only noted as present."""

    def default(value):
        if value is inspect.Parameter.empty:
            return None
        return repr(value) if isinstance(value, str | int | float | tuple | None) else "..."

    listed = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, default(each.default)] for each in listed]


def describe(value):
    if not inspect.isclass(value):
        return (
            {"parameters": parameters(value)} if inspect.isfunction(inspect.unwrap(value)) else {}
        )
    if issubclass(value, BaseModel):
        return {"members": {name: {} for name in value.model_fields}}
    ours = [base for base in value.__mro__ if base.__module__.startswith("agentrl_lab")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    members = {name: describe(_function(getattr(value, name))) for name in sorted(names)}
    if dataclasses.is_dataclass(value):
        members |= {field.name: {} for field in dataclasses.fields(value)}
    is_built = not issubclass(value, BaseException | dict) and not getattr(
        value, "_is_protocol", False
    )
    return {"members": members} | ({"parameters": parameters(value)} if is_built else {})


def _function(member):
    return getattr(member, "__func__", member) if inspect.isroutine(member) else None


def commands():
    from agentrl_lab.cli.reference import commands

    return {name: [each.opts[0] for each in command.params] for name, command in commands()}


def recipes():
    from agentrl_lab.train.resolve import RECIPES, load_config
    from agentrl_lab.utils.settings import flatten

    return {name: flatten(load_config(name).model_dump()) for name in RECIPES}


if __name__ == "__main__":
    names = {name: describe(find(name)) for name in public_names()}
    parts = {"names": names, "commands": commands(), "recipes": recipes()}
    sections = (
        f'"{part}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"
        for part, rows in parts.items()
    )
    print("{" + ",\n".join(sections) + "}")
