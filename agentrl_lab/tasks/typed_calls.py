"""Synthetic requests to tools whose arguments have types, for a model to rehearse.

Every argument in SNIPS is text that is copied from the request. A model that trains on that alone
copies everywhere, and writes "six" where a tool needs 6. These rows keep the other skills in use:
numbers, lists, options, several calls, and no call.
"""

import json
import random
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from agentrl_lab.data import Task
from agentrl_lab.data.registry import register_data
from agentrl_lab.tasks.split import drawn_set, is_held_out

Spec = dict[str, Any]
SPELLED = dict(enumerate("two three four five six seven eight nine ten eleven twelve".split(), 2))
LINKS = (" Also: ", " ", " And then: ", " After that: ")
CALLS = (0, 0, 0, 1, 1, 1, 1, 2, 2, 3)  # how many a request needs


@cache
def topics() -> list[list[Spec]]:
    return yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))


def draw_task(rng: random.Random, *, held_out: bool) -> Task:
    while True:
        wanted, *others = rng.sample(rng.choice(topics()), 3)
        count = rng.choice(CALLS)
        query, arguments = _request(rng, wanted, max(count, 1))
        are_distinct = len({*map(str, arguments)}) == len(arguments)
        if are_distinct and is_held_out(query) == held_out:
            break
    # A tool that does not fit is from the same topic, so the topic cannot tell whether to call.
    menu = [wanted] * bool(count) + others[: (count == 0) + (rng.random() < 0.3)]
    rng.shuffle(menu)
    calls = [{"name": wanted["name"], "arguments": each} for each in arguments[:count]]
    return Task(query, json.dumps(calls), info={"tools": [*map(_schema, menu)]})


def _request(rng: random.Random, spec: Spec, count: int) -> tuple[str, list[Spec]]:
    """Several calls are asked for one after another, or in one sentence that lists one argument."""
    template = rng.choice(spec["requests"])
    used = {name: each for name, each in spec["parameters"].items() if f"{{{name}}}" in template}
    draws = [{name: _draw(rng, *each) for name, each in used.items()} for _ in range(count)]
    words = [{name: said for name, (said, _) in draw.items()} for draw in draws]
    values = [{name: value for name, (_, value) in draw.items()} for draw in draws]
    name = rng.choice([*used])
    listed = [each[name] for each in words]
    if (
        len(set(listed)) == count
        and used[name][0] not in ("array", "boolean")
        and rng.random() < 0.7
    ):
        query = template.format(**words[0] | {name: _in_words(listed)})
        return query, [values[0] | {name: each[name]} for each in values]
    return rng.choice(LINKS).join(template.format(**each) for each in words), values


def _draw(rng: random.Random, kind: str, description: str, values: Any) -> tuple[str, Any]:
    """An argument, as the request words it and as the call gives it."""
    if isinstance(values, dict):
        return rng.choice([*values.items()])
    pool = values if isinstance(values[0], str) else range(values[0], values[1] + 1)
    if kind == "array":
        items = rng.sample(pool, rng.randint(2, 4))
        return _in_words(items), items
    value = rng.choice(pool)
    if kind == "number" and rng.random() < 0.5:
        value = round(value + rng.randint(1, 9) / 10, 1)
    return SPELLED[value] if value in SPELLED and rng.random() < 0.5 else str(value), value


def _in_words(items: list[Any]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def _schema(spec: Spec) -> Spec:
    properties = {}
    for name, (kind, description, values) in spec["parameters"].items():
        properties[name] = {"type": kind, "description": description}
        if kind == "enum":
            properties[name] |= {"type": "string", "enum": [*values.values()]}
        elif kind == "array":
            properties[name]["items"] = {
                "type": "string" if isinstance(values[0], str) else "integer"
            }
    required = [n for n in properties if all(f"{{{n}}}" in each for each in spec["requests"])]
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"name": spec["name"], "description": spec["description"], "parameters": parameters}


typed_calls = drawn_set("typed-calls", draw_task)
register_data("typed-calls", typed_calls, training_rows=1000)
