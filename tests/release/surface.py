"""What a release's user docs show, as data: `python tests/release/surface.py > surface.json`.

Run it in the release's checkout. An argument or a member counts only if the docs name it in code.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

from pydantic import BaseModel

IMPORT = re.compile(r"from (agentrl_lab[\w.]*) import (\([^)]*\)|[\w, ]+)")
DOTTED = re.compile(r"(?<!/)agentrl_lab(?:\.[A-Za-z]\w*)+")
# Named in a sentence, apart from their modules.
IN_PROSE = """train:cross_play runs.replay:replay_html runs.replay:replay_page course.mine:my_code
envs.registry:EnvSpec tasks.werewolf.game:Game tasks.split:is_held_out envs:EnvSettings
tasks.svamp:calculated_answer""".split()


def documents():
    """With the project that `agentrl-lab new` lays out. developing.md is for contributors."""
    pages = [Path("README.md"), *Path("docs").glob("*.md")]
    files = [*Path("examples").rglob("*.py"), *Path("agentrl_lab/course/project").glob("*.py.txt")]
    code = [path.read_text(encoding="utf-8") for path in files]
    for page in pages:
        if page.name != "developing.md":
            code += re.findall(r"(?s)```.*?```|`[^`\n]+`", page.read_text(encoding="utf-8"))
    return "\n".join(code)


def find(dotted):
    module, _, name = dotted.partition(":")
    found = importlib.import_module(module)
    return getattr(found, name) if name else found


def shown_names(text):
    names = {f"agentrl_lab.{name}" for name in IN_PROSE}
    for module, listed in IMPORT.findall(text):
        names |= {f"{module}:{part.split()[0]}" for part in re.findall(r"\w[\w ]*", listed)}
    for dotted in DOTTED.findall(text):
        parts = dotted.split(".")
        while not inspect.ismodule(pkgutil.resolve_name(module := ".".join(parts))):
            name = parts.pop()
        names.add(module if module == dotted else f"{module}:{name}")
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
        is_function = inspect.isfunction(inspect.unwrap(value))
        return {"parameters": parameters(value)} if is_function else {}
    if issubclass(value, BaseModel):
        return {"members": {name: {} for name in value.model_fields}}
    ours = [base for base in value.__mro__ if base.__module__.startswith("agentrl_lab")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    members = {name: describe(_function(getattr(value, name))) for name in sorted(names)}
    if dataclasses.is_dataclass(value):
        members |= {field.name: {} for field in dataclasses.fields(value)}
    is_built = not (issubclass(value, BaseException | dict) or vars(value).get("_is_protocol"))
    return {"members": members} | ({"parameters": parameters(value)} if is_built else {})


def _function(member):
    return getattr(member, "__func__", member) if inspect.isroutine(member) else None


def as_shown(described, words, keywords):
    kept, is_class = {}, "members" in described
    if "parameters" in described:
        kept["parameters"] = [
            [name, kind, default]
            for name, kind, default in described["parameters"]
            if default is None or name in keywords or not (kind == "KEYWORD_ONLY" or is_class)
        ]
    if "members" in described:
        members = described["members"].items()
        kept["members"] = {
            name: as_shown(each, words, keywords) for name, each in members if name in words
        }
    return kept


def commands():
    from agentrl_lab.cli.reference import commands

    return {name: [each.opts[0] for each in command.params] for name, command in commands()}


def recipes():
    from agentrl_lab.train.resolve import RECIPES, load_config
    from agentrl_lab.utils.settings import flatten

    data = {"svamp": {"data.train": "svamp.json"}}
    return {name: flatten(load_config(name, data.get(name)).model_dump()) for name in RECIPES}


def settings():
    """Each trainer's keys, as docs/settings.md lists them."""
    sections = Path("docs/settings.md").read_text(encoding="utf-8").split("## Trainer `")[1:]
    return {text.partition("`")[0]: re.findall(r"(?m)^\| `(\S+)` \|", text) for text in sections}


if __name__ == "__main__":
    words = set(re.findall(r"\w+", text := documents()))
    keywords = set(re.findall(r"(?<![\w.])(\w+)=", text))
    names = {name: as_shown(describe(find(name)), words, keywords) for name in shown_names(text)}
    parts = {"names": names, "commands": commands(), "settings": settings(), "recipes": recipes()}
    sections = (
        f'"{part}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"
        for part, rows in parts.items()
    )
    print("{" + ",\n".join(sections) + "}")
